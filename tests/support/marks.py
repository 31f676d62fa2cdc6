"""Sharing a test's cases between `make test` and `make test-all`."""

import pytest


def sampled(cases, every):
    """One case in so many always runs, and the others are slow."""
    rows = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [
        pytest.param(*row, marks=[pytest.mark.slow] if number % every else [])
        for number, row in enumerate(rows)
    ]
