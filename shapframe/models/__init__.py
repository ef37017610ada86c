"""What is explained: any model, described in one way."""

from importlib import import_module

from shapframe.boosting import BoostedTrees
from shapframe.models.adapters import boosted, versions
from shapframe.models.model import Model

_LIBRARIES = ("xgboost", "lightgbm", "catboost")
"""Each has an adapter of its name, which is loaded only when such a model is met."""
_PREDICTIONS = ("predict", "predict_proba", "decision_function")


def describe(model: object) -> Model:
    """Read a fitted model, or wrap a function of a DataFrame."""
    if isinstance(model, BoostedTrees):
        return boosted.read(model)
    if isinstance(model, type):
        raise TypeError(f"{model.__name__} is a class. Pass a fitted instance of it.")
    # A subclass that predicts in its own way is no longer its library's model.
    authors = {
        cls.__module__.partition(".")[0]
        for cls in type(model).__mro__
        if not vars(cls).keys().isdisjoint(_PREDICTIONS)
    }
    if ("lightgbm.engine", "CVBooster") in {
        (c.__module__, c.__name__) for c in type(model).__mro__
    }:
        authors.add("lightgbm")  # It has no predict of its own, and forwards every call.
    for library in authors & versions.OLDEST.keys():
        versions.require_supported(library)
    if len(authors) == 1 and (library := authors.pop()) in _LIBRARIES:
        return import_module(f"shapframe.models.adapters.{library}").read(model)
    if any(hasattr(model, name) for name in _PREDICTIONS):
        return import_module("shapframe.models.adapters.sklearn").read(model, describe)
    if callable(model):
        return Model(getattr(model, "__name__", type(model).__name__), raw=model)
    raise TypeError(
        f"Cannot explain a {type(model).__name__}. It has no predict. Pass a fitted model, or a "
        "function that takes a DataFrame and returns a number for each row."
    )
