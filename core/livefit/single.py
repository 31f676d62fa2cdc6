"""One row of plain numbers at a time, with as little around the kernels as Python allows."""

import math
import operator
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from livefit.bundle import Bundle, unpack
from livefit.jit import Bytes, brief_kernel
from livefit.learning import loop, scores
from livefit.models import Models
from livefit.terms import program


@brief_kernel
def _step(memory: Bytes, kind: Any, learn: bool) -> bool:
    steps, stack, values, z, faults, shards, rules, work, slots, results = unpack(memory, kind)
    if program.evaluate(steps, stack, values, z, faults):
        return False
    loop.predict_learn(shards, rules, work, slots, z, learn, results)
    if learn:
        scores.judge(shards.books, slots, z, results, results)
    return True


class SingleRows:
    """For a model whose inputs are plain, and that runs no river."""

    def __init__(self, models: Models, slot: int) -> None:
        self._models, self._slots = models, np.array([slot])
        fields, features = models.options.input_fields, models.design.formula.features
        self._values = np.array([[math.nan]] * len(fields) + [[1.0], [0.0]])
        self._memory = self._values.data
        self._pack = struct.Struct(f"{len(fields)}d").pack_into
        self._all, self._features = _getter(fields), _getter(features)
        self._no_target = (math.nan,) * (len(fields) - len(features))
        self._results = models.new_results(1)
        self.result = self._results.data
        self._bind()

    def step(self, row: Mapping[str, Any], learn: bool) -> bool:
        """False, with nothing learnt, when a field is absent, not a number, or out of range."""
        try:
            cells = self._all(row) if learn else self._features(row) + self._no_target
            self._pack(self._memory, 0, *cells)
        except (KeyError, struct.error):
            return False
        if (learn and self._needs_room) or self._shards is not self._store.shards:
            self._bind()
        return self._step(learn)

    def _bind(self) -> None:
        self._store = store = self._models.store
        if window := store.options.window:
            store.make_room(self._slots)
        self._needs_room = window and store.shards.desks["capacity"][self._slots[0]] <= window.size
        self._shards = store.shards
        steps, z = program.compile_terms(store.layout), store.blank(0, store.layout, 1).windows
        terms = steps, program.new_stack(steps), self._values, z, np.zeros(1, np.int64)
        model = store.shards, store.rules, store.work, self._slots, self._results
        self._step = Bundle(*terms, *model).bind(_step)


def _getter(fields: list[str]) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
    if len(fields) > 1:
        return operator.itemgetter(*fields)
    return (lambda row: (row[fields[0]],)) if fields else (lambda row: ())
