"""A row as kernels hold it: shape (2, width + 3).

The first `width` columns are z = (1, x₁ … xₚ, y) as double-doubles. The others hold the rest, and
give vector loads room to overrun.
"""

import math

from livefit.jit import Floats, inner_kernel

EXTRA_COLUMNS = 3
WEIGHT, TIME, KIND, NUMBER = (0, -2), (0, -1), (1, -2), (1, -1)
"""NUMBER counts a shard's learnt rows from 1."""
SKEW = 0, -3
"""How far the row's time is ahead of when it was sent, or NaN. It is not stored."""

COMPLETE, NOVEL, INCOMPLETE, PANE_COUNTS, PANE_SUMS = map(float, range(5))
"""The kinds of row. A novel one has a level for which there is no column.

The last two stand only in windows (`livefit.learn.panes`).
"""


@inner_kernel
def width_of(z: Floats) -> int:
    return int(z.shape[1]) - EXTRA_COLUMNS


@inner_kernel
def target_of(z: Floats) -> float:
    return float(z[0, width_of(z) - 1])


@inner_kernel
def is_learnable(z: Floats) -> bool:
    return bool(z[KIND] != INCOMPLETE and z[WEIGHT] > 0 and not math.isnan(target_of(z)))


@inner_kernel
def copy(z: Floats, to: Floats) -> None:
    for part in range(2):
        for column in range(z.shape[1]):
            to[part, column] = z[part, column]
