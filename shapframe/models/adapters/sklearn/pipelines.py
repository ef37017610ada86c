"""A Pipeline of scikit-learn or imbalanced-learn, in the columns that it is given."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.models.adapters.sklearn import provenance
from shapframe.models.adapters.sklearn.calls import Call, InputAdapter
from shapframe.models.adapters.sklearn.classes import active_steps, is_a, predicts_as
from shapframe.models.adapters.sklearn.names import boosters_in, naming, takes_series
from shapframe.models.adapters.sklearn.preprocessing import Preprocessor, behind
from shapframe.models.expressions import leaves_of
from shapframe.models.model import Describe, Linear, Model


def read(pipeline: Any, describe: Describe) -> Model:
    """Describe the final step, and put the transformers in front of it."""
    *steps, final = _flattened(pipeline)
    inner = describe(final)
    if not steps:
        return inner
    names = provenance.input_columns(steps[0])
    first = provenance.first_step(steps[0])
    adapter = InputAdapter(names, tuple(steps), series=takes_series(first))
    adapter = adapter.suiting(*steps, final)
    has_xgboost = any(map(_is_xgboost, boosters_in(final)))
    preprocessor = Preprocessor(adapter, inner.columns, absent_is_missing=has_xgboost)
    sources, reason = None, ""
    try:
        sources = _sources(steps, provenance.count(names), provenance.count(inner.columns))
    except provenance.UntraceableError as error:
        reason = str(error)
    if has_xgboost and _has_unlike_members(final) and any(map(_may_be_sparse, steps)):
        sources, reason = None, "a sparse matrix whose gaps only some members read as missing"
    described = behind(
        inner,
        preprocessor,
        sources,
        kind=type(pipeline).__name__,
        optional=provenance.dropped_columns(steps[0]),
        levels=provenance.known_levels(steps, range(provenance.count(names) or 0)),
        **naming(first, names),
    )
    raw = _after_transformers(inner.raw, pipeline, preprocessor)
    if _is_xgboost(final) and not isinstance(inner.raw, Call):
        # On the matrix as it comes: only our copy needs to read a sparse one.
        raw = partial(adapter, then=partial(final.predict, output_margin=True))
    return replace(
        described,
        raw=raw,
        response=inner.response and _after_transformers(inner.response, pipeline, preprocessor),
        direct_raw=inner.direct_raw and partial(adapter, then=inner.direct_raw),
        direct_response=inner.direct_response and partial(adapter, then=inner.direct_response),
        unsupported_reason=inner.unsupported_reason or (reason if _has_trees(inner) else ""),
    )


def _has_trees(model: Model) -> bool:
    if model.sum:
        return any(_has_trees(member.model) for member in model.sum.members)
    leaves = leaves_of(model.replica.expression) if model.replica else []
    return model.has_paths or not all(isinstance(leaf, Linear) for leaf, _ in leaves)


def _has_unlike_members(model: Any) -> bool:
    inside = [*getattr(model, "estimators_", [])[:1], getattr(model, "estimator", None)]
    return any(is_a(m, "_BaseHeterogeneousEnsemble") for m in [model, *inside])


def _may_be_sparse(step: Any) -> bool:
    if is_a(step, "Pipeline", "FeatureUnion"):
        members = step.steps if is_a(step, "Pipeline") else step.transformer_list
        return any(map(_may_be_sparse, active_steps(members)))
    flagged = getattr(step, "sparse_output_", getattr(step, "sparse_output", False))
    return flagged or takes_series(step) or getattr(step, "encode", None) == "onehot"


def _flattened(pipeline: Any) -> list[Any]:
    """The transformers and then the model, which may itself be the end of a nested Pipeline."""
    *steps, final = active_steps(pipeline.steps)
    return steps + (_flattened(final) if predicts_as(final, "Pipeline") else [final])


def _sources(steps: list[Any], n_columns: int | None, n_derived: int | None) -> Ints:
    if n_columns is None:
        raise provenance.UntraceableError(steps[0])
    return provenance.trace(steps, np.arange(n_columns), n_derived)


def _is_xgboost(model: object) -> bool:
    return any(cls.__module__.startswith("xgboost.") for cls in type(model).__mro__)


def _after_transformers(
    function: Callable[[pd.DataFrame], Any], pipeline: Any, preprocessor: Preprocessor
) -> Callable[[pd.DataFrame], Any]:
    """A function of the final step as one of the Pipeline: by its own method, if it has one."""
    if not isinstance(function, Call):
        return partial(preprocessor.apply, function)
    if function.method.startswith("_"):
        return replace(function, adapter=preprocessor.adapter)
    return replace(function, estimator=pipeline, adapter=replace(preprocessor.adapter, steps=()))
