"""Search binned columns for the conjunction of conditions whose rows have the highest loss.

This is subgroup discovery by coordinate ascent. A segment is scored by the likelihood ratio of two
mean losses against one, under gamma errors, since a loss spreads in proportion to its mean. Each
condition pays for the choices that it was the best of, as in the risk inflation criterion.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints

_MOST_CONDITIONS = 4
_MOST_LABELS = 20
_FEWEST_OF_A_LABEL = 5
_STARTS = 4
_LARGEST_SHARE = 0.6
"""A segment holds at most this share of the rows, so that there is a rest to compare it with."""


class BinnedColumn(NamedTuple):
    """Each row's bin. The last of the bins is that of missing values."""

    bins: Ints
    n_bins: int
    is_ordered: bool


class Condition(NamedTuple):
    """The bins of one column that a segment's rows may be in."""

    column: int
    allowed: Bools
    penalty: float


@dataclass(frozen=True)
class _Search:
    columns: list[BinnedColumn]
    losses: Floats
    """Their weighted mean is 1."""
    weights: Floats
    """They sum to 1."""
    min_rows: int

    @cached_property
    def precision(self) -> float:
        """One over the variance of the mean loss."""
        return 1 / max(float(self.weights**2 @ (self.losses - 1) ** 2), 1e-12)

    def quality(self, count: Floats, share: Floats, loss: Floats) -> Floats:
        """Twice the log likelihood ratio of segments with these shares of weight and of loss."""
        n_rows = len(self.losses)
        largest = min(n_rows - self.min_rows, _LARGEST_SHARE * n_rows)
        with np.errstate(divide="ignore", invalid="ignore"):
            rest = np.maximum(1 - loss, 1e-12) / (1 - share)
            ratio = -2 * (share * np.log(loss / share) + (1 - share) * np.log(rest))
        is_allowed = (count >= self.min_rows) & (count <= largest) & (loss > share) & (share < 1)
        return np.where(is_allowed, self.precision * ratio, -np.inf)

    def extensions(self, conditions: list[Condition]) -> list[tuple[float, list[Condition]]]:
        """The conditions with each column's best further one, and their scores, best first."""
        rows = np.flatnonzero(members(self.columns, conditions))
        amounts = None, self.weights[rows], (self.weights * self.losses)[rows]
        paid, extended = sum(condition.penalty for condition in conditions), []
        for position, column in enumerate(self.columns):
            bins = column.bins[rows]
            totals = np.array([np.bincount(bins, x, column.n_bins) for x in amounts], float)
            choices, penalties = _ranges(column) if column.is_ordered else _label_sets(totals)
            penalties = penalties + 2 * np.log(len(self.columns))
            scores = self.quality(*(totals @ choices.T)) - penalties
            if len(scores) and np.isfinite(scores[best := scores.argmax()]):
                condition = Condition(position, choices[best], penalties[best])
                extended.append((scores[best] - paid, [*conditions, condition]))
        return sorted(extended, key=lambda pair: -pair[0])

    def ascend(self, score: float, conditions: list[Condition]) -> tuple[float, list[Condition]]:
        """Add, replace or drop one condition at a time, until nothing raises the score."""
        while True:
            kept = [[*conditions[:i], *conditions[i + 1 :]] for i in range(len(conditions))]
            moves = [(self.score(fewer), fewer) for fewer in kept if fewer]
            kept += [conditions] * (len(conditions) < _MOST_CONDITIONS)
            moves += [move for others in kept if others for move in self.extensions(others)[:1]]
            best = max(moves, key=lambda pair: pair[0], default=(-np.inf, []))
            if best[0] <= score + 1e-6:
                return score, conditions
            score, conditions = best

    def score(self, conditions: list[Condition]) -> float:
        inside = members(self.columns, conditions)
        totals = inside.sum(), self.weights @ inside, (self.weights * self.losses) @ inside
        paid = sum(condition.penalty for condition in conditions)
        return float(self.quality(*map(np.asarray, totals)) - paid)

    def best(self) -> tuple[float, list[Condition]]:
        """The best of several ascents. Two conditions may pay for themselves where one cannot."""
        singles = self.extensions([])[:_STARTS]
        pairs = [pair for _, single in singles for pair in self.extensions(single)[:1]]
        ends = [self.ascend(*start) for start in pairs]
        return max([*singles, *ends], key=lambda pair: pair[0], default=(-np.inf, []))


def _ranges(column: BinnedColumn) -> tuple[Bools, Floats]:
    """Each choice's bins and its penalty: those up to a cut, those beyond it, or the missing."""
    below = np.tri(column.n_bins - 2, column.n_bins, dtype=bool)
    is_missing = np.arange(column.n_bins) == column.n_bins - 1
    choices = np.vstack([below, ~below & ~is_missing, is_missing])
    # Neighbouring cuts are much alike, so they count as far fewer choices.
    return choices, np.full(len(choices), np.log(len(choices)))


def _label_sets(totals: Floats) -> tuple[Bools, Floats]:
    """The label with the highest mean loss, that one with the next, and so on."""
    count, share, loss = totals
    common = np.flatnonzero(count >= _FEWEST_OF_A_LABEL)
    order = common[np.argsort(-loss[common] / share[common], kind="stable")][:_MOST_LABELS]
    choices, taken = np.zeros((len(order), len(count)), bool), np.arange(len(order))
    choices[:, order] = np.tri(len(order), dtype=bool)
    # Beside the number of such sets, each label pays for making the rule longer.
    return choices, 2 * (1 + np.log((len(common) - taken) / (taken + 1))).cumsum()


def members(columns: list[BinnedColumn], conditions: list[Condition]) -> Bools:
    """Mark the rows that meet all the conditions."""
    inside = np.ones(len(columns[0].bins), bool)
    for column, allowed, _ in conditions:
        inside &= allowed[columns[column].bins]
    return inside


def worst_segments(
    columns: list[BinnedColumn], losses: Floats, weights: Floats, min_rows: int
) -> Iterator[list[Condition]]:
    """Yield the best segment, then the best among the other rows, while one pays for itself."""
    while len(losses) >= 2 * min_rows and losses.any():
        # One wild row must not make a segment of the rows that happen to resemble it.
        capped = np.minimum(losses, np.quantile(losses[losses > 0], 0.995))
        shares = weights / weights.sum()
        score, conditions = _Search(columns, capped / (shares @ capped), shares, min_rows).best()
        if score <= 0:
            return
        yield conditions
        rest = ~members(columns, conditions)
        columns = [column._replace(bins=column.bins[rest]) for column in columns]
        losses, weights = losses[rest], weights[rest]
