"""What is to be learned: the target column as numbers, and the rows' weights."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, TypeGuard, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.arguments import column_or_series
from shapframe.errors import require_choice

Objective = Literal["binary", "multiclass", "regression"]

MAX_CLASSES = 100
"""Each class costs a tree a round. More than this is nearly always an identifier or an amount."""


@dataclass(frozen=True)
class Target:
    """A checked target column."""

    objective: Objective
    values: Floats
    """(rows,): the numbers themselves, or positions in `classes`."""
    classes: NDArray[Any] | None = None


def read_target(
    column: "pd.Series[Any]", objective: Objective | None, positive: Hashable | None
) -> Target:
    """Check the target, infer the objective if there is none, and number the classes."""
    if objective is not None:
        require_choice("objective", objective, get_args(Objective))
    _require_learnable(column)
    objective = objective or _infer_objective(column)
    if positive is not None and objective != "binary":
        raise ValueError(
            f"positive= picks one of two classes, but the objective for {column.name!r} is "
            f"{objective}. Leave it out, or fit on a column that is True for {positive!r}."
        )
    if objective == "regression":
        return Target(objective, _finite_numbers(column))
    labels = _classes(column, objective, positive)
    classes = pd.Index(labels, tupleize_cols=False).to_numpy(copy=True)
    return Target(objective, columns.codes(column, labels), classes)


def _require_learnable(column: "pd.Series[Any]") -> None:
    if n_missing := int(column.isna().sum()):
        raise ValueError(
            f"The target {column.name!r} is missing in {n_missing:,} of {len(column):,} rows. "
            f"Fill them, or drop them with df.dropna(subset=[{column.name!r}])."
        )
    if columns.kind_of(column) == "time":
        raise ValueError(
            f"The target {column.name!r} holds times. Convert it to a number, such as the days "
            "since a start, or to labels."
        )
    if column.nunique() < 2:
        raise ValueError(
            f"The target {column.name!r} is constant: it is {column.iloc[:1].tolist()[0]!r} in "
            "every training row. Fit on rows with at least two different values."
        )


def _infer_objective(column: "pd.Series[Any]") -> Objective:
    if column.nunique() == 2:
        return "binary"
    return "multiclass" if columns.kind_of(column) == "label" else "regression"


def _finite_numbers(column: "pd.Series[Any]") -> Floats:
    numbers = columns.numbers(column)
    if n_infinite := int(np.isinf(numbers).sum()):
        raise ValueError(
            f"The target {column.name!r} is infinite in {n_infinite:,} of {len(column):,} rows. "
            "Drop those rows or clip the target."
        )
    return numbers


def _classes(
    column: "pd.Series[Any]", objective: Objective, positive: Hashable | None
) -> list[Any]:
    """The labels in their natural order, but with the positive one last."""
    count = column.nunique()
    if objective == "binary" and count != 2:
        raise ValueError(
            f"A binary target has two distinct values, but {column.name!r} has {count:,}. "
            "Use objective='multiclass' or 'regression', or recode the column."
        )
    if count > MAX_CLASSES:
        raise ValueError(
            f"The target {column.name!r} has {count:,} classes, and the limit is {MAX_CLASSES}. "
            "If it holds amounts, convert it with pd.to_numeric and use objective='regression'. "
            "Otherwise merge the rare classes."
        )
    labels = columns.sorted_labels(columns.distinct(column)[1])
    if positive is not None:
        require_choice("positive class", positive, labels)
        labels.append(labels.pop(labels.index(positive)))
    return labels


def is_name(weight: Hashable | ArrayLike) -> TypeGuard[Hashable]:
    """Whether `weight=` names a column, as opposed to holding the weights."""
    return weight is not None and isinstance(weight, Hashable)


def read_weights(df: pd.DataFrame, weight: Hashable | ArrayLike) -> Floats | None:
    """The (rows,) weights from a column's name or from an array. None means all 1."""
    if weight is None:
        return None
    weights = columns.numbers(_weight_column(df, weight))
    if n_invalid := int(np.count_nonzero(~np.isfinite(weights) | (weights < 0))):
        raise ValueError(
            f"The weight is missing, infinite or negative in {n_invalid:,} of {len(df):,} rows. "
            "Give a row the weight 0 to leave it out."
        )
    if not weights.any():
        raise ValueError("Every weight is 0. Give some rows a positive weight.")
    return weights


def _weight_column(df: pd.DataFrame, weight: Any) -> "pd.Series[Any]":
    if is_name(weight) or isinstance(weight, pd.Series):
        return column_or_series(df, weight, "weight")
    if np.shape(weight) != (len(df),):
        raise ValueError(
            f"weight must be a column's name or {len(df):,} numbers, one a row, but its shape is "
            f"{np.shape(weight)}."
        )
    return pd.Series(weight, name="weight")
