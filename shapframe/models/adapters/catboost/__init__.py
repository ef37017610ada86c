"""CatBoost's classifiers, regressors, rankers and bare models."""

import json
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import catboost
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models.adapters import boosters
from shapframe.models.adapters.catboost import dumps
from shapframe.models.adapters.catboost.combinations import structure_of
from shapframe.models.adapters.catboost.dumps import Dump, features
from shapframe.models.adapters.catboost.pools import CatBoostInputs
from shapframe.models.adapters.catboost.splits import has_weights
from shapframe.models.model import Calls, Describe, Model, Opaque, Signature, Task, UnfittedError

OLDEST = ("CatBoost", (1, 2))
_MULTILABEL = {"MultiLogloss", "MultiCrossEntropy"}
_LOGISTIC = {"Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll", *_MULTILABEL}
_LINKS = {
    **dict.fromkeys(_LOGISTIC, (links.LOGISTIC, "Probability")),
    "MultiClass": (links.SOFTMAX, "Probability"),
    "Poisson": (links.EXP, "Exponent"),
    "Tweedie": (links.EXP, "Exponent"),
    "RMSEWithUncertainty": (links.UNKNOWN, "RMSEWithUncertainty"),
}
"""For each loss, its link and the `prediction_type` that applies it."""
_LEAST_WEIGHT = 1e-12


def read(model: Any, describe: Describe) -> Model:
    if not model.is_fitted():
        raise UnfittedError.of(model)
    if (dump := dumps.export(model)) is None:
        return _with_texts_or_embeddings(model)
    inputs = CatBoostInputs(model, dump)
    described = _outside(model, inputs, dump)
    if not has_weights(dump):
        return replace(described, structure=Opaque("leaves without training weights"))
    described = replace(described, structure=structure_of(dump, inputs))
    if described.has_paths:
        return described
    return described.with_calls(path_dependent=_path_values(model, _repaired(model, dump), inputs))


def _with_texts_or_embeddings(model: Any) -> Model:
    """Such a model has no dump. It has CatBoost's own path-dependent values, if they are right."""
    inputs = CatBoostInputs(model, None)
    reason = "text features" if inputs.texts else "embedding features"
    opaque = Opaque(reason, "Numeric columns in their place would make it fast.")
    paths = _path_values(model, model.copy(), inputs) if _is_sound(model) else None
    return replace(black_box(model), structure=opaque).with_calls(path_dependent=paths)


def black_box(model: Any) -> Model:
    """Describe a model without its dump."""
    return _outside(model, CatBoostInputs(model, None), None)


def _outside(model: Any, inputs: CatBoostInputs, dump: Dump | None) -> Model:
    """Describe a model's columns, outputs, classes and link, and how to call it."""
    objective = dumps.parameters(model).get("loss_function", {})
    loss = objective.get("type")
    names = np.asarray(model.classes_).tolist()
    classifies = bool(names) or isinstance(model, catboost.CatBoostClassifier)
    link, response = _LINKS.get(
        loss, (links.UNKNOWN, "Probability") if classifies else (links.IDENTITY, None)
    )
    # These are the columns of a prediction that the trees feed.
    positions = list(range(np.size(model.get_scale_and_bias()[1])))
    labels: list[Hashable] = names or list(positions)
    outputs, classes = tuple(labels), None
    if response == "Probability" and loss not in _MULTILABEL:
        if len(positions) > 1:  # A class that was declared but never seen has no trees.
            seen = dumps.parameters(model, "class_params").get("class_to_label") or positions
            positions = [int(position) for position in seen]
            outputs = classes = tuple(names[i] if names else i for i in positions)
        else:
            classes = tuple(names or (0, 1))
            outputs = classes[-1:]
    # A lone margin has two probabilities, of which its own is the last.
    positions = positions if len(positions) > 1 else [-1]

    def calls(pools: CatBoostInputs | None) -> Calls:
        predict = partial(_predict, model, pools, positions)
        return Calls(
            partial(predict, "RawFormulaVal"), partial(predict, response) if response else None
        )

    described = Model(
        type(model).__name__,
        replace(calls(inputs), direct=calls(None)),
        Signature(inputs.names if _has_names(inputs, dump) else len(inputs.names), str),
        link=links.of_log_hazard(link) if loss == "Cox" else link,
        outputs=outputs,
        classes=classes,
        task=_task(loss),
        power=_power(objective),
        lifetime_sign={"Cox": -1, "SurvivalAft": 1}.get(loss, 0),
    )
    return boosters.matching_by_name(described)


