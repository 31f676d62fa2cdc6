"""A column of keys, with a Python object for each distinct key rather than for each row."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from livefit.jit import Ints


class Keys(NamedTuple):
    """A column of keys, as its distinct texts and a code for each row."""

    texts: list[str | None]  # in order of arrival
    codes: Ints  # each row's index among them

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        coded = column.to_arrow().dictionary_encode("encode")
        return cls(
            pl.Series(coded.dictionary).to_list(),
            pl.Series(coded.indices).to_numpy().astype(np.int64),
        )
