"""Dependencies that only some users need."""

import contextlib
from collections.abc import Iterator

from livefit.errors import LivefitError


class MissingExtraError(LivefitError):
    """An optional dependency is needed, and is not installed."""


@contextlib.contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {error.name}: pip install 'livefit[{extra}]'"
        ) from None
