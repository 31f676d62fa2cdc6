"""Shards as bytes.

A shard is a head and, under a window, numbered pages of rows, so that a commit rewrites only the
pages that changed. Each other learner has one more part, of JSON. Every part starts with a line of
JSON, which has the revision of `livefit.state.fields` and the levels that give it its columns.
Those fields follow as little-endian numbers. The factor is one, so that predictions resume bit
for bit.
"""

import functools
import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from livefit.design.layout import Layout, Levels
from livefit.errors import LivefitError
from livefit.jit import Floats, Ints
from livefit.options import LEARNERS, MAX_WINDOW_ROWS
from livefit.parts import HEAD, Key, Parts
from livefit.state import fields
from livefit.state.arrays import SlotFormat, flat
from livefit.state.store import Store
from livefit.state.windows import make_room, ring_indexes

PAGE_ROWS = 32
LEARNER_PARTS = {name: HEAD - number for number, name in enumerate(LEARNERS, 1)}
_OF_WHOLE_MODEL = ("whole.", "countdown", "usual_weight", "factor")


class _Positions(NamedTuple):
    """Where the stored numbers of a head and of a row stand in memory."""

    head: Ints
    row: Ints
    of_whole_model: Ints  # those of an image that only a model's leader has


def encode(store: Store, slots: Ints, changed_only: bool = False) -> Parts:
    arrays, keys = store.arrays, [store.keys[slot] for slot in slots.tolist()]
    header = json.dumps({"revision": fields.REVISION, "levels": store.layout.levels}).encode()
    at, prefix = _positions(store.format, header), header + b"\n"
    images, leaders = arrays.images(slots), arrays.metadata["leader"][slots]
    if len(led := np.flatnonzero(leaders != slots)):
        images[led[:, None], at.of_whole_model] = arrays.images(leaders[led])[:, at.of_whole_model]
    heads = zip(keys, images.take(at.head, axis=1), strict=True)
    parts = {(key, HEAD): prefix + head.tobytes() for key, head in heads}
    firsts, ends = arrays.statistics["first"][slots], arrays.statistics["end"][slots]
    for i in np.flatnonzero(ends > firsts).tolist():
        slot, first, end = slots[i], firsts[i], ends[i]
        since = max(first, arrays.metadata["changed_from"][slot]) if changed_only else first
        for page in pages(since, end):
            start = page * PAGE_ROWS
            rows = arrays.windows[ring_indexes(store, slot, start, min(end, start + PAGE_ROWS))]
            rows[: max(first - start, 0)] = 0
            parts[keys[i], page] = prefix + flat(rows).take(at.row, axis=1).tobytes()
    for key, slot in zip(keys, slots.tolist(), strict=True) if store.attached else ():
        for name, state in store.attached.get(slot, {}).items():
            data = state if isinstance(state, bytes) else state.to_bytes()
            parts[key, LEARNER_PARTS[name]] = prefix + data
    return parts


def levels_of(parts: Parts) -> list[Levels]:
    headers = {data[: data.index(b"\n")] for data in parts.values()}
    return [_read_header(header)[1] for header in headers]


def decode(store: Store, parts: Parts, partition: int) -> list[Ints]:
    """Replace the shards whose heads are among these parts, and return their slots."""
    heads: dict[bytes, dict[Key, bytes]] = defaultdict(dict)
    for (key, part), data in parts.items():
        if part == HEAD:
            header, _, heads[header][key] = data.partition(b"\n")
    loaded = []
    for header, saved in heads.items():
        store.require_room(store.slot_bytes * len(saved.keys() - store.slots[partition]))
        loaded.append(slots := store.slots_for(list(saved), partition))
        images = _unpack(
            b"".join(saved.values()), _positions(store.format, header).head, store.format.defaults
        )
        store.arrays.put_images(slots, images.reshape(len(slots), store.format.defaults.size))
        for slot in slots[_window_sizes(store, slots) > 0].tolist():
            _load_window(store, parts, slot)
        for name in store.options.added_learners:
            for key, slot in zip(saved, slots.tolist(), strict=True):
                if state := parts.get((key, LEARNER_PARTS[name])):
                    store.attached[slot][name] = state.partition(b"\n")[2]
    return loaded


def pages(first: int, end: int) -> range:
    return range(first // PAGE_ROWS, (end - 1) // PAGE_ROWS + 1) if end > first else range(0)


def _window_sizes(store: Store, slots: Ints) -> Ints:
    """This also checks the other stored numbers that kernels take for indexes."""
    arrays, most_rows = store.arrays, MAX_WINDOW_ROWS + 1 if store.options.window else 0
    counts, statistics = arrays.histories[slots, :1], arrays.statistics[slots]
    sizes: Ints = statistics["end"] - statistics["first"]
    in_range = counts >= 0, counts < 2**53, sizes >= 0, sizes <= most_rows
    if not all(map(np.all, in_range)) or (statistics["holding"].any() and not arrays.held.size):
        raise ValueError
    return sizes


def _load_window(store: Store, parts: Parts, slot: int) -> None:
    stats, key, found = store.arrays.statistics[slot], store.keys[slot], []
    first, end, blank = (
        int(stats["first"]),
        int(stats["end"]),
        flat(store.format.blank(0, 1).windows),
    )
    for page in pages(first, end):
        header, _, data = parts.get((key, page), b"").partition(b"\n")
        if not data:
            raise LivefitError(f"the saved window of model {key!r} lacks page {page}")
        found.append(_unpack(data, _positions(store.format, header).row, blank))
    stats["end"] = first
    make_room(store, np.full(end - first, slot), is_loading=True)
    stats["end"] = end
    rows = np.concatenate(found)[first % PAGE_ROWS :]
    flat(store.arrays.windows)[ring_indexes(store, slot, first, end)] = rows


def _unpack(data: bytes, positions: Ints, defaults: Floats) -> Floats:
    stored = np.frombuffer(data, "<f8").reshape(-1, len(positions))
    # The unused numbers go to one more column, which is then cut off.
    table = np.append(defaults, 0)[None].repeat(len(stored), axis=0)
    table[:, positions] = stored
    return table[:, : fields.UNUSED]


def _read_header(header: bytes) -> tuple[int, Levels]:
    found = json.loads(header)
    return (0, found) if isinstance(found, list) else (found["revision"], found["levels"])


@functools.lru_cache(maxsize=64)
def _positions(slot_format: SlotFormat, header: bytes) -> _Positions:
    revision, levels = _read_header(header)
    layout = Layout(slot_format.layout.formula, levels)
    head, row = slot_format.fields(layout), slot_format.row_fields(layout)
    return _Positions(
        fields.positions(fields.HEAD_FIELDS, revision, head, layout.width),
        fields.positions(fields.ROW_FIELDS, revision, row, layout.width),
        np.hstack([at for name, at in head.items() if name.startswith(_OF_WHOLE_MODEL)]),
    )
