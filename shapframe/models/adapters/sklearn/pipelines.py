"""A scikit-learn Pipeline, in the columns that it is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shapframe._types import Floats, Ints
from shapframe.models.adapters.sklearn import provenance
from shapframe.models.adapters.sklearn.calls import Call, InputAdapter
from shapframe.models.adapters.sklearn.classes import active_steps, predicts_as
from shapframe.models.adapters.sklearn.names import naming, takes_series
from shapframe.models.model import Describe, Linear, Model, Replica
from shapframe.runtime.threads import spans
from shapframe.trees import Ensemble

_BLOCK_VALUES = 1 << 22
"""The most values of a sparse matrix to make dense at once."""
_WIDE = 512
"""From this many derived columns on, a linear model's terms are summed for each source."""


def read(pipeline: Any, describe: Describe) -> Model:
    """Describe the final step, and put the transformers in front of it."""
    *steps, final = _flattened(pipeline)
    inner = describe(final)
    if not steps:
        return inner
    names = provenance.input_columns(steps[0])
    first = provenance.first_step(steps[0])
    adapter = InputAdapter(names, tuple(steps), series=takes_series(first))
    preprocessor = Preprocessor(adapter, inner.columns, absent_is_missing=_is_xgboost(final))
    raw = _after_transformers(inner.raw, pipeline, preprocessor)
    if preprocessor.absent_is_missing and not isinstance(inner.raw, Call):
        # On the matrix as it comes: only our copy needs to read a sparse one.
        raw = partial(adapter, then=partial(final.predict, output_margin=True))
    described = Model(
        kind=type(pipeline).__name__,
        raw=raw,
        response=inner.response and _after_transformers(inner.response, pipeline, preprocessor),
        direct_raw=inner.direct_raw and partial(adapter, then=inner.direct_raw),
        direct_response=inner.direct_response and partial(adapter, then=inner.direct_response),
        multilabel=inner.multilabel,
        optional=provenance.dropped_columns(steps[0]),
        levels=provenance.known_levels(steps, range(provenance.count(names) or 0)),
        **naming(first, names),
        link=inner.link,
        outputs=inner.outputs,
        classes=inner.classes,
        unsupported_reason=inner.unsupported_reason,
    )
    try:
        sources = _sources(steps, provenance.count(names), provenance.count(inner.columns))
    except provenance.UntraceableError as error:
        lost_trees = inner.has_paths and not inner.unsupported_reason
        return replace(described, unsupported_reason=str(error)) if lost_trees else described
    if inner.replica:
        return replace(described, replica=_composed(inner.replica, preprocessor, sources))
    if inner.path_dependent and len(np.unique(sources)) == len(sources):
        paths = partial(_native_path_dependent, inner.path_dependent, preprocessor, sources)
        return replace(described, path_dependent=paths)
    return described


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


