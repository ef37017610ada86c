"""skorch's nets. What is explained is what `predict_proba` returns, also for a regressor."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models.adapters import boosters, is_module, torch
from shapframe.models.adapters.sklearn import both_classes
from shapframe.models.adapters.torch.calls import ModuleCall, forward
from shapframe.models.estimators import is_a
from shapframe.models.model import Calls, Describe, Model, Predict, UnfittedError

_LINKS = {
    "CrossEntropyLoss": links.SOFTMAX,
    "BCEWithLogitsLoss": links.LOGISTIC,
    "BCELoss": links.IDENTITY,
}
"""What `predict_nonlinearity="auto"` applies to the module's output, by the criterion."""
_ON_THE_WAY = {"forward_iter", "get_dataset", "get_iterator", "evaluation_step", "infer"}


def read(net: Any, describe: Describe) -> Model:
    """Describe a net by its module, which is many times quicker to call than its data loader."""
    if not getattr(net, "initialized_", False):
        raise UnfittedError.of(net)
    model, link = black_box(net), _link(net)
    if link is None or not _feeds_rows_as_they_are(net):
        return model
    model = model.with_calls(direct=model.calls)
    if (described := torch.with_layers(model, net.module_, link)).replica:
        return described
    output = ModuleCall(net.module_, partial(forward, net.module_))
    model = model.with_calls(raw=partial(_linked, output, link, model.classes))
    if link == links.IDENTITY:
        return model
    if len(classes := model.classes or ()) != 2:
        return replace(model, score=replace(model, calls=Calls(output, model.calls.raw), link=link))
    log_odds = partial(_log_odds, output)
    calls = Calls(log_odds, partial(boosters.through, links.LOGISTIC, log_odds))
    score = replace(model, calls=calls, link=links.LOGISTIC, outputs=classes[1:])
    return replace(model, score=score)


def black_box(net: Any) -> Model:
    modules = [part for part in vars(net).values() if is_module(part)]
    calls = Calls(ModuleCall(net.module_, net.predict_proba, modules))
    labels = getattr(net, "classes_", None)
    classes = None if labels is None else tuple(np.asarray(labels).tolist())
    return Model(
        type(net).__name__, calls, outputs=classes, classes=classes, is_function=not classes
    )


def _link(net: Any) -> links.Link | None:
    """What leads from the module's output to the net's, if we know it."""
    if net.predict_nonlinearity != "auto" or not hasattr(net, "criterion_"):
        return None
    for criterion, link in _LINKS.items():
        if is_a(net.criterion_, criterion, library="torch"):
            # Without classes, skorch makes two columns of each sigmoid.
            return link if hasattr(net, "classes_") or link == links.SOFTMAX else None
    return links.IDENTITY


def _feeds_rows_as_they_are(net: Any) -> bool:
    """Whether no code of the user's stands between `predict_proba` and the module."""
    added = (cls for cls in type(net).__mro__ if not cls.__module__.startswith("skorch."))
    return (
        all(_ON_THE_WAY.isdisjoint(vars(cls)) for cls in added)
        and type(net.dataset) is type
        and net.dataset.__module__ == "skorch.dataset"
        and net.iterator_valid.__module__ == "torch.utils.data.dataloader"
        and "collate_fn" not in net.get_params_for("iterator_valid")
    )


def _log_odds(output: Predict, frame: pd.DataFrame) -> Floats:
    """A classifier of two classes has one logit, or one for each."""
    logits = np.asarray(output(frame)).reshape(len(frame), -1)
    return logits[:, -1] - logits[:, :-1].sum(axis=1)


def _linked(output: Predict, link: links.Link, classes: Any, frame: pd.DataFrame) -> Floats:
    responses = link(np.asarray(output(frame)).reshape(len(frame), -1))
    return both_classes(responses) if len(classes or ()) == 2 else responses
