"""optbinning's Scorecard, which is a linear model of one number for each binned column."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from shapframe.models import tracing
from shapframe.models.adapters import sklearn
from shapframe.models.estimators import is_a
from shapframe.models.model import Calls, Describe, Model, Signature, UnfittedError
from shapframe.models.preprocessing import Preprocessor, with_preprocessing


def read(model: Any, describe: Describe) -> Model:
    if not is_a(model, "Scorecard", library="optbinning"):
        return sklearn.read(model, describe)
    if getattr(model, "estimator_", None) is None:
        raise UnfittedError.of(model)
    inner, process = describe(model.estimator_), model.binning_process_
    names = tuple(pd.Index(process.variable_names).tolist())
    selected = process.get_support(indices=True)
    optional = frozenset(range(len(names))).difference(selected.tolist())
    levels = {i: v for i, v in tracing.known_levels([process], {}).items() if i not in optional}
    transform = partial(
        process.transform,
        metric_special=model._metric_special,
        metric_missing=model._metric_missing,
    )
    signature = Signature(names, optional=optional, levels=levels)
    described = with_preprocessing(
        inner, Preprocessor(transform, inner.columns), signature, selected.tolist()
    )
    predict = partial(_call, model, "predict_proba" if inner.classes else "predict")
    if inner.calls.response is None:
        direct = None if inner.classes else Calls(predict)
    else:
        margin = (
            partial(_call, model, "decision_function") if inner.classes else described.calls.raw
        )
        direct = Calls(margin, predict)
    return replace(described, kind=type(model).__name__).with_calls(direct=direct)


def _call(scorecard: Any, method: str, frame: pd.DataFrame) -> Any:
    """A scorecard asks for the columns that it did not select too, and never reads them."""
    complete = frame.reindex(columns=scorecard.binning_process_.variable_names)
    return sklearn.positive_class(getattr(scorecard, method)(complete))
