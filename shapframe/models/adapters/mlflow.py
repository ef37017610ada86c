"""A model that `mlflow.pyfunc.load_model` has loaded, as the model of its flavour."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from shapframe.core import columns
from shapframe.models.calls import FrameFunction
from shapframe.models.estimators import count, is_from
from shapframe.models.inputs import input_names, is_positional
from shapframe.models.model import Calls, Describe, Model, Signature

_FLAVOURS = "sklearn xgboost lightgbm catboost statsmodels spark pytorch onnx"
_LOADERS = {f"mlflow.{flavour}" for flavour in _FLAVOURS.split()}
"""These only hand the rows on. Any other may do work that the model inside it does not."""


def read(model: Any, describe: Describe) -> Model:
    if getattr(model, "loader_module", None) not in _LOADERS:
        return black_box(model)
    inner, names = describe(raw := model.get_raw_model()), tuple(_inputs(model))
    if not names:
        return inner
    offered = pd.DataFrame(columns=list(names))
    if is_from(raw, "lightgbm") and input_names(inner, offered) != list(names):
        return black_box(model)  # As served, it reads the signature's columns by position.
    return replace(_named(inner, names), refine=inner.refine and partial(_refined, inner, names))


def black_box(model: Any) -> Model:
    """Describe it by its own `predict`, as a function of its signature's columns."""
    inputs = _inputs(model)
    signature = Signature(tuple(inputs) or None)
    calls = Calls(FrameFunction(model.predict))
    described = Model(type(model).__name__, calls, signature, is_function=True)
    if all(inputs.values()):
        return described
    return replace(described, refine=partial(_on_offered, described, inputs))


def _inputs(model: Any) -> dict[Hashable, bool]:
    """The columns that its signature names, and whether each is required."""
    schema = model.metadata.get_input_schema() if hasattr(model, "metadata") else None
    if schema is None or schema.is_tensor_spec() or not schema.has_input_names():
        return {}
    return {column.name: column.required for column in schema.inputs}


def _on_offered(model: Model, inputs: dict[Hashable, bool], rows: pd.DataFrame) -> Model:
    names = tuple(name for name, required in inputs.items() if required or name in rows)
    return model.with_signature(columns=names)


def _named(model: Model, names: tuple[Hashable, ...]) -> Model:
    """Give the signature's names to a model that knows its columns only by their order."""
    is_nameless = model.columns is None or is_positional(model, names)
    if not is_nameless or count(model.columns) not in (None, len(names)):
        return model
    named = model.with_signature(columns=names, names_may_be_invented=False)
    is_function = model.is_function or (model.columns is None and model.replica is None)
    return replace(named, score=model.score and _named(model.score, names), is_function=is_function)


def _refined(model: Model, names: tuple[Hashable, ...], rows: pd.DataFrame) -> Model:
    assert model.refine is not None
    is_nameless = not isinstance(model.columns, tuple)
    return _named(model.refine(columns.select(rows, names) if is_nameless else rows), names)
