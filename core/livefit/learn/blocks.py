"""The sums of w·x·error over runs of rows, from which standard errors come for any noise.

A coefficient's error is S⁻¹ Σ w·x·ε. Long runs of rows add to that sum nearly independently,
whatever the noise does within them, so the spread of their totals gives its variance.

Runs lengthen as the rows grow, and are dealt to the blocks in turn. A row's block follows from its
model's count of rows and its clock alone. So the blocks of shards line up in time, and just add.
"""

import math

import numpy as np

from livefit.algebra.solve import Solution
from livefit.design import rows
from livefit.jit import Floats, inner_kernel, lean_kernel, unsigned
from livefit.learn import decay, view, window
from livefit.learn.rules import Rules
from livefit.state.arrays import BLOCKS, Record, ShardArrays
from livefit.state.rings import index_of

RUNS_PER_HALF_LIFE = 3
_RUNS_PER_DOUBLING = BLOCKS / math.log2(3)
"""Every block gets a run each time the rows have tripled."""
_LATE_START_ROWS, _TELLING_ROWS = 300, 100
_DECAYED_DOF, _DECAYED_SHORTFALL = 6.0, 1.12
"""Under decay the latest runs weigh most; and a fit absorbs part of each run as it comes."""


@inner_kernel
def add(
    arrays: ShardArrays, rules: Rules, slot: int, model: Record, z: Floats, residual: float
) -> None:
    """Of a row that the model has just learnt. Its error from the earlier rows stands for ε."""
    totals = arrays.statistics[slot].blocks
    if not totals.mass:
        totals.origin = _origin(arrays, slot, model)
    phase = _RUNS_PER_DOUBLING * _log2(max(model.learnt - totals.origin, 1.0))
    score, aged = z[rows.WEIGHT] * residual, 1.0
    if not math.isinf(rules.half_life):
        if totals.landmark != model.landmark:
            is_later = totals.landmark < model.landmark
            scale(
                arrays,
                slot,
                decay.weight_at(rules, totals.landmark, model.landmark) if is_later else 0.0,
            )
            totals.landmark = model.landmark
        clock = decay.clock_of(rules, z)
        aged = decay.weight_at(rules, clock, model.landmark)
        # Their squares fade as the residual sum does, which keeps more runs in play than the fit.
        score, phase = score * math.sqrt(aged), phase + RUNS_PER_HALF_LIFE * clock / rules.half_life
    totals.mass += aged
    block = arrays.blocks[slot, unsigned(math.floor(phase) & (BLOCKS - 1))]
    for j in range(len(block)):
        block[j] += score * z[0, j]


@inner_kernel
def _log2(x: float) -> float:
    """In straight lines between the powers of 2, as a float's own bits have it."""
    return float(np.float64(x).view(np.int64)) * 2.0**-52 - 1023


@inner_kernel
def _origin(arrays: ShardArrays, first: int, model: Record) -> float:
    """The rows that runs are counted from. A model may have been stored without any blocks."""
    slot = arrays.metadata[first].next
    while slot != first and not arrays.statistics[slot].blocks.mass:
        slot = arrays.metadata[slot].next
    if slot != first:
        return float(arrays.statistics[slot].blocks.origin)
    return float(model.learnt) if model.learnt > _LATE_START_ROWS else 0.0


@lean_kernel
def scale(arrays: ShardArrays, slot: int, share: float) -> None:
    arrays.statistics[slot].blocks.mass *= share
    for block in range(BLOCKS):
        for j in range(arrays.blocks.shape[2]):
            arrays.blocks[slot, block, j] *= math.sqrt(share)


@lean_kernel
def gather(
    arrays: ShardArrays, rules: Rules, slot: int, whole: Record, solution: Solution, found: Floats
) -> float:
    """Add a model's blocks into `found`, whose last column is scratch. Returns their dof.

    They are scaled so that their squares add up to the variance of Σ w·x·ε.
    """
    if window.has_window(rules):
        dof, inflation = _from_window(arrays, rules, slot, whole, solution, found)
    else:
        dof, inflation = _from_shards(arrays, rules, slot, whole, found)
    for block in range(BLOCKS):
        for j in range(rules.width - 1):
            found[block, j] *= math.sqrt(inflation)
    return dof


