"""Where to go on in a partition whose log, or whose group's offset, is not as it was left."""

from typing import NamedTuple

from kafka import TopicPartition

from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.state import Position


class Gap(NamedTuple):
    cause: str
    offset: int  # from which nothing is learnt twice


def gap_in_log(
    cluster: Cluster, place: TopicPartition, position: Position, first: int, end: int, topic_id: str
) -> Gap | None:
    """`first` and `end` are the log's present bounds."""
    if position.topic_id not in (None, topic_id):
        return Gap("the topic has been made again", first)
    if (kept := intact_until(cluster, place, position, end)) < position.offset:
        return Gap(
            f"its log has since lost offsets {kept} to {position.offset - 1}", max(kept, first)
        )
    if position.offset < first:
        return Gap(f"offsets {position.offset} to {first - 1} were deleted unread", first)
    return None


def intact_until(cluster: Cluster, place: TopicPartition, position: Position, end: int) -> int:
    """The offset up to which the log still holds the records that were read.

    A log that lost its end, as after an unclean election, may have grown again with other records.
    Those have a later leader epoch.
    """
    if position.leader_epoch is None:
        return end
    found = cluster.end_of_epoch(place, position.leader_epoch)
    return found if 0 <= found < end else end


def moved_offset(position: Position, group_offset: int) -> Gap:
    cause = f"the group's offset was moved to {group_offset}"
    if group_offset < position.offset:
        cause += ", and only after `livefit reset` are records learnt again"
    return Gap(cause, max(group_offset, position.offset))
