"""What is explained: any model, described in one way."""

from importlib import import_module

from shapframe.boosting import BoostedTrees
from shapframe.models import custom
from shapframe.models.adapters import boosted, versions
from shapframe.models.model import Model
from shapframe.models.polars_calls import FrameFunction

_LIBRARIES = ("xgboost", "lightgbm", "catboost")
"""Each has an adapter of its name, which is loaded only when such a model is met."""
_ADDITIVE = {"statsmodels", "interpret", "optbinning"}
"""Theirs are given `describe`, for what is inside a model and for the models they do not know."""
_PREDICTIONS = ("predict", "predict_proba", "decision_function")
_PROXIES = ("lightgbm.engine.CVBooster", "statsmodels.base.wrapper.ResultsWrapper")
"""They define no prediction, and forward every call to their library's models."""


def describe(model: object) -> Model:
    """Read a fitted model, or wrap a function of a DataFrame."""
    if isinstance(model, BoostedTrees):
        return boosted.read(model)
    if isinstance(model, type):
        raise TypeError(f"{model.__name__} is a class. Pass a fitted instance of it.")
    if hasattr(type(model), "__shapframe__"):
        return custom.read(model.__shapframe__(), _by_class(model), describe)  # type: ignore[attr-defined]
    return _by_class(model)


def _by_class(model: object) -> Model:
    # A subclass that predicts in its own way is no longer its library's model.
    authors = {
        cls.__module__.partition(".")[0]
        for cls in type(model).__mro__
        if not vars(cls).keys().isdisjoint(_PREDICTIONS)
    }
    authors |= {
        cls.__module__.partition(".")[0]
        for cls in type(model).__mro__
        if f"{cls.__module__}.{cls.__name__}" in _PROXIES
    }
    for library in authors & versions.OLDEST.keys():
        versions.require_supported(library)
    library = authors.pop() if len(authors) == 1 else ""
    if library in _LIBRARIES:
        return import_module(f"shapframe.models.adapters.{library}").read(model)
    if library in _ADDITIVE:
        return import_module(f"shapframe.models.adapters.{library}").read(model, describe)
    if any(hasattr(model, name) for name in _PREDICTIONS):
        return import_module("shapframe.models.adapters.sklearn").read(model, describe)
    if callable(model):
        return Model(getattr(model, "__name__", type(model).__name__), raw=FrameFunction(model))
    raise TypeError(
        f"Cannot explain a {type(model).__name__}. It has no predict. Pass a fitted model, or a "
        "function that takes a DataFrame and returns a number for each row."
    )
