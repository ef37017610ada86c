"""A model that reads derived columns, as a model of the original ones.

The preprocessing may be any function of a frame, such as a Pipeline's transformers. Given the
original column behind each derived one, which `tracing` finds, the model keeps its fast algorithm.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shapframe._types import Floats, Ints
from shapframe.core.boundary import to_pandas
from shapframe.models.composition import Composition
from shapframe.models.estimators import ColumnNames, count
from shapframe.models.expressions import Ensemble, Linear
from shapframe.models.model import (
    FLOAT32,
    Calls,
    Member,
    Model,
    Opaque,
    Predict,
    Replica,
    Signature,
    Source,
    Structure,
    Traced,
    columns_of,
)
from shapframe.runtime.threads import spans

_BLOCK_VALUES = 1 << 22
"""The most values of a sparse matrix to make dense at once."""
_WIDE = 512
"""From this many derived columns on, a linear model's terms are summed for each source."""


@dataclass(frozen=True)
class OpenEndedStep:
    """An encoder holds one for each of its steps that no table or curve can stand for."""

    name: str


@dataclass(frozen=True)
class Preprocessor:
    """Derives the frame that a model reads from a frame of the original columns."""

    transform: Callable[[pd.DataFrame], Any]
    """Returns a frame of any library, an array or a sparse matrix."""
    names: ColumnNames
    """The model's columns."""
    absent_is_missing: bool = False
    """Whether the entries that a sparse matrix leaves out are NaN to the model, and not 0."""
    positions: tuple[int, ...] | None = None
    """The derived columns that are handed on, if not all are."""

    def for_member(self, member: Member) -> "Preprocessor":
        kept = self.positions
        positions = tuple(kept[i] for i in member.positions) if kept else member.positions
        return replace(self, positions=positions)

    def apply(self, function: Callable[..., Any], frame: pd.DataFrame, axis: int = 0) -> Any:
        """Call a function on the derived frame. Its result has the rows along `axis`."""
        return self.on_derived(function, self.transform(frame.reset_index(drop=True)), axis)

    def on_derived(self, function: Callable[..., Any], derived: Any, axis: int = 0) -> Any:
        """The same, given what `transform` has returned."""
        derived = to_pandas(derived)
        if not hasattr(derived, "tocsr"):
            return function(self._framed(derived))
        derived, size = derived.tocsr(), max(1, _BLOCK_VALUES // derived.shape[1])
        blocks = (self._dense(derived[rows]) for rows in spans(derived.shape[0], size))
        return np.concatenate([function(self._framed(block)) for block in blocks], axis=axis)

    def replica(self, inner: Replica, sources: Sequence[Source]) -> Replica:
        """Make the replica over the original columns from that over the derived ones."""
        return _replica(inner, self, sources)

    def path_values(
        self, paths: Callable[..., Any], sources: Sequence[Source], frame: pd.DataFrame
    ) -> Floats:
        """The library's path-dependent values, where no two derived columns share a source."""
        derived_values = self.apply(paths, frame)
        values = np.zeros((len(frame), frame.shape[1] + 1, derived_values.shape[2]))
        values[:, np.array([*sources, -1])] = derived_values
        return values

    def _dense(self, matrix: Any) -> Floats:
        entries = matrix.tocoo()
        dense = np.full(matrix.shape, np.nan if self.absent_is_missing else 0.0)
        dense[entries.row, entries.col] = entries.data
        return dense

    def _framed(self, derived: Any) -> pd.DataFrame:
        frame = derived
        if not isinstance(derived, pd.DataFrame):
            frame = pd.DataFrame(array := np.asarray(derived), copy=False)
            if isinstance(self.names, tuple):
                frame.columns = pd.Index(self.names)
            frame = frame.infer_objects() if array.dtype == object else frame
        return frame if self.positions is None else frame.iloc[:, list(self.positions)]


@dataclass(frozen=True)
class StagedCall:
    """A black box's prediction, whose preprocessing can also be run by itself."""

    whole: Predict
    transform: Callable[[pd.DataFrame], Any]
    last_step: Callable[[Any], Any]
    """Predicts from what `transform` returns."""
    sources: tuple[Source, ...]
    """What each of the derived columns reads."""

    def __call__(self, frame: pd.DataFrame) -> Any:
        return self.whole(frame)

    def derive(self, frame: pd.DataFrame) -> Any:
        """Return the derived columns as a pandas frame, an array or a sparse matrix of rows.

        It is None if the steps return anything else, such as an array of three axes.
        """
        derived = to_pandas(self.transform(frame))
        if getattr(derived, "shape", None) != (len(frame), len(self.sources)):
            return None
        if sparse.issparse(derived):
            return derived.tocsr()
        return derived if isinstance(derived, pd.DataFrame | np.ndarray) else None


def with_preprocessing(
    model: Model,
    preprocessor: Preprocessor,
    signature: Signature,
    sources: Sequence[Source] | Opaque,
) -> Model:
    """Describe `model` as a function of the original columns, which `signature` describes.

    `sources` has the original column, or the set of them, behind each derived one. If that is
    not known, it is the black box that results, whose reason counts only where trees are lost.
    """
    inner = model.calls
    calls = Calls(
        partial(preprocessor.apply, inner.raw),
        inner.response and partial(preprocessor.apply, inner.response),
    )
    if isinstance(sources, Opaque):
        opaque = model.structure.opaque or Opaque()
        structure: Structure = sources if _has_trees(model) and not opaque.reason else opaque
    else:
        structure = _structure(model.structure, preprocessor, signature, sources)
        distinct = {source for source in sources if not isinstance(source, frozenset)}
        if inner.path_dependent and len(distinct) == len(sources):
            paths = partial(preprocessor.path_values, inner.path_dependent, sources)
            calls = replace(calls, path_dependent=paths)
    score = model.score and with_preprocessing(model.score, preprocessor, signature, sources)
    return replace(
        model,
        calls=calls,
        signature=signature,
        structure=structure,
        score=score,
        background=None,
        refine=None,
        is_replica=False,
    )


def _has_trees(model: Model) -> bool:
    """Whether any part of it has a fast algorithm and is more than a linear model."""
    if isinstance(model.structure, Composition):
        return any(_has_trees(member.model) for member in model.structure.members)
    parts = model.replica.expression.parts if model.replica else []
    return model.has_paths or not all(leaf.is_additive for leaf, _ in parts)


def _structure(
    inner: Structure, preprocessor: Preprocessor, signature: Signature, sources: Sequence[Source]
) -> Structure:
    replica = inner.replica and preprocessor.replica(inner.replica, sources)
    if not isinstance(inner, Composition):
        return replica or inner
    every = tuple(
        range(count(signature.columns) or 1 + max(frozenset().union(*map(columns_of, sources))))
    )
    members = (
        with_preprocessing(
            member.model,
            preprocessor.for_member(member),
            signature,
            [sources[i] for i in member.positions],
        )
        for member in inner.members
    )
    return replace(inner, members=tuple(Member(m, every) for m in members), joined=replica)


def _replica(
    inner: Replica, preprocessor: Preprocessor, column_sources: Sequence[Source]
) -> Replica:
    """The model's replica over the original columns.

    One-hot and text encoders can derive many thousands of columns, so it is given as few features
    as its expression allows.
    """
    expression, sources = inner.expression, inner.renumbered(column_sources).sources
    narrow: Callable[[Floats], Floats] = np.asarray
    if isinstance(expression, Ensemble):
        expression, used = _without_unused(expression)
        narrow, sources = partial(np.take, indices=used, axis=0), tuple(sources[i] for i in used)
    elif isinstance(expression, Linear):
        distinct = {source: i for i, source in enumerate(dict.fromkeys(sources))}
        if len(sources) >= max(_WIDE, len(distinct) * expression.n_outputs):
            expression, sums = _summed(expression, np.array([distinct[s] for s in sources]))
            narrow = sums.dot
            sources = tuple(s for s in distinct for _ in range(expression.n_outputs))
    encode = partial(_encode, preprocessor, inner.encode, narrow, len(sources))
    # A step that we do not know may work in float32, and round by the size of its batch.
    is_coarse = not expression.has_paths and any(isinstance(s, Traced) for s in sources)
    return Replica(expression, encode, sources, FLOAT32 if is_coarse else inner.precision)


def _without_unused(ensemble: Ensemble) -> tuple[Ensemble, Ints]:
    """The ensemble over the features that it splits on, and which those are: at least one."""
    splits = ensemble.left >= 0
    used = np.unique(ensemble.feature[splits]) if splits.any() else np.zeros(1, dtype=np.int64)
    feature = ensemble.feature.copy()
    feature[splits] = np.searchsorted(used, feature[splits])
    return replace(ensemble, feature=feature), used


def _summed(linear: Linear, groups: Ints) -> tuple[Linear, Any]:
    """A `Linear` with a feature for each group and output, and the matrix that computes those."""
    n_outputs, n_groups = linear.n_outputs, groups.max() + 1
    feature, output = np.nonzero(linear.coefficients)
    sums = sparse.csr_array(
        (linear.coefficients[feature, output], (groups[feature] * n_outputs + output, feature)),
        shape=(n_groups * n_outputs, len(groups)),
    )
    return Linear(np.tile(np.eye(n_outputs), (n_groups, 1)), linear.intercept), sums


def _encode(
    preprocessor: Preprocessor,
    encode: Callable[[pd.DataFrame], Floats],
    narrow: Callable[[Floats], Floats],
    n_features: int,
    frame: pd.DataFrame,
) -> Floats:
    if not len(frame):
        return np.empty((n_features, 0))
    matrix: Floats = preprocessor.apply(lambda block: narrow(encode(block)), frame, axis=1)
    return matrix
