"""What an applicant may do to each feature, and the size of each change."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.core.kinds import FEW_ROWS, Domain, OneHot, one_hot_sets
from shapframe.errors import listing, require_choice, shown
from shapframe.inspection import grids
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, from_numbers, given_grid, held
from shapframe.inspection.thresholds import thresholds

Rule = Literal["up", "down", "any"] | tuple[Any, Any] | list[Any]

_QUANTILES = 129
_EVEN_STEPS = 33


class Actions(ABC):
    """The values to which one feature may be set."""

    values: dict[Hashable, Values]
    """For each of the feature's columns, its value after each action."""
    unit: float
    """The size of crossing a whole range: the background's weight, so that equal sizes tie."""
    exact = True
    """Whether the values show all that the model can do."""

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    @abstractmethod
    def sizes(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """(rows, actions): each change's size, infinite if forbidden, and what breaks its ties."""


def changing_sets(inputs: pd.DataFrame, names: Collection[Hashable]) -> list[OneHot]:
    """The background's one-hot sets that have one of these columns."""
    sets = [entry for entry in one_hot_sets(inputs) if any(n in names for n in entry.columns)]
    # In a handful of rows, unrelated flags may well never be set together.
    return [entry for entry in sets if len(inputs) >= FEW_ROWS or not entry.dropped_level]


def allowed_actions(
    curves: Curves, rules: Mapping[Hashable, Any], sets: list[OneHot], weights: Floats
) -> list[Actions]:
    """The actions of each feature that may change. `curves` and `weights` are the background's."""
    by_column = {name: ColumnActions(curves, name, rule, weights) for name, rule in rules.items()}
    read = [name for name in rules if name in curves.output.inputs]
    features: dict[Hashable, Actions] = {name: by_column[name] for name in read}
    for one_hot in sets:
        named = {name: by_column[name] for name in one_hot.columns if name in rules}
        features |= dict.fromkeys(named, OneHotActions(one_hot, curves.rows, named, weights))
    return [actions for actions in dict.fromkeys(features.values()) if len(actions)]


class ColumnActions(Actions):
    """The actions on one column, from the user's rule for it."""

    def __init__(self, curves: Curves, name: Hashable, rule: Any, weights: Floats) -> None:
        column = grids.column(curves.rows, name)
        self.name, self.domain, self.unit = name, Domain.of(column), weights.sum()
        labels = self.domain.labels
        self.ordered = labels is None or bool(getattr(column.dtype, "ordered", False))
        _require_rule(name, rule, self.ordered)
        if not len(self.domain.seen):
            raise ValueError(f"The background has no values of {name!r} to measure a change by.")
        self.quantiles = Quantiles(self.domain.numbers(column), weights)
        self.fills = not isinstance(rule, str) or rule == "any"
        """Whether a missing value may be filled."""
        low, high = _bounds(column, labels, rule) if isinstance(rule, tuple) else (-np.inf, np.inf)
        proposals = Proposals(column, self.domain, low, high) if labels is None else None

        if isinstance(rule, str | tuple):
            up, down = self._candidates(curves, proposals, low, high)
            up, down = up[: 0 if rule == "down" else None], down[: 0 if rule == "up" else None]
            median = self.quantiles.median
            typical = [median] if self.fills and low <= median <= high else []
            self.numbers = np.unique(np.concatenate([up, down, typical]))
        else:
            self.numbers = up = down = np.unique(_given(column, labels, list(rule)))
        self.rising, self.falling = np.isin(self.numbers, up), np.isin(self.numbers, down)
        """Whether each value may be reached from below, and from above."""
        self.too_precise = np.zeros(len(self.numbers), bool)
        if proposals is None:
            assert labels is not None
            values = pd.Series([labels[int(i)] for i in self.numbers], dtype=column.dtype)
        else:
            values = from_numbers(self.numbers, column)
            if not np.allclose(columns.numbers(values), self.numbers, rtol=1e-6):
                raise ValueError(
                    f"{name!r} holds whole numbers of the type {column.dtype}, so it cannot take "
                    f"{listing(rule)}."
                )
            self.too_precise = proposals.too_precise(self.numbers)
        self.values = {name: values}

    def _candidates(
        self, curves: Curves, proposals: "Proposals | None", low: float, high: float
    ) -> tuple[Floats, Floats]:
        """The values between the bounds to try on the way up, and those to try on the way down."""
        seen = self.domain.seen
        if low > seen[-1] or high < seen[0]:
            # The user asks for more than the background has, so the nearer bound is the proposal.
            ends = [np.ceil(low), np.floor(high)] if self.domain.whole else [low, high]
            points = np.array([ends[0] if low > seen[-1] else ends[1]])
            self.exact = False
        elif proposals is None or self.domain.discrete or self.name in _encoded_labels(curves):
            points = seen
        elif (sides := thresholds(curves, self.name, self.domain)) is not None:
            return proposals.past_thresholds(*sides)
        else:
            points, self.exact = proposals.grid(), False
        points = points[(points >= low) & (points <= high)]
        return points, points

    def allows(self, start: Floats) -> Bools:
        """Whether the rule allows each action from each of these values: (starts, actions)."""
        start, to = start[:, None], self.numbers
        moves = (self.rising & (to > start)) | (self.falling & (to < start))
        return np.where(np.isnan(start), self.fills, moves)

    def sizes(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        quantiles, to = self.quantiles, self.numbers
        start = self.domain.numbers(rows[self.name])
        allowed, start = self.allows(start), start[:, None]
        if self.ordered:
            size = np.where(np.isnan(start), self.unit, quantiles.distance(start, to))
            origin = np.where(np.isfinite(start), start, quantiles.median)
            distance = np.abs(to - origin) / (np.ptp(quantiles.seen) or 1.0) + self.too_precise
        else:
            size = np.full(allowed.shape, self.unit)
            share = (quantiles(to + 0.5) - quantiles(to - 0.5)) / self.unit
            distance = np.broadcast_to(1 - share, allowed.shape)
        return np.where(allowed, size, np.inf), distance


class OneHotActions(Actions):
    """The actions on a set of one-hot columns: a change of level, as for labels with no order.

    `named` are the columns that the user gave a rule. A row may enter a level whose rule lets its
    column rise, and may leave any level unless its rule forbids that. It enters a level that is not
    named only to leave a named one, and only if that is the dropped level or there is no other way.
    """

    def __init__(
        self,
        one_hot: OneHot,
        background: pd.DataFrame,
        named: Mapping[Hashable, ColumnActions],
        weights: Floats,
    ) -> None:
        self.one_hot, self.unit, n_levels = one_hot, weights.sum(), len(one_hot.levels)
        self.values = dict(one_hot.encoding(background).reset_index(drop=True).items())
        self.shares = np.bincount(one_hot.codes(background), weights, n_levels) / self.unit
        # The last entry stands for a row that is at none of the levels.
        is_named, may_enter = np.zeros((2, n_levels + 1), bool)
        may_leave = np.ones(n_levels + 1, bool)
        for name, actions in named.items():
            level, moves = one_hot.columns.index(name), actions.allows(np.array([0.0, 1.0]))
            is_named[level], may_enter[level] = True, moves[0, actions.numbers == 1].any()
            may_leave[level] = moves[1, actions.numbers == 0].any()
        self.moves = may_enter[:n_levels] & ~np.eye(n_levels + 1, n_levels, dtype=bool)
        """(from, to): whether each change of level is allowed."""
        is_dropped = np.arange(n_levels) == len(one_hot.columns)
        as_way_out = is_dropped | ~self.moves.any(axis=1, keepdims=True)
        self.moves |= is_named[:, None] & ~is_named[:n_levels] & (self.shares > 0) & as_way_out
        self.moves &= may_leave[:, None]

    def sizes(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        allowed = self.moves[self.one_hot.codes(rows)]
        return np.where(allowed, self.unit, np.inf), np.broadcast_to(1 - self.shares, allowed.shape)


class Proposals:
    """The numbers from `low` to `high` that are worth proposing for a column of the background.

    They can occur in it, are few enough to search, and are short enough to show a person.
    """

    def __init__(self, column: Values, domain: Domain, low: float, high: float) -> None:
        self.column, self.domain, self.seen = column, domain, domain.seen
        self.low, self.high = np.inf, -np.inf
        ends = np.append(domain.round_up(np.array([low])), domain.round_down(np.array([high])))
        if ends[0] <= ends[1]:
            self.low, self.high = held(ends, column).tolist()
        spread = np.ptp(np.quantile(domain.ordinary, [0.25, 0.75])) or 1.0
        coarsest = 0 if domain.whole else 2 - int(np.floor(np.log10(spread)))
        self.decimals = range(coarsest, coarsest + 5)
        """From a hundredth of the spread to a millionth, or to the background's own precision."""
        for decimals in range(coarsest + 5):
            if (held(self.seen.round(decimals), column) == self.seen).all():
                self.decimals = range(min(coarsest, decimals), decimals + 1)
                break

    def past_thresholds(self, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        """Where to enter each interval between thresholds: on the way up, and on the way down."""
        bottoms = np.maximum(np.append(-np.inf, above), self.low)
        tops = np.minimum(np.append(below, np.inf), self.high)
        bottoms, tops = self.domain.round_up(bottoms), self.domain.round_down(tops)
        bottoms, tops = bottoms[bottoms <= tops], tops[bottoms <= tops]
        if self.domain.whole or not len(bottoms):
            return bottoms, tops
        return self._entries(bottoms, tops, 1), self._entries(tops, bottoms, -1)

    def grid(self) -> Floats:
        """Quantiles, even steps and the bounds. What may be integer codes gets no steps."""
        domain, inside = self.domain, (self.seen >= self.low) & (self.seen <= self.high)
        points = Domain(self.seen[inside], domain.counts[inside]).quantiles(_QUANTILES)
        low, high = max(self.low, domain.ordinary[0]), min(self.high, domain.ordinary[-1])
        few_codes = domain.whole and len(self.seen) <= _QUANTILES
        if low > high or few_codes or domain.is_time:
            return points
        steps = np.linspace(low, high, _EVEN_STEPS).round(self.decimals[0])
        steps = domain.round_up(held(steps, self.column).clip(low, high))
        return np.unique(np.concatenate([points, steps, [low, high]]))

    def too_precise(self, points: Floats) -> Bools:
        """Whether each has more decimals than the background's values, and is not one of them."""
        rounded = held(points.round(self.decimals[-1]), self.column)
        return (rounded != points) & ~np.isin(points, self.seen)

    def _entries(self, near: Floats, far: Floats, sign: int) -> Floats:
        """The shortest decimal past each `near` edge that passes no value of the background."""
        near, far, seen = sign * near, sign * far, np.sort(sign * self.seen)
        following = seen[np.searchsorted(seen, near)]

        def first(decimals: range, limit: Floats) -> Floats:
            entries = np.full(len(near), np.nan)
            for places in () if self.domain.is_time else decimals:
                nearest = near.round(places)
                for rounded in (nearest, (nearest + 10.0**-places).round(places)):
                    entry = held(rounded, self.column)
                    fits = np.isnan(entries) & (entry >= near) & (entry <= limit)
                    entries[fits] = entry[fits]
            return entries

        entries = first(self.decimals, np.minimum(far, np.nextafter(following, -np.inf)))
        entries = np.where(np.isnan(entries) & (following <= far), following, entries)
        finer = first(range(self.decimals.stop, self.decimals.stop + 8), far)
        entries = np.where(np.isnan(entries), finer, entries)
        return sign * np.where(np.isnan(entries), near, entries) + 0.0


class Quantiles:
    """The mid-ranks of values in a column of the background, in units of the rows' weight."""

    def __init__(self, numbers: Floats, weights: Floats) -> None:
        present = np.isfinite(numbers)
        self.seen, position = np.unique(numbers[present], return_inverse=True)
        below = np.append(0.0, np.bincount(position, weights[present]).cumsum())
        self.below = below * (weights.sum() / below[-1])
        """The weight below each of the distinct values, and then that of all."""
        self.median = float(self.seen[self.below[1:].searchsorted(weights.sum() / 2)])

    def __call__(self, numbers: Floats) -> Floats:
        left, right = self.seen.searchsorted(numbers), self.seen.searchsorted(numbers, "right")
        return np.asarray((self.below[left] + self.below[right]) / 2)

    def distance(self, start: Floats, to: Floats) -> Floats:
        """The change in rank. A move that ends between two values reaches the further one."""
        above = self(np.append(self.seen, np.inf)[self.seen.searchsorted(to)])
        below = self(np.append(-np.inf, self.seen)[self.seen.searchsorted(to, "right")])
        return np.where(to > start, above - self(start), self(start) - below)


def _encoded_labels(curves: Curves) -> list[Hashable]:
    """The columns that the model reads as labels, although they may hold numbers."""
    return [curves.output.inputs[i] for i in curves.output.model.signature.levels]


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
            f"of allowed values, not {shown(rule)}."
        )
    if not ordered and (rule != "any" if isinstance(rule, str) else isinstance(rule, tuple)):
        raise ValueError(
            f"The labels of {name!r} have no order, so {rule!r} means nothing. Pass 'any' or a "
            "list of allowed labels, or use pd.Categorical(values, categories, ordered=True)."
        )


def _bounds(column: Values, levels: list[Any] | None, rule: tuple[Any, Any]) -> tuple[float, float]:
    """The user's bounds as numbers. An open end is infinite."""
    low, high = (
        end if bound is None or bound == end else float(_given(column, levels, [bound])[0])
        for bound, end in zip(rule, (-np.inf, np.inf), strict=True)
    )
    if low > high:
        raise ValueError(f"The bounds of {column.name!r} must be (low, high), not {shown(rule)}.")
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
    return held(numbers, column) if column.dtype.kind == "f" else numbers
