"""XGBoost's estimators and `Booster`."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models.adapters import boosters
from shapframe.models.adapters.xgboost.binary_dump import read_learner, replicate
from shapframe.models.adapters.xgboost.categories import XGBoostInputs
from shapframe.models.model import (
    POWERS,
    Calls,
    Describe,
    Model,
    Predict,
    Signature,
    Task,
    UnfittedError,
)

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
_TASKS: dict[str, Task] = {"survival": "survival", "rank": "ranking"}
"""By the first word of the objective."""
_AS_ESTIMATOR = "shapframe_as_estimator"


def read(model: Any, describe: Describe) -> Model:
    booster = _booster(model)
    learner = read_learner(booster)
    inputs = XGBoostInputs(learner, getattr(model, "missing", None))
    converted = _ConvertingCalls(booster, inputs, 0 if inputs.linear else _rounds(model, booster))
    intercept, objective = converted.intercept(), learner["objective"]["name"]
    outside = _outside(model, objective, len(intercept), inputs)
    response: Predict = partial(converted.predict, margin=False)
    if objective == "multi:softmax":  # The booster itself gives only the winning class.
        response = partial(boosters.through, links.SOFTMAX, converted.predict)
    direct = outside.calls if boosters.predicts_locally(model) else None
    described = replace(
        outside.with_signature(levels=inputs.levels, warning=inputs.warning),
        calls=Calls(converted.predict, outside.calls.response and response, direct=direct),
        structure=replicate(learner, converted.rounds, intercept, inputs.encode),
        replaced_intercept=tuple(intercept.tolist()),
        power=_power(learner["objective"]),
    )
    return boosters.matching_by_name(described)


def black_box(model: Any) -> Model:
    """Describe a model without its saved form, which 3.2 garbles for some categories."""
    booster = _booster(model)
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    row = xgboost.DMatrix(np.full((1, booster.num_features()), np.nan), nthread=1)
    n_outputs = booster.predict(row, output_margin=True, validate_features=False).size
    caller = model if boosters.predicts_locally(model) else booster
    return boosters.matching_by_name(_outside(caller, objective, n_outputs, None))


def _outside(model: Any, objective: str, n_outputs: int, inputs: XGBoostInputs | None) -> Model:
    """Describe what the model's public methods tell, and call it by those."""
    booster, link = _booster(model), _link(objective, n_outputs)
    linked = link != links.IDENTITY
    classifies = linked and _is_classifier(model, objective)
    multilabel = classifies and n_outputs > 1 and link != links.SOFTMAX
    labels = boosters.fitted_classes(model, n_outputs) if classifies and not multilabel else None
    outputs, classes = boosters.output_labels(labels, n_outputs)
    if not linked and callable(getattr(model, "objective", None)):
        link = links.UNKNOWN  # It predicts its margin, whatever the objective made of that.
    calls = _OwnCalls(model, inputs, n_outputs)
    only_labels = model is booster and objective == "multi:softmax"
    response = partial(boosters.through, link, calls.margin) if only_labels else calls.response
    return Model(
        type(model).__name__,
        Calls(calls.margin, response if linked else None, with_offset=calls.margin),
        Signature(tuple(booster.feature_names or ()) or booster.num_features(), _normalize_name),
        link=link,
        outputs=outputs,
        classes=classes,
        task="multilabel" if multilabel else _TASKS.get(objective.partition(":")[0]),
        lifetime_sign={"survival:cox": -1, "survival:aft": 1}.get(objective, 0),
    )


def _power(objective: dict[str, Any]) -> float | None:
    if settings := objective.get("tweedie_regression_param"):
        return float(str(np.float32(settings["tweedie_variance_power"])))
    return POWERS.get(objective["name"].partition(":")[2])


@dataclass(frozen=True)
class _OwnCalls:
    """The predictions of the user's own object, from the frame as it is."""

    model: Any
    inputs: XGBoostInputs | None
    n_outputs: int

    def margin(self, frame: pd.DataFrame, offsets: Floats | None = None) -> Floats:
        options = self._options or {"base_margin": offsets}
        return self.model.predict(self._data(frame, offsets), output_margin=True, **options)

    def response(self, frame: pd.DataFrame) -> Floats:
        return boosters.own_response(self.model, self._data(frame), self.n_outputs, **self._options)

    @property
    def _options(self) -> dict[str, Any]:
        """A booster is told its rounds. An estimator knows them."""
        is_booster = isinstance(self.model, xgboost.Booster)
        return {"iteration_range": (0, _rounds(self.model, self.model))} if is_booster else {}

    def _data(self, frame: Any, offsets: Floats | None = None) -> Any:
        if self.inputs and isinstance(frame, pd.DataFrame):  # A Pipeline may hand on a matrix.
            self.inputs.require_native(frame)
        if not isinstance(self.model, xgboost.Booster):
            return frame
        threads = 1 if len(frame) <= boosters.FEW_ROWS else None
        return xgboost.DMatrix(frame, base_margin=offsets, enable_categorical=True, nthread=threads)


@dataclass(frozen=True)
class _ConvertingCalls:
    """The booster's predictions of any frame, with the first `rounds` rounds or, for 0, all."""

    booster: Any
    inputs: XGBoostInputs
    rounds: int

    def intercept(self) -> Floats:
        """Find `base_score` as a margin: an offset replaces it, so one of zero takes it away.

        Asking spares us each objective's conversion, with its clipping and rounding.
        """
        row, first = np.full((1, self.inputs.count), np.nan), int(not self.inputs.linear)
        default = self._through_matrix(xgboost.DMatrix(row, nthread=1), first)
        offset = xgboost.DMatrix(row, nthread=1, base_margin=np.zeros_like(default))
        return (default.astype(np.float64) - self._through_matrix(offset, first)).ravel()

    def predict(self, frame: pd.DataFrame, margin: bool = True) -> Floats:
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
    try:
        booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        rounds = booster.num_boosted_rounds()
    except ValueError:
        rounds = 0
    if not rounds:
        raise UnfittedError.of(model, "Train it before explaining it.")
    return booster


def from_file(content: bytes) -> Any:
    """Load a booster that predicts as the estimator or booster that wrote the file did.

    It is marked and not cut to its best round, since XGBoost 3.2 drops a slice's labels.
    """
    booster = xgboost.Booster(model_file=bytearray(content))
    kind = json.loads(booster.save_config())["learner"]["gradient_booster"]["name"]
    if booster.attr("scikit_learn") and kind != "gblinear":
        booster.set_attr(**{_AS_ESTIMATOR: "yes"})
    return booster


def _rounds(model: Any, booster: Any) -> int:
    """An estimator stops at its best round. A bare booster does not."""
    is_bare = model is booster and not booster.attr(_AS_ESTIMATOR)
    best = None if is_bare else booster.attr("best_iteration")
    return 0 if best is None else int(best) + 1


def _link(objective: str, n_outputs: int) -> links.Link:
    if objective in _ORDERED_OUTPUTS and n_outputs == 1:
        return links.IDENTITY
    link = _LINKS.get(objective, links.UNKNOWN)
    return links.of_log_hazard(link) if objective == "survival:cox" else link


def _is_classifier(model: Any, objective: str) -> bool:
    if isinstance(model, xgboost.Booster):
        return objective.startswith(("binary:", "multi:"))
    return hasattr(model, "predict_proba")  # The Dask classifiers are no XGBClassifier.


def _normalize_name(name: Hashable) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
