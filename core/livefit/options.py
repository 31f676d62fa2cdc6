"""The options of a model, declared once for the library, `replay` and `run`."""

import contextlib
import math
import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from livefit.duration import Duration, DurationOption, require_time
from livefit.errors import LivefitError, no_such_field
from livefit.formula.parser import parse
from livefit.formula.terms import Formula

MAX_WINDOW_ROWS = 10_000_000
EVERY_FIELD = "*"
EXACT = "exact"
LEARNERS = {
    "river-sgd": "livefit.learn.river_models:sgd_learner",
    "river-bayes": "livefit.learn.river_models:bayes_learner",
}
"""What makes each learner that can run beside the exact one. Their order is stored: add below."""

TimeUnit = Literal["unix", "s", "ms", "us", "ns", "days", "spreadsheet", "year", "yyyymmdd"]
TimeUnitRules = Annotated[dict[str, TimeUnit], BeforeValidator(lambda given: one_each(given))]
LearnerName = Annotated[str, AfterValidator(lambda name: _a_learner(name))]
Inference = Literal["calibrated", "classical"]
RiverSetting = Literal["lr", "intercept_lr", "l2", "alpha", "beta", "smoothing"]


class Options(BaseModel):
    """What is fitted, how it forgets, and within what limits."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        defer_build=True,
        ser_json_inf_nan="strings",
    )

    formula: str
    '''such as "price ~ size + C(city)"'''
    time: str | None = None
    """the field that holds each row's time (on Kafka, by default, the message's timestamp)"""
    time_unit: TimeUnitRules = {}
    """what a time that is a number counts: s, ms, us, ns or days since 1970, unix (any of the first
    four, by size), spreadsheet, year or yyyymmdd; as day=spreadsheet for one field"""
    weight: str | None = None
    """the field that holds each row's weight, as in weighted least squares"""
    half_life: DurationOption | None = None
    """halve a row's weight after this many rows (500) or this long (2h)"""
    window: DurationOption | None = None
    """fit only this many of the latest rows (500), or this long a time (2h)"""
    ridge: float = Field(0, ge=0, le=1e100)
    """penalise the squared coefficients, but for the intercept, by this much"""
    loss: Literal["squared", "huber"] = "squared"
    """huber makes rows with large errors weigh less, and leaves gross ones out"""
    pool: float = Field(0, ge=0, le=1e15)
    """lean each key's fit on the fit of all keys, as if by this many rows"""
    inference: Inference = "calibrated"
    """classical always gives the textbook's standard errors and intervals"""
    min_rows: int = Field(1, ge=1, le=10**15)
    """predict only from at least this many rows"""
    level: float = Field(0.95, ge=0.5, le=0.9999)
    """the coverage of prediction and confidence intervals"""
    valid: dict[str, tuple[float, float]] = {}
    """reject values outside a range, as temp=-40..60; may be repeated"""
    missing: dict[str, list[str]] = {}
    """read a value as missing, as temp=-200, or -9999 for every field; may be repeated"""
    max_levels: int = Field(100, ge=1)
    """reject rows that would give a category more levels than this"""
    max_keys: int = Field(1_000_000, ge=1)
    """reject rows that would make more models than this"""
    max_memory: ByteSize | None = None
    """the most that a process's models may take, such as 2GB (default: most of the container's or
    the machine's memory)"""
    expire_keys: DurationOption | None = None
    """drop the model of a key that has had no row for this long (7d)"""

    compare: list[LearnerName] = []
    """run river beside the exact fit: river-sgd, river-bayes, or both with a comma"""
    learner: LearnerName = EXACT
    """whose predictions and coefficients are published: exact, river-sgd or river-bayes"""
    river: dict[RiverSetting, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}
    """set river's lr, intercept_lr, l2, alpha, beta or smoothing, as lr=0.005; may be repeated"""

    @classmethod
    def of(cls, **options: Any) -> Self:
        try:
            return cls(**options)
        except ValidationError as error:
            raise LivefitError(explain(error)) from None

    @field_validator("formula")
    @classmethod
    def _standard_spelling(cls, formula: str) -> str:
        return str(parse(formula))

    @field_validator("window")
    @classmethod
    def _whole_rows(cls, window: Duration | None) -> Duration | None:
        if window and not window.is_time and (window.size % 1 or window.size > MAX_WINDOW_ROWS):
            raise ValueError(f"should be a whole number of rows, up to {MAX_WINDOW_ROWS:,}")
        return window

    _a_time = field_validator("expire_keys")(require_time)

    @field_validator("max_memory", mode="wrap")
    @classmethod
    def _a_size(cls, given: Any, validate: Any) -> Any:
        with contextlib.suppress(ValidationError):
            size = validate(re.sub("i$", "iB", given) if isinstance(given, str) else given)
            if size is None or size >= 10**6:
                return size
        raise ValueError("should be a size of at least 1MB, such as 500MB or 2GiB")

    @field_validator("valid", mode="before")
    @classmethod
    def _ranges(cls, given: Any) -> Any:
        ranges = given
        if not isinstance(given, dict):
            ranges = {field: text.split("..") for field, text in one_each(given).items()}
        try:
            ranges = {
                field: (_bound(low, -math.inf), _bound(high, math.inf))
                for field, (low, high) in ranges.items()
            }
        except TypeError, ValueError:
            raise ValueError("should be a range, such as temp=-40..60 or size=0..") from None
        if not all(low <= high for low, high in ranges.values()):
            raise ValueError("should give the lower end first")
        return ranges

    @field_validator("missing", mode="before")
    @classmethod
    def _marks(cls, given: Any) -> dict[str, list[str]]:
        marks: dict[str, list[str]] = {}
        for field, values in given.items() if isinstance(given, dict) else assignments(given):
            values = values if isinstance(values, list | tuple) else str(values).split(",")
            marks.setdefault(field, []).extend(map(str, values))
        return marks

    @field_validator("compare", mode="before")
    @classmethod
    def _names(cls, given: Any) -> Any:
        return (
            list(dict.fromkeys(given.replace(",", " ").split()))
            if isinstance(given, str)
            else given
        )

    @field_validator("river", mode="wrap")
    @classmethod
    def _river_settings(cls, given: Any, validate: Any) -> Any:
        settings = validate(one_each(given))
        if 0 in (settings.get("alpha"), settings.get("beta")) or settings.get("smoothing", 0) >= 1:
            raise ValueError("should have alpha and beta above 0, and smoothing below 1")
        return settings

    @model_validator(mode="after")
    def _rules_name_fields(self) -> Self:
        if not parse(self.formula).has_dot:
            for field in {*self.valid, *self.missing} - {EVERY_FIELD, *self.input_fields}:
                raise LivefitError(f"the model reads {no_such_field(field, self.input_fields)}")
        times = self.time_fields
        for field in self.time_unit.keys() - {EVERY_FIELD, *times}:
            raise LivefitError(f"among the model's times there is {no_such_field(field, times)}")
        for field in self.valid.keys() & {*parse(self.formula).text_fields, self.time}:
            raise LivefitError(f"only a number has a valid range, and {field!r} is not read as one")
        return self

    def marks(self, field: str) -> list[str]:
        return self.missing.get(field, []) + self.missing.get(EVERY_FIELD, [])

    @property
    def input_fields(self) -> list[str]:
        fields = [*parse(self.formula).fields, self.weight, self.time]
        return [field for field in dict.fromkeys(fields) if field is not None]

    @property
    def time_fields(self) -> set[str]:
        return {*parse(self.formula).time_fields, *filter(None, [self.time])}

    @property
    def added_learners(self) -> list[str]:
        """The learners that run beside the exact one."""
        return [name for name in dict.fromkeys([self.learner, *self.compare]) if name != EXACT]

    @property
    def others(self) -> list[str]:
        """The learners that run but do not publish."""
        return [EXACT if name == self.learner else name for name in self.added_learners]

    @property
    def reserved_fields(self) -> list[str | None]:
        """Those that `.` leaves out."""
        return [self.time, self.weight]

    @property
    def forgets_by_time(self) -> bool:
        return any(span and span.is_time for span in (self.half_life, self.window))

    @property
    def may_skip_rows(self) -> bool:
        """Whether a row with all its features and its target may still go unlearnt."""
        return self.forgets_by_time or bool(self.weight) or self.loss == "huber"

    @property
    def needs_time(self) -> bool:
        return self.forgets_by_time or bool(self.expire_keys)

    @property
    def order_dependence(self) -> str | None:
        """What makes the model depend on the order of its rows, if anything does."""
        for name, span in (("a half-life", self.half_life), ("a window", self.window)):
            if span and not span.is_time:
                return f"{name} counted in rows"
        if self.learner != EXACT:
            return f"the learner {self.learner}"
        return "lag()" if parse(self.formula).lags else None

    def resolved(self, fields: list[str]) -> Self:
        """With `.` spelt out as those of `fields` that have no other role."""
        formula = parse(self.formula).resolve(fields, self.reserved_fields)
        return self.with_formula(formula)

    def with_formula(self, formula: Formula) -> Self:
        return self.of(**self.model_dump(by_alias=True) | {"formula": str(formula)})

    def differences(self, other: Options, names: set[str]) -> str:
        """How these options differ from the other's, such as "window '5', not None"."""
        ours, theirs = (options.model_dump(include=names) for options in (self, other))
        changed = (name for name in ours if ours[name] != theirs[name])
        return "; ".join(f"{n.replace('_', '-')} {ours[n]!r}, not {theirs[n]!r}" for n in changed)


