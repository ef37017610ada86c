"""How a variable's values fall into the bins of a background, as counts that can be merged."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import columns
from shapframe.core.kinds import Domain
from shapframe.core.weights import normalised

EMPTY_SHARE = 1e-4
"""What an empty bin counts as in a PSI, which would otherwise be infinite."""
ROWS, WEIGHT, SQUARES = range(3)
"""What is summed in each cell: its rows, their weights and their squared weights."""

_DECILES = np.arange(1, 10) / 10
_TAILS = np.array([0.01, 0.05, 0.95, 0.99, 1])


class Tally(NamedTuple):
    """The sums of some rows: (3, cells), for the known cells, "missing", and each unseen label."""

    sums: Floats
    unseen: list[Hashable]
    distinct: frozenset[Hashable]
    """At most two of the values that are present. With one, the rows are constant."""

    @classmethod
    def merged(cls, parts: Sequence["Tally"]) -> "Tally":
        n_known = parts[0].sums.shape[1] - len(parts[0].unseen)
        unseen = dict.fromkeys(label for part in parts for label in part.unseen)
        cell_of = {label: cell for cell, label in enumerate(unseen, n_known)}
        sums = np.zeros((3, n_known + len(unseen)))
        for part in parts:
            sums[:, [*range(n_known), *map(cell_of.__getitem__, part.unseen)]] += part.sums
        return cls(sums, list(unseen), frozenset().union(*(part.distinct for part in parts)))


@dataclass(frozen=True, eq=False)
class Distribution:
    """A variable in the background. Its cells are its labels, or else intervals of numbers.

    An interval holds its upper edge. The cells divide the PSI's bins further, at the tails.
    """

    values: "pd.Series[Any]"
    weights: Floats
    is_label: bool
    slack: float = 0.0
    """How far a number may be from another, and still count as the same."""

    @cached_property
    def labels(self) -> dict[Hashable, int]:
        """The cell of each label. It is empty for numbers."""
        labels = dict.fromkeys(_distinct(self.values)[1]) if self.is_label else {}
        return {label: cell for cell, label in enumerate(labels)}

    @cached_property
    def _edges(self) -> tuple[Floats, Floats]:
        """Those of the bins, and those of the cells."""
        numbers = columns.numbers(self.values)
        domain, finite = Domain.of(pd.Series(numbers)), np.isfinite(numbers)
        singles, deciles, tails = domain.seen, np.empty(0), np.empty(0)
        if not domain.discrete:
            singles = np.union1d(domain.special, domain.common)
            shares = np.append(_DECILES, _TAILS)
            quantiles = _quantiles(numbers[finite], self.weights[finite], shares)
            deciles, tails = np.split(quantiles + self.slack, [len(_DECILES)])
            tails = np.append(tails, np.nextafter(domain.seen[0] - self.slack, -np.inf))
        below = np.nextafter(singles - self.slack, -np.inf)
        bins = np.unique(np.concatenate([deciles, below, singles + self.slack]))
        return bins, np.union1d(bins, tails)

    @property
    def missing(self) -> int:
        """The cell of missing values. The known cells come before it, and unseen labels after."""
        return len(self.labels) if self.is_label else len(self._edges[1]) + 1

    @cached_property
    def background(self) -> Tally:
        """The tally of the background itself."""
        return self.tally(self.values, self.weights)

    def cells(self, values: "pd.Series[Any]") -> tuple[Ints, list[Hashable]]:
        """Return each row's cell, and the unseen labels. Among numbers, any text is one."""
        if not self.is_label and columns.kind_of(values) != "label":
            return self._number_cells(values), []
        positions, labels = _distinct(values)
        known = self.labels
        if not self.is_label:
            numbers = [label for label in labels if not isinstance(label, str)]
            cells = self._number_cells(pd.Series(numbers, dtype=object, name=values.name))
            known = dict(zip(numbers, cells.tolist(), strict=True))
        unseen = dict.fromkeys(label for label in labels if label not in known)
        cell_of = known | {label: cell for cell, label in enumerate(unseen, self.missing + 1)}
        return np.array([*map(cell_of.__getitem__, labels), self.missing])[positions], list(unseen)

    def _number_cells(self, values: "pd.Series[Any]") -> Ints:
        numbers = columns.numbers(values)
        return np.where(np.isnan(numbers), self.missing, self._edges[1].searchsorted(numbers))

    def tally(self, values: "pd.Series[Any]", weights: Floats) -> Tally:
        cells, unseen = self.cells(values)
        n_cells = self.missing + 1 + len(unseen)
        sums = np.array([np.bincount(cells, weights**power, n_cells) for power in range(3)], float)
        return Tally(sums, unseen, frozenset(_distinct(values)[1][:2]))

    def is_novel(self, values: "pd.Series[Any]") -> Bools:
        """Mark the values that fall where the background has none, be they missing or extreme."""
        cells, unseen = self.cells(values)
        return np.asarray(np.append(self.background.sums[ROWS], np.zeros(len(unseen)))[cells] == 0)

    def binned(self, sums: Floats) -> Floats:
        """Add up cells into the PSI's bins, the last two of which are "missing" and "unseen"."""
        known, missing, unseen = np.split(sums, [self.missing, self.missing + 1], axis=-1)
        if not self.is_label:
            bins, cells = self._edges
            known = np.add.reduceat(known, [0, *cells.searchsorted(bins) + 1], axis=-1)
        return np.concatenate([known, missing, unseen.sum(axis=-1, keepdims=True)], axis=-1)

    def shares(self, tally: Tally) -> Floats:
        """Return each bin's share of the weight."""
        weights = self.binned(tally.sums[WEIGHT])
        return np.asarray(weights / weights.sum())

    def psi(self, tally: Tally) -> float:
        """Return the population stability index of some rows against the background."""
        shares = np.array([self.shares(tally), self.shares(self.background)])
        actual, expected = np.where(shares > 0, shares, EMPTY_SHARE)
        return float((actual - expected) @ np.log(actual / expected))

    @cached_property
    def value_counts(self) -> Floats:
        """How many rows hold each distinct value, (2, values): as they are, and as weighted."""
        positions = _distinct(self.values)[0]
        positions, weights = positions[positions >= 0], self.weights[positions >= 0]
        if not len(positions):
            return np.empty((2, 0))
        weighted = np.bincount(positions, normalised(weights)) * len(positions)
        return np.array([np.bincount(positions), weighted])


def _distinct(values: "pd.Series[Any]") -> tuple[Ints, list[Hashable]]:
    """As `columns.distinct`, with the text of a cell such as a list in its place."""
    positions, labels = columns.distinct(values)
    if values.dtype != object:
        return positions, labels
    return positions, [label if isinstance(label, Hashable) else repr(label) for label in labels]


def _quantiles(numbers: Floats, weights: Floats, shares: Floats) -> Floats:
    """Interpolate as `np.quantile` would if the lightest row were one copy, and others more."""
    order = np.argsort(numbers, kind="stable")
    ends = np.cumsum(weights[order] / max(weights.min(), weights.max() / 1e9))
    places = shares * (ends[-1] - 1)
    low, high = (
        numbers[
            order[np.minimum(ends.searchsorted(np.floor(places) + step, "right"), len(ends) - 1)]
        ]
        for step in (1e-6, 1 + 1e-6)
    )
    return np.asarray(low + (high - low) * (places % 1))
