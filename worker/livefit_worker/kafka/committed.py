"""A pipeline's models as last committed, outside any worker."""

import logging

from livefit.errors import LivefitError
from livefit.learning.saving import Changes
from livefit.learning.store import UNPLACED
from livefit.models import Models
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.relearning import Relearner
from livefit_worker.kafka.restoring import Restorer, stored_definition
from livefit_worker.kafka.topics import Names, no_such_pipeline

log = logging.getLogger(__name__)


class Committed:
    def __init__(self, cluster: Cluster, names: Names, strict: bool = False) -> None:
        """Unless `strict`, a snapshot that cannot be brought up to date is taken as it is."""
        if (definition := stored_definition(cluster, names)) is None:
            raise no_such_pipeline(cluster, names)
        self.definition, self.models = definition, Models(definition.model)
        self.restorer = restorer = Restorer(self.models)
        with Reader(cluster, cluster.partitions(names.state)) as reader:
            for _, records in reader.to_end():
                restorer.read(records)
        restorer.load()
        restorer.progress.pop(UNPLACED, None)
        self.progress = restorer.progress
        self.unsaved: dict[int, list[Changes]] = {}
        """What was learnt again for each partition, which the state topic lacks."""
        relearner = Relearner(cluster, definition, self.models, restorer)

        def make_do(problem: str) -> None:
            if strict:
                raise LivefitError(f"{problem}: first run a worker with --accept-gap")
            log.warning("%s", problem)

        for partition in self.progress:
            self.unsaved[partition] = relearner.catch_up(partition, make_do)
            restorer.take_over(partition)
