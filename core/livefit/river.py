"""livefit as a river regressor."""

from collections.abc import Hashable
from typing import Any

from river import base

from livefit.regression import Regression


class ExactRegressor(base.Regressor):
    """Exact least squares with an intercept, for river's pipelines.

    As in river, features may come and go, and one that is absent counts as 0. The parameters are
    livefit's options, with spans counted in rows.

    >>> from river import preprocessing
    >>> model = preprocessing.OneHotEncoder() | ExactRegressor()
    >>> for colour, y in [("red", 1), ("blue", 5), ("red", 3)]:
    ...     model.learn_one({"colour": colour}, y)
    >>> round(model.predict_one({"colour": "red"}), 9)
    2.0
    """

    def __init__(
        self, half_life: float | None = None, window: int | None = None, ridge: float = 0.0
    ) -> None:
        self.half_life, self.window, self.ridge = half_life, window, ridge
        self._fields: dict[Hashable, str] = {}
        self._regression = Regression("y ~ 1", half_life=half_life, window=window, ridge=ridge)

    @property
    def weights(self) -> dict[Hashable, float]:
        coefficients = self._regression.fit().coefficients
        return {feature: coefficients[field] or 0.0 for feature, field in self._fields.items()}

    @property
    def intercept(self) -> float:
        return self._regression.fit().coefficients["Intercept"] or 0.0

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        # Sorted, because of collinear features the later goes, and a dict's order must not matter.
        if new := sorted(x.keys() - self._fields.keys(), key=repr):
            fields = {feature: f"x{i}" for i, feature in enumerate(new, len(self._fields))}
            self._regression._add_fields(fields.values())
            self._fields |= fields
        self._regression.learn_one(self._row(x) | {"y": y})

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self._regression.predict_one(self._row(x)).prediction or 0.0

    def _row(self, x: dict[Any, Any]) -> dict[str, Any]:
        return {field: x.get(feature, 0.0) for feature, field in self._fields.items()}
