import random

import numpy as np

from livefit.joining import journal, waiting
from livefit.joining.journal import Journal
from livefit.joining.waiting import Waiting


def contents(table):
    return [
        (id_, table.stamps[place], table.numbers[place, 0], table.objects[place, 0])
        for id_, place in table.places.items()
    ]


def test_the_stored_parts_always_load_as_the_table_and_stay_few(monkeypatch):
    monkeypatch.setattr(journal, "SLACK_BYTES", 20_000)
    monkeypatch.setattr(waiting, "SAVED_ENTRIES", 7)
    chance, stored, table = random.Random(0), {}, Waiting(1, 1)
    kept = Journal([table])
    for commit in range(300):
        for _ in range(chance.randint(0, 12)):
            if (id_ := str(chance.randrange(40))) in table.places:
                table.release(np.array([table.places.pop(id_)]))
            if chance.random() < 0.6:
                [place] = table.reserve(np.array([id_], object), np.array([commit]))
                table.places[id_], table.numbers[place], table.objects[place] = place, commit, id_
        stored = {part: data for part, data in (stored | kept.take_changes()).items() if data}
        assert len(stored) < 60
        parts = kept.as_parts() if commit % 2 else stored
        assert parts.keys() == stored.keys()
        (reloaded := Journal([copy := Waiting(1, 1)])).load(parts)
        assert contents(copy) == contents(table)
        if commit % 17 == 0:
            kept, table = reloaded, copy
