"""Figures, times and tables as plain text."""

from collections.abc import Sequence

import numpy as np


def figure(value: float | None, digits: int = 6) -> str:
    return "-" if value is None else f"{value:.{digits}g}"


def moment(seconds: float) -> str:
    return f"{np.datetime64(int(seconds // 1), 's')}Z"


def printable(text: str) -> str:
    """Names and keys come from the data: keep their control characters off the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first column aligned left, the others right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, others, strict=True)])
        for label, *cells in rows
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
