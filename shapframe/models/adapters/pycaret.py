"""PyCaret's results, which hold a Pipeline, and the Pipeline of its own that version 3 has."""

from functools import partial
from typing import Any

import pandas as pd

from shapframe.models import estimators
from shapframe.models.adapters import automl
from shapframe.models.calls import EstimatorCaller
from shapframe.models.model import Describe, Model, Signature, Traced, UnfittedError


def read(model: Any, describe: Describe) -> Model:
    if not estimators.is_a(model, "Pipeline"):
        return describe(model.pipeline)
    outside, steps, final = black_box(model), model[:-1], model[-1]
    inverts = any(hasattr(step, "inverse_transform") for _, step in steps.steps)
    if not outside.classes and (inverts or outside.outputs):
        return outside  # Its output is not that of its last step.
    inner, names = describe(final), outside.columns
    unknown = Traced(range(estimators.count(names) or 0))
    transform = partial(EstimatorCaller(names), steps.transform)
    return automl.around(
        outside, inner, transform, [unknown] * (estimators.count(inner.columns) or 0)
    )


def black_box(model: Any) -> Model:
    if model.feature_names_in_ is None or not hasattr(model[-1], "predict"):
        raise UnfittedError.of(model, "Pass what finalize_model or load_model returns.")
    codes = getattr(model[-1], "classes_", None)
    classes = None if codes is None else list(model.inverse_transform(pd.Series(codes)))
    names = tuple(model.feature_names_in_[:-1])  # The last is the target.
    return automl.from_outside(model, Signature(names), classes)
