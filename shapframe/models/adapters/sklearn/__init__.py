"""scikit-learn's estimators, and any other object that has their methods."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.errors import listing
from shapframe.models import estimators, tracing
from shapframe.models.adapters.sklearn import (
    kernel_machines,
    networks,
    pipelines,
    replicas,
    wrappers,
)
from shapframe.models.calls import REFUSALS, Call, EstimatorCaller, learned_none
from shapframe.models.estimators import is_a, predicts_as, unwrap
from shapframe.models.model import POWERS, Calls, Describe, Model, Predict, Signature, Task

OLDEST = ("scikit-learn", (1, 4))
_COMPARED_ROWS = 32

MakeCall = Callable[..., Call]
"""Makes the `Call` of a method's name, and optionally of a function that arranges its result."""


def read(model: Any, describe: Describe) -> Model:
    """Describe an estimator, with a replica if we know its kind."""
    if (inner := unwrap(model)) is not model:
        return describe(inner)
    if predicts_as(model, "Pipeline"):
        return pipelines.read(model, describe)
    estimators.require_fitted(model)
    described = black_box(model)
    return (
        wrappers.read(model, described, describe)
        or kernel_machines.read(model, described)
        or networks.read(model, described)
        or replicas.read(model, described)
    )


def black_box(model: Any) -> Model:
    """Describe an estimator by its methods, its labels and its columns alone."""
    call = partial(Call, model, EstimatorCaller.of(model))
    labels = getattr(model, "classes_", None)
    if is_a(model, "ClusterMixin") and hasattr(model, "labels_"):
        described = _clusterer(model, call)
    elif labels is None or not len(labels) or _is_multilabel(model):
        described = _without_classes(model, call)
    elif np.ndim(labels[0]):
        described = _multi_target(model, call)
    else:
        described = _classifier(model, call, _as_tuple(labels))
    return replace(described, signature=_signature(model, described.calls.raw))


def _signature(model: Any, predict: Predict) -> Signature:
    knows_none = any(map(learned_none, estimators.models_in(model)))
    signature = replace(estimators.signature_of(model), learned_none=knows_none)
    if not isinstance(signature.columns, tuple):
        return replace(signature, warning=partial(_order_warning, model, predict))
    if not estimators.is_builtin(type(model)):  # It may respell labels before it hands them on.
        return signature
    levels = (
        tracing.known_levels(estimators.flat_steps(inner)[:-1], {})
        for inner in estimators.models_in(model)
        if is_a(inner, "Pipeline") and estimators.fitted_columns(inner) == signature.columns
    )
    pairs = (pair for known in levels for pair in known.items())
    return replace(signature, levels=tracing.merged_levels(pairs))


def _order_warning(model: Any, predict: Predict, frame: pd.DataFrame) -> str:
    """Say so if a wrapper without names hands a booster its columns in the wrong order."""
    given = {estimators.normalize_name(name): name for name in frame.columns}
    for fitted in map(estimators.real_names, estimators.boosters_in(model)):
        if fitted == list(given) or set(fitted) != set(given):
            continue
        rows, order = frame.iloc[:_COMPARED_ROWS], [given[name] for name in fitted]
        try:
            minds_order = not np.allclose(predict(rows), predict(rows[order]))
        except REFUSALS:  # A model that refuses one of the orders does not go wrong in silence.
            continue
        if minds_order:
            return (
                f"This {type(model).__name__} matches columns by position. The model inside it "
                f"was fitted on {listing(order, 8)}, but it is given "
                f"{listing(frame.columns, 8)}. Give it the order of training."
            )
    return ""


def _is_multilabel(model: Any) -> bool:
    """Whether `classes_` counts independent labels, each with one column of output."""
    binarizer = getattr(model, "_label_binarizer", getattr(model, "label_binarizer_", None))
    target = getattr(binarizer, "y_type_", "")
    return target.startswith("multilabel") or is_a(model, "ClassifierChain")


def _clusterer(model: Any, call: MakeCall) -> Model:
    """A cluster's number is a label. Each gets an output that is 1 for its members."""
    centres = getattr(model, "cluster_centers_", ())
    clusters = _as_tuple(np.union1d(model.labels_, np.arange(len(centres))))
    membership = call("predict", partial(_indicators, clusters))
    return Model(type(model).__name__, Calls(membership), outputs=clusters, classes=clusters)