@dataclass(frozen=True)
class Preprocessor:
    """The transformers' output, as frames that the final step's description takes."""

    adapter: InputAdapter
    names: tuple[Hashable, ...] | int | None
    """The final step's columns."""
    absent_is_missing: bool
    """Whether the entries that a sparse matrix leaves out are NaN to it, and not 0."""

    def apply(self, function: Callable[..., Any], frame: pd.DataFrame, axis: int = 0) -> Any:
        """A function of the final step's frame. Its result has the rows along `axis`."""
        return self.adapter(frame, partial(self._apply, function, axis))

    def _apply(self, function: Callable[..., Any], axis: int, data: Any) -> Any:
        if isinstance(data, pd.DataFrame):
            return function(data)
        if not hasattr(data, "tocsr"):
            return function(self._framed(np.asarray(data)))
        data, size = data.tocsr(), max(1, _BLOCK_VALUES // data.shape[1])
        blocks = (self._framed(self._dense(data[rows])) for rows in spans(data.shape[0], size))
        return np.concatenate([function(block) for block in blocks], axis=axis)

    def _dense(self, data: Any) -> Floats:
        entries = data.tocoo()
        dense = np.full(data.shape, np.nan if self.absent_is_missing else 0.0)
        dense[entries.row, entries.col] = entries.data
        return dense

    def _framed(self, array: Any) -> pd.DataFrame:
        frame = pd.DataFrame(array, copy=False)
        if isinstance(self.names, tuple):
            frame.columns = pd.Index(self.names)
        return frame.infer_objects() if array.dtype == object else frame


def _after_transformers(
    function: Callable[[pd.DataFrame], Any], pipeline: Any, preprocessor: Preprocessor
) -> Callable[[pd.DataFrame], Any]:
    """A function of the final step as one of the Pipeline: by its own method, if it has one."""
    if not isinstance(function, Call):
        return partial(preprocessor.apply, function)
    if function.method.startswith("_"):
        return replace(function, adapter=preprocessor.adapter)
    return replace(function, estimator=pipeline, adapter=replace(preprocessor.adapter, steps=()))


def _native_path_dependent(
    paths: Callable[[pd.DataFrame], Floats],
    preprocessor: Preprocessor,
    sources: Ints,
    frame: pd.DataFrame,
) -> Floats:
    """The library's path-dependent values, where no two derived columns share a source."""
    derived_values = preprocessor.apply(paths, frame)
    values = np.zeros((len(frame), frame.shape[1] + 1, derived_values.shape[2]))
    values[:, [*sources, -1]] = derived_values
    return values


def _composed(inner: Replica, preprocessor: Preprocessor, sources: Ints) -> Replica:
    """The final step's replica on the original columns.

    One-hot and text encoders can derive many thousands of columns, so it has as few features as
    its expression allows.
    """
    expression, sources = inner.expression, sources[list(inner.sources)]
    narrow: Callable[[Floats], Floats] = np.asarray
    if isinstance(expression, Ensemble):
        expression, used = _without_unused(expression)
        narrow, sources = partial(np.take, indices=used, axis=0), sources[used]
    elif isinstance(expression, Linear) and len(sources) >= max(
        _WIDE, len(np.unique(sources)) * len(expression.intercept)
    ):
        expression, sums, sources = _summed_by_source(expression, sources)
        narrow = partial(_product, sums)
    encode = _Encoder(preprocessor, inner.encode, narrow, len(sources))
    return Replica(expression, encode, tuple(sources.tolist()), inner.precision)


def _without_unused(ensemble: Ensemble) -> tuple[Ensemble, Ints]:
    """The ensemble over the features that it splits on, and which those are: at least one."""
    splits = ensemble.left >= 0
    used = np.unique(ensemble.feature[splits]) if splits.any() else np.zeros(1, dtype=np.int64)
    feature = ensemble.feature.copy()
    feature[splits] = np.searchsorted(used, feature[splits])
    return replace(ensemble, feature=feature), used


def _summed_by_source(linear: Linear, sources: Ints) -> tuple[Linear, Any, Ints]:
    """A `Linear` with a feature for each source and output, their matrix, and their sources."""
    n_outputs = len(linear.intercept)
    present, position = np.unique(sources, return_inverse=True)
    feature, output = np.nonzero(linear.coefficients)
    sums = sparse.csr_array(
        (linear.coefficients[feature, output], (position[feature] * n_outputs + output, feature)),
        shape=(len(present) * n_outputs, len(sources)),
    )
    summed = Linear(np.tile(np.eye(n_outputs), (len(present), 1)), linear.intercept)
    return summed, sums, np.repeat(present, n_outputs)


def _product(left: Any, right: Floats) -> Floats:
    return left @ right


@dataclass(frozen=True)
class _Encoder:
    """From the Pipeline's columns to its replica's (features, rows) matrix."""

    preprocessor: Preprocessor
    encode: Callable[[pd.DataFrame], Floats]
    narrow: Callable[[Floats], Floats]
    n_features: int

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if not len(frame):
            return np.empty((self.n_features, 0))
        return self.preprocessor.apply(lambda block: self.narrow(self.encode(block)), frame, axis=1)
