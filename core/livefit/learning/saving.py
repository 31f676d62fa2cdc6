"""Shards as bytes.

A shard is a head and, under a window, numbered pages of rows, so that a commit rewrites only the
pages that changed. Each part is a line of JSON with the levels that give it its columns, then
little-endian numbers: for a head, the arrays of `Shards` from `books` to `held`. The factor goes
too, so that predictions resume bit for bit.
"""

import functools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from livefit.envelope import DamagedError
from livefit.errors import LivefitError
from livefit.jit import Floats, Ints
from livefit.learning.shards import Shards
from livefit.learning.store import Key, Store
from livefit.options import MAX_WINDOW_ROWS
from livefit.terms.design import Design
from livefit.terms.formula import Formula
from livefit.terms.layout import Layout

HEAD = -1
ATTACHED = {"river-sgd": -2, "river-bayes": -3}
"""The parts that hold other learners, as JSON."""
PAGE_ROWS = 32
SHARDS_AT_ONCE = 2_000
"""So that saving and loading need little memory of their own."""

Parts = dict[tuple[Key, int], bytes]
Changes = dict[tuple[Key, int], bytes | None]
"""None stands for a part that is gone."""

_FACTOR_FIELDS = ["whole", "countdown", "usual_weight"]


def parts_of(store: Store, slots: Ints, changed_only: bool = False) -> Parts:
    shards, prefix = store.shards, store.layout.signature + b"\n"
    leaders = shards.desks["leader"][slots]
    books = shards.books[slots]
    books[_FACTOR_FIELDS] = shards.books[leaders][_FACTOR_FIELDS]
    arrays = books, shards.sums[slots], shards.factors[leaders], shards.histories[slots]
    heads = np.hstack([_as_floats(array) for array in (*arrays, shards.held[slots])])
    keys = [store.keys[slot] for slot in slots.tolist()]
    parts = {(key, HEAD): prefix + head.tobytes() for key, head in zip(keys, heads, strict=True)}
    for i in np.flatnonzero(books["end"] > books["first"]).tolist():
        slot, first, end = slots[i], books["first"][i], books["end"][i]
        since = max(first, shards.desks["changed_from"][slot]) if changed_only else first
        for page in _pages(since, end):
            start = page * PAGE_ROWS
            rows = shards.windows[store.window_places(slot, start, min(end, start + PAGE_ROWS))]
            rows[: max(first - start, 0)] = 0
            parts[keys[i], page] = prefix + rows.tobytes()
    for key, slot in zip(keys, slots.tolist(), strict=True) if store.attached else ():
        for name, state in store.attached.get(slot, {}).items():
            parts[key, ATTACHED[name]] = prefix + (
                state if isinstance(state, bytes) else state.to_bytes()
            )
    return parts


def shard_bytes(store: Store) -> int:
    """Of a head."""
    return sum(array[0].nbytes for array in store.shards[:-2])


def in_groups(slots: Ints) -> list[Ints]:
    return np.split(slots, range(SHARDS_AT_ONCE, len(slots), SHARDS_AT_ONCE)) if len(slots) else []


def take_changes(store: Store, partition: int) -> Iterator[Changes]:
    """What has changed in a partition since the last call."""
    desks, books = store.shards.desks, store.shards.books
    changed = np.flatnonzero(desks["changed"][: len(store.keys)])
    for slots in in_groups(changed[desks["partition"][changed] == partition]):
        changes: Changes = {}
        for slot in slots[desks["saved_end"][slots] > 0].tolist() if store.options.window else ():
            kept = _pages(books["first"][slot], books["end"][slot])
            saved = _pages(desks["saved_first"][slot], desks["saved_end"][slot])
            gone = range(saved.start, min(saved.stop, kept.start)) if kept else saved
            changes |= {(store.keys[slot], page): None for page in gone}
        changes |= parts_of(store, slots, changed_only=True)
        _mark_saved(store, slots)
        yield changes


def removal(store: Store, slot: int) -> Changes:
    desk = store.shards.desks[slot]
    pages = _pages(desk["saved_first"], desk["saved_end"])
    attached = map(ATTACHED.__getitem__, store.attached.get(slot, ()))
    return {(store.keys[slot], part): None for part in (*pages, *attached, HEAD)}


def load(
    store: Store, design: Design, parts: Mapping[tuple[Key, int], bytes], partition: int
) -> None:
    """Replace the shards whose heads are among these parts."""
    try:
        _load(store, design, parts, partition)
    except LivefitError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise DamagedError(f"the saved data is not a model of {design.formula}") from None


