"""Weights of rows."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.core.arguments import aligned

Weights: TypeAlias = "Hashable | pd.Series[Any] | ArrayLike"
"""A column's name, a Series on the rows' index, or numbers in the order of the rows."""

_MOST_COPIES = 1 << 17


def weight_columns(frame: pd.DataFrame, weights: Weights) -> list[Hashable]:
    """The column that the weights name, if they name one. A tuple may be a name, or numbers."""
    if weights is None or not isinstance(weights, Hashable):
        return []
    names: list[Hashable] = list(frame.columns)
    numbers = isinstance(weights, tuple | range) and weights not in names
    return [] if numbers else [weights]


def row_weights(frame: pd.DataFrame, weights: Weights, role: str = "background") -> Floats:
    """Each row's weight, checked, as a new array. Without `weights`, each is 1."""
    values = partition_weights(frame, weights, role)
    if weights is not None and not values.any():
        raise ValueError(f"weights are all zero, which leaves the {role} empty.")
    return values


def partition_weights(frame: pd.DataFrame, weights: Weights, role: str = "frame") -> Floats:
    """As `row_weights`, for a part of a frame, in which all of them may be zero."""
    if weights is None:
        return np.ones(len(frame))
    if names := weight_columns(frame, weights):
        given = columns.select(frame, names, role).iloc[:, 0]
    elif isinstance(weights, pd.Series):
        given = aligned(weights, frame.index, "weight")
    elif (shape := np.shape(weights)) == (len(frame),):  # type: ignore[arg-type]
        given = pd.Series(weights, name="weights")
    else:
        raise ValueError(
            f"weights has shape {shape}, but the {role} has {len(frame):,} rows. Pass one number "
            "for each, or a column's name."
        )
    if columns.kind_of(given) == "time":
        raise ValueError(f"weights must be numbers, not {given.dtype}.")
    values = columns.numbers(given.rename(str(given.name or "weights"))).copy()
    faults = {"missing": np.isnan(values), "infinite": np.isinf(values), "negative": values < 0}
    for fault, rows in faults.items():
        if rows.any():
            raise ValueError(
                f"weights are {fault} in {rows.sum():,} of the {role}'s {len(frame):,} rows, such "
                f"as row {frame.index[int(rows.argmax())]}. Each must be finite, and 0 or more."
            )
    return values


def normalised(weights: Floats) -> Floats:
    """Summing to 1."""
    scaled = weights / weights.max()  # Their own sum may overflow.
    return scaled / scaled.sum()


def effective_size(weights: Floats) -> float:
    """Kish's: the number of equal rows whose mean is as precise."""
    return float(1 / (normalised(weights) ** 2).sum())


def are_counts(weights: Floats) -> bool:
    """Whether they are whole numbers, and small enough to repeat each row so often."""
    most = max(_MOST_COPIES, 4 * len(weights))
    return bool(weights.max() <= most and weights.sum() <= most and not (weights % 1).any())


def copies(weights: Floats) -> Ints:
    """How often to repeat each row, for a fit that takes no weights. None is left out."""
    if not are_counts(weights):
        total = np.clip(_MOST_COPIES, 4 * len(weights), 32 * len(weights))
        weights = np.maximum(np.rint(total * normalised(weights)), 1)
    return weights.astype(np.int64)
