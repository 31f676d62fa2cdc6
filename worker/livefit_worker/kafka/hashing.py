"""How producers place keys on partitions. A join needs both of its topics placed alike."""

import zlib
from collections.abc import Callable, Iterable

from kafka.partitioner import murmur2

from livefit_worker.kafka.state import Labels
from livefit_worker.spans import Spans

KEYS_PER_FETCH = 3
JAVA, LIBRDKAFKA, UNKEYED = "murmur2 (Java, kafka-python)", "CRC32 (librdkafka)", "no key"


def java_hash(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


_HASHES: dict[str, Callable[[bytes], int]] = {JAVA: java_hash, LIBRDKAFKA: zlib.crc32}


def narrowed(known: list[str] | None, keys: Spans, partition: int, count: int) -> list[str] | None:
    """Those of the partitioners that would have put the first of these keys here."""
    for key in keys.take(slice(KEYS_PER_FETCH)).to_list():
        fitting = [name for name, hash_ in _HASHES.items() if hash_(key) % count == partition]
        fitting = fitting if key else [UNKEYED]
        known = fitting if known is None else [name for name in known if name in fitting]
    return known


def mismatch(joins: Iterable[Labels]) -> str | None:
    """From what the owners of all partitions have seen."""
    sides = zip(*(join.hashings for join in joins), strict=True)
    seen = [[set(names) for names in side if names is not None] for side in sides]
    if not seen or not all(seen):
        return None
    rows, labels = (set.intersection(*side) for side in seen)
    if (rows & labels) - {UNKEYED} or not (rows or labels):
        return None
    ours, theirs = (" or ".join(sorted(side)) or "something else" for side in (rows, labels))
    return (
        f"rows are partitioned by {ours} and labels by {theirs}, so they may never meet: key both "
        "by the id, and hash alike (partitioner=murmur2_random in librdkafka and confluent-kafka)"
    )
