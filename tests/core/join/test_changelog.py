import random

import numpy as np
import polars as pl
import pytest

from livefit.join import buffer, changelog, index
from livefit.join.buffer import JoinBuffer
from livefit.join.changelog import JoinChangelog
from tests.support.marks import sampled


def contents(table):
    return [
        (table.ids[place], table.stamps[place], table.numbers[place, 0], table.objects[place, 0])
        for place in table.in_order()
    ]


@pytest.mark.parametrize("commits", sampled([80, 300], 2))
def test_the_stored_parts_always_load_as_the_table_and_stay_few(monkeypatch, commits):
    monkeypatch.setattr(changelog, "SLACK_BYTES", 20_000)
    monkeypatch.setattr(buffer, "SAVED_ENTRIES", 7)
    chance, stored, table = random.Random(0), {}, JoinBuffer(1, 1)
    kept, expected = JoinChangelog([table]), {}
    for commit in range(commits):
        for _ in range(chance.randint(0, 12)):
            id_, place = str(chance.randrange(40)), np.zeros(1, np.int64)
            index.find_all(table.index, hashes := index.hashed(pl.Series([id_])), place)
            assert (place[0] != index.NOWHERE) == (id_ in expected)
            if expected.pop(id_, None):
                index.change_all(table.index, place, False)
                table.release(place)
            if chance.random() < 0.6:
                place = table.reserve(hashes, np.array([commit]))
                index.change_all(table.index, place, True)
                table.ids[place], table.numbers[place], table.objects[place] = id_, commit, id_
                expected[id_] = id_, commit, commit, id_
        stored = {part: data for part, data in (stored | kept.take_changes()).items() if data}
        assert len(stored) < 60
        (reloaded := JoinChangelog([copy := JoinBuffer(1, 1)])).load(stored)
        assert contents(copy) == contents(table) == list(expected.values())
        if commit % 17 == 0:
            kept, table = reloaded, copy
