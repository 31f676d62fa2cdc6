"""Noticing a gross value, and one that recurs like a mark for a missing value."""

import math

from livefit.design import rows
from livefit.jit import Floats, inner_kernel, lean_kernel
from livefit.state.arrays import Record

GROSS = 25.0
"""In usual sizes of an error, or of a feature's distance from its mean. Real noise is seldom so."""
GROSS_ALONE = 1_000.0
"""The same for a feature, where no gross error bears that out."""
DOUBTED_FEATURE, DOUBTED_ERROR = 100.0, 4.0
"""Such a feature's own leverage hides most of its error, so less of each will do."""
DWARFED, REVIEW_ROWS = 1e5, 10
"""A value was gross if so many after it, zeros aside, are so many times smaller."""
MARK_ROWS, LONELY_ROWS = 5, 100
"""A mark has come so often, and no other value half as far out has come in so many rows."""
FORGOTTEN_ROWS = 10_000
ALWAYS_NEWS, QUIET_ROWS = 10, 10_000
"""After so many outliers, the next is news only if so many rows have passed without one."""


@inner_kernel
def is_gross(z_score: float, dof: float) -> bool:
    """With few degrees of freedom, Student's t goes that far by chance."""
    return abs(z_score) > GROSS and abs(z_score) > GROSS + 10 ** (7 / dof)


@lean_kernel
def gross_feature(distances: Floats, z: Floats, least: float) -> int:
    """The column that is farthest out, if over `least`, or 0. A rare level is no gross value."""
    found, farthest = 0, least * least
    for j in range(1, rows.width_of(z) - 1):
        if z[0, j] != 1 and abs(distances[j]) > farthest:
            found, farthest = j, abs(distances[j])
    return found


@inner_kernel
def note(outliers: Record, name: float, value: float, number: float) -> bool:
    """Count an outlier, and say whether it is news."""
    is_news = outliers.count < ALWAYS_NEWS or number - outliers.row > QUIET_ROWS
    outliers.count = max(outliers.count, 0.0) + 1
    outliers.term, outliers.value, outliers.row = name, value, number
    return bool(is_news)


@lean_kernel
def review(outliers: Record, names: Floats, z: Floats, number: float, is_judged: bool) -> int:
    """Hold the largest value of the rows that could not be judged against those that follow.

    Meanwhile the count is below 0. Returns its column if it has just proved gross, or 0.
    """
    for j in range(1, rows.width_of(z)):
        size = abs(z[0, j])
        if outliers.count and names[j] == outliers.term and size:
            is_far_below = size * DWARFED < abs(outliers.value)
            outliers.count = outliers.count - 1 if is_far_below else 0.0
            if outliers.count < -REVIEW_ROWS:
                outliers.count = 1.0
                return j
    for j in range(1, 0 if is_judged else rows.width_of(z)):
        if abs(z[0, j]) > abs(outliers.value) * (outliers.count != 0):
            outliers.count, outliers.term, outliers.value = -1.0, names[j], z[0, j]
            outliers.row = number
    return 0


@inner_kernel
def looks_like_mark(value: float) -> bool:
    return abs(value) >= 99 and _is_spelt_as_mark(value)


@inner_kernel
def _is_spelt_as_mark(value: float) -> bool:
    """Above 0 there are fewer, since a round number or 99 is too often real."""
    if value != math.floor(value):
        return abs(value) in (999.9, 9999.9, 999.99) or value in (-99.9, -99.99)
    if abs(value) > 1e15:
        return False
    size = int(abs(value))
    if value < 0 and (size % 100 == 0 or size in (99, 127, 128, 2**15, 2**31)):
        return True
    is_largest_integer, nines = size in (2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1), size + 1
    while nines % 10 == 0:
        nines //= 10
    return (nines == 1 and size > 99) or is_largest_integer


@inner_kernel
def watch_marks(mark: Record, names: Floats, z: Floats) -> int:
    """Follow one suspect at a time. Returns its column if it has just proved a mark, or 0."""
    is_far = False
    for j in range(1, rows.width_of(z)):
        is_far |= abs(z[0, j]) >= 49
    mark.rows += 1
    if is_far:
        _follow_suspect(mark, names, z)
    if MARK_ROWS <= mark.count < math.inf and mark.rows >= LONELY_ROWS:
        for j in range(1, rows.width_of(z)):
            if names[j] == mark.term and z[0, j] == mark.value:
                mark.count = math.inf
                return j
    return 0


@inner_kernel
def _follow_suspect(mark: Record, names: Floats, z: Floats) -> None:
    for j in range(1, rows.width_of(z) if mark.count < math.inf else 0):
        value = z[0, j]
        if mark.count and names[j] == mark.term and value / mark.value > 0.5:
            mark.count = mark.count + 1 if value == mark.value else 0.0
        elif (not mark.count or mark.rows > FORGOTTEN_ROWS) and looks_like_mark(value):
            mark.term, mark.value, mark.count, mark.rows = names[j], value, 1.0, 0.0
