"""scikit-learn's scorers, for any model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.binding import BoundModel
from shapframe.errors import NotFoundError, listing, require_type, shown
from shapframe.inspection.scorer import Scorer
from shapframe.models import estimators
from shapframe.models.calls import EstimatorCaller


def sklearn_score(
    score: Any, model: Any, bound: BoundModel, scorer: Scorer, is_weighted: bool
) -> Callable[[pd.DataFrame], float]:
    """Return a scorer's answer as a function of the rows. Higher is better, by its convention."""
    from sklearn.metrics import get_scorer, get_scorer_names

    require_type("score", score, str | Callable, "a score's name or a scikit-learn scorer")
    if isinstance(score, str) and score not in get_scorer_names():
        raise NotFoundError(
            f"Unknown score {shown(score)}. Choose from {listing(scorer.names)}, or from "
            "sklearn.metrics.get_scorer_names()."
        )
    function, truth = get_scorer(score), np.asarray(scorer.truth.tolist())
    keywords = {"sample_weight": scorer.weights} if is_weighted else {}
    is_whole = bound.options.output is None and bound.options.offset is None
    if is_whole and estimators.is_a(model, "BaseEstimator"):
        caller = EstimatorCaller.of(model)
        return lambda rows: float(
            caller(lambda X: function(model, X, truth, **keywords), bound.output.select(rows))
        )
    truth = truth if scorer.classes and scorer.column is None else scorer.observed
    estimator = _as_estimator(bound, scorer)
    return lambda rows: float(function(estimator, bound.output.select(rows), truth, **keywords))


def _as_estimator(bound: BoundModel, scorer: Scorer) -> Any:
    """The scored outputs, behind the methods that scikit-learn calls."""
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

    output = bound.on("response").output
    labels = np.array(scorer.classes if scorer.classes and scorer.column is None else (0, 1))

    class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
        def predict(self, rows: pd.DataFrame) -> Floats:
            return scorer.chosen(output.predict(rows))[:, 0]

    class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
        classes_ = np.sort(labels)  # Its metrics take the columns to be in this order.

        def predict_proba(self, rows: pd.DataFrame) -> Floats:
            return scorer.of_each_class(scorer.chosen(output.predict(rows)))[:, labels.argsort()]

        def predict(self, rows: pd.DataFrame) -> Any:
            return self.classes_[self.predict_proba(rows).argmax(axis=1)]

    return Classifier() if scorer.classifies else Regressor()
