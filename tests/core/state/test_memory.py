"""The bound on memory."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from livefit import LivefitError, Regression, memory
from livefit.engine import Engine
from livefit.options import Options
from livefit.results import PREDICTION


def engine_of(formula="y ~ x", **options):
    return Engine(Options(formula=formula, **{"max_memory": "1MB"} | options))


def step(engine, keys, partition=0, **columns):
    x, noise = np.random.default_rng(0).normal(size=(2, len(keys)))
    frame = {"x": x, "y": x + noise} | columns
    return engine.step(frame, len(keys), {}, pl.Series(list(map(str, keys))), partition)


def held_bytes(engine):
    used, arrays = len(engine.store.keys), engine.store.arrays
    slots = sum(array[:used].nbytes for array in arrays[:-2])
    return slots + arrays.windows.nbytes + arrays.queues.nbytes


def test_new_keys_are_rejected_at_the_bound_and_old_ones_go_on():
    engine = engine_of()
    first = step(engine, range(5000))
    assert list(first.rejects) == list(range(len(engine), 5000))
    assert set(first.rejects.values()) == {
        "the row needs a new key, and the models may take only 1 MB: raise --max-memory"
    }
    assert 500_000 < held_bytes(engine) < 1_000_000
    assert (step(engine, [0, 4999, 1]).accepted.tolist(), first.is_repeatable) == ([0, 2], False)
    assert list(step(engine, [0], partition=1).rejects) == [0]


def test_one_key_s_new_levels_cannot_widen_all_models_past_the_bound():
    engine = engine_of("y ~ x + C(g)", max_memory="20MB")
    step(engine, range(2000), g=["a"] * 2000)
    result = step(engine, [7] * 98, g=[*map(str, range(97)), "a"])
    assert 60 < len(result.rejects) < 97
    assert "needs a new level" in result.rejects[96]
    assert result.accepted[-1] == 97
    assert held_bytes(engine) < 20e6


@pytest.mark.parametrize("size", [3, 700, 30_000])
def test_a_full_time_window_goes_on_as_rows_leave_it(size):
    engine = engine_of(time="t", time_unit="s", window="1000s")
    t = np.append(np.arange(20_000) / 20, 1000 + np.arange(4000) / 2)[:: 1 if size > 3 else 2]
    t[-3000], t[-1500:] = 1e6, t[-1500:] + 700  # a wild time, and a pause
    x, y = np.random.default_rng(1).normal(size=(2, len(t)))
    learnt = np.zeros(len(t), bool)
    for at in range(0, len(t), size):
        some = slice(at, at + size)
        result = step(engine, [0] * len(t[some]), t=t[some], x=x[some], y=y[some])
        learnt[at + result.accepted] = True
        assert all("needs window space" in reason for reason in result.rejects.values())
    assert not learnt.all()
    assert learnt[-1000:].all()
    assert held_bytes(engine) <= 1e6
    kept = learnt & (t > t[-1] - 1000) & (t < 1e6)
    [fit] = engine.fits(["0"])
    assert fit.n == kept.sum()
    assert list(fit.coefficients.values()) == approx(np.polyfit(x[kept], y[kept], 1)[::-1])


def test_river_does_not_learn_a_row_that_has_no_room():
    engine = engine_of(window=50_000, compare="river-sgd")
    result = step(engine, [0] * 12_000)
    [fit] = engine.fits(["0"])
    assert fit.n == len(result.accepted) == result.results.shape[1] < 12_000
    assert fit.compared[0].scores.lifetime.rows == fit.scores.lifetime.rows


def test_the_library_gives_an_error_and_learns_nothing_of_that_call():
    model = Regression("y ~ x", window=50_000, max_memory="1MB")
    model.learn_many({"x": np.arange(100), "y": np.arange(100) % 7})
    before = model.fit()
    with pytest.raises(LivefitError, match=r"needs window space.*raise --max-memory"):
        model.learn_many({"x": np.arange(40_000), "y": np.ones(40_000)})
    assert model.fit() == before
    with pytest.raises(LivefitError, match="needs window space"):
        [model.learn_one({"x": 1.0, "y": 2.0}) for _ in range(40_000)]


@pytest.mark.parametrize(
    ("given", "size"), [("2GB", 2e9), ("512Mi", 2**29), ("1.5 GiB", 1.5 * 2**30)]
)
def test_sizes_as_people_write_them(given, size):
    assert Options(formula="y ~ x", max_memory=given).max_memory == size


@pytest.mark.parametrize("given", ["512", "lots", -1])
def test_a_size_that_is_none(given):
    with pytest.raises(LivefitError, match="such as 500MB"):
        Regression("y ~ x", max_memory=given)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/", {"memory.max": "700000000"}),
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/memory.max": "700000000"}),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "700000000"}),
    ],
)
def test_a_container_s_limit_is_found(tmp_path, line, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": f"1:cpu:/\n{line}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.limit(tmp_path) == 700_000_000


def test_removals_are_kept_only_of_shards_that_were_stored():
    engine = engine_of(time="t", time_unit="s", expire_keys="100s")
    assert not step(engine, range(50_000), t=np.arange(50_000)).rejects
    changes = [data for some in engine.partition(0).changes() for data in some.values()]
    assert len(changes) == len(engine) < 200


@pytest.mark.parametrize("options", [{}, {"window": "90s"}, {"compare": "river-sgd"}])
def test_giving_up_a_partition_frees_its_memory_and_leaves_the_rest(options):
    def fed(partitions):
        engine = engine_of(time="t", time_unit="s", max_memory="50MB", **options)
        for p in partitions:
            keys = [key for key in [*range(100 * p, 100 * p + 100), "shared"] for _ in range(9)]
            step(engine, keys, p, t=np.arange(len(keys)) % 9)
        return engine

    engine, expected = fed([0, 1, 2]), fed([1])
    engine.keep_only([1])
    assert sum(a.nbytes for a in engine.store.arrays) == held_bytes(engine) <= held_bytes(expected)
    keys = [100, "shared", 199, 0]
    ours, theirs = (step(e, keys, 1, t=[9] * 4).results[PREDICTION] for e in (engine, expected))
    assert ours == approx(theirs, rel=1e-12, nan_ok=True)
    assert engine.fits(["150"]) == expected.fits(["150"])


def test_a_full_window_takes_no_more_room_once_it_is_loaded():
    first, second = (engine_of(time="t", time_unit="s", window="30d") for _ in range(2))
    assert step(first, [0] * 10_000, t=np.arange(10_000)).rejects
    second.partition(0).load(*first.partition(0).parts())
    assert step(second, [0] * 10_000, t=10_000 + np.arange(10_000)).rejects
    assert second.memory_share <= 1


def test_the_memory_of_expired_keys_serves_the_others():
    engine = engine_of(time="t", time_unit="s", window="1h", expire_keys="2h")
    burst = step(engine, range(3000), t=np.zeros(3000))
    assert burst.learnt == len(engine) < 3000
    step(engine, [0, 1] * 20, t=np.arange(40) * 1200)
    later = step(engine, [0] * 1000, t=48_000 + np.arange(1000))
    assert max(later.rejects, default=0) < 8  # the watermark takes so many rows to move
    assert engine.fits(["0"])[0].n == later.learnt + 1


def test_the_library_s_full_window_takes_a_row_that_pushes_another_out():
    model = Regression("y ~ x", window="1d", time="t", time_unit="s", max_memory="1MB")
    with pytest.raises(LivefitError, match="needs window space"):
        [model.learn_one({"x": t % 7, "y": t % 5, "t": t}) for t in range(40_000)]
    full = model.fit()
    for t in (200_000, 200_001):
        model.learn_one({"x": t, "y": 1, "t": t})
    assert (full.n > 1000, model.fit().n) == (True, 2)