def _load(
    store: Store, design: Design, parts: Mapping[tuple[Key, int], bytes], partition: int
) -> None:
    layouts = {data[: data.index(b"\n")]: None for data in parts.values()}
    for signature in layouts:
        design.include(json.loads(signature))
    store.adopt(design.layout)
    heads: dict[bytes, dict[Key, bytes]] = defaultdict(dict)
    for (key, part), data in parts.items():
        if part == HEAD:
            signature, _, heads[signature][key] = data.partition(b"\n")
    for signature, saved in heads.items():
        slots = store.slots_for(list(saved), partition)
        _load_heads(store, _layout(design.formula, signature), list(saved.values()), slots)
        books = store.shards.books
        for slot in slots[books["end"][slots] > books["first"][slots]].tolist():
            _load_window(store, parts, slot)
        for name in store.options.rivals:
            for key, slot in zip(saved, slots.tolist(), strict=True):
                if state := parts.get((key, ATTACHED[name])):
                    store.attached[slot][name] = state.partition(b"\n")[2]
        _mark_saved(store, slots)
        # A saved factor stands for its whole model only if that was, and is, this one shard.
        loaded, alone = books[slots], store.shards.desks["next"][slots] == slots
        store.rederive(slots[~alone | (loaded["whole"]["learnt"] != loaded["own"]["learnt"])])


def _load_heads(store: Store, layout: Layout, heads: list[bytes], slots: Ints) -> None:
    shards = store.blank(len(heads), layout)
    arrays = [_as_floats(array) for array in shards[:-2]]
    ends = np.cumsum([array.shape[1] for array in arrays])
    table = np.frombuffer(b"".join(heads), "<f8").reshape(len(heads), ends[-1])
    for array, saved in zip(arrays, np.hsplit(table, ends[:-1]), strict=True):
        array[:] = saved
    # Kernels take these for indexes.
    counts, window_rows = shards.histories[:, :1], shards.books["end"] - shards.books["first"]
    most_rows = MAX_WINDOW_ROWS + 1 if store.options.window else 0
    in_range = counts >= 0, counts < 2**53, window_rows >= 0, window_rows <= most_rows
    if not all(map(np.all, in_range)) or (shards.books["holding"].any() and not shards.held.size):
        raise ValueError
    for array, saved in zip(
        store.shards, _in_present_layout(store, shards, layout)[:-2], strict=False
    ):
        array[slots] = saved


def _load_window(store: Store, parts: Mapping[tuple[Key, int], bytes], slot: int) -> None:
    book, key = store.shards.books[slot], store.keys[slot]
    first, end = int(book["first"]), int(book["end"])
    pages = []
    for page in _pages(first, end):
        signature, _, data = parts.get((key, page), b"").partition(b"\n")
        if not data:
            raise LivefitError(f"the saved window of model {key!r} lacks page {page}")
        layout = _layout(store.layout.formula, signature)
        shards = store.blank(0, layout)
        rows = np.frombuffer(data, "<f8").reshape(-1, *shards.windows.shape[1:])
        pages.append(_in_present_layout(store, shards._replace(windows=rows), layout).windows)
    book["end"] = first
    store.make_room(np.full(end - first, slot))
    book["end"] = end
    rows = np.concatenate(pages)[first % PAGE_ROWS :]
    store.shards.windows[store.window_places(slot, first, end)] = rows


def _in_present_layout(store: Store, shards: Shards, layout: Layout) -> Shards:
    return (
        shards
        if layout.width == store.layout.width
        else store.widened(shards, layout, store.layout)
    )


def _mark_saved(store: Store, slots: Ints) -> None:
    desks, books = store.shards.desks, store.shards.books
    desks["changed"][slots] = False
    desks["saved_first"][slots] = books["first"][slots]
    desks["saved_end"][slots] = desks["changed_from"][slots] = books["end"][slots]


def _pages(first: int, end: int) -> range:
    return range(first // PAGE_ROWS, (end - 1) // PAGE_ROWS + 1) if end > first else range(0)


def _as_floats(array: np.ndarray) -> Floats:
    """A view with one row of 8-byte numbers for each slot."""
    size = array.itemsize * int(np.prod(array.shape[1:])) // 8
    return array.view("<f8").reshape(len(array), size)


@functools.lru_cache(maxsize=64)
def _layout(formula: Formula, signature: bytes) -> Layout:
    return Layout(formula, json.loads(signature))
