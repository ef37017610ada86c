"""A Pipeline of scikit-learn or imbalanced-learn, as a model of the columns that it is given."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe.core import columns
from shapframe.models import estimators, tracing
from shapframe.models.calls import Call, EstimatorCaller, learned_none, transformed
from shapframe.models.composition import Composition
from shapframe.models.estimators import count, is_a, is_from
from shapframe.models.inputs import input_names
from shapframe.models.model import (
    Calls,
    Describe,
    Model,
    Opaque,
    Predict,
    Signature,
    Source,
    Traced,
)
from shapframe.models.preprocessing import Preprocessor, StagedCall, with_preprocessing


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
        learned_none=inner.signature.learned_none or learned_none(pipeline),
    )
    described = _described(pipeline, inner, signature)
    if signature.columns is None:
        described = replace(described, refine=partial(_on_columns_of, pipeline, inner, signature))
    if is_from(final, "skorch") and _may_return_anything(steps[-1]):
        return _before_a_net(pipeline, inner.calls.direct or inner.calls, described)
    return described


def _may_return_anything(step: Any) -> bool:
    return not estimators.is_builtin(type(step)) or is_a(step, "FunctionTransformer", "Pipeline")


def _before_a_net(pipeline: Any, net: Calls, on_table: Model) -> Model:
    """A net may be fed a dict, or more than two axes. It is a black box until rows show a table."""
    steps, caller = estimators.flat_steps(pipeline)[:-1], EstimatorCaller.of(pipeline)
    calls = Calls(partial(caller, partial(transformed, steps, then=net.raw)))
    black_box = replace(on_table, calls=calls, structure=Opaque(), score=None, refine=None)
    transform = partial(replace(caller), partial(transformed, steps))
    return replace(black_box, refine=partial(_by_what_is_fed, transform, on_table, black_box))


def _by_what_is_fed(
    transform: Predict, on_table: Model, black_box: Model, rows: pd.DataFrame
) -> Model:
    fed = transform(columns.select(rows, input_names(on_table, rows)).iloc[:2])
    if getattr(fed, "ndim", None) != 2:
        return black_box
    return on_table.refine(rows) if on_table.refine else on_table


def _on_columns_of(pipeline: Any, inner: Model, signature: Signature, rows: pd.DataFrame) -> Model:
    """A first step that records no columns is given all those on offer."""
    return _described(pipeline, inner, replace(signature, columns=tuple(rows.columns)))


def _described(pipeline: Any, inner: Model, signature: Signature) -> Model:
    *steps, final = estimators.flat_steps(pipeline)
    caller = EstimatorCaller.of(pipeline)
    has_xgboost = any(is_from(booster, "xgboost") for booster in estimators.boosters_in(final))
    # The transformers alone may take a form that the final step refuses, so they decide apart.
    transform = partial(replace(caller), partial(transformed, steps))
    preprocessor = Preprocessor(transform, inner.columns, absent_is_missing=has_xgboost)
    if has_xgboost and _has_unlike_members(final) and any(map(_may_be_sparse, steps)):
        sources: list[Source] | Opaque = Opaque(
            "a sparse matrix whose gaps only some members read as missing",
            "A dense output of the transformers would keep it fast.",
        )
    else:
        sources = _sources(steps, signature, count(inner.columns))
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
    described = replace(described, kind=type(pipeline).__name__, calls=calls)
    if isinstance(sources, Opaque):
        return described
    return _staged(described, inner, preprocessor, tuple(sources))


def _staged(
    model: Model, inner: Model, preprocessor: Preprocessor, sources: tuple[Source, ...]
) -> Model:
    """Let each black box in the model be called on derived columns, as `inner` is."""
    if isinstance(outer := model.structure, Composition):
        assert isinstance(inner.structure, Composition)
        members = tuple(
            replace(ours, model=_staged(ours.model, m.model, preprocessor.for_member(m), sources))
            for ours, m in zip(outer.members, inner.structure.members, strict=True)
        )
        return replace(model, structure=replace(outer, members=members))
    if model.replica:
        return model

    def staged(whole: Predict, last: Predict) -> Predict:
        last_step: Predict = partial(preprocessor.on_derived, last)
        if isinstance(last, Call) and preprocessor.positions is None:
            last_step = last.as_given
        return StagedCall(whole, preprocessor.transform, last_step, sources)

    response, of_inner = model.calls.response, inner.calls.response
    return model.with_calls(
        raw=staged(model.calls.raw, inner.calls.raw),
        response=staged(response, of_inner) if response and of_inner else response,
    )


def _sources(
    steps: list[Any], signature: Signature, n_derived: int | None
) -> list[Source] | Opaque:
    every = np.arange(count(signature.columns) or 0)
    if not len(every) or (sources := tracing.trace(steps, every, n_derived)) is None:
        return Opaque(
            "steps that do not record their columns",
            "Explaining the last step on the transformed columns would be fast.",
        )
    unknown = Traced(set(every.tolist()) - signature.optional)
    return [unknown if source == tracing.UNKNOWN else source for source in sources.tolist()]


def _has_unlike_members(model: Any) -> bool:
    inside = [*getattr(model, "estimators_", [])[:1], getattr(model, "estimator", None)]
    return any(is_a(m, "_BaseHeterogeneousEnsemble") for m in [model, *inside])


def _may_be_sparse(step: Any) -> bool:
    if members := estimators.inner_steps(step):
        return any(map(_may_be_sparse, members))
    flagged = getattr(step, "sparse_output_", getattr(step, "sparse_output", False))
    return flagged or estimators.takes_series(step) or getattr(step, "encode", None) == "onehot"
