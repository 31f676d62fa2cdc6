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
from livefit.state.arrays import CALIBRATION
from livefit.state.fields import REVISION

PART = None, HEAD
"""Models are pooled only if they have keys, so the part of the model without one is free."""


@dataclass
class Share:
    """It is stored as a line of JSON with the levels, the pool's calibration, and its numbers."""

    layout: Layout
    sums: Floats
    mass: float = 0
    learnt: float = 0
    time: float = 0
    countdown: float = 1
    """The rows until it is frozen again."""
    is_changed: bool = True

    def to_bytes(self, calibration: np.ndarray) -> bytes:
        header = json.dumps({"revision": REVISION, "levels": self.layout.levels}).encode()
        figures = self.mass, self.learnt, self.time, self.countdown
        numbers = np.append(figures, self.sums).astype("<f8")
        return header + b"\n" + calibration.tobytes() + numbers.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, formula: Formula) -> tuple[Self, np.ndarray]:
        header, _, body = data.partition(b"\n")
        layout = Layout(formula, json.loads(header)["levels"])
        numbers = np.frombuffer(body, "<f8", offset=CALIBRATION.itemsize)
        mass, learnt, time, countdown = numbers[:4].tolist()
        sums = numbers[4:].reshape(2, triangle_size(layout.width))
        share = cls(layout, sums, mass, learnt, time, max(countdown, 1), is_changed=False)
        return share, np.frombuffer(body, CALIBRATION, count=1)
