"""XGBoost's estimators and `Booster`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models.adapters import boosters
from shapframe.models.adapters.xgboost import ubjson
from shapframe.models.adapters.xgboost.inputs import Inputs
from shapframe.models.adapters.xgboost.trees import SavedTrees
from shapframe.models.model import FLOAT32, Linear, Model, Replica

_OBJECTIVES = {
    links.LOGISTIC: "binary:logistic reg:logistic",
    links.SOFTMAX: "multi:softprob multi:softmax",
    links.EXP: "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    links.STEP: "binary:hinge",
    links.IDENTITY: "binary:logitraw rank:pairwise rank:ndcg rank:map reg:linear reg:squarederror "
    "reg:squaredlogerror reg:pseudohubererror reg:absoluteerror",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_ORDERED_OUTPUTS = ("reg:quantileerror", "reg:expectileerror")
"""Identity for one output. With several, XGBoost may mix the margins to keep them in order."""


def read(model: Any) -> Model:
    booster = _booster(model)
    learner = _learner(booster)
    linear = learner["gradient_booster"]["name"] == "gblinear"
    missing = getattr(model, "missing", None)
    inputs = Inputs.read(learner, np.nan if missing is None else float(missing), linear)
    predictions = _Predictions(booster, inputs, 0 if linear else _rounds(model, booster))
    intercept = predictions.intercept()
    objective = learner["objective"]["name"]
    link = _link(objective, len(intercept))
    outputs, classes = boosters.output_labels(
        _classes(model, objective, link, len(intercept)), len(intercept)
    )
    replica, unsupported_reason = _replica(learner["gradient_booster"], predictions, intercept)
    response = predictions.softmax if objective == "multi:softmax" else predictions.response
    return Model(
        kind=type(model).__name__,
        raw=predictions.margin,
        response=None if link == links.IDENTITY else response,
        link=link,
        columns=tuple(learner["feature_names"]) or inputs.count,
        normalize_name=_normalize_name,
        outputs=outputs,
        classes=classes,
        replica=replica,
        unsupported_reason=unsupported_reason,
    )


@dataclass(frozen=True)
class _Predictions:
    """The library's own predictions, with the first `rounds` rounds or, for 0, with all."""

    booster: Any
    inputs: Inputs
    rounds: int

    def margin(self, frame: pd.DataFrame) -> Floats:
        return self._predict(frame, margin=True)

    def response(self, frame: pd.DataFrame) -> Floats:
        return self._predict(frame, margin=False)

    def softmax(self, frame: pd.DataFrame) -> Floats:
        """As `predict_proba` does it where the booster itself gives only the winning class."""
        return links.SOFTMAX(self.margin(frame).astype(np.float64))

    def intercept(self) -> Floats:
        """`base_score` as a margin: what an offset of zero, which replaces it, takes away.

        Asking spares us each objective's conversion, with its clipping and rounding.
        """
        row, first = np.full((1, self.inputs.count), np.nan), int(not self.inputs.linear)
        default = self._through_matrix(xgboost.DMatrix(row, nthread=1), first)
        offset = xgboost.DMatrix(row, nthread=1, base_margin=np.zeros_like(default))
        return (default.astype(np.float64) - self._through_matrix(offset, first)).ravel()

    def _predict(self, frame: pd.DataFrame, margin: bool) -> Floats:
        data, missing = self.inputs.native(frame), self.inputs.missing
        if self.inputs.linear:
            return self._through_matrix(xgboost.DMatrix(data, missing=missing), 0, margin)
        return self.booster.inplace_predict(
            data,
            iteration_range=(0, self.rounds),
            predict_type="margin" if margin else "value",
            missing=missing,
            validate_features=False,
        )

    def _through_matrix(self, matrix: Any, rounds: int, margin: bool = True) -> Floats:
        return self.booster.predict(
            matrix, output_margin=margin, iteration_range=(0, rounds), validate_features=False
        )


def _booster(model: Any) -> Any:
    if not isinstance(model, xgboost.Booster | xgboost.XGBModel):
        raise TypeError(f"Cannot explain a {type(model).__name__}. Pass a Booster or an estimator.")
    try:
        booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        rounds = booster.num_boosted_rounds()
    except ValueError:
        rounds = 0
    if not rounds:
        raise boosters.unfitted(model)
    return booster


def _learner(booster: Any) -> dict[str, Any]:
    try:
        return ubjson.parse(bytes(booster.save_raw("ubj")))["learner"]
    except ValueError as error:
        raise ValueError(
            "XGBoost did not save this model in a readable form; version 3.2 cannot where "
            "categories are unsigned integers. To explain it as a black box, pass its prediction "
            "function in place of the model, with a background."
        ) from error


def _rounds(model: Any, booster: Any) -> int:
    """An estimator stops at its best round. A bare booster does not."""
    best = None if model is booster else booster.attr("best_iteration")
    return 0 if best is None else int(best) + 1


def _link(objective: str, n_outputs: int) -> links.Link:
    if objective in _ORDERED_OUTPUTS and n_outputs == 1:
        return links.IDENTITY
    return _LINKS.get(objective, links.UNKNOWN)


def _classes(model: Any, objective: str, link: links.Link, n_outputs: int) -> range | None:
    """The classes, where the response is their probability. Several labels a row are targets."""
    if isinstance(model, xgboost.Booster):
        classifies = objective.startswith(("binary:", "multi:"))
    else:
        classifies = isinstance(model, xgboost.XGBClassifier)
    if not classifies or link == links.IDENTITY:
        return None
    return range(n_outputs) if link == links.SOFTMAX else range(2) if n_outputs == 1 else None


def _replica(
    saved: dict[str, Any], predictions: _Predictions, intercept: Floats
) -> tuple[Replica | None, str]:
    """Our copy of the margin, or what stands in its way."""
    encode, sources = predictions.inputs.encode, tuple(range(predictions.inputs.count))
    if predictions.inputs.linear:
        weights = np.array(saved["model"]["weights"], np.float64).reshape(-1, len(intercept))
        return Replica(Linear(weights[:-1], intercept + weights[-1]), encode, sources, FLOAT32), ""
    trees = SavedTrees(saved, predictions.rounds)
    if unsupported_reason := trees.unsupported_reason():
        return None, unsupported_reason
    return Replica(trees.ensemble(intercept), encode, sources, FLOAT32), ""


def _normalize_name(name: Hashable) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
