"""The columns that an estimator was fitted on, also where a wrapper has them second-hand.

A wrapper copies `feature_names_in_` from the model inside. LightGBM puts underscores for spaces,
all three boosting libraries turn names into text, two invent names for an array, and CatBoost
keeps them under another attribute.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from shapframe.errors import listing
from shapframe.models.adapters.sklearn.classes import active_steps, is_a, is_stock

Columns = tuple[Hashable, ...] | int | None
_BOOSTERS = ("xgboost", "lightgbm", "catboost")
_MOST_MEMBERS = 8
_COMPARED_ROWS = 32
_PASS_ARRAYS = (
    "BaseBagging",
    "BaseWeightBoosting",
    "ClassifierChain",
    "OneVsOneClassifier",
    "OutputCodeClassifier",
    "RANSACRegressor",
    "RFE",
    "RegressorChain",
    "SelfTrainingClassifier",
)
"""Wrappers whose members never see the frame, so that their names say nothing of it."""


def fitted_columns(estimator: Any) -> Columns:
    """The names that it was fitted on, else their count, else None."""
    if takes_series(estimator):
        return 1
    names = getattr(estimator, "feature_names_in_", None)
    if names is None and _is_booster(estimator):
        names = getattr(estimator, "feature_names_", getattr(estimator, "feature_name_", None))
    if names is None and is_binning(estimator):
        names = estimator.variable_names
    if names is not None:
        return tuple(np.asarray(names, dtype=object).tolist())
    count = getattr(estimator, "n_features_in_", None) or None
    if is_stock(type(estimator)) and not is_a(estimator, *_PASS_ARRAYS):
        for booster in boosters_in(estimator):
            inner = fitted_columns(booster) if booster is not estimator else None
            if isinstance(inner, tuple) and count in (None, len(inner)):
                return inner
    return None if count is None else int(count)


def takes_series(step: object) -> bool:
    """Whether it reads one column of text, and would take a frame for a list of its names."""
    return is_a(step, "_VectorizerMixin")


def is_binning(step: object) -> bool:
    """Whether it is optbinning's `BinningProcess`, which picks a frame's columns by name."""
    return type(step).__module__ == "optbinning.binning.binning_process"


def _is_booster(model: object) -> bool:
    return any(cls.__module__.partition(".")[0] in _BOOSTERS for cls in type(model).__mro__)


def boosters_in(estimator: Any, depth: int = 3) -> Iterator[Any]:
    """The estimator, or the models inside it, that come from a boosting library."""
    if _is_booster(estimator):
        yield estimator
    elif is_a(estimator, "Pipeline"):  # Its later steps have other columns.
        for step in active_steps(estimator.steps)[:1]:
            yield from boosters_in(step, depth)
    elif depth:
        for name, value in getattr(estimator, "__dict__", {}).items():
            for member in value[:_MOST_MEMBERS] if isinstance(value, list) else [value]:
                predicts = any(hasattr(type(member), m) for m in ("predict", "predict_proba"))
                if (predicts or is_a(member, "FrozenEstimator")) and "final_" not in name:
                    yield from boosters_in(member, depth - 1)


def normalize_name(name: Hashable) -> str:
    """What is left of a name in any of the boosting libraries."""
    return (" ".join(map(str, name)) if isinstance(name, tuple) else str(name)).replace(" ", "_")


def look_invented(names: Columns) -> bool:
    return isinstance(names, tuple) and any(
        names == tuple(f"{prefix}{i}" for i in range(len(names))) for prefix in ("", "Column_")
    )


def naming(estimator: Any, names: Columns) -> dict[str, Any]:
    """The fields of a `Model` that say how its columns match a frame's."""
    if next(boosters_in(estimator), None) is None:
        return {"columns": names}
    return {
        "columns": names,
        "normalize_name": normalize_name,
        "names_may_be_invented": look_invented(names),
    }


def order_notice(estimator: Any, predict: Callable[[Any], Any], frame: pd.DataFrame) -> str:
    """For a wrapper without names: whether it hands a booster its columns in the wrong order."""
    given = {normalize_name(name): name for name in frame.columns}
    for names in map(fitted_columns, boosters_in(estimator)):
        if not isinstance(names, tuple) or look_invented(names):
            continue
        fitted = list(map(normalize_name, names))
        if fitted == list(given) or set(fitted) != set(given):
            continue
        rows, order = frame.iloc[:_COMPARED_ROWS], [given[name] for name in fitted]
        with suppress(Exception):  # If it refuses an order, it does not go wrong in silence.
            if not np.allclose(predict(rows), predict(rows[order])):
                return (
                    f"This {type(estimator).__name__} matches columns by position. The model "
                    f"inside it was fitted on {listing(order[:8])}, but it is given "
                    f"{listing(list(frame.columns[:8]))}. Give it the order of training."
                )
    return ""
