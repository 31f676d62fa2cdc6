"""Forgetting a stopped pipeline's models. Predictions and rejects are the user's, and stay."""

from kafka.errors import KafkaError

from livefit.errors import LivefitError
from livefit.parts import HEAD, UNPLACED, Key
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.runtime.changelog import SHARD, ForeignTopicError
from livefit_worker.runtime.names import Names, no_such_pipeline
from livefit_worker.runtime.output import maintenance
from livefit_worker.runtime.recovery import Committed
from livefit_worker.runtime.restorer import stored_definition
from livefit_worker.runtime.state import Progress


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


def reset_models(cluster: Cluster, names: Names, key: str | None) -> None:
    """Forget the model of one key, or all of them, and keep the offsets."""
    if (definition := stored_definition(cluster, names)) is None:
        raise no_such_pipeline(cluster, names)
    if cluster.member_count(names.group):
        raise _still_running(names)
    with maintenance(cluster, names, definition.state_partitions) as output:
        committed = Committed(cluster, names, strict=True)
        engine, output.chunk_counts = committed.engine, committed.restorer.chunk_counts
        progress = committed.progress | {UNPLACED: Progress(offset=0)}
        if key is not None and key not in engine:
            raise LivefitError(f"no model has the key {key!r}: `livefit show` lists them")
        keys: list[Key] = list(engine) if key is None else [key]
        for partition, shards in ((p, engine.partition(p)) for p in progress):
            for found in (own := [key for key in keys if key in shards.slots]):
                shards.remove(found)
            # A loaded model that was placed is still stored as unplaced too.
            if not (gone := keys if partition == UNPLACED else own):
                continue
            output.send_parts(SHARD, partition, {(key, HEAD): None for key in gone})
            for changes in shards.changes():  # which have what was learnt again, too
                output.send_parts(SHARD, partition, changes)
            progress[partition].rows = shards.rows_learnt()
            output.send_progress(partition, progress[partition])
        output.send_coefficients(keys, [None] * len(keys))
        output.flush()
        # A worker that joins after this check waits for the open transaction as it restores.
        if cluster.member_count(names.group):
            raise _still_running(names)


def _still_running(names: Names) -> LivefitError:
    return LivefitError(f"pipeline {names.pipeline!r} has running workers: stop them first")
