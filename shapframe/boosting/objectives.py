"""What is to be learned: the target as numbers, and its loss. Derivatives are (outputs, rows)."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.links import SOFTMAX
from shapframe.errors import listing, require_choice, warn

Objective = Literal["binary", "multiclass", "regression"]

MAX_CLASSES = 100
"""Each class costs a tree a round. More than this is nearly always an identifier or an amount."""
MIN_GAIN = 1e-12
MIN_SHARE = 1e-6
"""Class shares are clipped to this before their logarithm is taken."""
_ROWS_FOR_STRAYS = 20
"""In a smaller table, a class of one row is nothing unusual."""


@dataclass(frozen=True)
class Target:
    """A checked target column."""

    objective: Objective
    values: Floats
    """(rows,): the numbers themselves, or positions in `classes`."""
    classes: NDArray[Any] | None = None


def read_target(column: "pd.Series[Any]", objective: Objective | None, positive: Any) -> Target:
    """Check the target, infer the objective if there is none, and number the classes."""
    if objective is not None:
        require_choice("objective", objective, get_args(Objective))
    _require_learnable(column)
    inferred, objective = objective is None, objective or _infer_objective(column)
    if positive is not None and objective != "binary":
        raise ValueError(
            f"positive= picks one of two classes, but the objective for {column.name!r} is "
            f"{objective}. Leave it out, or fit on a column that is True for {positive!r}."
        )
    if objective == "regression":
        target = Target(objective, _finite_numbers(column))
    else:
        labels = _classes(column, objective, positive)
        classes = pd.Index(labels, tupleize_cols=False).to_numpy(copy=True)
        target = Target(objective, columns.codes(column, labels), classes)
    _warn_of_stray_classes(column, objective, inferred)
    return target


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


def _classes(column: "pd.Series[Any]", objective: Objective, positive: Hashable) -> list[Any]:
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


def _warn_of_stray_classes(column: "pd.Series[Any]", objective: Objective, inferred: bool) -> None:
    """A mistyped outcome adds a class, or turns two classes of numbers into a regression."""
    if len(column) < _ROWS_FOR_STRAYS or (objective == "regression" and not inferred):
        return
    counts = column.value_counts(sort=False)
    strays = counts.index[counts == 1]
    are_slips = (counts > 1).sum() == 2 and len(strays) * _ROWS_FOR_STRAYS <= len(column)
    if len(strays) and (objective != "regression" or are_slips):
        warn(
            f"The target {column.name!r} holds {listing(strays, 5)} in one row only, which is too "
            f"few to learn from. The model's objective is {objective}. If that row has a slip, "
            "correct it."
        )


class TrainingLoss(Protocol):
    """What boosting minimises."""

    start: Floats
    """(outputs,): the best constant margins."""
    min_gain: float
    """A split must gain more than this."""

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        """The gradients and hessians, before weighting. The next call may overwrite them."""


class LogLoss:
    """Two classes, with one margin: the log-odds of the second."""

    def __init__(self, labels: Floats, weights: Floats | None) -> None:
        self.labels = labels
        share = np.clip(np.average(labels, weights=weights), MIN_SHARE, 1 - MIN_SHARE)
        self.start = np.array([np.log(share / (1 - share))])
        self.min_gain = MIN_GAIN
        self._buffers = np.empty((2, 1, len(labels)))

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        # In place: new arrays in every round would cost more than the arithmetic.
        p, hessians = self._buffers
        with np.errstate(over="ignore"):  # An overflow gives p = 1 / inf, the right limit.
            np.exp(np.negative(margins, out=p), out=p)
        np.divide(1, np.add(1, p, out=p), out=p)
        np.multiply(p, np.subtract(1, p, out=hessians), out=hessians)
        return np.subtract(p, self.labels, out=p), hessians


class SoftmaxLoss:
    """Several classes, with a margin each."""

    def __init__(self, labels: Floats, weights: Floats | None) -> None:
        totals = np.bincount(labels.astype(np.intp), weights)
        self.is_class = labels == np.arange(len(totals))[:, None]
        self.start = np.log(np.maximum(totals / totals.sum(), MIN_SHARE))
        self.min_gain = MIN_GAIN

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        p, classes = SOFTMAX(margins.T).T, len(margins)
        # K margins have K − 1 degrees of freedom, so K separate Newton steps would overshoot.
        return p - self.is_class, classes / (classes - 1) * p * (1 - p)


class SquaredLoss:
    """Half the squared error."""

    def __init__(self, targets: Floats, weights: Floats | None) -> None:
        self.targets = targets
        self.start = np.array([np.average(targets, weights=weights)])
        # Gains are in the target's unit squared, and the trees must not depend on that unit.
        self.min_gain = MIN_GAIN * float(targets.var())

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        return margins - self.targets, np.ones_like(margins)


LOSSES: dict[Objective, Callable[[Floats, Floats | None], TrainingLoss]] = {
    "binary": LogLoss,
    "multiclass": SoftmaxLoss,
    "regression": SquaredLoss,
}
