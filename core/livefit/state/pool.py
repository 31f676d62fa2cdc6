"""Each partition's share of the pool: the sums of all its keys, as they were last frozen."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from livefit.algebra.sums import triangle_size
from livefit.design.layout import Layout
from livefit.formula.terms import Formula
from livefit.jit import Floats
from livefit.parts import HEAD
from livefit.state.fields import REVISION

PART = None, HEAD
"""Models are pooled only if they have keys, so the part of the model without one is free."""


@dataclass
class Share:
    """It is stored as a line of JSON with the levels, then as its numbers."""

    layout: Layout
    sums: Floats
    mass: float = 0
    learnt: float = 0
    countdown: float = 1
    """The rows until it is frozen again."""
    is_changed: bool = True

    def to_bytes(self) -> bytes:
        header = json.dumps({"revision": REVISION, "levels": self.layout.levels}).encode()
        numbers = np.append([self.mass, self.learnt, self.countdown], self.sums)
        return header + b"\n" + numbers.astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, formula: Formula) -> Self:
        header, _, body = data.partition(b"\n")
        layout, numbers = Layout(formula, json.loads(header)["levels"]), np.frombuffer(body, "<f8")
        mass, learnt, countdown = numbers[:3].tolist()
        sums = numbers[3:].reshape(2, triangle_size(layout.width))
        return cls(layout, sums, mass, learnt, max(countdown, 1), is_changed=False)
