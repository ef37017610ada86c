"""LightGBM's estimators and `Booster`."""

import inspect
from collections.abc import Callable, Hashable, Sequence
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
from shapframe.models.adapters.lightgbm.inputs import Inputs
from shapframe.models.adapters.lightgbm.linear_leaves import with_linear_leaves
from shapframe.models.adapters.lightgbm.trees import SavedTrees
from shapframe.models.model import Describe, Model, Replica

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


def read(model: Any, describe: Describe) -> Model:
    if isinstance(model, lightgbm.CVBooster):
        return _mean_of_folds(model, describe)
    booster = _booster(model)
    trees = SavedTrees(booster)
    objective, *settings = trees.header.get("objective", "custom").split()
    written_link = _link(objective, settings)
    link = _unrounded(written_link, booster, trees) if objective in _SCALED else written_link
    inputs = Inputs.read(trees.header["feature_infos"].split(), booster.pandas_categorical or [])
    predictions = _Predictions(booster, inputs, trees.divisor, _predict_options(model))
    outputs, classes = boosters.output_labels(
        None if link == links.IDENTITY else _classes(model, objective, trees.n_outputs),
        trees.n_outputs,
    )
    unsupported_reason = trees.unsupported_reason()
    if classes and predictions.options.get("pred_early_stop"):
        unsupported_reason = "predictions that stop early"
    response: Callable[[pd.DataFrame], Floats] = predictions.response
    if classes and objective == "custom":
        response = _no_probabilities
    elif link != written_link:  # A pickled booster is its text, and would respond differently.
        response = partial(predictions.through, link)
    direct = None
    if boosters.predicts_locally(model):
        direct = _Direct(model, trees.divisor, trees.n_outputs, _aliases(model))
    responds = link != links.IDENTITY and response == predictions.response
    return Model(
        kind=type(model).__name__,
        raw=predictions.margin,
        response=None if link == links.IDENTITY else response,
        link=link,
        columns=_columns(model, trees.header["feature_names"].split(" ")),
        normalize_name=_normalize_name,
        outputs=outputs,
        classes=classes,
        replica=None if unsupported_reason else _replica(trees, inputs),
        unsupported_reason=unsupported_reason,
        direct_raw=direct.margin if direct else None,
        direct_response=direct.response if direct and responds else None,
        levels=inputs.levels,
        notice=inputs.notice,
    )


def _mean_of_folds(model: Any, describe: Describe) -> Model:
    """The mean of the folds' margins, and the mean of their responses."""
    if not model.boosters:
        raise boosters.unfitted(model)
    folds = [describe(booster) for booster in model.boosters]
    first, width = folds[0], model.boosters[0].num_feature()
    margin = composition.mean([composition.margin(fold, width) for fold in folds])
    response = composition.mean([composition.response(fold, width) for fold in folds])
    whole = replace(
        first,
        kind=type(model).__name__,
        raw=margin,
        response=first.response and response,
        direct_raw=None,
        direct_response=None,
    )
    return margin.describes(whole)


@dataclass(frozen=True)
class _Direct:
    """The predictions of the user's own object, from the frame as it is."""

    model: Any
    divisor: int
    n_outputs: int
    options: dict[str, Any]

    def margin(self, frame: pd.DataFrame) -> Floats:
        options = _with_threads(self.options, frame)
        return self.model.predict(frame, raw_score=True, **options) / self.divisor

    def response(self, frame: pd.DataFrame) -> Floats:
        options = _with_threads(self.options, frame)
        if not hasattr(self.model, "predict_proba"):
            return self.model.predict(frame, **options)
        probabilities = self.model.predict_proba(frame, **options)
        return boosters.output_probabilities(probabilities, self.n_outputs)


@dataclass(frozen=True)
class _Predictions:
    """The library's own predictions."""

    booster: Any
    inputs: Inputs
    divisor: int
    """A random forest's raw score is a sum, but what goes through the link is the mean."""
    options: dict[str, Any]

    def margin(self, frame: pd.DataFrame) -> Floats:
        return self._predict(frame, raw_score=True) / self.divisor

    def response(self, frame: pd.DataFrame) -> Floats:
        return self._predict(frame, raw_score=False)

    def through(self, link: links.Link, frame: pd.DataFrame) -> Floats:
        return link(self.margin(frame))

    def _predict(self, frame: pd.DataFrame, raw_score: bool) -> Floats:
        options = _with_threads(self.options, frame)
        return self.booster.predict(self.inputs.native(frame), raw_score=raw_score, **options)


def _with_threads(options: dict[str, Any], frame: pd.DataFrame) -> dict[str, Any]:
    return options | {"num_threads": 1} if len(frame) <= boosters.FEW_ROWS else options


def _no_probabilities(frame: pd.DataFrame) -> NoReturn:
    raise ValueError(
        "LightGBM gives no probabilities for a custom objective. Use scale='raw', or pass a "
        "function that applies the link in place of the model."
    )


def _booster(model: Any) -> Any:
    if not isinstance(model, lightgbm.Booster | lightgbm.LGBMModel):
        raise TypeError(f"Cannot explain a {type(model).__name__}. Pass a Booster or an estimator.")
    booster = model if isinstance(model, lightgbm.Booster) else getattr(model, "booster_", None)
    if booster is None or not booster.num_trees():
        raise boosters.unfitted(model)
    return booster


def _predict_options(model: Any) -> dict[str, Any]:
    """The parameters that an estimator hands on when it predicts."""
    if isinstance(model, lightgbm.Booster):
        return {}
    options = {k: v for k, v in model.get_params().items() if k.startswith("pred_early_stop")}
    return options | {"num_threads": max(model.n_jobs or 0, 0)}


def _aliases(model: Any) -> dict[str, Any]:
    """An estimator's extra parameters. Unless `predict` is given them, it prints their synonyms."""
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


def _classes(model: Any, objective: str, n_outputs: int) -> Sequence[Hashable] | None:
    if isinstance(model, lightgbm.LGBMClassifier):
        return model.classes_.tolist()
    classifies = isinstance(model, lightgbm.Booster) and objective in _CLASSIFYING
    return range(max(n_outputs, 2)) if classifies else None


def _columns(model: Any, names: list[str]) -> tuple[Hashable, ...] | int:
    """The names, or their count if LightGBM made them up."""
    generated = names == [f"Column_{position}" for position in range(len(names))]
    named = not generated or getattr(model, "_fitted_with_feature_names", False)
    return tuple(names) if named else len(names)


def _replica(trees: SavedTrees, inputs: Inputs) -> Replica:
    inputs = replace(inputs, coded=trees.coded, zero_missing=trees.zero_missing)
    expression = with_linear_leaves(trees) if trees.is_linear else trees.ensemble()
    return Replica(expression, inputs.encode, (*range(trees.n_columns), *trees.zero_missing))


def _normalize_name(name: Hashable) -> str:
    return str(name).replace(" ", "_")
