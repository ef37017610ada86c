"""What scikit-learn's conventions tell of an estimator: its class, its parts and its columns.

Nothing here imports scikit-learn for an object that does not come from it.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from shapframe.models.model import Signature, UnfittedError

ColumnNames = tuple[Hashable, ...] | int | None
"""The names that an estimator was fitted on, else their count, else None."""

_PREDICTION_METHODS = {
    "predict",
    "predict_proba",
    "decision_function",
    "_decision_function",
    "_forward_pass_fast",
    "_linear_predictor",
    "_predict_proba_lr",
    "_preprocess_X",
    "_raw_predict",
    "_raw_predict_init",
    "_validate_X_predict",
}
_BOOSTING_LIBRARIES = ("xgboost", "lightgbm", "catboost")
_MOST_MEMBERS = 8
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
"""These wrappers never show the frame to their members, whose names therefore say nothing of it."""


@lru_cache(maxsize=1024)
def _ancestors(cls: type) -> dict[str, set[str]]:
    """The names of a class and of its bases, by the library that defines them."""
    names: dict[str, set[str]] = {}
    for base in cls.__mro__:
        names.setdefault(base.__module__.partition(".")[0], set()).add(base.__name__)
    return names


@lru_cache(maxsize=1024)
def _is_model_class(cls: type) -> bool:
    is_frozen = "FrozenEstimator" in _ancestors(cls).get("sklearn", ())
    return is_frozen or hasattr(cls, "predict") or hasattr(cls, "predict_proba")


def is_from(instance: object, *libraries: str) -> bool:
    """Whether it derives from any class of these libraries."""
    cls: type = type(instance)
    return not _ancestors(cls).keys().isdisjoint(libraries)


def is_a(instance: object, *names: str, library: str = "sklearn") -> bool:
    """Whether it derives from one of these classes of a library."""
    cls: type = type(instance)
    return not _ancestors(cls).get(library, set()).isdisjoint(names)


def is_builtin(cls: type) -> bool:
    """Whether scikit-learn defines the class. imbalanced-learn's Pipeline counts as its own."""
    return cls.__module__.startswith("sklearn.") or cls.__module__ == "imblearn.pipeline"


def predicts_as(model: object, *names: str) -> bool:
    """Whether it derives from one of these classes, and overrides no part of their prediction."""
    if not is_a(model, *names):
        return False
    additions = [model, *(cls for cls in type(model).__mro__ if not is_builtin(cls))]
    return all(_PREDICTION_METHODS.isdisjoint(vars(addition)) for addition in additions)


def require_fitted(model: object) -> None:
    """Refuse an unfitted scikit-learn predictor. Other objects need not show that they are fit."""
    if not any(is_builtin(cls) and "predict" in vars(cls) for cls in type(model).__mro__):
        return
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError:
        raise UnfittedError.of(model) from None


def unwrap(model: Any) -> Any:
    """The estimator that a search or a `FrozenEstimator` hands its calls to."""
    if predicts_as(model, "FrozenEstimator"):
        return unwrap(model.estimator)
    if predicts_as(model, "BaseSearchCV"):
        require_fitted(model)
        return unwrap(model.best_estimator_)
    return model


def active_steps(steps: Sequence[tuple[str, Any]]) -> list[Any]:
    """The named steps that do something at prediction, unwrapped. Samplers do not."""
    active = (unwrap(step) for _, step in steps if step is not None and not isinstance(step, str))
    return [s for s in active if hasattr(s, "transform") or not hasattr(s, "fit_resample")]


def inner_steps(step: Any) -> list[Any]:
    """The active steps of a Pipeline or of a union. Any other step has none."""
    if is_a(step, "Pipeline"):
        return active_steps(step.steps)
    return active_steps(step.transformer_list) if is_a(step, "FeatureUnion") else []


def flat_steps(pipeline: Any) -> list[Any]:
    """A Pipeline's transformers and then its model, which may be the end of a nested Pipeline."""
    *steps, final = active_steps(pipeline.steps)
    return steps + (flat_steps(final) if predicts_as(final, "Pipeline") else [final])


