"""Copies of an estimator, each fitted on the training rows of one fold."""

from collections.abc import Iterable
from copy import deepcopy
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.errors import OptionTypeError, require_count, shown
from shapframe.models import estimators

Split: TypeAlias = tuple[Ints, Ints]
"""The positions of a fold's training rows, and of its held-out rows."""
CrossValidation: TypeAlias = "int | Iterable[tuple[Any, Any]] | Any"
"""A number of folds, one of scikit-learn's splitters, or pairs of training and test positions."""

_MOST_CLASSES = 20
"""Folds are stratified by a target that has at most so many distinct values, or that has labels."""


def splits(
    rows: pd.DataFrame,
    target: "pd.Series[Any]",
    cv: CrossValidation,
    cv_groups: Ints | None = None,
    seed: int = 0,
) -> list[Split]:
    """Return the folds that `cv` stands for. Rows with one code in `cv_groups` stay together."""
    if isinstance(cv, Integral):
        return _shuffled_folds(target, int(cv), cv_groups, seed)
    splitter: Any = cv
    if hasattr(cv, "get_n_splits"):
        if cv_groups is None and estimators.is_a(cv, "GroupsConsumerMixin"):
            raise ValueError(f"{type(cv).__name__} needs each row's group. Pass cv_groups=.")
        cv = splitter.split(rows, target, cv_groups)
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise OptionTypeError(
            "cv takes a number of folds, a scikit-learn splitter, or pairs of training and test "
            f"positions, not {shown(cv)}."
        )
    positions = np.arange(len(rows))
    folds = [(positions[np.asarray(train)], positions[np.asarray(test)]) for train, test in cv]
    if not folds or any(np.isin(test, train).any() for train, test in folds):
        raise ValueError("cv must give at least one fold, whose test rows are not trained on.")
    return folds


def _shuffled_folds(
    target: "pd.Series[Any]", count: int, cv_groups: Ints | None, seed: int
) -> list[Split]:
    """Deal the groups, or else the rows of each class in turn, into the folds at random."""
    units = np.arange(len(target)) if cv_groups is None else cv_groups
    order = np.random.default_rng(seed).permutation(int(units.max()) + 1)
    require_count("cv", count, 2, len(order))
    codes, labels = columns.distinct(target)
    if cv_groups is None and (len(labels) <= _MOST_CLASSES or columns.kind_of(target) == "label"):
        order = np.argsort(np.lexsort([order, codes]))
    fold_of = order[units] % count
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(count)]


def refit(
    estimator: Any, rows: pd.DataFrame, target: "pd.Series[Any]", weights: Floats | None = None
) -> object:
    """Fit a clone of a scikit-learn estimator, or call a function such as `shapframe.fit`."""
    if hasattr(estimator, "get_params") and not isinstance(estimator, type):
        from sklearn.base import clone

        keywords = {} if weights is None else {_weight_keyword(estimator): weights}
        try:
            copy = clone(estimator)
        except RuntimeError:  # CatBoost copies its `cat_features`, which `clone` takes for a fault.
            copy = deepcopy(estimator)
        copy.fit(rows, target, **keywords)
        return copy
    if not callable(estimator) or isinstance(estimator, type):
        raise OptionTypeError(
            "estimator takes a scikit-learn estimator, such as LGBMClassifier(), or a function of "
            f"the rows and the target that fits a model, such as sf.fit, not {shown(estimator)}."
        )
    return estimator(rows, target, **({} if weights is None else {"weights": weights}))


def _weight_keyword(estimator: Any) -> str:
    """A Pipeline hands its weights to the step that the keyword names."""
    if not estimators.is_a(estimator, "Pipeline"):
        return "sample_weight"
    name, last = estimator.steps[-1]
    return f"{name}__{_weight_keyword(last)}"


def cross_fit(
    estimator: Any,
    rows: pd.DataFrame,
    target: "pd.Series[Any]",
    folds: list[Split],
    weights: Floats | None = None,
) -> dict[str, Any]:
    """Fit a model for each fold, and return them as `explain_folds` takes them."""
    trains, tests = zip(*folds, strict=True)
    models = [
        refit(estimator, rows.iloc[at], target.iloc[at], None if weights is None else weights[at])
        for at in trains
    ]
    return {"estimator": models, "indices": {"train": trains, "test": tests}}
