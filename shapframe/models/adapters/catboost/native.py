"""CatBoost's own path-dependent values, for models that we cannot copy."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.models.adapters.catboost import dumps
from shapframe.models.adapters.catboost.inputs import Inputs
from shapframe.models.adapters.catboost.trees import has_weights

_LEAST_WEIGHT = 1e-12


def path_dependent(
    model: Any, inputs: Inputs, dump: dumps.Dump | None
) -> Callable[[pd.DataFrame], Floats] | None:
    """A function for the values, or None where CatBoost's would be wrong."""
    if not (has_weights(dump) if dump else _is_sound(model)):
        return None
    clone = _repaired(model, dump) if dump else model.copy()
    # CatBoost refuses to explain a scaled model.
    scale, bias = model.get_scale_and_bias()
    clone.set_scale_and_bias(1.0, np.zeros(np.size(bias)).tolist())
    if np.size(bias) > 1:
        # Under other losses it may leave out an output, or centre them all.
        plain = dumps.parameters(clone) | {"loss_function": {"type": "MultiRMSE"}}
        clone.get_metadata()["params"] = json.dumps(plain)
    return partial(_values, clone, inputs, scale, np.atleast_1d(bias))


def _repaired(model: Any, dump: dumps.Dump) -> Any:
    """A copy without the two faults of CatBoost's values.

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


def _with_least_weight(node: dumps.Dump) -> dumps.Dump:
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


def _values(clone: Any, inputs: Inputs, scale: float, bias: Floats, frame: pd.DataFrame) -> Floats:
    """(rows, columns + 1, outputs), with the base last."""
    shap_values = clone.get_feature_importance(inputs.pool(frame), type="ShapValues")
    values = scale * shap_values.reshape(len(frame), len(bias), -1).transpose(0, 2, 1)
    values[:, -1] += bias
    return values
