"""`lag(field, k)`: the field's value k rows earlier for the same key."""

import numpy as np

from livefit.formula.expressions import Input, Lag
from livefit.jit import Floats, Ints, kernel


def lag_table(sources: list[Input]) -> Ints:
    """For each lag: its row in the values, and its k."""
    lags = [(row, source.rows) for row, source in enumerate(sources) if isinstance(source, Lag)]
    return np.array(lags, np.int64).reshape(-1, 2)


def history_size(lags: Ints) -> int:
    """A history is the count of rows so far, then a ring of k values for each lag."""
    return 1 + int(lags[:, 1].sum()) if len(lags) else 0


@kernel
def shift(values: Floats, lags: Ints, slots: Ints, histories: Floats) -> None:
    """Swap each lagged value with the oldest in its key's history."""
    for i in range(len(slots)):
        history = histories[slots[i]]
        count, ring = int(history[0]), 1
        for row, k in lags:
            oldest = history[ring + count % k] if count >= k else np.nan
            history[ring + count % k], values[row, i] = values[row, i], oldest
            ring += k
        history[0] += 1
