"""FLAML's `AutoML`, as its best model behind FLAML's own imputing and encoding."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe.models import estimators
from shapframe.models.adapters import automl, sklearn
from shapframe.models.calls import EstimatorCaller
from shapframe.models.model import Describe, Model, Signature, UnfittedError

_BY_COLUMN = {
    *("LGBMEstimator", "XGBoostSklearnEstimator", "XGBoostLimitDepthEstimator"),
    *("CatBoostEstimator", "RandomForestEstimator", "ExtraTreesEstimator"),
    *("HistGradientBoostingEstimator", "LRL1Classifier", "LRL2Classifier"),
    *("ElasticNetEstimator", "LassoLarsEstimator"),
}
"""The learners that prepare each column by itself, and then predict as their estimator does."""
_TIME_PARTS = "year month day hour minute second dayofweek dayofyear quarter"

is_a = partial(estimators.is_a, library="flaml")


def read(model: Any, describe: Describe) -> Model:
    if not is_a(model, "AutoML"):
        return sklearn.read(model, describe)
    outside, learner = black_box(model), model.model
    is_own = type(learner).__module__.startswith("flaml.")
    if not (is_own and type(learner).__name__ in _BY_COLUMN):
        return outside
    inner, names = describe(learner.estimator), outside.columns
    if isinstance(names, tuple):
        sources = [names.index(name) for name in _source_columns(model)]
    else:
        sources = list(range(names or 0))
    steps = partial(_prepared, model.feature_transformer, learner.preprocess)
    return automl.around(outside, inner, partial(EstimatorCaller(names), steps), sources)


def black_box(model: Any) -> Model:
    if not is_a(model, "AutoML"):
        return sklearn.black_box(model)
    if model.model is None:
        raise UnfittedError.of(model)
    names = tuple(dict.fromkeys(_source_columns(model))) or int(model.n_features_in_)
    classes = np.asarray(model.classes_).tolist() if model._state.task.is_classification() else None
    return automl.from_outside(model, Signature(names), classes)


def _source_columns(model: Any) -> list[Hashable]:
    """The column behind each one that the learner is given. An array has none.

    FLAML's public names are the learner's, which has respelled them and added parts of dates.
    """
    times = getattr(model.feature_transformer, "_datetime_columns", ())
    parts = {f"{part}_{name}": name for name in times for part in _TIME_PARTS.split()}
    return [parts.get(name, name) for name in model._feature_names_in_ or ()]


def _prepared(transformer: Any, preprocess: Any, rows: pd.DataFrame) -> Any:
    return preprocess(transformer.transform(rows) if transformer else rows)
