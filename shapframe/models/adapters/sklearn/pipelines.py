"""A Pipeline of scikit-learn or imbalanced-learn, as a model of the columns that it is given."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapframe._types import Ints
from shapframe.models import estimators, tracing
from shapframe.models.calls import Call, EstimatorCaller, transformed
from shapframe.models.estimators import count, is_a, is_from
from shapframe.models.model import Calls, Describe, Model, Opaque, Predict
from shapframe.models.preprocessing import Preprocessor, with_preprocessing


def read(pipeline: Any, describe: Describe) -> Model:
    """Describe the final step, and put the transformers in front of it."""
    *steps, final = estimators.flat_steps(pipeline)
    inner = describe(final)
    if not steps:
        return inner
    signature = replace(
        estimators.signature_of(steps[0]),
        optional=tracing.dropped_columns(steps[0]),
        levels=tracing.known_levels(steps, inner.signature.levels),
    )
    caller = EstimatorCaller.of(pipeline)
    has_xgboost = any(is_from(booster, "xgboost") for booster in estimators.boosters_in(final))
    # The transformers alone may take a form that the final step refuses, so they decide apart.
    transform = partial(replace(caller), partial(transformed, steps))
    preprocessor = Preprocessor(transform, inner.columns, absent_is_missing=has_xgboost)
    if has_xgboost and _has_unlike_members(final) and any(map(_may_be_sparse, steps)):
        sources: Ints | Opaque = Opaque(
            "a sparse matrix whose gaps only some members read as missing",
            "A dense output of the transformers would keep it fast.",
        )
    else:
        sources = _sources(steps, count(signature.columns), count(inner.columns))
    described = with_preprocessing(inner, preprocessor, signature, sources)

    def after_steps(function: Callable[[Any], Any]) -> Predict:
        """The function gets the transformers' output as it comes, as it does in the Pipeline."""
        return partial(caller, partial(transformed, steps, then=function))

    def of_pipeline(call: Call) -> Call:
        if call.method.startswith("_"):
            return replace(call, caller=caller, steps=steps)
        return replace(call, caller=caller, estimator=pipeline)

    calls, direct = described.calls, inner.calls.direct
    if isinstance(inner.calls.raw, Call):
        calls = replace(calls, raw=of_pipeline(inner.calls.raw))
    elif direct and is_from(final, "xgboost"):
        # Only our copy needs a sparse matrix to be made dense.
        calls = replace(calls, raw=after_steps(direct.raw))
    if isinstance(inner.calls.response, Call):
        calls = replace(calls, response=of_pipeline(inner.calls.response))
    if direct:
        response = direct.response and after_steps(direct.response)
        calls = replace(calls, direct=Calls(after_steps(direct.raw), response))
    return replace(described, kind=type(pipeline).__name__, calls=calls)


def _sources(steps: list[Any], n_columns: int | None, n_derived: int | None) -> Ints | Opaque:
    try:
        if n_columns is None:
            raise tracing.UntraceableError(steps[0])
        return tracing.trace(steps, np.arange(n_columns), n_derived)
    except tracing.UntraceableError as error:
        return Opaque(
            str(error),
            "Steps that treat each column by itself would keep it fast, and so would explaining "
            "the last step on the transformed columns.",
        )


def _has_unlike_members(model: Any) -> bool:
    inside = [*getattr(model, "estimators_", [])[:1], getattr(model, "estimator", None)]
    return any(is_a(m, "_BaseHeterogeneousEnsemble") for m in [model, *inside])


def _may_be_sparse(step: Any) -> bool:
    if members := estimators.inner_steps(step):
        return any(map(_may_be_sparse, members))
    flagged = getattr(step, "sparse_output_", getattr(step, "sparse_output", False))
    return flagged or estimators.takes_series(step) or getattr(step, "encode", None) == "onehot"
