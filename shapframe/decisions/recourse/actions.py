"""What an applicant may do to one feature, and the size of each change."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.decisions.recourse.proposals import Proposals
from shapframe.errors import listing, require_choice
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, from_numbers, given_grid
from shapframe.inspection.thresholds import thresholds

Rule = Literal["up", "down", "any"] | tuple[Any, Any] | list[Any]


@dataclass(frozen=True)
class Quantiles:
    """Mid-ranks in the background. They are in units of weight, in which equal sizes tie."""

    seen: Floats
    below: Floats
    """The weight below each of the distinct values `seen`, and then that of all."""
    total: float

    @classmethod
    def of(cls, numbers: Floats, weights: Floats) -> "Quantiles":
        present = np.isfinite(numbers)
        seen, position = np.unique(numbers[present], return_inverse=True)
        below = np.append(0.0, np.bincount(position, weights[present]).cumsum())
        return cls(seen, below * (weights.sum() / below[-1]), weights.sum())

    def __call__(self, numbers: Floats) -> Floats:
        left, right = self.seen.searchsorted(numbers), self.seen.searchsorted(numbers, "right")
        return (self.below[left] + self.below[right]) / 2

    def moved(self, start: Floats, to: Floats) -> Floats:
        """A move that ends between two values counts as reaching the further one."""
        above = self(self.seen[self.seen.searchsorted(to)])
        below = self(self.seen[self.seen.searchsorted(to, "right") - 1])
        return np.where(to > start, above - self(start), self(start) - below)

    @property
    def median(self) -> float:
        return float(self.seen[self.below[1:].searchsorted(self.total / 2)])


@dataclass(frozen=True)
class Actions:
    """The values to which a feature may be set."""

    name: Hashable
    values: Values
    numbers: Floats
    """The values, or their positions among the `levels`."""
    rising: Bools
    falling: Bools
    """Whether each may be reached from below, and from above."""
    too_precise: Bools
    """Whether each has more decimals than the background's values, and so loses a tie."""
    fills: bool
    """Whether a missing value may be filled."""
    quantiles: Quantiles
    levels: list[Any] | None
    ordered: bool
    exact: bool
    """Whether the values show all that the model can do."""

    def sizes(self, current: Values) -> tuple[Floats, Floats]:
        """(rows, values): each change's size, infinite if forbidden, and what breaks its ties."""
        quantiles, to = self.quantiles, self.numbers
        start = _positions(current, self.levels)[:, None]
        missing = np.isnan(start)
        allowed = np.where(
            missing, self.fills, (self.rising & (to > start)) | (self.falling & (to < start))
        )
        if self.ordered:
            size = np.where(missing, quantiles.total, quantiles.moved(start, to))
            origin = np.where(np.isfinite(start), start, quantiles.median)
            distance = np.abs(to - origin) / (np.ptp(quantiles.seen) or 1.0) + self.too_precise
        else:
            size = np.full(allowed.shape, quantiles.total)
            share = (quantiles(to + 0.5) - quantiles(to - 0.5)) / quantiles.total
            distance = np.broadcast_to(1 - share, allowed.shape)
        return np.where(allowed, size, np.inf), distance


