"""Telling from a partition's keys by what rule they were sent there.

If one rule puts all keys of two partitions where they are, the two have no key in common, and
their workers need none of each other's state. A join needs one rule for both of its topics.
"""

import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.partitioners import JAVA, LIBRDKAFKA, PARTITIONERS, partitions_of
from livefit_worker.runtime.state import Labels
from livefit_worker.serde.message_keys import encoded_keys

UNKEYED = "no key"
LABEL_KEYS_PER_FETCH = 3
_CLIENTS = {JAVA: "murmur2 (Java, kafka-python)", LIBRDKAFKA: "CRC32 (librdkafka)"}
_FRAMING = re.compile(rb'\0.{4}|[\0\xff]|\{"schema":.*"payload"', re.DOTALL)


def narrowed(
    rules: list[str] | None,
    keys: BinaryArray,
    partition: int,
    count: int,
    spelling: str | None = "text",
) -> list[str] | None:
    """Those of the rules, or of all there are, that put these keys too on this partition."""
    keys = keys.take(is_given) if not (is_given := keys.lengths > 0).all() else keys
    if not len(keys.lengths):
        return rules
    named = {f"{name} {count} {spelling}": name for name in PARTITIONERS if spelling}
    left = (rule for rule in named if rules is None or rule in rules)
    return [rule for rule in left if (partitions_of(keys, named[rule], count) == partition).all()]


def spelling_of(keys: BinaryArray, key_format: str) -> str | None:
    """How these message keys are serialised, if all alike. Equal keys then have equal bytes."""
    if key_format in ("long", "int"):
        return key_format
    if not len(others := encoded_keys(keys)):
        return "text"
    distinct = keys.take(others).to_arrow().unique().to_pylist()
    ways = set(map(_spelling, distinct))
    is_uniform = len(ways) == 1 and len(others) == np.count_nonzero(keys.lengths > 0)
    return f"{zlib.crc32(repr(ways).encode()):x}" if is_uniform else None


def _spelling(key: bytes) -> object:
    """Its header or envelope, and the spaces and escapes in which writers of JSON differ."""
    framing, is_number = _FRAMING.match(key), len(key) <= 8
    return framing and framing[0], tuple(not is_number and mark in key for mark in (b'": ', b"\\u"))


def may_share_keys(*placements: Sequence[str] | None) -> bool:
    """A partition that no rule fits may come to share a key with one that has none yet."""
    known = [set(rules) for rules in placements if rules is not None]
    return bool(known) and not set.intersection(*known)


def fitting_partitioners(
    known: list[str] | None, keys: BinaryArray, partition: int, count: int
) -> list[str] | None:
    """For one side of a join, those that would have put the first of these message keys here."""
    if not len((keys := keys.take(slice(LABEL_KEYS_PER_FETCH))).lengths):
        return known
    fitting = [UNKEYED] * bool((keys.lengths <= 0).all())
    if (keys.lengths > 0).all():
        fitting = [n for n in PARTITIONERS if (partitions_of(keys, n, count) == partition).all()]
    return [name for name in fitting if known is None or name in known]


def mismatch(joins: Iterable[Labels]) -> str | None:
    """Say how rows and labels are placed differently, if the partitions together show that."""
    sides = zip(*(join.partitioners for join in joins), strict=True)
    seen = [[set(names) for names in side if names is not None] for side in sides]
    if not seen or not all(seen):
        return None
    rows, labels = (set.intersection(*side) for side in seen)
    if (rows & labels) - {UNKEYED} or not (rows or labels):
        return None
    ours, theirs = (
        " or ".join(sorted(_CLIENTS.get(n, n) for n in side)) or "something else"
        for side in (rows, labels)
    )
    return (
        f"rows are partitioned by {ours} and labels by {theirs}, so they may never meet: key both "
        "by the id, and hash alike (partitioner=murmur2_random in librdkafka and confluent-kafka)"
    )