def _power(objective: dict[str, Any]) -> float | None:
    if objective.get("type") == "Tweedie":
        return float(objective["params"]["variance_power"])
    return 1.0 if objective.get("type") == "Poisson" else None


def _task(loss: str | None) -> Task | None:
    if loss in _MULTILABEL:
        return "multilabel"
    if loss in ("Cox", "SurvivalAft"):
        return "survival"
    return "ranking" if loss and catboost.core.is_groupwise_metric(loss) else None


def _predict(
    model: Any,
    inputs: CatBoostInputs | None,
    positions: list[int],
    prediction_type: str,
    frame: pd.DataFrame,
) -> Floats:
    """Call the library for (rows, outputs). Without `inputs`, it gets the frame as it is."""
    # A ranker's own method has no prediction_type.
    prediction = catboost.CatBoost.predict(
        model,
        inputs.pool(frame) if inputs else frame,
        prediction_type=prediction_type,
        thread_count=1 if len(frame) <= boosters.FEW_ROWS else -1,
    )
    return np.reshape(prediction, (len(frame), -1))[:, positions]


def _has_names(inputs: CatBoostInputs, dump: Dump | None) -> bool:
    """CatBoost reports a nameless column by its position. Only a dump tells 0 from no name."""
    if inputs.names != tuple(map(str, range(len(inputs.names)))):
        return True
    records = features(dump, "float_features", "categorical_features") if dump else []
    return any(record.get("feature_id") for record in records)


def _path_values(model: Any, clone: Any, inputs: CatBoostInputs) -> Callable[..., Floats]:
    """Return a function for CatBoost's own path-dependent values. It alters the model's `clone`."""
    # CatBoost refuses to explain a scaled model.
    scale, bias = model.get_scale_and_bias()
    clone.set_scale_and_bias(1.0, np.zeros(np.size(bias)).tolist())
    if np.size(bias) > 1:
        # Under other losses it may leave out an output, or centre them all.
        plain = dumps.parameters(clone) | {"loss_function": {"type": "MultiRMSE"}}
        clone.get_metadata()["params"] = json.dumps(plain)
    return partial(_shap_values, clone, inputs, scale, np.atleast_1d(bias))


def _repaired(model: Any, dump: Dump) -> Any:
    """Make a copy without the two faults of CatBoost's values.

    Those of trees that are not oblivious add up only after a round trip through JSON. And if a
    leaf has a value but no weight, CatBoost adds the explained rows to every leaf's weight, so that
    each row's values depend on the others.
    """
    if "trees" in dump:
        return dumps.load(dump | {"trees": [_with_least_weight(root) for root in dump["trees"]]})
    trees = dump["oblivious_trees"]
    if not any(_has_weightless_value(t["leaf_values"], t["leaf_weights"]) for t in trees):
        return model.copy()
    trees = [t | {"leaf_weights": [w or _LEAST_WEIGHT for w in t["leaf_weights"]]} for t in trees]
    return dumps.load(dump | {"oblivious_trees": trees})


def _with_least_weight(node: Dump) -> Dump:
    if "split" in node:
        return node | {side: _with_least_weight(node[side]) for side in ("left", "right")}
    return node | {"weight": node.get("weight") or _LEAST_WEIGHT}


def _has_weightless_value(values: ArrayLike, weights: ArrayLike) -> bool:
    return bool(np.reshape(values, (np.size(weights), -1))[np.equal(weights, 0)].any())


def _is_sound(model: Any) -> bool:
    """Whether a model that has no dump, and so cannot be repaired, shows neither fault."""
    policy = dumps.parameters(model).get("tree_learner_options", {}).get("grow_policy")
    if policy not in (None, "SymmetricTree"):
        return False
    # CatBoost cannot list the leaf weights of a model with several outputs.
    several = np.size(model.get_scale_and_bias()[1]) > 1
    return several or not _has_weightless_value(model.get_leaf_values(), model.get_leaf_weights())


def _shap_values(
    clone: Any, inputs: CatBoostInputs, scale: float, bias: Floats, frame: pd.DataFrame
) -> Floats:
    """Return (rows, columns + 1, outputs), with the base last."""
    shap_values = clone.get_feature_importance(inputs.pool(frame), type="ShapValues")
    values = scale * shap_values.reshape(len(frame), len(bias), -1).transpose(0, 2, 1)
    values[:, -1] += bias
    return values
