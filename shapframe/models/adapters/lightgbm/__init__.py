"""LightGBM's estimators and `Booster`."""

import inspect
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import lightgbm
import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models import composition
from shapframe.models.adapters import boosters
from shapframe.models.adapters.lightgbm.label_lists import LightGBMInputs
from shapframe.models.adapters.lightgbm.text_dump import SavedTrees, with_linear_leaves
from shapframe.models.model import (
    POWERS,
    Calls,
    Describe,
    Model,
    Opaque,
    Replica,
    Signature,
    UnfittedError,
)
from shapframe.models.output import OutputError

OLDEST = ("LightGBM", (4, 3))
_OBJECTIVES = {
    links.LOGISTIC: "binary multiclassova cross_entropy",
    links.SOFTMAX: "multiclass",
    links.SOFTPLUS: "cross_entropy_lambda",
    links.EXP: "poisson gamma tweedie",
    links.IDENTITY: "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_ARGUMENTS = {
    name
    for method in (lightgbm.LGBMModel.__init__, lightgbm.LGBMModel.predict)
    for name in inspect.signature(method).parameters
}
_SCALED = ("binary", "multiclassova")
"""The objectives that have the parameter `sigmoid`."""
_CLASSIFYING = ("binary", "multiclass", "multiclassova")
_RANKING = ("lambdarank", "rank_xendcg")


def read(model: Any, describe: Describe) -> Model:
    if isinstance(model, lightgbm.CVBooster):
        return _mean_of_folds(model, describe)
    booster = _booster(model)
    trees = SavedTrees(booster)
    objective, *settings = trees.header.get("objective", "custom").split()
    written_link = _link(objective, settings)
    link = _unrounded(written_link, booster, trees) if objective in _SCALED else written_link
    outside = _outside(model, objective, link, trees.divisor)
    inputs, options = LightGBMInputs(trees, booster.pandas_categorical or []), _options(model)
    converted = _Predictions(booster, trees.divisor, trees.n_outputs, options, inputs)
    response = outside.calls.response and converted.response
    direct = outside.calls if boosters.predicts_locally(model) else None
    if outside.classes and objective == "custom":
        response, direct = _no_probabilities, direct and replace(direct, response=None)
    elif link != written_link:  # A pickled booster is its text, and would respond differently.
        response = partial(boosters.through, link, converted.margin)
        direct = direct and replace(direct, response=None)
    stops_early = bool(outside.classes and options.get("pred_early_stop"))
    structure = _structure(trees, inputs, stops_early)
    calls = Calls(converted.margin, response, direct=direct)
    described = outside.with_signature(levels=inputs.levels, warning=inputs.warning)
    return boosters.matching_by_name(replace(described, calls=calls, structure=structure))


def black_box(model: Any) -> Model:
    """Describe a model without its text. Its link is then found from its predictions."""
    booster = _booster(model)
    objective = str(booster.params.get("objective"))
    caller = model if boosters.predicts_locally(model) else booster
    return boosters.matching_by_name(_outside(caller, objective, links.UNKNOWN, 1))


def _outside(model: Any, objective: str, link: links.Link, divisor: int) -> Model:
    """Describe what the model's public methods tell, and call it by those."""
    booster, linked = _booster(model), link != links.IDENTITY
    n_outputs = booster.num_model_per_iteration()
    classifies = objective in _CLASSIFYING if model is booster else hasattr(model, "predict_proba")
    labels = boosters.fitted_classes(model, n_outputs) if classifies and linked else None
    outputs, classes = boosters.output_labels(labels, n_outputs)
    calls = _Predictions(model, divisor, n_outputs, _aliases(model))
    tweedie_power = float(booster.params.get("tweedie_variance_power", 1.5))
    ranker = isinstance(model, lightgbm.LGBMRanker) and objective not in _LINKS
    return Model(
        type(model).__name__,
        Calls(calls.margin, calls.response if linked else None),
        Signature(_columns(model, booster.feature_name()), _normalize_name),
        link=link,
        outputs=outputs,
        classes=classes,
        task="ranking" if ranker or objective in _RANKING else None,
        power=tweedie_power if objective == "tweedie" else POWERS.get(objective),
    )