@lean_kernel
def add_up(arrays: ShardArrays, rules: Rules, first: int, landmark: float, found: Floats) -> float:
    """Add the blocks of a model's shards into `found`. Returns the mass of the rows in them."""
    slot, mass = first, 0.0
    while True:
        totals, meta = arrays.statistics[slot].blocks, arrays.metadata[slot]
        if totals.mass and meta.shown != view.NOTHING and totals.landmark <= landmark:
            share = decay.weight_at(rules, totals.landmark, landmark)
            mass += share * totals.mass
            for block in range(BLOCKS):
                for j in range(rules.width - 1):
                    found[block, j] += math.sqrt(share) * arrays.blocks[slot, block, j]
        slot = meta.next
        if slot == first:
            return mass


@inner_kernel
def _from_shards(
    arrays: ShardArrays, rules: Rules, slot: int, whole: Record, found: Floats
) -> tuple[float, float]:
    """Rows that are in no block are taken to be like those that are."""
    mass, filled = add_up(arrays, rules, slot, whole.landmark, found), 0
    if mass < min(whole.mass / 2, _TELLING_ROWS * decay.latest_weight(rules, whole)):
        return 0.0, 0.0
    for block in range(BLOCKS):
        filled += found[block, 0] != 0
    if decay.effective_rows(whole) < whole.n / 2:
        return min(filled - 1.0, _DECAYED_DOF), _DECAYED_SHORTFALL * whole.mass2 / mass
    return filled - 1.0, whole.mass2 / mass


@inner_kernel
def _from_window(
    arrays: ShardArrays, rules: Rules, first: int, whole: Record, solution: Solution, found: Floats
) -> tuple[float, float]:
    """A window has its rows, so their residuals from the fit itself go into equal stretches."""
    start, end, y = math.inf, -math.inf, rules.width - 1
    by_time = arrays.metadata[first].next != first or (
        rules.window_by_time and _has_panes(arrays, first)
    )
    for is_adding in (False, True):
        slot = first
        while True:
            stats, meta = arrays.statistics[slot], arrays.metadata[slot]
            for number in range(stats.first, stats.end if meta.shown != view.NOTHING else 0):
                z = arrays.windows[index_of(meta, number)]
                if not window.is_in(rules, z, view.shown_totals(arrays, slot), whole):
                    continue
                place = z[rows.TIME] if by_time else float(number)
                start, end = min(start, place), max(end, place)
                if is_adding and end > start:
                    block = min(int(BLOCKS * (place - start) / (end - start)), BLOCKS - 1)
                    _add_stored(rules, z, whole, solution.slopes[y, 0], found[block])
            slot = meta.next
            if slot == first:
                break
    total = squares = 0.0
    for block in range(BLOCKS):
        total, squares = total + found[block, y], squares + found[block, y] ** 2
    count = total * total / squares if squares else 0.0  # of equal blocks that would tell as much
    return count - 1, count / (count - 1)


@inner_kernel
def _has_panes(arrays: ShardArrays, slot: int) -> bool:
    return bool(arrays.clocks[slot, 0].summed_end >= arrays.statistics[slot].first)


@inner_kernel
def _add_stored(rules: Rules, z: Floats, whole: Record, slopes: Floats, block: Floats) -> None:
    """A pane's rows add up to the same as those that it stands for."""
    y, aged = rules.width - 1, decay.weight_at(rules, decay.clock_of(rules, z), whole.landmark)
    if z[rows.KIND] != rows.PANE_SUMS:
        block[y] += aged * aged * (z[0, y] if z[rows.KIND] == rows.PANE_COUNTS else 1.0)
    residual = z[0, y]
    for j in range(y):
        residual -= slopes[j] * z[0, j]
    for j in range(y):
        block[j] += aged * z[rows.WEIGHT] * residual * z[0, j]
