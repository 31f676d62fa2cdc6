"""Putting two streams into one order of time, when a few of their timestamps may be wild."""

import numpy as np

from livefit.jit import Floats, Ints


def steady(times: Floats) -> Floats:
    """Times that never fall. One that is absent, or far from both neighbours, moves nothing."""
    known = np.nan_to_num(times, nan=-np.inf)
    known[1:-1] = np.minimum(known[1:-1], np.maximum(known[:-2], known[2:]))
    known[:1] = known[:3].min(initial=np.inf)
    return np.maximum.accumulate(known)


def interleaved(first: Floats, second: Floats) -> Ints:
    """Indexes into the two end to end. Each keeps its own order, and the first wins a tie."""
    return np.argsort(np.append(steady(first), steady(second)), kind="stable")
