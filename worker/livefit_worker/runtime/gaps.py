"""Where to go on in a partition whose log, or whose group's offset, is not as it was left."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError

from livefit.errors import LivefitError
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.state import Position

log = logging.getLogger(__name__)


class _Gap(NamedTuple):
    cause: str
    offset: int  # from which nothing is learnt twice


def accept(context: WorkerContext, how: str, gap: str) -> None:
    if not context.settings.accept_gap:
        raise LivefitError(f"{gap}: --accept-gap carries on {how}")
    log.warning("%s: carrying on %s", gap, how)


def cross(
    context: WorkerContext, positions: dict[TopicPartition, Position], topic_ids: dict[str, str]
) -> Iterator[int]:
    """Move each position past any gap, if the user accepts that, and yield its partition."""
    cluster, commits = context.cluster, context.group.committed(list(positions))
    firsts, ends = (cluster.list_offsets(positions, at) for at in (EARLIEST, LATEST))
    # The group's offsets commit with the state's own, so someone has changed any that differ.
    moved = {tp: at.offset for tp, at in commits.items() if at.offset != positions[tp].offset}
    # A worker that has lost its partitions unawares sees the same, but only once.
    seen = {(tp, positions[tp].offset, at) for tp, at in moved.items()}
    if not seen <= context.moved_offsets:
        context.moved_offsets = seen
        raise KafkaError(f"the offsets of {context.names.group} are not those of its models")
    for tp, position in positions.items():
        topic_id = topic_ids.get(tp.topic, "")
        gap = _gap_in_log(cluster, tp, position, firsts[tp], ends[tp], topic_id)
        if not gap and tp in moved:
            gap = _moved_offset(position, min(moved[tp], ends[tp]))
        if gap:
            read = f"partition {tp.partition} of {tp.topic} was read to offset {position.offset}"
            accept(context, f"from offset {gap.offset}", f"{read}, but {gap.cause}")
            position.offset, position.leader_epoch = gap.offset, None
            yield tp.partition
        position.topic_id = topic_id


def _gap_in_log(
    cluster: Cluster, tp: TopicPartition, position: Position, first: int, end: int, topic_id: str
) -> _Gap | None:
    """`first` and `end` are the log's present bounds."""
    if position.topic_id not in (None, topic_id):
        return _Gap("the topic has been made again", first)
    if (kept := intact_until(cluster, tp, position, end)) < position.offset:
        return _Gap(
            f"its log has since lost offsets {kept} to {position.offset - 1}", max(kept, first)
        )
    if position.offset < first:
        return _Gap(f"offsets {position.offset} to {first - 1} were deleted unread", first)
    return None


def intact_until(cluster: Cluster, tp: TopicPartition, position: Position, end: int) -> int:
    """The offset up to which the log still holds the records that were read.

    A log that lost its end, as after an unclean election, may have grown again with other records.
    Those have a later leader epoch.
    """
    if position.leader_epoch is None:
        return end
    found = cluster.end_of_epoch(tp, position.leader_epoch)
    return found if 0 <= found < end else end


def _moved_offset(position: Position, group_offset: int) -> _Gap:
    cause = f"the group's offset was moved to {group_offset}"
    if group_offset < position.offset:
        cause += ", and only after `livefit reset` are records learnt again"
    return _Gap(cause, max(group_offset, position.offset))
