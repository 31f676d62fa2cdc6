"""river's two linear models, with their state as plain data.

river offers only pickle for saving, so this reads its private attributes. That pins its version.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from river import linear_model, optim, preprocessing
from river.utils import VectorDict

from livefit.learn.online import Features, OnlineLearner

INTERCEPT = "Intercept"


class ScaledSgd:
    """`StandardScaler | LinearRegression`. The scaler centres, so there is always an intercept."""

    def __init__(self, settings: Mapping[str, float], intercept: bool) -> None:
        self._scaler: Any = preprocessing.StandardScaler()
        self._linear: Any = linear_model.LinearRegression(
            optim.SGD(settings.get("lr", 0.01)),
            l2=settings.get("l2", 0.0),
            intercept_lr=settings.get("intercept_lr", 0.01),
        )
        self._pipeline: Any = self._scaler | self._linear

    def predict(self, x: Features) -> float:
        return float(self._pipeline.predict_one(x))

    def learn(self, x: Features, y: float, weight: float) -> None:
        if weight == 1:  # a pipeline is slow to route a keyword
            self._pipeline.learn_one(x, y)
        else:
            self._pipeline.learn_one(x, y, w=weight)

    def coefficients(self) -> Features:
        """In the features' own units."""
        means, variances = self._scaler.means, self._scaler.vars
        slopes = {
            name: weight / math.sqrt(variances[name]) if variances[name] else 0.0
            for name, weight in self._linear.weights.items()
        }
        shift = sum(slope * means[name] for name, slope in slopes.items())
        return {INTERCEPT: self._linear.intercept - shift, **slopes}

    def state(self) -> dict[str, Any]:
        scaler, linear = self._scaler, self._linear
        return {
            "scaler": {
                n: [count, scaler.means[n], scaler.vars[n]] for n, count in scaler.counts.items()
            },
            "weights": linear.weights,
            "intercept": linear.intercept,
            "steps": linear.optimizer.n_iterations,
        }

    def restore(self, state: dict[str, Any]) -> None:
        scaler, linear = self._scaler, self._linear
        for name, moments in state["scaler"].items():
            scaler.counts[name], scaler.means[name], scaler.vars[name] = moments
        linear._weights, linear.intercept = VectorDict(state["weights"]), state["intercept"]
        linear.optimizer.n_iterations = state["steps"]


class Bayes:
    """`BayesianLinearRegression`, which has no intercept of its own: it gets a constant column."""

    def __init__(self, settings: Mapping[str, float], intercept: bool) -> None:
        self._constant = {INTERCEPT: 1.0} if intercept else {}
        self._model: Any = linear_model.BayesianLinearRegression(
            settings.get("alpha", 1.0), settings.get("beta", 1.0), settings.get("smoothing")
        )

    def predict(self, x: Features) -> float:
        return float(self._model.predict_one(self._constant | x))

    def learn(self, x: Features, y: float, weight: float) -> None:
        x = self._constant | x
        if weight != 1:
            root = math.sqrt(weight)
            x, y = {name: root * value for name, value in x.items()}, root * y
        self._model.learn_one(x, y)

    def coefficients(self) -> Features:
        return {name: float(self._model.predict_one({name: 1.0})) for name in self._model._idx}

    def state(self) -> dict[str, Any]:
        model = self._model
        return {
            "features": list(model._idx),
            "precision": model._ss_arr.tolist(),
            "covariance": model._ss_inv_arr.tolist(),
            "information": model._eta_arr.tolist(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        model = self._model
        if state["features"]:
            model._idx = {name: index for index, name in enumerate(state["features"])}
            model._ss_arr = np.array(state["precision"])
            model._eta_arr = np.array(state["information"])
            model._ss_inv_arr = np.array(state["covariance"], order="F")
            model._cap, model._m_dirty = len(model._eta_arr), True


sgd_learner, bayes_learner = partial(OnlineLearner, ScaledSgd), partial(OnlineLearner, Bayes)
