"""A kernel that picks the wanted fields out of plain JSON objects, making no Python object.

It never finds fault. Whatever it is not sure of, it leaves to the `json` module.
"""

import json
import math
from typing import NamedTuple, Self

import numpy as np

from livefit.jit import Bytes, Floats, Ints, inner_kernel, kernel
from livefit_worker.columns import binary
from livefit_worker.serde import tokens
from livefit_worker.serde.tokens import FAILED, QUOTE, peek, skip_space

OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COMMA, COLON = b"{}[],:"
_MAX_DEPTH, _MAX_DOTS = 60, 5
UNWANTED, ROOT = -1, -2


class Wanted(NamedTuple):
    """The names that lead to wanted fields, as a tree. The message itself is node ROOT."""

    names: Bytes  # end to end
    ends: Ints  # of each node's name, after a leading 0
    parents: Ints
    fields: Ints  # the field that each node is, or UNWANTED for one that only holds others
    as_text: np.ndarray  # for each field; or else as a number
    is_ascii: bool

    @classmethod
    def of(cls, fields: list[str], as_text: list[bool]) -> Self:
        """`a.b` is the field of that name, or the field b of the object a."""
        nodes: dict[tuple[int, str], int] = {}
        field_of_node: dict[int, int] = {}
        for index, field in enumerate(fields):
            spellings = json.dumps(field, ensure_ascii=False)[1:-1], json.dumps(field)[1:-1]
            for path in (path for name in spellings for path in _paths(name)):
                node = ROOT
                for name in path:
                    node = nodes.setdefault((node, name), len(nodes))
                field_of_node[node] = index
        names = binary.BinaryArray.of([name.encode() for _, name in nodes])
        return cls(
            names.array,
            np.append(0, names.lengths.cumsum()),
            np.array([parent for parent, _ in nodes], np.int64),
            np.array([field_of_node.get(node, UNWANTED) for node in range(len(nodes))], np.int64),
            np.array(as_text, bool),
            "".join(fields).isascii(),
        )


def _paths(name: str) -> list[list[str]]:
    """Every way in which objects can nest to give a dotted name, if it has a few dots."""
    first, dot, rest = name.partition(".")
    if not dot or name.count(".") > _MAX_DOTS:
        return [[name], name.split(".")]
    return [
        way
        for head, *tail in _paths(rest)
        for way in ([first, head, *tail], [f"{first}.{head}", *tail])
    ]


class Cells(NamedTuple):
    """What the kernel found, each of shape (fields, messages).

    A text cell is a span of the messages' bytes, and its number says whether it holds escapes.
    """

    numbers: Floats
    starts: Ints
    lengths: Ints


@kernel
def extract(data: Bytes, starts: Ints, lengths: Ints, wanted: Wanted, cells: Cells) -> np.ndarray:
    """Fill in the cells that the messages have. Returns which messages were plain."""
    plain = np.empty(len(starts), np.bool_)
    for i in range(len(starts)):
        plain[i] = _read_message(data, starts[i], starts[i] + lengths[i], wanted, cells, i)
    return plain


@inner_kernel
def _read_message(data: Bytes, at: int, end: int, wanted: Wanted, cells: Cells, i: int) -> bool:
    at = skip_space(data, at, end)
    if peek(data, at, end) != OPEN_OBJECT:
        return False
    depth = objects = likely = 0  # `objects` has a bit for each open bracket: 1 for an object
    node, parent, parent_depth = ROOT, ROOT, 0  # `parent` is the deepest open object that matters
    while True:
        field = wanted.fields[node] if node >= 0 else UNWANTED
        byte = peek(data, at, end)
        just_opened = byte == OPEN_OBJECT or byte == OPEN_ARRAY
        if not just_opened:
            at = _read_value(data, at, end, field, wanted, cells, i)
        elif field == UNWANTED and depth < _MAX_DEPTH:
            at, depth, objects = at + 1, depth + 1, objects << 1 | (byte == OPEN_OBJECT)
            if node != UNWANTED and byte == OPEN_OBJECT:
                parent, parent_depth = node, depth
        else:
            return False
        if at == FAILED:
            return False

        at = skip_space(data, at, end)
        while peek(data, at, end) == (CLOSE_OBJECT if objects & 1 else CLOSE_ARRAY):
            at, depth, objects = skip_space(data, at + 1, end), depth - 1, objects >> 1
            if depth == 0:
                return at == end
            if depth < parent_depth:
                parent, parent_depth = wanted.parents[parent], depth
            just_opened = False
        if not just_opened:
            if peek(data, at, end) != COMMA:
                return False
            at = skip_space(data, at + 1, end)

        node = UNWANTED
        if objects & 1:
            if peek(data, at, end) != QUOTE:
                return False
            after, escaped = tokens.read_string(data, at, end)
            if after == FAILED:
                return False
            if depth == parent_depth:
                node = _find(data, at + 1, after - 1, wanted, parent, likely)
                could_be_wanted = escaped == tokens.ANY_ESCAPE or not wanted.is_ascii
                if node == UNWANTED and escaped and could_be_wanted:
                    return False
                likely = likely if node == UNWANTED else node + 1
            at = skip_space(data, after, end)
            if peek(data, at, end) != COLON:
                return False
            at = skip_space(data, at + 1, end)


@inner_kernel
def _find(data: Bytes, at: int, end: int, wanted: Wanted, parent: int, likely: int) -> int:
    """Fields tend to come in the formula's order, so the search starts after the last one found."""
    count = len(wanted.parents)
    for step in range(likely, likely + count):
        node = step if step < count else step - count
        start, stop = wanted.ends[node], wanted.ends[node + 1]
        might_be = stop - start == end - at and wanted.parents[node] == parent
        if might_be and tokens.read_word(data, at, end, wanted.names[start:stop]) != FAILED:
            return node
    return UNWANTED


@inner_kernel
def _read_value(
    data: Bytes, at: int, end: int, field: int, wanted: Wanted, cells: Cells, i: int
) -> int:
    """Read a string, number, boolean or null, and keep it if it is wanted."""
    byte, number, sure, quotes, escaped = peek(data, at, end), math.nan, True, 0, 0
    if byte == QUOTE:
        (after, escaped), quotes = tokens.read_string(data, at, end), 1
    elif byte == tokens.NULL[0]:
        after = tokens.read_word(data, at, end, tokens.NULL)
    elif byte == tokens.TRUE[0]:
        after, number = tokens.read_word(data, at, end, tokens.TRUE), 1.0
    elif byte == tokens.FALSE[0]:
        after, number = tokens.read_word(data, at, end, tokens.FALSE), 0.0
    else:
        after, number = tokens.read_number(data, at, end, tokens.POINT)
    if field == UNWANTED or after == FAILED:
        return after

    is_null = byte == tokens.NULL[0]
    if wanted.as_text[field]:
        cells.starts[field, i] = at + quotes
        cells.lengths[field, i] = binary.NULL if is_null else after - at - 2 * quotes
        cells.numbers[field, i] = escaped > 0
        return after
    if quotes:
        stop, number = tokens.read_number(data, at + 1, after - 1, tokens.POINT)
        sure = stop == after - 1
    cells.numbers[field, i] = number
    return after if sure and (is_null or not math.isnan(number)) else FAILED