def _without_classes(model: Any, call: MakeCall) -> Model:
    """A regressor, an outlier detector, or a classifier whose outputs are not rival classes."""
    multilabel, output = _is_multilabel(model), None
    if hasattr(model, "predict_proba"):
        output = call("predict_proba", None if multilabel else positive_class)
    elif multilabel or not hasattr(model, "decision_function"):
        output = call("predict")
    if output and not hasattr(model, "decision_function"):
        calls = Calls(output)
    else:
        calls = Calls(call("decision_function"), output)
    link = links.UNKNOWN if calls.response else links.IDENTITY
    task: Task | None = "multilabel" if multilabel else "survival" if _is_survival(model) else None
    described = Model(type(model).__name__, calls, link=link, task=task, power=_power(model))
    if estimators.is_from(model, "sksurv"):
        predicts_risk = getattr(model, "_predict_risk_score", True)
        return replace(described, lifetime_sign=-1 if predicts_risk else 1)
    return described


def _power(model: Any) -> float | None:
    """The power of the Tweedie deviance that a regressor was trained on, if it was."""
    if is_a(model, "TweedieRegressor"):
        return float(model.power) if model.power >= 1 else None
    if is_a(model, "PoissonRegressor", "GammaRegressor"):
        return POWERS["poisson" if is_a(model, "PoissonRegressor") else "gamma"]
    loss = getattr(model, "loss", getattr(model, "criterion", None))
    return POWERS.get(loss) if isinstance(loss, str) else None


def _is_survival(model: Any) -> bool:
    """The models of scikit-survival and lifelines predict a risk or a time, not their target."""
    return estimators.is_from(model, "sksurv") or hasattr(model, "predict_survival_function")


def _multi_target(model: Any, call: MakeCall) -> Model:
    """A classifier of several targets has an output for each pair of a target and a class."""
    if not hasattr(model, "predict_proba"):
        return Model(type(model).__name__, Calls(call("predict")))
    pairs = [(k, label) for k, labels in enumerate(model.classes_) for label in _as_tuple(labels)]
    calls = Calls(call("predict_proba", np.column_stack))
    return Model(type(model).__name__, calls, outputs=tuple(pairs), task="multilabel")


def _classifier(model: Any, call: MakeCall, classes: tuple[Hashable, ...]) -> Model:
    kind, binary = type(model).__name__, len(classes) == 2
    has_probabilities = hasattr(model, "predict_proba")
    shape = _one_vs_one_shape(model) if len(classes) > 2 else None
    # Such a model's `decision_function` counts votes, so its probabilities say more.
    has_margin = hasattr(model, "decision_function") and not (shape and has_probabilities)
    if has_margin and shape == "ovo":
        pairs = tuple(combinations(classes, 2))
        return Model(kind, Calls(call("decision_function")), outputs=pairs)

    # A margin has one column for two classes. Probabilities keep both: they are not mirror images.
    outputs = classes[1:] if binary and has_margin else classes
    if has_probabilities:
        arrange = positive_class if has_margin else both_classes
        response = call("predict_proba", arrange if binary else None)
    elif hasattr(model, "predict"):
        response = call("predict", partial(_indicators, outputs))
    else:
        return Model(kind, Calls(call("decision_function")), outputs=outputs)
    if not has_margin:
        return Model(kind, Calls(response), outputs=outputs, classes=classes)
    calls = Calls(call("decision_function"), response)
    return Model(kind, calls, link=links.UNKNOWN, outputs=outputs, classes=classes)


def _one_vs_one_shape(model: Any) -> str | None:
    """If a classifier of pairs makes the decisions, their shape: "ovo" or, as votes, "ovr"."""
    if is_a(model, "BaseSVC"):
        return model.decision_function_shape
    if is_a(model, "OneVsOneClassifier"):
        return "ovr"
    if is_a(model, "Pipeline"):
        return _one_vs_one_shape(unwrap(model[-1]))
    if is_a(model, "StackingClassifier"):
        return _one_vs_one_shape(unwrap(model.final_estimator_))
    if is_a(model, "BaggingClassifier"):
        return _one_vs_one_shape(unwrap(model.estimators_[0]))
    if is_a(model, "RFE", "SelfTrainingClassifier"):
        return _one_vs_one_shape(unwrap(model.estimator_))
    return None


def _as_tuple(labels: Any) -> tuple[Hashable, ...]:
    return tuple(labels.tolist() if hasattr(labels, "tolist") else labels)


def positive_class(probabilities: Any) -> Floats:
    """Take the second of two columns. Any other shape is left as it is."""
    probabilities = np.asarray(probabilities)
    return probabilities[:, 1] if probabilities.shape[1:] == (2,) else probabilities


def both_classes(probabilities: Any) -> Floats:
    """Return two columns, also for a classifier that gives only the positive one."""
    probabilities = np.asarray(probabilities)
    if probabilities.shape[1:] == (2,):
        return probabilities
    return np.column_stack([1 - probabilities, probabilities])


def _indicators(classes: tuple[Hashable, ...], labels: Any) -> Floats:
    """Return (rows, classes), with 1 where the class is the predicted one."""
    predicted = np.asarray(labels, dtype=object).reshape(len(labels))
    return np.column_stack([predicted == label for label in classes]).astype(np.float64)
