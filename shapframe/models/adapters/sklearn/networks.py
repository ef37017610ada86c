"""Our copy of scikit-learn's multi-layer perceptrons."""

from typing import Any

import numpy as np

from shapframe.algorithms.dense import ACTIVATIONS, Layer
from shapframe.core import links
from shapframe.models import composition
from shapframe.models.adapters.sklearn.replicas import Encoder
from shapframe.models.estimators import predicts_as
from shapframe.models.expressions import network
from shapframe.models.model import FLOAT32, FLOAT64, Calls, Model, Replica


def read(model: Any, black_box: Model) -> Model | None:
    """Describe a perceptron, or return None for any other estimator.

    It has no method for its margin, so its raw output is what follows the last activation.
    """
    if not predicts_as(model, "BaseMultilayerPerceptron"):
        return None
    link = links.named(model.out_activation_)
    is_known = model.activation in ACTIVATIONS and link != links.UNKNOWN
    if not is_known or len(black_box.classes or ()) == 1:
        return black_box
    activations = [model.activation] * (len(model.coefs_) - 1) + ["identity"]
    leaf = network(map(Layer, model.coefs_, model.intercepts_, activations))
    n_features, is_single = len(model.coefs_[0]), model.coefs_[0].dtype == np.float32
    replica = Replica(
        leaf, Encoder(model), tuple(range(n_features)), FLOAT32 if is_single else FLOAT64
    )
    margin = Model(black_box.kind, Calls(replica.predict), structure=replica)
    output = composition.margin(margin.with_outputs(leaf.n_outputs), n_features).then(link)
    return output.attached_to(black_box)
