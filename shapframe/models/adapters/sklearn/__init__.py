"""scikit-learn's estimators, and any other object that has their methods."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from shapframe.core import links
from shapframe.models.adapters.sklearn import calls, ensembles, linear, linked, pipelines, trees
from shapframe.models.adapters.sklearn.classes import is_a, predicts_as, require_fitted, unwrap
from shapframe.models.adapters.sklearn.names import fitted_columns, naming, order_notice
from shapframe.models.model import Describe, Model

Caller = Callable[..., calls.Call]
"""From a method's name, and optionally an `arrange`, to its `Call`."""


def read(model: Any, describe: Describe) -> Model:
    """Describe an estimator, with a replica if it is a tree model or a linear one that we know."""
    if (inner := unwrap(model)) is not model:
        return describe(inner)
    if predicts_as(model, "Pipeline"):
        return pipelines.read(model, describe)
    require_fitted(model)
    described = _black_box(model)
    for name, read_wrapper in (linked.READERS | ensembles.READERS).items():
        if predicts_as(model, name):
            return read_wrapper(model, described, describe)
    for importer in (trees, linear):
        if importer.supports(model):
            return importer.read(model, described)
    return described


def _black_box(model: Any) -> Model:
    """What can be said of an estimator from its methods and its labels alone."""
    names = fitted_columns(model)
    adapter = calls.InputAdapter(names).suiting(model)

    def call(method: str, arrange: Callable[[Any], Any] | None = None) -> calls.Call:
        return calls.Call(model, method, adapter, arrange)

    labels = getattr(model, "classes_", None)
    if is_a(model, "ClusterMixin") and hasattr(model, "labels_"):
        # A cluster's number is a label. Each gets an output that is 1 for its members.
        centres = getattr(model, "cluster_centers_", ())
        clusters = _as_tuple(np.union1d(model.labels_, np.arange(len(centres))))
        membership = call("predict", partial(calls.indicators, classes=clusters))
        described = Model(type(model).__name__, membership, outputs=clusters, classes=clusters)
    elif labels is None or not len(labels) or _is_multilabel(model):
        described = _unlabelled(model, call, multilabel=_is_multilabel(model))
    elif np.ndim(labels[0]):
        described = _multi_target(model, call)
    else:
        described = _classifier(model, call, _as_tuple(labels))
    if not isinstance(names, tuple):
        described = replace(described, notice=partial(order_notice, model, described.raw))
    return replace(described, **naming(model, names))


def _as_tuple(labels: Any) -> tuple[Hashable, ...]:
    return tuple(labels.tolist() if hasattr(labels, "tolist") else labels)


def _is_multilabel(model: Any) -> bool:
    """Whether `classes_` counts independent labels, each with one column of output."""
    binarizer = getattr(model, "_label_binarizer", getattr(model, "label_binarizer_", None))
    target = getattr(binarizer, "y_type_", "")
    return target.startswith("multilabel") or is_a(model, "ClassifierChain")


def _unlabelled(model: Any, call: Caller, multilabel: bool) -> Model:
    """A regressor, an outlier detector, or a classifier whose outputs are not rival classes."""
    kind, output = type(model).__name__, None
    if hasattr(model, "predict_proba"):
        output = call("predict_proba", None if multilabel else calls.positive_class)
    if not hasattr(model, "decision_function"):
        return Model(kind, output or call("predict"), multilabel=multilabel)
    if multilabel and output is None:
        output = call("predict")
    link = links.UNKNOWN if output else links.IDENTITY
    return Model(kind, call("decision_function"), output, link, multilabel=multilabel)


def _multi_target(model: Any, call: Caller) -> Model:
    """A classifier of several targets. An output is a (target, class) pair."""
    if not hasattr(model, "predict_proba"):
        return Model(type(model).__name__, call("predict"))
    pairs = [(k, label) for k, labels in enumerate(model.classes_) for label in _as_tuple(labels)]
    raw = call("predict_proba", calls.side_by_side)
    return Model(type(model).__name__, raw, outputs=tuple(pairs), multilabel=True)


def _classifier(model: Any, call: Caller, classes: tuple[Hashable, ...]) -> Model:
    kind, binary = type(model).__name__, len(classes) == 2
    has_proba = hasattr(model, "predict_proba")
    shape = _one_against_one(model) if len(classes) > 2 else None
    # Such a model's `decision_function` counts votes, so its probabilities say more.
    margin = hasattr(model, "decision_function") and not (shape and has_proba)
    if margin and shape == "ovo":
        return Model(kind, call("decision_function"), outputs=tuple(combinations(classes, 2)))

    # A margin has one column for two classes. Probabilities keep both: they are not mirror images.
    outputs = classes[1:] if binary and margin else classes
    if has_proba:
        arrange = calls.positive_class if margin else calls.both_classes
        response = call("predict_proba", arrange if binary else None)
    elif hasattr(model, "predict"):
        response = call("predict", partial(calls.indicators, classes=outputs))
    else:
        return Model(kind, call("decision_function"), outputs=outputs)
    if not margin:
        return Model(kind, response, outputs=outputs, classes=classes)
    raw = call("decision_function")
    return Model(kind, raw, response, links.UNKNOWN, outputs=outputs, classes=classes)


def _one_against_one(model: Any) -> str | None:
    """If a classifier of pairs makes the decisions, their shape: "ovo" or, as votes, "ovr"."""
    if is_a(model, "BaseSVC"):
        return model.decision_function_shape
    if is_a(model, "OneVsOneClassifier"):
        return "ovr"
    if is_a(model, "Pipeline"):
        return _one_against_one(unwrap(model[-1]))
    if is_a(model, "StackingClassifier"):
        return _one_against_one(unwrap(model.final_estimator_))
    if is_a(model, "BaggingClassifier"):
        return _one_against_one(unwrap(model.estimators_[0]))
    if is_a(model, "RFE", "SelfTrainingClassifier"):
        return _one_against_one(unwrap(model.estimator_))
    return None
