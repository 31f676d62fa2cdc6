"""The records of the state topic, which is the changelog of all tasks.

Each value is inside a `livefit.envelope`.

| Key | Value |
|---|---|
| `definition` | `Definition`, as JSON, in partition 0 |
| `shard/P/PART/CHUNK[/KEY]` | a part of a model's shard for input partition P, or a tombstone |
| `join/P/PART/CHUNK` | a part of the changelog of P's waiting rows and labels, or a tombstone |
| `schema/P/ID/CHUNK` | a schema from the registry, as JSON, so that re-learning needs no registry |
| `progress/P` | `Progress`, as JSON. It closes each commit's records of P |
"""

import re
from collections.abc import Iterator

from pydantic import BaseModel

from livefit.envelope import DamagedError, seal, unseal
from livefit.errors import LivefitError
from livefit.parts import Changes, Key
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.columns.records import Records

DEFINITION, PROGRESS, SHARD, JOIN, SCHEMA = "definition", "progress", "shard", "join", "schema"
_KEY_ROOM_BYTES = 2_000
_OUR_KEYS = re.compile(rb"definition$|progress/-?\d+$|(shard|join|schema)/-?\d+/-?\d+/\d+(/|$)")

ChunkCounts = dict[tuple[str, int, Key, int], int]
"""By kind, partition, key and part, for the parts that are stored in more than one chunk."""


class ForeignTopicError(LivefitError):
    """A topic that has the name of the state topic belongs to another program."""


def json_record(name: str, value: BaseModel) -> tuple[BinaryArray, BinaryArray]:
    return BinaryArray.of([name.encode()]), BinaryArray.of([seal(value.model_dump_json().encode())])


def part_records(
    kind: str, partition: int, changes: Changes, max_batch_bytes: int, counts: ChunkCounts
) -> tuple[BinaryArray, BinaryArray]:
    """Keys and values, with tombstones for the chunks that a part no longer has."""
    size = max(max_batch_bytes - _KEY_ROOM_BYTES, _KEY_ROOM_BYTES)
    names, values = [], list[bytes | None]()
    for (key, part), data in changes.items():
        suffix, data = "" if key is None else f"/{key}", data or b""
        chunks, stored = -(-len(data) // size), counts.pop((kind, partition, key, part), 1)
        if chunks > 1:
            counts[kind, partition, key, part] = chunks
        for chunk in range(max(chunks, stored)):
            names.append(f"{kind}/{partition}/{part}/{chunk}{suffix}".encode())
            values.append(seal(data[chunk * size : (chunk + 1) * size]) if chunk < chunks else None)
    return BinaryArray.of(names), BinaryArray.of(values)


def names(records: Records) -> list[str]:
    """The keys of state records."""
    for reason in records.unreadable.values():
        raise damaged(reason)
    if not all(map(_OUR_KEYS.match, keys := records.keys.to_list())):
        raise ForeignTopicError("the state topic holds another program's data: change --name")
    return [key.decode(errors="replace") for key in keys]


def parse(name: str) -> tuple[str, int, Key, int, int]:
    """The kind, partition, key, part and chunk. What a name lacks is 0, or None for the key."""
    kind, *fields = name.split("/", 4)
    if len(fields) < 3:
        return kind, int(fields[0]) if fields else 0, None, 0, 0
    return kind, int(fields[0]), (*fields, None)[3], int(fields[1]), int(fields[2])


def entries(records: Records) -> Iterator[tuple[str, bytes | None]]:
    """The names and payloads of state records."""
    for name, value in zip(names(records), records.values.to_list(), strict=True):
        try:
            yield name, unseal(value) if value else None
        except DamagedError as error:
            raise damaged(f"record {name!r}: {error}") from None


def damaged(problem: str) -> LivefitError:
    return LivefitError(
        f"the state topic cannot be used ({problem}); `livefit reset` starts the pipeline afresh"
    )
