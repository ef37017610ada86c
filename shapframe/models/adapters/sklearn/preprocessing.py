"""A model behind steps that derive its columns from others."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shapframe._types import Floats, Ints
from shapframe.core.boundary import to_pandas
from shapframe.models.adapters.sklearn.calls import InputAdapter
from shapframe.models.model import Linear, Member, Model, Replica
from shapframe.runtime.threads import spans
from shapframe.trees import Ensemble

_BLOCK_VALUES = 1 << 22
"""The most values of a sparse matrix to make dense at once."""
_WIDE = 512
"""From this many derived columns on, a linear model's terms are summed for each source."""


@dataclass(frozen=True)
class Preprocessor:
    """The transformers' output, as frames that the final step's description takes."""

    adapter: InputAdapter
    names: tuple[Hashable, ...] | int | None
    """The final step's columns."""
    absent_is_missing: bool = False
    """Whether the entries that a sparse matrix leaves out are NaN to it, and not 0."""
    positions: tuple[int, ...] | None = None
    """Those of the columns that are handed on, if not all."""

    def of(self, member: Member) -> "Preprocessor":
        """For a member of the final step."""
        kept = self.positions
        positions = tuple(kept[i] for i in member.positions) if kept else member.positions
        return replace(self, positions=positions)

    def apply(self, function: Callable[..., Any], frame: pd.DataFrame, axis: int = 0) -> Any:
        """A function of the final step's frame. Its result has the rows along `axis`."""
        if self.positions is not None:
            function = partial(_of_columns, function, self.positions)
        return self.adapter(frame, partial(self._apply, function, axis))

    def _apply(self, function: Callable[..., Any], axis: int, data: Any) -> Any:
        data = to_pandas(data)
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


def behind(inner: Model, preprocessor: Preprocessor, sources: Ints | None, **fields: Any) -> Model:
    """`inner` as a model of the preprocessor's input, and so its score and the members of its sum.

    `sources` has the input column of each derived one, or is None if that is not known. `fields`
    say how the input's columns are matched.
    """
    model = Model(
        kind=inner.kind,
        raw=partial(preprocessor.apply, inner.raw),
        response=inner.response and partial(preprocessor.apply, inner.response),
        link=inner.link,
        outputs=inner.outputs,
        classes=inner.classes,
        multilabel=inner.multilabel,
        replaced_intercept=inner.replaced_intercept,
        score=inner.score and behind(inner.score, preprocessor, sources, **fields),
        unsupported_reason=inner.unsupported_reason,
    )
    model = replace(model, **fields)
    if sources is None:
        return model
    if inner.replica:
        model = replace(model, replica=_composed(inner.replica, preprocessor, sources))
    if inner.path_dependent and len(np.unique(sources)) == len(sources):
        paths = partial(_native_path_dependent, inner.path_dependent, preprocessor, sources)
        model = replace(model, path_dependent=paths)
    if inner.sum:
        names = model.columns
        width = len(names) if isinstance(names, tuple) else names or int(sources.max()) + 1
        members = tuple(
            Member(
                behind(m.model, preprocessor.of(m), sources[list(m.positions)], **fields),
                tuple(range(width)),
            )
            for m in inner.sum.members
        )
        model = replace(model, sum=replace(inner.sum, members=members))
    return model


def _of_columns(
    function: Callable[..., Any], positions: tuple[int, ...], frame: pd.DataFrame
) -> Any:
    return function(frame.iloc[:, list(positions)])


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