class FitRequest(NamedTuple):
    """What a document should have beyond the usual, and how it should differ from the options."""

    sums: bool = False
    covariance: bool = False
    level: float | None = None
    inference: Inference | None = None


def explain(error: ValidationError, spell: Any = str) -> str:
    """The first problem in one line. `spell` gives an option's name as its user writes it."""
    problems = error.errors()
    problem = problems[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), LivefitError):
        return str(cause)
    name = problem["loc"][0]
    if problem["type"] == "missing":
        return f"{spell(name)} is required"
    if problem["type"] == "extra_forbidden":
        return f"there is no option {spell(name)}"
    # A union fails once for each of its members.
    wanted = [
        re.sub("^(Input|Value error,) ", "", p["msg"]) for p in problems if p["loc"][0] == name
    ]
    is_secret = any(word in str(name) for word in ("password", "token", "auth"))
    given = "" if is_secret else f" {problem['input']!r}"
    return f"{spell(name)}{given}: {', or '.join(wanted)}"


def assignments(given: Any) -> list[tuple[str, str]]:
    """From "field=text", several of them in a list, or several parted by semicolons."""
    items = given if isinstance(given, list | tuple) else str(given).split(";")
    parts = (str(item).rpartition("=") for item in items)
    return [(field.strip() or EVERY_FIELD, text.strip()) for field, _, text in parts]


def one_each(given: Any) -> dict[str, str]:
    """As `assignments`, where a second rule for a name would silently undo the first."""
    if isinstance(given, dict):
        return given
    rules: dict[str, str] = {}
    for name, text in assignments(given):
        if rules.setdefault(name, text) != text:
            raise ValueError(f"should have one rule for {name}")
    return rules


def _a_learner(name: str) -> str:
    if name != EXACT and name not in LEARNERS:
        raise ValueError(f"should be one of {', '.join([EXACT, *LEARNERS])}")
    return name


def _bound(given: Any, default: float) -> float:
    return default if given in ("", None) else float(given)
