"""What is explained: any model, described in one way."""

from dataclasses import replace
from functools import partial
from inspect import ismethod

from shapframe.boosting import BoostedTrees
from shapframe.core import columns, links
from shapframe.models import adapters, bound_methods, custom, derived
from shapframe.models.calls import FrameFunction
from shapframe.models.model import Calls, Model, Replica, Signature


def describe(model: object) -> Model:
    """Read a fitted model, a bound method of one, a `Formula`, an ONNX file, or a function."""
    if isinstance(model, BoostedTrees):
        return _boosted_trees(model)
    if isinstance(model, type):
        raise TypeError(f"{model.__name__} is a class. Pass a fitted instance of it.")
    if isinstance(model, custom.Formula):
        return custom.read(model, None, describe)
    if isinstance(model, derived.DerivedModel):
        return derived.read(model, describe)
    if hasattr(type(model), "__shapframe__"):
        formula = model.__shapframe__()  # type: ignore[attr-defined]
        return custom.read(formula, _by_its_methods(model), describe)
    return _by_its_methods(model)


def _by_its_methods(model: object) -> Model:
    if adapters.by_type(model) or any(hasattr(model, name) for name in adapters.PREDICTIONS):
        return adapters.read(model, describe)
    if not callable(model):
        raise TypeError(
            f"Cannot explain a {type(model).__name__}. It has no predict. Pass a fitted model, the "
            "path of an ONNX file, or a function that takes a DataFrame and returns a number for "
            "each row."
        )
    function = Model(getattr(model, "__name__", type(model).__name__), Calls(FrameFunction(model)))
    if ismethod(model) and model.__name__ in bound_methods.NAMES:
        return replace(function, refine=partial(bound_methods.read, model, function, describe))
    return function


def _boosted_trees(model: BoostedTrees) -> Model:
    classes = None if model.classes_ is None else tuple(model.classes_.tolist())
    levels = {i: column.levels for i, column in enumerate(model.columns) if column.levels}
    encode = partial(columns.encode, columns=model.columns)
    return Model(
        "BoostedTrees",
        Calls(model.logit, model.proba if classes else None),
        Signature(tuple(model.features), levels=levels),
        Replica(model.ensemble, encode, tuple(range(len(model.columns)))),
        link=links.named(model.link),
        outputs=classes[-model.ensemble.n_outputs :] if classes else (model.target,),
        classes=classes,
        target=model.target,
        background=model.background,
    )
