"""What every source hands to the pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from livefit.terms.values import Faults


@dataclass
class Batch:
    """Consecutive input records, a column for each field that the model reads."""

    count: int
    columns: dict[str, Any]  # polars series, numpy arrays or lists, with a cell for every record
    faults: Faults  # the records that could not be read; their cells are null
    original: Callable[[int], bytes]  # a record as it came

    def slice(self, start: int, end: int) -> "Batch":
        return Batch(
            end - start,
            {field: column[start:end] for field, column in self.columns.items()},
            {index - start: why for index, why in self.faults.items() if start <= index < end},
            lambda index: self.original(start + index),
        )