def first_steps(step: Any) -> list[Any]:
    """The steps that are handed the input, inside any Pipelines and unions."""
    members = inner_steps(step)[:1] if is_a(step, "Pipeline") else inner_steps(step)
    return [first for member in members for first in first_steps(member)] or [step]


def models_in(estimator: Any, depth: int = 3) -> Iterator[Any]:
    """The estimator, and the models inside it that may be handed the same input."""
    yield estimator
    if is_a(estimator, "Pipeline"):  # Its later steps have other columns.
        for step in active_steps(estimator.steps)[:1]:
            yield from models_in(step, depth)
    elif depth and not is_from(estimator, *_BOOSTING_LIBRARIES):
        for name, value in getattr(estimator, "__dict__", {}).items():
            for member in value[:_MOST_MEMBERS] if isinstance(value, list) else [value]:
                cls: type = type(member)
                if _is_model_class(cls) and "final_" not in name:
                    yield from models_in(member, depth - 1)


def boosters_in(estimator: Any) -> list[Any]:
    """Those of `models_in` that come from XGBoost, LightGBM or CatBoost."""
    return [model for model in models_in(estimator) if is_from(model, *_BOOSTING_LIBRARIES)]


def passes_arrays(wrapper: object) -> bool:
    """Whether it turns a frame into an array before its members see it."""
    return is_a(wrapper, *_PASS_ARRAYS)


def fitted_columns(estimator: Any) -> ColumnNames:
    """The columns that a model or a transformer was fitted on.

    A wrapper copies `feature_names_in_` from the model inside it. CatBoost keeps its names under
    another attribute, so a wrapper of it has none, and the booster is asked.
    """
    if inner_steps(estimator):
        known = (fitted_columns(step) for step in first_steps(estimator))
        return next((names for names in known if names is not None), None)
    if takes_series(estimator):
        return 1
    names = getattr(estimator, "feature_names_in_", None)
    if names is None and is_from(estimator, *_BOOSTING_LIBRARIES):
        names = getattr(estimator, "feature_names_", getattr(estimator, "feature_name_", None))
    if names is None and is_binning(estimator):
        names = estimator.variable_names
    if names is not None:
        return tuple(np.asarray(names, dtype=object).tolist())
    n_columns = getattr(estimator, "n_features_in_", None) or None
    if is_builtin(type(estimator)) and not passes_arrays(estimator):
        for inner in map(fitted_columns, boosters_in(estimator)):
            if isinstance(inner, tuple) and n_columns in (None, len(inner)):
                return inner
    return None if n_columns is None else int(n_columns)


def signature_of(estimator: Any) -> Signature:
    """Say how its columns match a frame's. A booster inside it has respelled their names."""
    names = fitted_columns(estimator)
    if not boosters_in(estimator):
        return Signature(names)
    return Signature(names, normalize_name, names_may_be_invented=look_invented(names))


def count(names: ColumnNames) -> int | None:
    """How many columns that is."""
    return len(names) if isinstance(names, tuple) else names


def takes_series(step: object) -> bool:
    """Whether it reads one column of text, and would take a frame for a list of its names."""
    return is_a(step, "_VectorizerMixin")


def is_binning(step: object) -> bool:
    """Whether it is optbinning's `BinningProcess`, which picks a frame's columns by name."""
    return type(step).__module__ == "optbinning.binning.binning_process"


def normalize_name(name: Hashable) -> str:
    """What is left of a name in a boosting library: text, with underscores for spaces."""
    return (" ".join(map(str, name)) if isinstance(name, tuple) else str(name)).replace(" ", "_")


def look_invented(names: ColumnNames) -> bool:
    """Whether they are the names that LightGBM, CatBoost or InterpretML make up for an array."""
    return isinstance(names, tuple) and any(
        all(name == pattern.format(i) for i, name in enumerate(names))
        for pattern in ("{}", "Column_{}", "feature_{:04}")
    )


def real_names(estimator: Any) -> list[str]:
    """The normalized names that it was fitted on. There are none if it was fitted on an array."""
    names = fitted_columns(estimator)
    if not isinstance(names, tuple) or look_invented(names):
        return []
    return list(map(normalize_name, names))
