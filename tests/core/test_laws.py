"""The algebra, on seeded random streams with gaps, ties and late-moving features."""

import itertools

import numpy as np
import polars as pl
import pytest

from livefit import Regression
from livefit.engine import Engine
from livefit.options import Options
from livefit.results import Prediction

FORMULAS = ["y ~ a + b + c", "y ~ a + I(a**2) + c - 1", "y ~ 1"]
pytestmark = [
    pytest.mark.parametrize("seed", range(8)),
    pytest.mark.parametrize("formula", FORMULAS),
]


def random_frame(random, rows=300):
    a, b, c, y = random.normal(size=(4, rows)).round(random.integers(0, 9))
    c[: random.integers(rows)] = 3.0
    a[random.random(rows) < 0.05] = np.nan
    y[random.random(rows) < 0.1] = np.nan
    return pl.DataFrame({"a": a, "b": 1e7 + b, "c": c, "y": y + 2 * b})


def random_pieces(random, frame):
    cuts = [0, *sorted(random.integers(len(frame), size=12).tolist()), len(frame)]
    return [frame[start:end] for start, end in itertools.pairwise(cuts)]


def figures(fit):
    return [fit.n, fit.residual_sd, *(v for t in fit.terms for v in (t.estimate, t.std_error))]


def test_split_then_merge_equals_one_pass(formula, seed):
    random = np.random.default_rng(seed)
    frame, whole, merged = random_frame(random), Regression(formula), Regression(formula)
    whole.learn_many(frame)
    for piece in reversed(random_pieces(random, frame)):
        part = Regression(formula)
        part.learn_many(piece)
        merged = merged + part
    assert figures(merged.fit()) == pytest.approx(figures(whole.fit()), rel=1e-14)
    assert merged.sums == pytest.approx(whole.sums, rel=1e-15, abs=1e-20)
    row = {"a": 1, "b": 1e7, "c": 3}
    assert merged.predict_one(row)[:4] == pytest.approx(whole.predict_one(row)[:4], rel=1e-10)


def test_batch_sizes_and_restoring_change_no_bit(formula, seed):
    random = np.random.default_rng(seed)
    frame, whole, resumed = random_frame(random), Regression(formula), Regression(formula)
    expected, predictions = whole.predict_learn_many(frame), []
    for piece in random_pieces(random, frame):
        predictions.append(resumed.predict_learn_many(piece))
        resumed = Regression.from_bytes(resumed.to_bytes())
    assert pl.concat(predictions).rows() == expected.rows()
    assert resumed.to_bytes() == whole.to_bytes()


def test_one_at_a_time_changes_no_bit_so_no_row_sees_its_own_target(formula, seed):
    frame, model = random_frame(np.random.default_rng(seed)), Regression(formula)
    expected = Regression(formula).predict_learn_many(frame)
    for row, prediction in zip(
        frame.to_dicts(), expected.select(Prediction._fields).rows(), strict=True
    ):
        assert model.predict_one(row | {"y": None}) == prediction
        model.learn_one(row)


def test_keyed_models_on_many_partitions_equal_separate_models(formula, seed):
    random = np.random.default_rng(seed)
    frame = random_frame(random).with_columns(key=random.choice(list("pqrst"), 300))
    engine, results = Engine(Options(formula=formula)), []
    for piece in random_pieces(random, frame):
        keys, partition = piece["key"].to_list(), int(random.integers(3))
        results.append(
            engine.step(piece, len(piece), {}, keys and pl.Series(keys), partition).results
        )
    predictions = np.hstack(results)[0]

    for fit in engine.fits(engine.keys()):
        alone = Regression(formula)
        expected = alone.predict_learn_many(frame.filter(key=fit.key))["prediction"]
        np.testing.assert_allclose(
            predictions[frame["key"] == fit.key], expected, rtol=1e-9, atol=1e-9
        )
        assert figures(fit) == pytest.approx(figures(alone.fit()), rel=1e-14)
    assert sorted(engine.keys()) == list("pqrst")
