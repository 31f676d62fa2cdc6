"""A pipeline's models as last committed, for those who only look."""

from livefit.formula import parse
from livefit.models import Models
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.definition import stored_definition
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.state import Progress, Restorer
from livefit_worker.kafka.topics import Names, no_such_pipeline


def committed_models(cluster: Cluster, names: Names) -> tuple[Models, list[Progress]]:
    if (definition := stored_definition(cluster, names)) is None:
        raise no_such_pipeline(cluster, names)
    models = Models(parse(definition.model.formula))
    restorer = Restorer(models)
    with Reader(cluster, cluster.partitions(names.state)) as reader:
        for _, records in reader.to_end():
            restorer.apply(records)
    for partition in restorer.progress:
        restorer.verify(partition)
    return models, list(restorer.progress.values())
