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
from shapframe.models.model import FLOAT32, Describe, Linear, Model, Replica

OLDEST = ("XGBoost", (2, 1))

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


def read(model: Any, describe: Describe) -> Model:
    booster = _booster(model)
    learner = _learner(booster)
    linear = learner["gradient_booster"]["name"] == "gblinear"
    missing = getattr(model, "missing", None)
    inputs = Inputs.read(learner, np.nan if missing is None else float(missing), linear)
    predictions = _Predictions(booster, inputs, 0 if linear else _rounds(model, booster))
    intercept = predictions.intercept()
    objective = learner["objective"]["name"]
    n_outputs = len(intercept)
    link = _link(objective, n_outputs)
    linked = link != links.IDENTITY
    classifies = linked and _is_classifier(model, objective)
    multilabel = classifies and n_outputs > 1 and link != links.SOFTMAX
    outputs, classes = boosters.output_labels(
        range(max(n_outputs, 2)) if classifies and not multilabel else None, n_outputs
    )
    if not linked and callable(getattr(model, "objective", None)):
        link = links.UNKNOWN  # It predicts its margin, whatever the objective made of that.
    direct = _Direct(model, inputs, n_outputs) if boosters.predicts_locally(model) else None
    responds = linked and not (model is booster and objective == "multi:softmax")
    replica, unsupported_reason = _replica(learner["gradient_booster"], predictions, intercept)
    response = predictions.softmax if objective == "multi:softmax" else predictions.response
    return Model(
        kind=type(model).__name__,
        raw=predictions.margin,
        response=response if linked else None,
        link=link,
        columns=tuple(learner["feature_names"]) or inputs.count,
        normalize_name=_normalize_name,
        outputs=outputs,
        classes=classes,
        replica=replica,
        unsupported_reason=unsupported_reason,
        direct_raw=direct.margin if direct else None,
        direct_response=direct.response if direct and responds else None,
        multilabel=multilabel,
        levels=inputs.levels,
        notice=inputs.notice,
        replaced_intercept=tuple(intercept.tolist()),
        direct_with_offset=direct.offset_margin if direct else None,
    )


@dataclass(frozen=True)
class _Direct:
    """The predictions of the user's own object, from the frame as it is."""

    model: Any
    inputs: Inputs
    n_outputs: int

    def margin(self, frame: pd.DataFrame) -> Floats:
        return self.model.predict(self._data(frame), output_margin=True)

    def offset_margin(self, frame: pd.DataFrame, offsets: Floats) -> Floats:
        data = self._data(frame)
        if not isinstance(self.model, xgboost.Booster):
            return self.model.predict(data, output_margin=True, base_margin=offsets)
        data.set_base_margin(offsets)
        return self.model.predict(data, output_margin=True)

    def response(self, frame: pd.DataFrame) -> Floats:
        if not hasattr(self.model, "predict_proba"):
            return self.model.predict(self._data(frame))
        probabilities = self.model.predict_proba(self._data(frame))
        return boosters.output_probabilities(probabilities, self.n_outputs)

    def _data(self, frame: Any) -> Any:
        if isinstance(frame, pd.DataFrame):  # A Pipeline may hand on a matrix.
            self.inputs.require_native(frame)
        if isinstance(self.model, xgboost.Booster):
            threads = 1 if len(frame) <= boosters.FEW_ROWS else None
            return xgboost.DMatrix(frame, enable_categorical=True, nthread=threads)
        return frame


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


def _is_classifier(model: Any, objective: str) -> bool:
    if isinstance(model, xgboost.Booster):
        return objective.startswith(("binary:", "multi:"))
    return hasattr(model, "predict_proba")  # The Dask classifiers are no XGBClassifier.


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