def actions_of(curves: Curves, name: Hashable, rule: Any, weights: Floats) -> Actions:
    """From the user's rule for a feature. `curves` and `weights` are the background's."""
    column = curves.column(name)
    levels, ordered = _levels(column)
    _require_rule(name, rule, ordered)
    numbers = _positions(column, levels)
    present = np.isfinite(numbers)
    if not present.any():
        raise ValueError(f"The background has no values of {name!r} to measure a change by.")
    quantiles, exact = Quantiles.of(numbers, weights), True
    direction = rule if isinstance(rule, str) else "any"
    low, high = _bounds(column, levels, rule) if isinstance(rule, tuple) else (-np.inf, np.inf)

    if not isinstance(rule, str | tuple):
        up = down = _given(column, levels, list(rule))
    elif levels is not None:
        up = down = quantiles.seen
    elif (sides := thresholds(curves, name)) is not None:
        up, down = Proposals(column[present], low, high).across(sides)
    else:
        up = down = Proposals(column[present], low, high).grid()
        exact = column.dtype.kind == "b"
    if ordered:
        low, high = max(low, quantiles.seen[0]), min(high, quantiles.seen[-1])
    up, down = up[: 0 if direction == "down" else None], down[: 0 if direction == "up" else None]
    typical = [quantiles.median] if direction == "any" and isinstance(rule, str | tuple) else []
    points = np.unique(np.concatenate([up, down, typical]))
    points = points[(points >= low) & (points <= high)]

    too_precise = np.zeros(len(points), bool)
    if levels is not None:
        labels = [levels[int(point)] for point in points]
        values = pd.Series(labels, dtype=column.dtype, name=name)
    else:
        values = from_numbers(points, column)
        if not np.allclose(columns.numbers(values), points, rtol=1e-6):
            raise ValueError(f"{name!r} holds whole numbers, so it cannot take {listing(rule)}.")
        too_precise = Proposals(column[present], low, high).too_precise(points)
    rising, falling, fills = np.isin(points, up), np.isin(points, down), direction == "any"
    return Actions(
        name, values, points, rising, falling, too_precise, fills, quantiles, levels, ordered, exact
    )


def _levels(column: Values) -> tuple[list[Any] | None, bool]:
    """The labels, if the column holds labels, and whether its values have an order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.categories.tolist(), bool(column.dtype.ordered)
    if columns.kind_of(column) == "label":
        return columns.sorted_labels(column.dropna().unique().tolist()), False
    return None, True


def _positions(values: Values, levels: list[Any] | None) -> Floats:
    return columns.numbers(values) if levels is None else columns.codes(values, levels)


def _require_rule(name: Hashable, rule: Any, ordered: bool) -> None:
    if isinstance(rule, str):
        require_choice(f"The change of {name!r}", rule, ["up", "down", "any"])
    elif (
        not pd.api.types.is_list_like(rule)
        or isinstance(rule, dict)
        or (isinstance(rule, tuple) and len(rule) != 2)
    ):
        raise ValueError(
            f"The change of {name!r} must be 'up', 'down', 'any', a (low, high) tuple or a list "
            f"of allowed values, not {rule!r}."
        )
    if not ordered and (rule != "any" if isinstance(rule, str) else isinstance(rule, tuple)):
        raise ValueError(
            f"The labels of {name!r} have no order, so {rule!r} means nothing. Pass 'any' or a "
            "list of allowed labels, or use pd.Categorical(values, categories, ordered=True)."
        )


def _bounds(column: Values, levels: list[Any] | None, rule: tuple[Any, Any]) -> tuple[float, float]:
    low, high = (
        end if bound is None or bound == end else float(_given(column, levels, [bound])[0])
        for bound, end in zip(rule, (-np.inf, np.inf), strict=True)
    )
    if low > high:
        raise ValueError(f"The bounds of {column.name!r} must be (low, high), not {rule!r}.")
    return low, high


def _given(column: Values, levels: list[Any] | None, given: list[Any]) -> Floats:
    """The user's values or labels, as numbers."""
    if not given or pd.Series(given, dtype=object).isna().any():
        raise ValueError(f"The change of {column.name!r} needs values, none of them missing.")
    if levels is not None:
        for label in given:
            require_choice(f"A label of {column.name!r}", label, levels)
        return np.array([levels.index(label) for label in given], float)
    if columns.kind_of(column) == "time":
        return columns.numbers(given_grid(column, given))
    numbers = columns.numbers(pd.Series(given, name=column.name))
    return columns.numbers(from_numbers(numbers, column)) if column.dtype.kind == "f" else numbers
