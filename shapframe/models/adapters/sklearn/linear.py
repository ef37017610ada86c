"""scikit-learn's linear models."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapframe.core import links
from shapframe.models.adapters import versions
from shapframe.models.adapters.sklearn.calls import Call
from shapframe.models.adapters.sklearn.classes import is_a, loss_link, predicts_as
from shapframe.models.adapters.sklearn.inputs import Encoder
from shapframe.models.model import FLOAT32, FLOAT64, Linear, Model, Replica

_GLM = "_GeneralizedLinearRegressor"


def supports(model: Any) -> bool:
    """Whether its margin is `X @ coef_.T + intercept_`."""
    if predicts_as(model, "BaseSVC", "SVR", "NuSVR"):
        return model.kernel == "linear" and len(getattr(model, "classes_", ())) <= 2
    return predicts_as(model, "LinearModel", "LinearClassifierMixin", "BaseSGDRegressor", _GLM)


def read(model: Any, described: Model) -> Model:
    """Add the replica and the link to the model's description as a black box."""
    stored = model.coef_
    weights = np.atleast_2d(stored.toarray() if hasattr(stored, "toarray") else stored)
    intercept = np.zeros(len(weights)) + np.ravel(model.intercept_)
    # libsvm sums over support vectors, whose large terms mostly cancel.
    low_precision = weights.dtype == np.float32 or is_a(model, "BaseLibSVM")
    replica = Replica(
        Linear(np.array(weights.T, dtype=np.float64), intercept),
        Encoder(model),
        tuple(range(weights.shape[1])),
        FLOAT32 if low_precision else FLOAT64,
    )
    outputs = described.outputs or tuple(range(len(weights)))
    described = replace(described, replica=replica, outputs=outputs)
    if described.classes:
        return replace(described, link=_classifier_link(model, len(described.classes) == 2))
    if is_a(model, _GLM) and (link := loss_link(model._base_loss)) != links.IDENTITY:
        assert isinstance(described.raw, Call)
        raw = replace(described.raw, method="_linear_predictor")
        return replace(described, raw=raw, response=described.raw, link=link)
    return described


def _classifier_link(model: Any, binary: bool) -> links.Link:
    if not hasattr(model, "predict_proba"):
        return links.STEP if binary else links.UNKNOWN
    if is_a(model, "SGDClassifier"):
        return links.LOGISTIC if binary and model.loss == "log_loss" else links.UNKNOWN
    if not is_a(model, "LogisticRegression", "LinearDiscriminantAnalysis"):
        return links.UNKNOWN
    scheme = getattr(model, "multi_class", None)  # An option until scikit-learn 1.8.
    if binary:
        return links.logistic(2) if scheme == "multinomial" else links.LOGISTIC
    two_class_solver = model.solver == "liblinear" or (
        model.solver == "newton-cholesky" and versions.installed("sklearn") < (1, 6)
    )
    # One class against the rest gives sigmoids divided by their sum, which is no softmax.
    return links.UNKNOWN if scheme == "ovr" or two_class_solver else links.SOFTMAX
