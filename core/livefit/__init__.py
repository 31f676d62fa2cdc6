"""Exact linear regression on a stream."""

from typing import TYPE_CHECKING

from livefit.errors import LivefitError

if TYPE_CHECKING:
    from livefit.regression import Regression

__all__ = ["LivefitError", "Regression"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that parsing a formula or printing help does not load numba.
    if name == "Regression":
        from livefit.regression import Regression

        return Regression
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
