"""What shapframe knows of a model: the columns it reads, how to call it, and what is inside it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Bools, Floats, Ints
from shapframe.core.derivation import Derivation
from shapframe.core.leaves import Expression
from shapframe.core.links import IDENTITY, Link

FLOAT32 = 2.0**-23
FLOAT64 = 2.0**-44
"""This is looser than the type, since libraries sum in their own order and round their dumps."""

POWERS = {"poisson": 1.0, "gamma": 2.0}
"""The Tweedie deviances that have names of their own."""

Predict = Callable[[pd.DataFrame], ArrayLike]
Encode = Callable[[pd.DataFrame], Floats]
"""Turns a model's columns, in its order, into a (features, rows) matrix."""
PathValues = Callable[[pd.DataFrame], Floats]
"""Gives path-dependent values, (rows, columns + 1, outputs) with the base last."""
Source = int | frozenset[int]
"""The position of the column that a feature reads, or the set of them if it reads several."""
Task = Literal["multilabel", "survival", "ranking"]
"""A multilabel model has labels that may hold together, each with a probability."""


class Traced(frozenset[int]):
    """The source of a feature that comes from a step whose inside we do not know.

    At first it has every column that the step is given. `games.tracing` narrows it to those that
    have been seen to change the feature, which is evidence and no proof.
    """


def columns_of(source: Source) -> frozenset[int]:
    return source if isinstance(source, frozenset) else frozenset([int(source)])


def joined_source(sources: Iterable[Source]) -> Source:
    """Return the source of a feature that is computed from features with these sources."""
    sources = list(sources)
    positions = frozenset[int]().union(*map(columns_of, sources))
    if any(isinstance(source, Traced) for source in sources):
        return Traced(positions)
    return next(iter(positions)) if len(positions) == 1 else positions


def renumbered_sources(
    sources: Sequence[Source], positions: Mapping[int, Source] | Sequence[Source]
) -> tuple[Source, ...]:
    """Put in each column's place its new position, or the source that it derives from."""
    moved: dict[int, Source] = {}
    for source in sources:
        if isinstance(source, frozenset) and id(source) not in moved:  # Many features share one.
            joined = joined_source(positions[i] for i in source)
            moved[id(source)] = Traced(columns_of(joined)) if isinstance(source, Traced) else joined
    return tuple(moved[id(s)] if isinstance(s, frozenset) else positions[s] for s in sources)


def source_groups(sources: Sequence[Source], column_groups: Ints) -> Ints:
    """Give each feature the group of its columns, such as a player, or -1 if they differ."""
    features, positions = _pairs(sources)
    groups = np.full(len(sources), column_groups[0])  # Any will do for a constant.
    groups[features] = column_groups[positions]
    groups[features[groups[features] != column_groups[positions]]] = -1
    return groups


def _pairs(sources: Sequence[Source]) -> Ints:
    """Return each feature beside each column that it reads, (2, pairs)."""
    pairs = [
        (feature, column)
        for feature, source in enumerate(sources)
        for column in (source if isinstance(source, frozenset) else [source])
    ]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2).T


@dataclass(frozen=True)
class Signature:
    """The columns that a model reads, and what it knows of their values."""

    columns: tuple[Hashable, ...] | int | None = None
    """Their names; or their count, if the model matches by position; or None for a function."""
    normalize_name: Callable[[Hashable], Hashable] | None = None
    """What the library made of a column's name when it stored it, such as `str`."""
    names_may_be_invented: bool = False
    """Whether the names look like those that a library makes up for an array."""
    optional: frozenset[int] = frozenset()
    """The positions of the columns that the model drops unread, and so can do without."""
    levels: Mapping[int, Sequence[Hashable]] = field(default_factory=dict)
    """The labels that the model knows, by their column's position, where it records them."""
    warning: Callable[[pd.DataFrame], str] | None = None
    """Says why the model may misread a frame of its columns, or returns an empty text."""
    fitted_offset: str = ""
    """What was added to the margin in training, if the model records it: "an exposure"."""
    derivations: tuple[Derivation, ...] = ()
    """How it, or a model inside it, computes further columns from these."""
    learned_none: bool = False
    """Whether a missing label is None to it, so that it would take NaN for a new label."""


