"""Independent answers, and the five rows that most cases start from."""

from fractions import Fraction

import pytest

D = [{"x": x, "y": y} for x, y in zip([1, 2, 3, 4, 5], [2, 4, 5, 4, 5], strict=True)]


def estimates(document):
    return [term["estimate"] for term in document["terms"]]


def assert_fit_of_d(documents):
    [document] = documents
    assert document["n"] == 5
    assert estimates(document) == pytest.approx([2.2, 0.6], rel=1e-15)


def exact_fit(rows, targets, weights=None):
    """Least squares in fractions. A column that the ones before it explain gets None."""
    table = [[*map(Fraction, row), Fraction(y)] for row, y in zip(rows, targets, strict=True)]
    weighted = list(zip(map(Fraction, weights or [1] * len(table)), table, strict=True))
    size = len(table[0]) - 1
    system = [
        [sum(w * row[i] * row[j] for w, row in weighted) for j in range(size + 1)]
        for i in range(size)
    ]
    kept = []
    for i in range(size):
        if system[i][i]:
            kept.append(i)
            system[i] = [value / system[i][i] for value in system[i]]
            for other in set(range(size)) - {i}:
                scale = system[other][i]
                system[other] = [
                    a - scale * b for a, b in zip(system[other], system[i], strict=True)
                ]
    return [float(system[i][-1]) if i in kept else None for i in range(size)]
