"""One row of plain numbers at a time, with as little around the kernels as Python allows."""

import math
import operator
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from livefit.design import program
from livefit.engine import Engine
from livefit.jit import Bytes, brief_kernel
from livefit.jit.bundle import Bundle, unpack
from livefit.learn import loop
from livefit.learn.assess import assess
from livefit.learn.exact import PROMPT
from livefit.learn.predict import new_diagnostics


@brief_kernel
def _step(memory: Bytes, kind: Any, learn: bool) -> bool:
    (steps, stack, values, z, rejects), model, (results, diagnostics, origins) = unpack(
        memory, kind
    )
    arrays, rules, work, pooled, slots = model
    if program.evaluate(steps, stack, values, z, rejects):
        return False
    start, is_short = len(z) - 1, not len(z)  # as literals, they would compile the loop again
    if not loop.predict_learn(
        arrays, rules, work, slots, z, learn, results, diagnostics, start, is_short
    ):
        return False
    assess(arrays, rules, pooled, slots, z, diagnostics, learn, results, results, origins)
    return True


class SingleRows:
    """Takes a model's rows straight to the engine's kernels, where all its inputs are plain."""

    @staticmethod
    def suits(engine: Engine) -> bool:
        design = engine.design
        return design.inputs.are_plain and not (
            engine.options.added_learners or design.formula.has_dot
        )

    def __init__(self, engine: Engine, slot: int) -> None:
        self._engine, self._slots = engine, np.array([slot])
        fields, features = engine.options.input_fields, engine.design.formula.features
        self._values = np.array([[math.nan]] * len(fields) + [[1.0], [0.0]])
        self._memory = self._values.data
        self._pack = struct.Struct(f"{len(fields)}d").pack_into
        self._all, self._features = _getter(fields), _getter(features)
        self._no_target = (math.nan,) * (len(fields) - len(features))
        self._results = engine.new_results(1)
        self.result = self._results.data
        self._bind()

    def step(self, row: Mapping[str, Any], learn: bool) -> bool:
        """False, with nothing learnt, when a field is absent or unusable, or room is wanted."""
        try:
            cells = self._all(row) if learn else self._features(row) + self._no_target
            self._pack(self._memory, 0, *cells)
        except KeyError, struct.error:
            return False
        if self._arrays is not self._store.arrays:
            self._bind()
        return self._step(learn)

    def _bind(self) -> None:
        self._store = store = self._engine.store
        self._arrays = store.arrays
        steps, z = program.compile_terms(store.layout), store.format.blank(0, 1).windows
        terms = steps, program.new_stack(steps), self._values, z, np.zeros(1, np.int64)
        model = store.arrays, *self._engine.exact.settings(), store.pool_calibration, self._slots
        found = self._results, new_diagnostics(1, store.layout.width), PROMPT
        self._step = Bundle(terms, model, found).bind(_step)


def _getter(fields: list[str]) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
    if len(fields) > 1:
        return operator.itemgetter(*fields)
    return (lambda row: (row[fields[0]],)) if fields else (lambda row: ())
