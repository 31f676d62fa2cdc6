"""Summing a very large time window by pane, so that it needs no more than its panes do.

A pane's sums S = UᵀDU are kept as the rows of U, with the weights D, and one more row for its
counts. So a pane is stored, widened and added up as any rows are. They all have the time of the
pane's latest row, and leave with it.
"""

import numpy as np
from numba.extending import register_jitable

from livefit.algebra import double_double as dd
from livefit.algebra.solve import solve
from livefit.algebra.sums import add_row
from livefit.design import rows
from livefit.jit import Floats, Ints, lean_kernel
from livefit.learn import decay
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace
from livefit.state import rings
from livefit.state.arrays import WEIGHT_TOTALS, Record, ShardArrays

EXACT_ROWS, PANES = 1_000_000, 240
UNSUMMED_ROWS = 16_384
SPARE_SHARE = 0.5
"""With less of the memory to spare, any such window is summed, or one ring would take it all."""
MOST_SUMMED_ROWS = 1 << 18
"""Late rows make more pieces of old panes. Past this many, those are summed again."""


@register_jitable
def can_sum(arrays: ShardArrays, rules: Rules, slot: int) -> bool:
    if not rules.window_by_time:
        return False
    stats, summed_end = arrays.statistics[slot], arrays.clocks[slot, 0]["summed_end"]
    return bool(stats["end"] - max(stats["first"], summed_end) >= UNSUMMED_ROWS)


def are_used(arrays: ShardArrays, slots: list[int]) -> bool:
    return bool(
        (arrays.clocks["summed_end"][slots] >= arrays.statistics["first"][slots, None]).any()
    )


def sum_up(arrays: ShardArrays, rules: Rules, slot: int, work: Workspace) -> None:
    """Replace a shard's latest rows by their panes. Its model must then be derived again."""
    stats, clock, meta = arrays.statistics[slot], arrays.clocks[slot, 0], arrays.metadata[slot]
    start = int(clock["summed_end"])
    start = start if 0 < start - stats["first"] < MOST_SUMMED_ROWS else int(stats["first"])
    found = rings.indexes(meta, start, stats["end"])
    found = found[arrays.windows[found, *rows.KIND] != rows.INCOMPLETE]
    panes = np.floor(arrays.windows[found, *rows.TIME] / rules.window * PANES)
    order, count, last = np.argsort(panes, kind="stable"), 0, 0
    groups = np.split(found[order], np.flatnonzero(np.diff(panes[order])) + 1)
    summed = np.zeros((len(groups) * (rules.width + 1), *arrays.windows.shape[1:]))
    for group in groups:
        last, size = count, min(len(group), rules.width + 1)
        if size < len(group):
            totals = np.zeros(1, WEIGHT_TOTALS)[0]
            _sum(arrays.windows, rules, group, work, totals, summed[count : count + size])
        else:
            summed[count : count + size] = arrays.windows[group]
        count += size
    arrays.windows[rings.indexes(meta, start, start + count)] = summed[:count]
    # The last pane is likely to get more rows, so the next sum starts with it.
    stats["end"], clock["summed_end"] = start + count, start + last
    clock["since_row"] = min(clock["since_row"], start)
    meta["changed_from"] = min(meta["changed_from"], start - 1)


@lean_kernel
def _sum(
    windows: Floats, rules: Rules, group: Ints, work: Workspace, totals: Record, summed: Floats
) -> None:
    totals.time, width = windows[group[0]][rows.TIME], rules.width
    for at in group:
        totals.time = max(totals.time, windows[at][rows.TIME])
        totals.learnt = max(totals.learnt, windows[at][rows.NUMBER])
    for at in range(work.total.shape[1]):
        work.total[0, at] = work.total[1, at] = 0.0
    for at in group:
        z = windows[at]
        aged = decay.weight_at(rules, decay.clock_of(rules, z), decay.latest_clock(rules, totals))
        decay.count_in(totals, z, aged, 1)
        add_row(work.total, z, width, aged * z[rows.WEIGHT], work.products)
    for j in range(width):
        work.solution.excluded[j] = False
    solve(work.total, totals.n, 0.0, work.solution)
    for k in range(width + 1):
        z = summed[k]
        z[rows.TIME], z[rows.NUMBER], z[rows.KIND] = totals.time, totals.learnt, rows.PANE_SUMS
        if k == width:
            z[rows.KIND] = rows.PANE_COUNTS
            z[0, 0], z[1, 0], z[0, width - 1] = totals.n, totals.mass, totals.mass2
        elif work.solution.pivots[0, k] > 0:
            pivot = dd.load(work.solution.pivots, k)
            # A weight is one float, so the row takes the square root of what that leaves out.
            z[rows.WEIGHT], scale = pivot[0], (1.0, pivot[1] / pivot[0] / 2)
            dd.store(z, k, scale)
            for j in range(k + 1, width):
                dd.store(z, j, dd.multiply(dd.load(work.solution.upper[j], k), scale))
