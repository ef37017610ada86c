"""The columns that an estimator was fitted on, also where a wrapper has them second-hand.

A wrapper copies `feature_names_in_` from the model inside. LightGBM puts underscores for spaces,
all three boosting libraries turn names into text, two invent names for an array, and CatBoost
keeps them under another attribute.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from shapframe.models.adapters.sklearn.classes import is_a, is_stock

Columns = tuple[Hashable, ...] | int | None
_BOOSTERS = ("xgboost", "lightgbm", "catboost")
_MOST_MEMBERS = 8


def fitted_columns(estimator: Any) -> Columns:
    """The names that it was fitted on, else their count, else None."""
    if takes_series(estimator):
        return 1
    names = getattr(estimator, "feature_names_in_", None)
    if names is None and _is_booster(estimator):
        names = getattr(estimator, "feature_names_", getattr(estimator, "feature_name_", None))
    if names is not None:
        return tuple(np.asarray(names, dtype=object).tolist())
    count = getattr(estimator, "n_features_in_", None) or None
    if is_stock(type(estimator)) and not is_a(estimator, "BaseBagging", "RFE"):
        for booster in boosters_in(estimator):
            inner = fitted_columns(booster) if booster is not estimator else None
            if isinstance(inner, tuple) and count in (None, len(inner)):
                return inner
    return None if count is None else int(count)


def takes_series(step: object) -> bool:
    """Whether it reads one column of text, and would take a frame for a list of its names."""
    return is_a(step, "_VectorizerMixin")


def _is_booster(model: object) -> bool:
    return any(cls.__module__.partition(".")[0] in _BOOSTERS for cls in type(model).__mro__)


def boosters_in(estimator: object, depth: int = 3) -> Iterator[Any]:
    """The estimator, or the models inside it, that come from a boosting library."""
    if _is_booster(estimator):
        yield estimator
    elif depth and not is_a(estimator, "Pipeline"):  # Its last step has other columns.
        for name, value in getattr(estimator, "__dict__", {}).items():
            for member in value[:_MOST_MEMBERS] if isinstance(value, list) else [value]:
                predicts = any(hasattr(type(member), m) for m in ("predict", "predict_proba"))
                if predicts and "final_" not in name:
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