def _mean_of_folds(model: Any, describe: Describe) -> Model:
    """Describe the mean of the folds' margins, and the mean of their responses."""
    if not model.boosters:
        raise UnfittedError.of(model, "Train it before explaining it.")
    folds = [describe(booster) for booster in model.boosters]
    first, width = folds[0], model.boosters[0].num_feature()
    margin = composition.mean([composition.margin(fold, width) for fold in folds])
    response = composition.mean([composition.response(fold, width) for fold in folds])
    calls = Calls(margin, first.calls.response and response)
    return margin.attached_to(replace(first, kind=type(model).__name__, calls=calls))


@dataclass(frozen=True)
class _Predictions:
    """The predictions of an estimator or a booster."""

    model: Any
    divisor: int
    """A random forest's raw score is a sum, but what goes through the link is the mean."""
    n_outputs: int
    options: dict[str, Any]
    inputs: LightGBMInputs | None = None
    """Converts the frame. Without it, the model gets the frame as it is."""

    def margin(self, frame: pd.DataFrame) -> Floats:
        data, options = self._arguments(frame)
        return self.model.predict(data, raw_score=True, **options) / self.divisor

    def response(self, frame: pd.DataFrame) -> Floats:
        data, options = self._arguments(frame)
        return boosters.own_response(self.model, data, self.n_outputs, **options)

    def _arguments(self, frame: pd.DataFrame) -> tuple[Any, dict[str, Any]]:
        threads = {"num_threads": 1} if len(frame) <= boosters.FEW_ROWS else {}
        return (self.inputs.native(frame) if self.inputs else frame), self.options | threads


def _no_probabilities(frame: pd.DataFrame) -> NoReturn:
    raise OutputError(
        "LightGBM gives no probabilities for a custom objective. Use scale='raw', or pass a "
        "function that applies the link in place of the model."
    )


def _booster(model: Any) -> Any:
    booster = model if isinstance(model, lightgbm.Booster) else getattr(model, "booster_", None)
    if booster is None or not booster.num_trees():
        raise UnfittedError.of(model, "Train it before explaining it.")
    return booster


def _options(model: Any) -> dict[str, Any]:
    """Return the parameters that an estimator hands on when it predicts."""
    if isinstance(model, lightgbm.Booster):
        return {}
    options = {k: v for k, v in model.get_params().items() if k.startswith("pred_early_stop")}
    return options | {"num_threads": max(model.n_jobs or 0, 0)}


def _aliases(model: Any) -> dict[str, Any]:
    """Return an estimator's extra parameters. Without them, `predict` prints their synonyms."""
    if isinstance(model, lightgbm.Booster):
        return {}
    return {k: v for k, v in model.get_params().items() if k not in _ARGUMENTS}


def _link(objective: str, settings: list[str]) -> links.Link:
    link = _LINKS.get(objective, links.UNKNOWN)
    if link == links.IDENTITY and "sqrt" in settings:
        return links.SIGNED_SQUARE
    slopes = [s.removeprefix("sigmoid:") for s in settings if s.startswith("sigmoid:")]
    return links.logistic(float(slopes[0])) if slopes else link


def _unrounded(written: links.Link, booster: Any, trees: SavedTrees) -> links.Link:
    """The text rounds `sigmoid` to six digits, and a booster that was read from it uses those.

    One that was kept from training uses every digit, so its predictions decide.
    """
    given = links.logistic(float(booster.params.get("sigmoid") or 1))
    if given == written:
        return written
    rows = np.outer([0, np.nan, -1e30, 1e30], np.ones(trees.n_columns))
    margins = booster.predict(rows, raw_score=True, num_threads=1) / trees.divisor
    responses = booster.predict(rows, num_threads=1)
    return min(written, given, key=lambda link: np.abs(link(margins) - responses).max())


def _columns(model: Any, names: list[str]) -> tuple[Hashable, ...] | int:
    """Return the names, or their count if LightGBM made them up."""
    generated = names == [f"Column_{position}" for position in range(len(names))]
    named = not generated or getattr(model, "_fitted_with_feature_names", False)
    return tuple(names) if named else len(names)


def _structure(trees: SavedTrees, inputs: LightGBMInputs, stops_early: bool) -> Replica | Opaque:
    if stops_early:
        return Opaque("predictions that stop early", "Without pred_early_stop it would be fast.")
    if not trees.has_known_splits:
        return Opaque("an unknown kind of split")
    expression = with_linear_leaves(trees) if trees.is_linear else trees.ensemble()
    return Replica(expression, inputs.encode, (*range(trees.n_columns), *trees.zero_missing))


def _normalize_name(name: Hashable) -> str:
    return str(name).replace(" ", "_")
