"""A model's options, as kernels take them."""

import math
from typing import NamedTuple, Self

from livefit.algebra.student import quantile_series
from livefit.design.layout import Coding, Layout
from livefit.duration import Duration
from livefit.jit import Floats
from livefit.options import Options

_ENDLESS = Duration(math.inf, is_time=False)

JUMP_HALF_LIVES, JUMP_WINDOWS = 5, 0.5
"""A step in time this large costs a model much of its past, so it may have to be taken back."""
OLDEST_HALF_LIVES = 100
"""A row this old would weigh under 1e-30."""
MOST_LEVERAGE = 10.0
"""Past this, a prediction is extrapolated: its own error is over three times the noise."""
POOL_OUTWEIGHED = 10
"""Until a key has so many times the pool's rows, the pool's pull on it would pass for drift."""


class Rules(NamedTuple):
    """How a model forgets and predicts, in numbers that a kernel can take."""

    width: int
    intercept: bool
    ridge: float
    has_prior: bool  # a penalty or a pool
    is_robust: bool
    min_rows: int
    most_leverage: float
    watched_from: float  # the row from which drift is tested for
    level: float
    calibrates: bool
    half_life: float  # infinite when nothing decays
    decays_by_time: bool
    window: float  # infinite when there is none
    window_by_time: bool
    forgets_by_time: bool
    jump_s: float  # infinite when time plays no part
    too_old_s: float
    series: Floats
    coding: Coding
    names: Floats

    @classmethod
    def of(cls, options: Options, layout: Layout) -> Self:
        half_life, window = options.half_life or _ENDLESS, options.window or _ENDLESS
        half_life_s, window_s = (s.size if s.is_time else math.inf for s in (half_life, window))
        return cls(
            layout.width,
            layout.formula.intercept,
            float(options.ridge),
            bool(options.ridge or options.pool),
            options.loss == "huber",
            options.min_rows,
            # A pool of few rows gives even a usual row of a new key this much leverage.
            MOST_LEVERAGE * (1 + layout.width / (options.pool or math.inf)),
            POOL_OUTWEIGHED * options.pool,
            options.level,
            options.inference == "calibrated",
            *half_life,
            *window,
            options.forgets_by_time,
            jump_s=min(JUMP_HALF_LIVES * half_life_s, JUMP_WINDOWS * window_s),
            too_old_s=min(OLDEST_HALF_LIVES * half_life_s, window_s),
            series=quantile_series(options.level),
            coding=layout.coding,
            names=layout.codes,
        )