@dataclass(frozen=True)
class Calls:
    """A model's own predictions, as functions of a frame of exactly its columns, in its order.

    They can be pickled wherever the model can, so that workers can receive them.
    """

    raw: Predict
    """The margin, or the probabilities if there is none: (rows, outputs) or (rows,)."""
    response: Predict | None = None
    """The output after the link, shaped like `raw`. It is None where the two are the same."""
    _: KW_ONLY
    with_offset: Callable[[pd.DataFrame, Floats], ArrayLike] | None = None
    """The margin, where the library itself takes offsets of the shape (rows, outputs)."""
    path_dependent: PathValues | None = None
    """The library's own path-dependent values."""
    direct: "Calls | None" = None
    """Where these calls convert the frame or bypass the user's object: that object's own methods,
    on the frame as it is. They may refuse a frame that we can read, and may lack `response`."""


class Structure:
    """What is inside a model: a `Replica`, an `Opaque` box, or a `Composition` of other models."""

    @property
    def replica(self) -> "Replica | None":
        """Our copy of the whole, which exists unless a part is opaque."""
        return None

    @property
    def opaque(self) -> "Opaque | None":
        """The part that we have no copy of. Of several, it is one that has a reason."""
        return None

    def renumbered(self, positions: Mapping[int, int]) -> Self:
        """Move each column to a new position. One that is left out must be optional."""
        return self


@dataclass(frozen=True)
class Opaque(Structure):
    """A black box, which can only be called."""

    reason: str = ""
    """If its kind is usually fast, what stands in the way. It is a noun phrase: "hard votes"."""
    remedy: str = "Retrained without that, it would be fast."

    @property
    def opaque(self) -> "Opaque":
        return self


@dataclass(frozen=True)
class Replica(Structure):
    """Our copy of a model's margin: an expression of features, which derive from its columns."""

    expression: Expression
    encode: Encode
    sources: tuple[Source, ...]
    """What each feature reads. A constant one reads the empty set."""
    precision: float = FLOAT64
    """The relative rounding of the library's own arithmetic."""

    @property
    def replica(self) -> "Replica":
        return self

    def predict(self, frame: pd.DataFrame, n_jobs: int | None = 1) -> Floats:
        """Return the margins, (rows, outputs), of a frame of the model's columns."""
        return self.expression.predict(self.encode(frame), n_jobs)

    def renumbered(self, positions: Mapping[int, Source] | Sequence[Source]) -> "Replica":
        return replace(self, sources=renumbered_sources(self.sources, positions))

    def features_of(self, columns: ArrayLike) -> Bools:
        """Mark the features that read any of the columns at these positions."""
        features, sources = _pairs(self.sources)
        return np.bincount(features, np.isin(sources, columns), len(self.sources)) > 0

    def feature_groups(self, column_groups: Ints) -> Ints:
        """Give each feature the group of its columns, such as a player, or -1 if they differ."""
        return source_groups(self.sources, column_groups)

    def used_columns(self) -> Ints:
        """Return the positions of the columns that can change the margins."""
        features, sources = _pairs(self.sources)
        used = self.expression.used_features(len(self.sources))
        return np.unique(sources[np.isin(features, used)])


