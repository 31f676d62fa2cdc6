"""An exact regression, or one for each key, fed rows or frames."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import polars as pl

from livefit import archive
from livefit.design import times
from livefit.design.advice import with_category_advice
from livefit.design.direction import MOST_ROWS, is_newest_first
from livefit.design.values import Rejects, flattened, labels
from livefit.engine import Engine
from livefit.errors import LivefitError, no_such_field
from livefit.formula.expressions import Field
from livefit.formula.parser import parse
from livefit.formula.terms import Term
from livefit.frames import Frame, categories_of, columns_of
from livefit.jit import Floats
from livefit.learn.combine import collapse
from livefit.options import FitRequest, Options
from livefit.report.documents import Fit
from livefit.results import SHOWN, SIZE, Prediction, as_columns, as_prediction
from livefit.single import SingleRows
from livefit.state.arrays import NOBODY
from livefit.state.routing import CHUNK_ROWS

Row = Mapping[str, Any]


class Regression:
    """Least squares over the rows learnt so far.

    >>> model = Regression("y ~ x")
    >>> model.learn_many({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> model.fit().equation
    'y = 2.2 + 0.6 x'
    >>> round(model.predict_one({"x": 6}).prediction, 9)
    5.8

    The options are those of `livefit.options.Options`, such as `half_life=500` or `weight="w"`.
    With a `key`, there is a model for each value of that field.

    A row with a missing value (None, NaN, "NA") is not learnt. An absent field or a value that
    cannot be used raises `LivefitError`, and nothing from that call is learnt.
    """

    def __init__(self, formula: str, key: str | None = None, **options: Any) -> None:
        if "expire_keys" in options:
            raise LivefitError("a Regression keeps its models, and has no keys to expire")
        if options.get("pool") and key is None:
            raise LivefitError("pool shares what is learnt between keys: name their field with key")
        self._start(Options.of(formula=formula, **options), key)

    @property
    def formula(self) -> str:
        """The formula, with `.` spelt out once data has arrived."""
        return self._engine.options.formula

    @property
    def sums(self) -> dict[str, float]:
        """The running sums by name: `n`, `sum(x)`, `sum(x*y)` and so on."""
        return self._fit(None, FitRequest(sums=True)).sums or {}

    def learn_one(self, row: Row) -> None:
        if not (self._single and type(row) is dict and self._single.step(row, True)):
            self._one(row, learn=True)

    def predict_one(self, row: Row) -> Prediction:
        if self._single and type(row) is dict and self._single.step(row, False):
            return as_prediction(self._single.result)
        return as_prediction(self._one(row, learn=False))

    def learn_many(self, frame: Frame) -> None:
        self._many(frame, learn=True)

    def predict_many(self, frame: Frame) -> pl.DataFrame:
        return self._as_frame(self._many(frame, learn=False), has_learnt=False)

    def predict_learn_many(self, frame: Frame) -> pl.DataFrame:
        """Predict each row from the rows before it, then learn it."""
        return self._as_frame(self._many(frame, learn=True), has_learnt=True)

    def fit(self, key: object = None, *, covariance: bool = False) -> Fit:
        """Refit now. Print the result for a summary table."""
        return self._fit(key, FitRequest(covariance=covariance))

    def fits(self) -> list[Fit]:
        """Of every key that has learnt a row, in order of arrival."""
        return self._engine.fits(self._engine.keys())

    def _fit(self, key: object, request: FitRequest) -> Fit:
        if (name := labels("key", [key], {})[0]) not in self._engine:
            advice = f"name a value of {self._key}" if self._key else "these rows have no keys"
            raise LivefitError(f"no model has the key {name!r}: {advice}")
        return self._engine.fits([name], request)[0]

    def _add_fields(self, fields: Iterable[str]) -> None:
        """Add to a formula of plain fields. They count as 0 in the rows learnt so far."""
        old, formula = self._engine, self._engine.design.formula
        terms = (*formula.terms, *(Term((Field(field),)) for field in fields))
        self._start(old.options.model_copy(update={"formula": str(replace(formula, parts=terms))}))
        self._engine.store.adopt(self._engine.design.layout, old.store)

    def __add__(self, other: Regression) -> Self:
        """The model of both models' rows."""
        options = self._engine.options
        if differences := options.differences(
            other._engine.options, Options.model_fields.keys() - {"max_memory", "inference"}
        ):
            raise LivefitError(f"cannot add to a model with {differences}")
        if self._key or other._key:
            raise LivefitError("cannot add models with keys")
        obstacle = "a window" if options.window else options.order_dependence
        if obstacle := obstacle or ", ".join(options.added_learners):
            raise LivefitError(f"cannot add models with {obstacle}")
        merged = self.from_bytes(self.to_bytes())
        archive.from_bytes(other.to_bytes()).load_into(merged._engine, partition=1)
        collapse(merged._engine.exact, merged._slot)
        return merged

    def to_bytes(self) -> bytes:
        return archive.to_bytes(self._engine, self._key)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Also opens what `livefit replay --save` wrote."""
        model = cls.__new__(cls)
        model._restore(data)
        return model

    def __repr__(self) -> str:
        options = self._engine.options.model_dump(exclude={"formula"}, exclude_defaults=True)
        options = {"key": self._key} | options if self._key else options
        return f"Regression({self.formula!r}{''.join(f', {k}={v!r}' for k, v in options.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def _as_frame(self, results: Floats, has_learnt: bool) -> pl.DataFrame:
        options = self._engine.options
        return pl.DataFrame(
            as_columns(results, options.others, has_learnt and options.may_skip_rows)
        )

    def _start(self, options: Options, key: str | None = None) -> None:
        self._engine, self._key = Engine(options), key
        self._slot = NOBODY if key else self._engine.store.slot_for(None, 0)
        formula, keys = self._engine.design.formula, [key] if key else []
        self._has_dot, self._fields = formula.has_dot, options.input_fields + keys
        self._features = {*formula.features, *keys}
        self._needed = set(self._fields)
        self._single: SingleRows | None = None

    def _restore(self, data: bytes) -> None:
        saved = archive.from_bytes(data)
        saved.check_fits(saved.options, keyed=saved.key is not None)
        self._start(saved.options, saved.key)
        saved.load_into(self._engine)

    def _require(self, available: Collection[str], learn: bool) -> None:
        """Predicting needs only the features."""
        for field in self._fields:
            if field not in available and (learn or field in self._features):
                raise LivefitError(no_such_field(field, available))

    def _one(self, row: Row, learn: bool) -> memoryview:
        if self._single is None and not self._key and SingleRows.suits(self._engine):
            self._single = SingleRows(self._engine, self._slot)
        if self._single and self._single.step(dict(row), learn):
            return self._single.result
        row = flattened(row)
        nested = {name for name in row if isinstance(row[name], dict)} - self._needed
        return self._rows({name: [row[name]] for name in row if name not in nested}, 1, learn).data

    def _many(self, frame: Frame, learn: bool) -> Floats:
        columns = columns_of(frame, None if self._has_dot else self._needed)
        counted = next((field for field in self._fields if field in columns), None)
        first = columns[counted] if counted else next(iter(columns.values()), ())
        return self._rows(columns, len(first), learn, is_first=not self._has_learnt)

    @property
    def _has_learnt(self) -> bool:
        return bool(self._engine.store.arrays.statistics["own"]["learnt"].any())

    def _spelt_out(self, columns: dict[str, Any]) -> Options:
        """The options with `.` resolved, and with C() around the columns of a categorical type."""
        options = self._engine.options
        columns = {name: column for name, column in columns.items() if name != self._key}
        options = options.resolved(list(columns)) if self._has_dot else options
        if categories := categories_of(columns):
            return options.with_formula(parse(options.formula).with_categories(categories))
        return options

    def _refuse_newest_first(self, columns: dict[str, Any]) -> None:
        """A frame cannot be turned round, since the result would depend on how it was cut up."""
        options = self._engine.options
        if (time := options.time) and options.order_dependence:
            moments = times.seconds(time, columns[time][:MOST_ROWS], {})
            if is_newest_first(moments, None):
                raise LivefitError(
                    f"the rows run newest first, and {options.order_dependence} needs the oldest "
                    f"first: sort them by {time}"
                )

    def _keys_of(self, columns: dict[str, Any]) -> pl.Series:
        field, rejects = str(self._key), Rejects()
        keys = labels(field, columns[field], rejects)
        rejects = dict.fromkeys(keys.is_null().arg_true().head(1), f"{field} is missing") | rejects
        for row in sorted(rejects):
            raise LivefitError(f"row {row}: " * (len(keys) > 1) + rejects[row])
        return keys

    def _rows(
        self, columns: dict[str, Any], count: int, learn: bool, is_first: bool = False
    ) -> Floats:
        if (self._has_dot or is_first) and (
            (options := self._spelt_out(columns)).formula != self.formula
        ):  # the formula changes only by a call that succeeds
            resolved = type(self).__new__(type(self))
            resolved._start(options, self._key)
            results = resolved._rows(columns, count, learn, is_first)
            vars(self).update(vars(resolved))
            return results
        self._require(columns, learn)
        if any(len(columns[field]) != count for field in self._needed & columns.keys()):
            raise LivefitError("the columns differ in length")
        if is_first and learn:
            self._refuse_newest_first(columns)
        engine, rejects = self._engine, Rejects()
        # A bad row in a later chunk undoes the earlier ones. Chunks are at least as large as the
        # window, so that the copy this needs never costs more than the rows do.
        store, size = engine.store, max(CHUNK_ROWS, engine.store.window_rows, len(engine))
        most_bytes = (store.window_rows + count) * store.format.row_bytes * 2
        may_run_short = engine.options.window and count > 1 and most_bytes > store.spare_bytes
        before = self.to_bytes() if learn and (count > size or may_run_short) else None
        keys = self._keys_of(columns) if self._key else None
        undo, results = engine.savepoint(slice(None)), engine.new_results(count)
        for start in range(0, count, size):
            end = min(start + size, count)
            chunk = {field: columns[field][start:end] for field in self._needed & columns.keys()}
            its_keys = None if keys is None else keys[start:end]
            step = engine.step(chunk, end - start, {}, its_keys, learn=learn, is_atomic=True)
            if rejects := {start + row: reason for row, reason in step.rejects.items()}:
                break
            for row in (*SHOWN, *range(SIZE, len(results))):  # the others take no memory
                results[row, start:end] = step.results[row]
        if rejects or not learn:
            undo()
        if rejects:
            if before:
                self._restore(before)
            reason = rejects[min(rejects)]
            if not self._has_learnt and 2 * len(rejects) > min(count, size):
                reason = with_category_advice(reason, engine.design.formula)
            raise LivefitError(f"row {min(rejects)}: " * (count > 1) + reason)
        return results
