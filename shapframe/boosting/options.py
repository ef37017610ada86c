"""Checks of `fit`'s options."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.boosting.objectives import Objective
from shapframe.core.columns import Column, name_list, repeated
from shapframe.errors import NotFoundError, listing, require_count, shown

MAX_BINS = 65_000
"""With the bins for infinite and missing values, a column's bins must fit in 16 bits."""
SMALL_TABLE = 200
"""In fewer rows, the default `min_leaf` would allow hardly any split, so it is a fifth of them."""


class _Default(int):
    """A default, which can be told from the same number given by the caller."""


MIN_LEAF = _Default(80)


@dataclass(frozen=True)
class Settings:
    """The numeric options, checked. `fit` documents them."""

    n_trees: int
    depth: int
    learning_rate: float
    l2: float
    min_leaf: int
    n_bins: int
    keep_background: int
    adapts: bool = False
    """Whether a column with a strong rare value may have a lower `min_leaf`, and more bins."""

    def __post_init__(self) -> None:
        require_count("n_trees", self.n_trees, 0)
        require_count("depth", self.depth, 1)
        require_count("min_leaf", self.min_leaf, 1)
        require_count("n_bins", self.n_bins, 2, MAX_BINS)
        require_count("keep_background", self.keep_background, 0)
        if not isinstance(self.learning_rate, Real) or not 0 < self.learning_rate <= 1:
            raise ValueError(
                f"learning_rate must be above 0 and at most 1, not {shown(self.learning_rate)}."
            )
        if not isinstance(self.l2, Real) or not 0 <= self.l2 < math.inf:
            raise ValueError(f"l2 must be a finite number, 0 or more, not {shown(self.l2)}.")

    def for_rows(self, n_rows: int) -> "Settings":
        """The settings for a table of this size. A `min_leaf` that the caller gave is kept."""
        if self.min_leaf is not MIN_LEAF:
            return self
        min_leaf = int(MIN_LEAF) if n_rows >= SMALL_TABLE else max(1, n_rows // 5)
        return replace(self, min_leaf=min_leaf, adapts=True)


def feature_names(
    df: pd.DataFrame,
    features: Hashable | Iterable[Hashable] | None,
    target: Hashable,
    weight_columns: Sequence[Hashable],
) -> list[Hashable]:
    """The columns to learn from: by default all but the target and the weights."""
    if features is None:
        excluded = {target, *weight_columns}
        features = [name for name in df.columns.unique().tolist() if name not in excluded]
    names = name_list(features.tolist() if isinstance(features, np.ndarray) else features)
    if not names:
        raise ValueError(f"There are no features. Give at least one column besides {target!r}.")
    if target in names:
        raise ValueError(f"The target {target!r} is also a feature. Remove it from features=.")
    if duplicates := repeated(names):
        raise ValueError(
            f"features= names {listing(duplicates)} more than once. Remove the copies."
        )
    return names


def monotone_signs(
    monotone: Mapping[Hashable, int] | None, columns: Sequence[Column], objective: Objective
) -> Ints:
    """(columns,): +1 where the margin may only rise, −1 where it may only fall, else 0."""
    monotone = {} if monotone is None else monotone
    if not isinstance(monotone, Mapping):
        raise TypeError("monotone must map columns to +1 or -1, as in {'income': +1}.")
    kinds = {column.name: column.kind for column in columns}
    if unknown := [name for name in monotone if name not in kinds]:
        raise NotFoundError(
            f"monotone= names {listing(unknown)}, but the features are {listing(kinds)}."
        )
    if invalid := [name for name, sign in monotone.items() if sign not in (-1, 0, 1)]:
        raise ValueError(
            f"monotone= must give +1 (rising), -1 (falling) or 0 for {listing(invalid)}."
        )
    if labels := [name for name, sign in monotone.items() if sign and kinds[name] == "label"]:
        raise ValueError(
            f"monotone= needs numbers or times, but there are labels in {listing(labels)}. "
            "Map ordered labels to numbers first."
        )
    if objective == "multiclass" and any(monotone.values()):
        raise ValueError(
            "monotone= has no meaning for a multi-class model, whose probabilities cannot all "
            "rise. Leave it out, or fit a binary model for the class that matters."
        )
    return np.array([monotone.get(name, 0) for name in kinds], dtype=np.int64)
