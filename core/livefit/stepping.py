"""The step: from a batch of fields, through each row's model, to predictions."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from livefit.errors import Circumstance
from livefit.jit import Floats, Ints
from livefit.learning.store import UNPLACED, Key
from livefit.models import Models
from livefit.reports import predictions
from livefit.terms.rows import WEIGHT
from livefit.terms.values import Faults

UNLEARNT = ("missing_feature", "no_target", "zero_weight", "too_old", "wild_time")
"""Why a row that has a prediction is not learnt."""

Lacking = dict[str, np.ndarray]
"""For each field that some rows of a batch have no value for, a mask of those rows."""


class Alarm(NamedTuple):
    key: Key
    drift: float  # the direction in which the actual values run, or 0
    wild: bool  # whether an earlier row's time turned out wild


class Step(NamedTuple):
    """Every row of a batch is either accepted, with one result, or a fault."""

    accepted: Ints
    results: Floats  # see livefit.reports.predictions
    faults: Faults
    learnt: int
    alarms: list[Alarm]
    is_repeatable: bool
    """Whether these rows and their partition's own shards decided it all."""
    unlearnt: Counter[str]  # by the reasons in UNLEARNT
    lacking: Lacking


Published = Callable[[Ints, Floats], Floats]
"""Given some rows and their results, the results that were first published for those rows."""


def step(
    models: Models,
    columns: Mapping[str, Any],
    count: int,
    faults: Faults,
    keys: pl.Series | None = None,
    partition: int = 0,
) -> Step:
    """Predict each row that is not among the `faults`, then learn it."""
    faults = dict(faults)
    values, texts = models.design.inputs.read(columns, count, faults)
    lacking = models.design.inputs.lacking(values, faults)
    return learn(models, values, texts, faults, keys, partition)._replace(lacking=lacking)


def fix_terms(
    models: Models, columns: Mapping[str, Any], faults: Faults, keys: pl.Series, partition: int
) -> tuple[Floats, list[str], Lacking]:
    """The values and texts of rows that will be learnt later. This adds to the faults.

    A new level gets its column now, so that a row for which there is no room is rejected whole.
    """
    values, texts = models.design.inputs.read(columns, len(keys), faults, awaits_label=True)
    rows, lacking = (
        np.delete(np.arange(len(keys)), list(faults)),
        models.design.inputs.lacking(values, faults),
    )
    fixed, refused = values.take(rows, axis=1), Faults()
    if models.has_lags:
        slots, refused = models.router.slots(fixed, keys[rows], partition, np.nan)
        models.shift_lags(fixed, slots)
        values[:, rows] = fixed
    fixed[:, list(refused)] = np.nan
    found = models.design.rows(fixed, texts, learn=True, awaits_label=True)[1] | refused
    models.store.adopt(models.design.layout)
    faults |= {int(rows[row]): reason for row, reason in found.items()}
    return values, texts, lacking


def learn(
    models: Models,
    values: Floats,
    texts: list[str],
    faults: Faults,
    keys: pl.Series | None,
    partition: int,
    published: Published | None = None,
) -> Step:
    """The step, from values on. With `published`, they are those of `fix_terms`."""
    store, count, done = models.store, values.shape[1], 0
    rows, results = np.arange(count), models.new_results(count)
    if faults:
        rows = np.delete(rows, list(faults))
        values, keys = values.take(rows, axis=1), None if keys is None else keys[rows]
    layout, unplaced, is_alone = store.layout, len(store.slots[UNPLACED]), True
    alarms, unlearnt = [], Counter[str]()
    for start, end, tick in models.router.chunks(values, partition, keys is not None):
        chunk, places = np.ascontiguousarray(values[:, start:end]), rows[start:end]
        slots, refused = models.router.slots(
            chunk, None if keys is None else keys[start:end], partition, tick
        )
        z, bad = models.expand(chunk, texts, slots, refused, shifts=not published)
        if bad:
            faults |= {int(places[row]): reason for row, reason in bad.items()}
            kept = np.delete(np.arange(len(z)), list(bad))
            z, slots, places = z[kept], slots[kept], places[kept]
        found = models.predict_learn(z, slots, published=published and partial(published, places))
        results[:, done : (done := done + len(z))] = found
        unlearnt += _unlearnt(z, found, awaits_label=bool(published))
        alarms += _alarms(models, slots, found)
        is_alone = is_alone and store.are_alone(slots)
    is_alone &= layout is store.layout and unplaced == len(store.slots[UNPLACED])
    return Step(
        np.delete(np.arange(count), list(faults)) if faults else rows,
        results[:, :done],
        dict(sorted(faults.items())),
        int(results[predictions.LEARNT, :done].sum()),
        alarms,
        is_alone and not any(isinstance(why, Circumstance) for why in faults.values()),
        unlearnt,
        {},
    )


def _unlearnt(z: Floats, results: Floats, awaits_label: bool) -> Counter[str]:
    """A row that awaits its label is counted when that comes, or by its join if it never does."""
    if (results[predictions.LEARNT] == 1).all() and not results[predictions.WILD].any():
        return Counter()
    has_target = ~np.isnan(results[predictions.ACTUAL])
    is_due = has_target | (not awaits_label)
    is_complete = results[predictions.STATUS] != predictions.MISSING_FEATURE
    masks = (
        is_due & ~is_complete,
        is_due & is_complete & ~has_target,
        is_complete & has_target & (z[:, *WEIGHT] == 0),
        results[predictions.LATE],
        results[predictions.WILD],
    )
    return +Counter({why: int(mask.sum()) for why, mask in zip(UNLEARNT, masks, strict=True)})


def _alarms(models: Models, slots: Ints, results: Floats) -> list[Alarm]:
    drifts, wilds = results[predictions.ALARM], results[predictions.WILD]
    rows = np.flatnonzero((drifts != 0) | (wilds != 0)).tolist()
    return [Alarm(models.store.keys[slots[row]], drifts[row], wilds[row] != 0) for row in rows]
