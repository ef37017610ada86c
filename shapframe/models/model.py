"""What shapframe needs to know of any model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.core.heads import Affine
from shapframe.core.links import IDENTITY, Link
from shapframe.models.expressions import Expression
from shapframe.models.expressions import Linear as Linear
from shapframe.trees import Ensemble

FLOAT32 = 2.0**-23
FLOAT64 = 2.0**-44
"""Looser than the type itself: libraries sum in their own order and round their text dumps."""


@dataclass(frozen=True)
class Replica:
    """Our copy of a model's margin, over features that each derive from one of its columns."""

    expression: Expression
    encode: Callable[[pd.DataFrame], Floats]
    """From the model's columns, in its order, to a (features, rows) matrix."""
    sources: tuple[int, ...]
    """For each feature, the position of its column."""
    precision: float = FLOAT64
    """The relative rounding of the library's own arithmetic."""


@dataclass(frozen=True, eq=False)
class Member:
    """A model inside another."""

    model: "Model"
    positions: tuple[int, ...]
    """Of its columns, among the outer model's."""


@dataclass(frozen=True, eq=False)
class Sum:
    """A raw output that is affine in its members' raw outputs, laid side by side."""

    members: tuple[Member, ...]
    head: Affine


@dataclass(frozen=True)
class Model:
    """A fitted model. Its functions take a frame of exactly its columns, in its order.

    They can be pickled wherever the model can, so that workers can receive them.
    """

    kind: str
    """The class's name, for messages and records."""
    raw: Callable[[pd.DataFrame], ArrayLike]
    """The model's own margin, or probabilities if it has none: (rows, outputs) or (rows,)."""
    response: Callable[[pd.DataFrame], ArrayLike] | None = None
    """The model's own output after the link, shaped like `raw`. None where the two are the same."""
    link: Link = IDENTITY
    columns: tuple[Hashable, ...] | int | None = None
    """Names; or their count, where the model matches by position; or None for a function."""
    normalize_name: Callable[[Hashable], Hashable] | None = None
    """What the library made of a column's name when it stored it, such as `str`."""
    names_may_be_invented: bool = False
    """Whether `columns` look like those that a library makes up for an array."""
    optional: frozenset[int] = frozenset()
    """The positions of columns that it drops unread, and so can do without."""
    outputs: tuple[Hashable, ...] | None = None
    """A label for each column of `raw`, or None if unknown. A binary margin has one, the positive
    class, and the other class gets its negative. Binary probabilities have both."""
    classes: tuple[Hashable, ...] | None = None
    """A classifier's labels, the positive one last."""
    replica: Replica | None = None
    sum: Sum | None = None
    """Where no one algorithm suits all of its members, so that each takes its own."""
    score: "Model | None" = None
    """For scale="link", where that is not `raw`: the score before the last monotone step, which is
    its link. It has the same columns."""
    unsupported_reason: str = ""
    """Why a model that could be fast has no replica, as a noun phrase such as "linear leaves"."""
    path_dependent: Callable[[pd.DataFrame], Floats] | None = None
    """The library's own path-dependent values, (rows, columns + 1, outputs) with the base last."""
    background: pd.DataFrame | None = None
    """The model's default reference rows."""
    direct_raw: Callable[[pd.DataFrame], ArrayLike] | None = None
    direct_response: Callable[[pd.DataFrame], ArrayLike] | None = None
    """Where `raw` and `response` convert the frame or bypass the user's object: the same outputs
    by that object's public methods, on the frame as it is. They may raise where the library
    refuses a frame that we can read."""
    target: Hashable = None
    """The name of what it predicts, if it records that."""
    multilabel: bool = False
    """Whether its outputs are labels that may hold together, each with a probability."""
    levels: Mapping[int, Sequence[Hashable]] = field(default_factory=dict)
    """The labels that it knows, by their column's position, where it records them."""
    notice: Callable[[pd.DataFrame], str] | None = None
    """What the caller should be told about a frame of its columns, if anything."""
    replaced_intercept: tuple[float, ...] = ()
    """For each margin, the part that an offset takes the place of, if any."""
    direct_with_offset: Callable[[pd.DataFrame, Floats], ArrayLike] | None = None
    """As `direct_raw`, where the library itself takes offsets, (rows, outputs)."""
    link_is_confirmed: bool = False
    """Whether the declared link has held on rows that tell links apart."""
    is_replica: bool = False
    """Whether its own prediction is its replica, as a loaded model's is, so that there is nothing
    to check it against."""

    def on_scale(self, scale: str) -> "Model":
        """The model whose `raw` or `response` is that scale."""
        return self.score if scale == "link" and self.score else self

    @property
    def classifies(self) -> bool:
        return self.classes is not None or self.multilabel

    @property
    def has_paths(self) -> bool:
        """Whether it has path-dependent values, ours or its library's."""
        trees = self.replica is not None and isinstance(self.replica.expression, Ensemble)
        return trees or self.path_dependent is not None


Describe = Callable[[object], Model]
"""`describe`, which an adapter of wrappers is given to read the models inside them."""
