"""Any `torch.nn.Module`, as a function of a frame's columns.

torch is imported only inside functions, which run once a module has been met.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from shapframe.core import links
from shapframe.models import adapters, composition
from shapframe.models.adapters import sklearn
from shapframe.models.adapters.torch import layers
from shapframe.models.adapters.torch.calls import ModuleCall, evaluated, forward
from shapframe.models.model import Calls, Describe, Model, Signature, UnfittedError


def read(module: Any, describe: Describe) -> Model:
    """Describe a module, with a replica if it is a chain of dense layers."""
    from torch.nn.parameter import is_lazy

    if any(map(is_lazy, module.parameters())):
        raise UnfittedError.of(module, "Its lazy layers have no weights yet.")
    if not any(hasattr(module, name) for name in adapters.PREDICTIONS):
        return with_layers(black_box(module), module)
    estimator = sklearn.black_box(module)
    raw, response = estimator.calls.raw, estimator.calls.response
    estimator = estimator.with_calls(
        raw=partial(evaluated, module, raw),
        response=response and partial(evaluated, module, response),
    )
    return replace(estimator, refine=partial(_unless_refused, estimator, module))


def black_box(module: Any) -> Model:
    call = ModuleCall(module, partial(forward, module))
    return Model(type(module).__name__, Calls(call), is_function=True)


def with_layers(model: Model, module: Any, link: links.Link = links.IDENTITY) -> Model:
    """Add the replica, if there is one, to a model whose output is this link of the module's."""
    if (network := layers.record(module)) is None:
        return model
    width, link = len(network.replica.sources), links.chain([network.link, link])
    inner = Model(model.kind, Calls(network.replica.predict), structure=network.replica)
    score = composition.margin(inner.with_outputs(network.replica.expression.n_outputs), width)
    model = replace(model, signature=Signature(width)).with_outputs(score.n_outputs)
    if link == links.IDENTITY:
        return score.attached_to(model)
    if link == links.SOFTMAX and len(model.classes or ()) == 2:  # One logit alone means nothing.
        score, link = score.affine([[-1], [1]]), links.LOGISTIC
    return composition.with_linked_score(score, link, model, score)


def _unless_refused(estimator: Model, module: Any, rows: pd.DataFrame) -> Model:
    """A module's `predict` may want a tensor. Then its `forward` is explained."""
    try:
        estimator.calls.raw(rows.iloc[:2].copy())
    except Exception:  # torch refuses a frame or an array with errors of many kinds.
        return with_layers(black_box(module), module)
    return estimator