@dataclass(frozen=True)
class Model:
    """A fitted model of any library, described in one way."""

    kind: str
    """The name of its class, for messages and records."""
    calls: Calls
    signature: Signature = field(default_factory=Signature)
    structure: Structure = field(default_factory=Opaque)
    _: KW_ONLY
    link: Link = IDENTITY
    outputs: tuple[Hashable, ...] | None = None
    """A label for each column of `raw`, or None if unknown. A binary margin has one, the positive
    class, and the other class gets its negative. Binary probabilities have both."""
    classes: tuple[Hashable, ...] | None = None
    """A classifier's labels, the positive one last."""
    task: Task | None = None
    """What it was trained for, if that is neither regression nor a choice among `classes`."""
    power: float | None = None
    """The power of the Tweedie deviance that a regressor was trained on: 1 for Poisson's."""
    lifetime_sign: int = 0
    """+1 if a survival model's higher output means a longer life, -1 if a higher risk, else 0."""
    target: Hashable = None
    """The name of what it predicts, if it records that."""
    score: "Model | None" = None
    """What scale="link" explains, where that is not `raw`: the score before the last monotone
    step, which is the score's link. It has the same columns."""
    background: pd.DataFrame | None = None
    """The model's default reference rows."""
    replaced_intercept: tuple[float, ...] = ()
    """For each margin, the part that an offset takes the place of, if any."""
    link_is_confirmed: bool = False
    """Whether the declared link has held on rows that tell links apart."""
    is_replica: bool = False
    """Whether it predicts by its replica, as a loaded model does, so that no guard can check it."""
    is_function: bool = False
    """Whether it is a function whose columns we know. It has no `classes`, but as with any other
    function, its outputs may be the probabilities of a target's labels."""
    refine: "Callable[[pd.DataFrame], Model] | None" = None
    """Gives a better description from example rows, where that takes a call of the model."""

    def with_calls(self, **changes: Any) -> "Model":
        return replace(self, calls=replace(self.calls, **changes))

    def with_signature(self, **changes: Any) -> "Model":
        return replace(self, signature=replace(self.signature, **changes))

    def with_outputs(self, count: int) -> "Model":
        """Number its outputs, of which there are so many, unless they have labels."""
        return replace(self, outputs=self.outputs or tuple(range(count)))

    def on_scale(self, scale: str) -> "Model":
        """Return the model whose `raw` or `response` is that scale."""
        return self.score if scale == "link" and self.score else self

    @property
    def columns(self) -> tuple[Hashable, ...] | int | None:
        return self.signature.columns

    @property
    def replica(self) -> Replica | None:
        return self.structure.replica

    @property
    def n_outputs(self) -> int:
        """The width of its raw output, which is taken to be 1 if it is not known."""
        return len(self.outputs) if self.outputs else 1

    @property
    def multilabel(self) -> bool:
        return self.task == "multilabel"

    @property
    def classifies(self) -> bool:
        return self.classes is not None or self.multilabel

    @property
    def has_paths(self) -> bool:
        """Whether it has path-dependent values, ours or its library's."""
        ours = self.replica is not None and self.replica.expression.has_paths
        return (ours and not self.lacks_covers) or self.calls.path_dependent is not None

    @property
    def lacks_covers(self) -> bool:
        """Whether it has trees that do not record how the training rows divided, as in ONNX."""
        parts = self.replica.expression.parts if self.replica else []
        return not all(leaf.has_covers for leaf, _ in parts)

    def require_predicted_target(self) -> None:
        """Refuse to compare the output with a target, unless the output estimates that target."""
        if self.task in ("survival", "ranking"):
            remedy = "Score what sf.predict returns with NDCG within each query."
            if self.task == "survival":
                remedy = "sf.evaluate gives its concordance, given event=."
            raise ValueError(
                f"This {self.kind} is a {self.task} model, so an error or a loss between its "
                f"output and the target means nothing. {remedy} Its predictions can be "
                "explained as any other's."
            )


@dataclass(frozen=True, eq=False)
class Member:
    """A model inside another."""

    model: Model
    positions: tuple[int, ...]
    """The positions of its columns among those of the outer model."""

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Take its columns from a frame of the outer model's."""
        return at_positions(frame, self.positions)


def at_positions(frame: pd.DataFrame, positions: tuple[int, ...]) -> pd.DataFrame:
    """Take the columns at these positions. If that is all of them, it is the frame itself."""
    return frame if positions == tuple(range(frame.shape[1])) else frame.iloc[:, list(positions)]


class UnfittedError(ValueError):
    """The model has not been trained. Unlike a reader's own failure, this is never passed over."""

    @classmethod
    def of(cls, model: object, advice: str = "Call its fit method first.") -> "UnfittedError":
        return cls(f"This {type(model).__name__} is not fitted. {advice}")


Describe = Callable[[object], Model]
"""`describe`, which each adapter is given, so that it can read the models inside a wrapper."""
