"""Copies of an estimator, each fitted on the training rows of one fold."""

from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import partitions
from shapframe.boosting.options import feature_names
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries
from shapframe.core.kinds import MOST_LEVELS
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.errors import OptionTypeError, require_count, shown
from shapframe.inspection.scorer import complete
from shapframe.models import estimators

Split: TypeAlias = tuple[Ints, Ints]
"""The positions of a fold's training rows, and of its held-out rows."""
CrossValidation: TypeAlias = "int | Iterable[tuple[Any, Any]] | Any"
"""A number of folds, one of scikit-learn's splitters, or pairs of training and test positions."""


@dataclass(frozen=True)
class TrainingData:
    """What an estimator is refitted on, checked, in memory and on a plain index."""

    rows: pd.DataFrame
    target: "pd.Series[Any]"
    weights: Floats | None
    clusters: Ints | None
    """The codes of `cv_groups`."""

    @classmethod
    def of(
        cls,
        df: pd.DataFrame,
        target: NameOrSeries,
        features: Sequence[Hashable] | None,
        weights: Weights,
        cv_groups: NameOrSeries,
    ) -> "TrainingData":
        """The features are by default all columns but those that the other arguments name."""
        df = partitions.gathered(df)
        truth, clusters = complete(df, target, "target"), None
        reserved = weight_columns(df, weights)
        if cv_groups is not None:
            labels = complete(df, cv_groups, "cv_groups")
            clusters, reserved = columns.distinct(labels)[0], [*reserved, labels.name]
        rows = columns.select(df, feature_names(df, features, truth.name, reserved))
        of_rows = None if weights is None else row_weights(df, weights, "frame")
        return cls(rows.reset_index(drop=True), truth.reset_index(drop=True), of_rows, clusters)

    @property
    def units(self) -> Ints:
        """The independent observation that each row is a part of."""
        return np.arange(len(self.rows)) if self.clusters is None else self.clusters

    def cross_fit(self, estimator: Any, folds: list[Split]) -> dict[str, Any]:
        """Fit a model for each fold, and return them as `explain_folds` takes them."""
        trains, tests = zip(*folds, strict=True)
        weights = [None if self.weights is None else self.weights[at] for at in trains]
        models = [
            _refit(estimator, self.rows.iloc[at], self.target.iloc[at], of_fold)
            for at, of_fold in zip(trains, weights, strict=True)
        ]
        return {"estimator": models, "indices": {"train": trains, "test": tests}}


def splits(data: TrainingData, cv: CrossValidation, seed: int, stratify: bool) -> list[Split]:
    """Return the folds that `cv` stands for. The rows of a cluster stay together."""
    if isinstance(cv, Integral):
        return _shuffled_folds(data, int(cv), seed, stratify)
    splitter: Any = cv
    if hasattr(cv, "get_n_splits"):
        if data.clusters is None and estimators.is_a(cv, "GroupsConsumerMixin"):
            raise ValueError(f"{type(cv).__name__} needs each row's group. Pass cv_groups=.")
        cv = splitter.split(data.rows, data.target, data.clusters)
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise OptionTypeError(
            "cv takes a number of folds, a scikit-learn splitter, or pairs of training and test "
            f"positions, not {shown(cv)}."
        )
    positions = np.arange(len(data.rows))
    folds = [(positions[np.asarray(train)], positions[np.asarray(test)]) for train, test in cv]
    if not folds or any(np.isin(test, train).any() for train, test in folds):
        raise ValueError("cv must give at least one fold, whose test rows are not trained on.")
    return folds


def _shuffled_folds(data: TrainingData, count: int, seed: int, stratify: bool) -> list[Split]:
    """Deal the clusters or the rows into the folds at random, one class after another if asked."""
    order = np.random.default_rng(seed).permutation(int(data.units.max()) + 1)
    require_count("cv", count, 2, len(order))
    codes, labels = columns.distinct(data.target)
    has_classes = len(labels) <= MOST_LEVELS or columns.kind_of(data.target) == "label"
    if stratify and has_classes and data.clusters is None:
        order = np.argsort(np.lexsort([order, codes]))
    fold_of = order[data.units] % count
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(count)]


def _refit(
    estimator: Any, rows: pd.DataFrame, target: "pd.Series[Any]", weights: Floats | None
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
