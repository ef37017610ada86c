"""The last stage of a Spark pipeline: where its output is, its link, and our copy of it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.core.leaves import Leaf
from shapframe.models.adapters.pyspark import trees
from shapframe.models.adapters.pyspark.pipelines import UnreadableError, is_a, setting, typed_labels
from shapframe.models.estimators import is_from
from shapframe.models.expressions import Linear
from shapframe.models.model import POWERS, Describe, Replica

_GLM_LINKS = {"log": "exp", "logit": "logistic", "inverse": "reciprocal", "sqrt": "square"}
_DEFAULT_LINKS = {"gaussian": "identity", "binomial": "logit", "poisson": "log", "gamma": "inverse"}
_LINEAR = ("LinearRegressionModel", "GeneralizedLinearRegressionModel", "LinearSVCModel")
_MARGINS = ("LogisticRegressionModel", "GBTClassificationModel", "LinearSVCModel")

Read = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Outputs:
    """Which of `transform`'s columns are the model's margin and response, by their parameters."""

    raw: tuple[str, Read]
    response: tuple[str, Read] | None = None
    """Each comes with the function that makes our outputs of it, (rows, outputs)."""
    link: links.Link = links.IDENTITY
    classes: tuple[Hashable, ...] | None = None
    labels: tuple[Hashable, ...] = (0,)
    weights: Floats | None = None
    """A classifier's outputs are its raw column, or its leaves' values, times this matrix."""
    power: float | None = None


def outputs_of(predictor: Any, labels: Sequence[str]) -> Outputs:
    if is_from(predictor, "xgboost") and predictor.hasParam("probabilityCol"):
        row = np.full((1, predictor.get_booster().num_features()), np.nan)
        n_classes = max(2, predictor.get_booster().inplace_predict(row).size)
        return _classifier(predictor, labels, n_classes, has_margins=True)
    if is_a(predictor, "OneVsRestModel"):
        return _classifier(predictor, labels, len(predictor.models), has_margins=False)
    if hasattr(predictor, "numClasses"):
        return _classifier(predictor, labels, predictor.numClasses, is_a(predictor, *_MARGINS))
    if is_a(predictor, "GeneralizedLinearRegressionModel"):
        link, family = _glm_link(predictor), predictor.getFamily().lower()
        power = predictor.getVariancePower() if family == "tweedie" else POWERS.get(family)
        response = None if link == links.IDENTITY else ("predictionCol", np.asarray)
        return Outputs(("linkPredictionCol", np.asarray), response, link, power=power or None)
    prediction = ("predictionCol", np.asarray)
    objective = str(setting(predictor, "objective") or "")
    if (family := objective.partition(":")[2]) in ("poisson", "gamma", "tweedie"):
        # `transform` has no column for XGBoost's margin.
        return Outputs(("predictionCol", np.log), prediction, links.EXP, power=POWERS.get(family))
    return Outputs(prediction)


def _classifier(predictor: Any, names: Sequence[str], n_classes: int, has_margins: bool) -> Outputs:
    """Spark numbers labels by their frequency. We sort them, as other libraries do."""
    known = list(typed_labels(names) if names else range(n_classes))[:n_classes]
    unknown = ["__unknown"] * (n_classes - len(known))  # A label indexer may keep such a class.
    classes = (*columns.sorted_labels(known), *unknown)
    order = np.eye(n_classes)[:, [[*known, *unknown].index(label) for label in classes]]
    if not has_margins:
        has_probabilities = predictor.hasParam("probabilityCol")
        chosen = partial(_times, order) if has_probabilities else partial(_indicators, order)
        raw = "probabilityCol" if has_probabilities else "predictionCol", chosen
        return Outputs(raw, classes=classes, labels=classes, weights=order)
    if n_classes > 2:
        chosen = partial(_times, order)
        margins, shares = ("rawPredictionCol", chosen), ("probabilityCol", chosen)
        return Outputs(margins, shares, links.SOFTMAX, classes, classes, order)

    # A binary margin m comes as (-m, m). A multinomial model has a margin for each class.
    is_multinomial = (
        is_a(predictor, "LogisticRegressionModel") and len(predictor.interceptVector) > 1
    )
    weights = (order[:, 1:] - order[:, :1]) / (1 if is_multinomial else 2)
    link, probability = links.LOGISTIC, ("probabilityCol", partial(_times, order[:, 1:]))
    if is_a(predictor, "GBTClassificationModel"):
        link = links.logistic(2)
    elif is_a(predictor, "LinearSVCModel"):
        link = links.scaled(links.STEP, 1, -2 * weights[1, 0] * predictor.getThreshold())
        probability = "predictionCol", partial(_indicators, order[:, 1:])
    margin = "rawPredictionCol", partial(_times, weights)
    return Outputs(margin, probability, link, classes, classes[1:], weights)


def _times(weights: Floats, values: Floats) -> Floats:
    return values @ weights


def _indicators(weights: Floats, codes: Floats) -> Floats:
    return weights[codes[:, 0].astype(np.int64)]


def _glm_link(model: Any) -> links.Link:
    if (family := model.getFamily().lower()) == "tweedie":
        power = setting(model, "linkPower")
        power = 1 - model.getVariancePower() if power is None else power
        if not (name := {0: "log", 1: "identity", -1: "inverse", 0.5: "sqrt"}.get(power)):
            return links.power(1 / power)
    else:
        name = (setting(model, "link") or _DEFAULT_LINKS[family]).lower()
    return links.named(_GLM_LINKS.get(name, name))


def replica_of(predictor: Any, outputs: Outputs, describe: Describe) -> Replica:
    """Our copy of the predictor. Its encoder takes a frame of the entries of its vector."""
    if is_from(predictor, "xgboost"):
        replica = _booster(predictor, outputs, describe)
    else:
        copy = _leaf(predictor)
        replica = Replica(copy, columns.number_matrix, tuple(range(predictor.numFeatures)))
    leaf, weights = replica.expression, outputs.weights
    if weights is None:
        return replica
    assert isinstance(leaf, Leaf)
    if leaf.n_outputs < len(weights):
        weights = weights[1:] - weights[:1]
    weighted = leaf.weighted_sum([leaf], [weights], [np.arange(len(replica.sources))])
    assert weighted is not None
    return replace(replica, expression=weighted)


def _leaf(predictor: Any) -> Leaf:
    if is_a(predictor, "_DecisionTreeModel", "_TreeEnsembleModel"):
        return trees.ensemble_of(predictor)
    if is_a(predictor, "LogisticRegressionModel"):
        return Linear(predictor.coefficientMatrix.toArray().T, predictor.interceptVector.toArray())
    if is_a(predictor, *_LINEAR):
        return Linear(predictor.coefficients.toArray()[:, None], np.array([predictor.intercept]))
    raise UnreadableError("")


def _booster(predictor: Any, outputs: Outputs, describe: Describe) -> Replica:
    booster = predictor.get_booster()
    first, last = setting(predictor, "iteration_range") or (0, 0)
    if not last and (best := booster.attr("best_iteration")) is not None:
        last = int(best) + 1
    inner = describe(booster[first:last] if last else booster)
    if inner.replica is None or (inner.link != outputs.link and not outputs.classes):
        raise UnreadableError(f"the objective {setting(predictor, 'objective')!r}")
    encode = partial(_with_missing, inner.replica.encode, setting(predictor, "missing"))
    return replace(inner.replica, encode=encode)


def _with_missing(
    encode: Callable[[pd.DataFrame], Floats], marker: float, frame: pd.DataFrame
) -> Floats:
    with np.errstate(over="ignore"):
        return encode(frame.mask(frame.to_numpy(np.float32) == np.float32(marker)))
