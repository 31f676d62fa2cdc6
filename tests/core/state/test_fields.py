"""Stored fields by name and revision."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import livefit
from livefit import LivefitError, Regression
from livefit.design.layout import Layout
from livefit.formula.parser import parse
from livefit.options import Options
from livefit.state import fields
from livefit.state.arrays import SlotFormat
from tests.support.data import sensors

OPEN_WITH_A_NEW_FIELD = """
import sys
from livefit import archive
from livefit.engine import Engine
saved = archive.from_bytes(sys.stdin.buffer.read())
saved.load_into(engine := Engine(saved.options))
stats = engine.store.arrays.statistics[1]
print(stats["added"], stats["own"]["learnt"], stats["lifetime"]["absolute"])
"""


def test_every_field_in_memory_is_stored():
    options = Options(formula="y ~ lag(x)", time="t", half_life="1h", window=5)
    layout = Layout(parse(options.formula), [])
    slot = SlotFormat(options, layout)
    assert sorted(fields.names(fields.HEAD_FIELDS, fields.REVISION)) == sorted(slot.fields(layout))
    assert set(fields.names(fields.ROW_FIELDS, fields.REVISION)) == set(slot.row_fields(layout))


def test_a_field_can_be_added_as_the_module_says(tmp_path):
    (model := Regression("y ~ x + C(mode)")).learn_many(sensors())
    package = shutil.copytree(Path(livefit.__file__).parent, tmp_path / "livefit")
    for name, old, new in [
        ("arrays", '"holding wild', '"added holding wild'),
        ("fields", f"REVISION = {fields.REVISION}", "REVISION = 99"),
        ("fields", "HEAD_FIELDS = [", 'HEAD_FIELDS = [Stored("added", since=99),'),
    ]:
        path = package / f"state/{name}.py"
        path.write_text(path.read_text().replace(old, new))
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", OPEN_WITH_A_NEW_FIELD],
        input=model.to_bytes(),
        cwd=tmp_path,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
    )
    fit = model.fit()
    errors = fit.scores.lifetime.mae * fit.scores.lifetime.rows
    assert list(map(float, printed.split())) == pytest.approx([0, fit.n, errors])


def test_data_with_later_fields_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(fields, "REVISION", fields.REVISION + 1)
        data = Regression("y ~ x").to_bytes()
    with pytest.raises(LivefitError, match="upgrade livefit"):
        Regression.from_bytes(data)
