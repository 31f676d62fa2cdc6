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
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from livefit.design.layout import Layout, Levels
from livefit.errors import LivefitError
from livefit.jit import Floats, Ints
from livefit.options import LEARNERS, MAX_WINDOW_ROWS
from livefit.parts import HEAD, Key, Parts
from livefit.state import fields, rings
from livefit.state.arrays import SlotFormat, flat
from livefit.state.store import Store

PAGE_ROWS = 32
LEARNER_PARTS = {name: HEAD - number for number, name in enumerate(LEARNERS, 1)}
_OF_WHOLE_MODEL = (
    "whole.",
    "countdown",
    "usual_weight",
    "prior_stamp",
    "factor",
    "peaks",
    "huber",
)
_MOST_ROWS = 100 * MAX_WINDOW_ROWS


class Loaded(NamedTuple):
    """Shards that have been decoded."""

    slots: Ints
    since: Ints  # the first new row of a window that has only grown, or -1
    held: Floats  # revisions 0 and 1 held back a row whose time had jumped, where `holding` is set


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
            at_rows = rings.indexes(arrays.metadata[slot], start, min(end, start + PAGE_ROWS))
            rows = arrays.windows[at_rows]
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


def decode(store: Store, parts: Parts, partition: int) -> Iterator[Loaded]:
    """Replace the shards whose heads are among these parts. A window keeps its other pages."""
    heads: dict[bytes, dict[Key, bytes]] = defaultdict(dict)
    pages_by_key: dict[Key, dict[int, bytes]] = defaultdict(dict)
    for (key, part), data in parts.items():
        if part == HEAD:
            header, _, heads[header][key] = data.partition(b"\n")
        elif part >= 0:
            pages_by_key[key][part] = data
    for header, saved in heads.items():
        store.require_room(store.slot_bytes * len(saved.keys() - store.slots[partition]))
        slots, at = store.slots_for(list(saved), partition), _positions(store.format, header)
        before, clocks = store.arrays.statistics[slots], store.arrays.clocks[slots]
        since, blank_row = np.full(len(slots), -1), flat(store.format.blank(0, 1).windows)
        defaults = np.append(store.format.defaults, blank_row)
        table = _unpack(b"".join(saved.values()), at.head, defaults).reshape(
            len(slots), len(defaults)
        )
        images, held = np.hsplit(table, [store.format.defaults.size])
        has_queue = store.options.window and store.options.forgets_by_time
        factors = store.arrays.images(slots)[:, at.of_whole_model] if has_queue else None
        store.arrays.put_images(slots, images)
        if factors is not None and (grown := _have_only_grown(store, slots, before, clocks)).any():
            images[np.ix_(grown, at.of_whole_model)] = factors[grown]
            store.arrays.put_images(slots, images)
            since[grown] = before["end"][grown]
        for i in np.flatnonzero(_window_sizes(store, slots)).tolist():
            key, old = store.keys[slots[i]], before[i]
            _load_window(store, slots[i], pages_by_key[key], old["first"], old["end"])
        for name in store.options.added_learners:
            for key, slot in zip(saved, slots.tolist(), strict=True):
                if state := parts.get((key, LEARNER_PARTS[name])):
                    store.attached[slot][name] = state.partition(b"\n")[2]
        yield Loaded(slots, since, held.reshape(len(slots), 2, -1))


def pages(first: int, end: int) -> range:
    return range(first // PAGE_ROWS, (end - 1) // PAGE_ROWS + 1) if end > first else range(0)


def _have_only_grown(store: Store, slots: Ints, old: np.ndarray, clocks: np.ndarray) -> np.ndarray:
    """Whether each window has just had rows added in good time, which the factor can follow."""
    new, still = store.arrays.statistics[slots], ["rival_is", "since", "summed_end"]
    return np.asarray(
        (old["own"]["learnt"] > 0)
        & (new["end"] - old["end"] == new["own"]["learnt"] - old["own"]["learnt"])
        & (new["wild"] == old["wild"])
        & (old["first"] <= new["first"])
        & (new["first"] <= old["end"])
        & (old["end"] <= new["end"])
        & (store.arrays.clocks[slots][still] == clocks[still])[:, 0]
    )


def _window_sizes(store: Store, slots: Ints) -> Ints:
    """This also checks the other stored numbers that kernels take for indexes."""
    arrays, most_rows = store.arrays, _MOST_ROWS if store.options.window else 0
    counts, statistics = arrays.histories[slots, :1], arrays.statistics[slots]
    sizes: Ints = statistics["end"] - statistics["first"]
    in_range = counts >= 0, counts < 2**53, sizes >= 0, sizes <= most_rows
    if not all(map(np.all, in_range)) or (statistics["holding"].any() and not arrays.clocks.size):
        raise ValueError
    return sizes


def _load_window(
    store: Store, slot: int, given: dict[int, bytes], old_first: int, old_end: int
) -> None:
    """The ring has the rows from `old_first` to `old_end`, which stay until the new are counted."""
    stats, meta = store.arrays.statistics[slot], store.arrays.metadata[slot]
    first, end = int(stats["first"]), int(stats["end"])
    if not old_first <= first <= old_end:
        old_first = old_end = first
    for page in (page for page in pages(max(first, old_end), end) if page not in given):
        raise LivefitError(f"the saved window of model {store.keys[slot]!r} lacks page {page}")
    if (size := end - old_first + 1) > meta["capacity"]:
        stats["first"], stats["end"] = old_first, old_end
        size = max(size, rings.next_size(store.arrays.metadata, slot))
        store.make_room(slot, size, is_loading=True)
        stats["first"], stats["end"] = first, end
    blank = flat(store.format.blank(0, 1).windows)
    for page in filter(pages(first, end).__contains__, given):
        (header, _, data), start = given[page].partition(b"\n"), page * PAGE_ROWS
        rows = _unpack(data, _positions(store.format, header).row, blank)
        at = rings.indexes(meta, max(first, start), min(end, start + PAGE_ROWS))
        flat(store.arrays.windows)[at] = rows[max(first - start, 0) :]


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
    if "rival_sums" in head:  # a held row goes after the image
        head |= {f"held.{name}": at + slot_format.defaults.size for name, at in row.items()}
    return _Positions(
        fields.positions(fields.HEAD_FIELDS, revision, head, layout.width),
        fields.positions(fields.ROW_FIELDS, revision, row, layout.width),
        np.hstack([at for name, at in head.items() if name.startswith(_OF_WHOLE_MODEL)]),
    )
