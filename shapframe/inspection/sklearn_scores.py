"""scikit-learn's scorers, for any model."""

from collections.abc import Callable
from inspect import signature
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
    from sklearn.dummy import DummyRegressor
    from sklearn.metrics import check_scoring, get_scorer_names

    require_type("score", score, str | Callable, "a score's name or a scikit-learn scorer")
    if isinstance(score, str) and score not in get_scorer_names():
        raise NotFoundError(
            f"Unknown score {shown(score)}. Choose from {listing(scorer.names)}, or from "
            "sklearn.metrics.get_scorer_names()."
        )
    # It asks for some estimator, and refuses a metric that is given in place of a scorer.
    function = check_scoring(DummyRegressor(), score)
    truth, classes = np.asarray(scorer.truth.tolist()), scorer.classes or ()
    keywords = {"sample_weight": scorer.weights} if is_weighted else {}
    is_whole = bound.options.output is None and bound.options.offset is None
    lacks_positive = len(classes) == 2 and 1 not in classes and scorer.column is None
    if isinstance(score, str) and lacks_positive and _takes_positive(function):
        function._kwargs.setdefault("pos_label", classes[1])  # A name gives a copy of its scorer.
    if is_whole and estimators.is_a(model, "BaseEstimator"):
        caller = EstimatorCaller.of(model)
        return lambda rows: float(
            caller(lambda X: function(model, X, truth, **keywords), bound.output.select(rows))
        )
    truth = truth if scorer.classes and scorer.column is None else scorer.observed
    estimator = _as_estimator(bound, scorer)
    return lambda rows: float(function(estimator, bound.output.select(rows), truth, **keywords))


def _takes_positive(named_scorer: Any) -> bool:
    """Whether it takes the label 1 for the positive class, unless it is told another."""
    return "pos_label" in signature(named_scorer._score_func).parameters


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
