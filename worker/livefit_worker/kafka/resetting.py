"""Forgetting a stopped pipeline's models. Predictions and rejects are the user's, and stay."""

from kafka.errors import KafkaError

from livefit.errors import LivefitError
from livefit.learning.saving import HEAD, Changes
from livefit.learning.store import UNPLACED
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.committed import Committed
from livefit_worker.kafka.outbox import maintenance
from livefit_worker.kafka.restoring import stored_definition
from livefit_worker.kafka.state import SHARD, ForeignTopicError, Progress
from livefit_worker.kafka.topics import Names, no_such_pipeline


def reset(cluster: Cluster, names: Names) -> None:
    try:
        stored_definition(cluster, names)
    except ForeignTopicError:
        raise
    except LivefitError:
        pass  # damaged state is what a reset is for
    outcome = cluster.delete_group(names.group)
    if outcome == "NonEmptyGroupError":
        raise _still_running(names)
    if outcome not in ("OK", "GroupIdNotFoundError"):
        raise KafkaError(outcome)
    existing = [name for name in (names.coefficients, names.state) if cluster.partitions(name)]
    if names.state not in existing and outcome != "OK":
        raise no_such_pipeline(cluster, names)
    cluster.admin.delete_topics(existing)


def reset_key(cluster: Cluster, names: Names, key: str) -> None:
    if (definition := stored_definition(cluster, names)) is None:
        raise no_such_pipeline(cluster, names)
    if cluster.member_count(names.group):
        raise _still_running(names)
    with maintenance(cluster, names, definition.state_partitions) as outbox:
        committed = Committed(cluster, names, strict=True)
        models, outbox.chunk_counts = committed.models, committed.restorer.chunk_counts
        progress = committed.progress | {UNPLACED: Progress(offset=0)}
        if key not in models.store.leaders:
            raise LivefitError(f"no model has the key {key!r}: `livefit show` lists them")
        for partition in [p for p in progress if models.has_shard(key, p) or p == UNPLACED]:
            if models.has_shard(key, partition):
                models.router.remove(key, partition)
            # A loaded model that has been placed is still stored as unplaced too.
            changes: list[Changes] = [*committed.unsaved.get(partition, ()), {(key, HEAD): None}]
            for some in (*changes, *models.take_changes(partition)):
                outbox.send_parts(SHARD, partition, some)
            progress[partition].rows = models.rows_learnt(partition)
            outbox.send_progress(partition, progress[partition])
        outbox.send_coefficients([key], [None])
        outbox.flush()
        # A worker that joins after this check waits for the open transaction as it restores.
        if cluster.member_count(names.group):
            raise _still_running(names)


def _still_running(names: Names) -> LivefitError:
    return LivefitError(f"pipeline {names.pipeline!r} has running workers: stop them first")
