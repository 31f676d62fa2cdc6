"""A pipeline's models as last committed, for those who only look."""

from livefit.models import Models
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.restoring import restore_all, stored_definition
from livefit_worker.kafka.state import Progress
from livefit_worker.kafka.topics import Names, no_such_pipeline


def committed_models(cluster: Cluster, names: Names) -> tuple[Models, list[Progress]]:
    if (definition := stored_definition(cluster, names)) is None:
        raise no_such_pipeline(cluster, names)
    models = Models(definition.model)
    return models, list(restore_all(cluster, names, models).values())
