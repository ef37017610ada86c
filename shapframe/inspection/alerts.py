"""Whether a period's values differ from the background's by more than chance.

Both are samples, so every test is of two samples. A test is exact, or else is made only where the
rows are enough for it. Weighted rows count as so many equal rows as have the same variance.

Scores are not tested. The background is often the training data, which a flexible model scores more
surely than any new rows, however calm.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from shapframe._types import Floats
from shapframe.core.kinds import FEW_ROWS, MOST_LEVELS
from shapframe.core.labels import folded
from shapframe.core.weights import normalised
from shapframe.errors import shown
from shapframe.inspection.distributions import ROWS, SQUARES, WEIGHT, Distribution, Tally

Pair = tuple[Distribution, Tally]
"""A variable in the background, and in a period."""

TESTS_LEVEL = 0.015
"""The chance that any test of a calm period fails, shared equally among them (Bonferroni). The
tests of unseen labels have as much again."""
CONSTANT_LEVEL = 0.01
"""The chance that a calm period has an alert for a variable that happens to be constant."""

_JOINERS = re.compile(r"(?<=\w)[-_./](?=[^\W\d])")
_FEWEST_EXPECTED = 5
_EXACT_TESTS = 4
"""Of many cells, only those that differ most are worth the cost of an exact test."""


def causes(variables: Sequence[Pair]) -> list[str]:
    """Return why each variable has an alert in one period, or "" if it has none."""
    level = TESTS_LEVEL / len(variables)
    chances = np.array([_chance_of_constant(*pair) for pair in variables])
    # Only the variables that could well be constant by chance use up that level (Tarone).
    is_telling = [chances[chances <= chance].sum() <= CONSTANT_LEVEL for chance in chances]
    return [
        _cause(distribution, tally, level, tells and len(tally.distinct) == 1)
        for (distribution, tally), tells in zip(variables, is_telling, strict=True)
    ]


def _cause(distribution: Distribution, tally: Tally, level: float, is_stuck: bool) -> str:
    missing = distribution.missing
    if not tally.distinct and not distribution.background.sums[ROWS, missing]:
        return "all missing"
    background = np.pad(distribution.background.sums, [(0, 0), (0, len(tally.unseen))])
    sums = np.array([tally.sums, background])
    if respelling := _respelling(distribution, tally):
        return f"unseen label {shown(respelling)}"
    if tally.unseen and (
        _takes_no_new_label(distribution, tally) or _unseen_p_value(sums, missing) <= level
    ):
        return f"unseen label {shown(tally.unseen[tally.sums[WEIGHT, missing + 1 :].argmax()])}"
    p_values = _p_values(distribution, sums)
    failed = [test for test, p_value in p_values.items() if p_value <= level / len(p_values)]
    if failed and not tally.distinct:
        return "all missing"
    if is_stuck or (failed and len(tally.distinct) == 1 and "missing" not in failed):
        return "constant"
    return "missing values" if "missing" in failed else "distribution" if failed else ""


def _respelling(distribution: Distribution, tally: Tally) -> str:
    """Find a label that differs from a known one only in case, spaces, hyphens or the like."""
    unseen = [label for label in tally.unseen if isinstance(label, str)]
    known = [label for label in distribution.labels if isinstance(label, str)] if unseen else []
    spellings = set(map(_bare, known))
    are_identifiers = len(known) > max(MOST_LEVELS, len(distribution.values) / 2)
    if are_identifiers or len(spellings) < len(known):  # Case may then tell labels apart.
        return ""
    return next((label for label in unseen if _bare(label) in spellings), "")


def _bare(label: str) -> str:
    return folded(_JOINERS.sub("", label))


def _takes_no_new_label(distribution: Distribution, tally: Tally) -> bool:
    """Whether the variable holds numbers, or has no rare labels and has just lost one of them."""
    if not distribution.is_label:
        return bool(distribution.background.distinct)
    known = slice(distribution.missing)
    before, now = distribution.background.sums[ROWS, known], tally.sums[ROWS, known]
    return bool((before >= FEW_ROWS).all() and not now.all())


def _p_values(distribution: Distribution, sums: Floats) -> dict[str, float]:
    """Return the p-value of each kind of test. `sums` are the period's and the background's."""
    missing, totals = distribution.missing, sums.sum(axis=-1, keepdims=True)
    bins = distribution.binned(sums)[..., :-1]
    if distribution.is_label:
        cells = np.delete(sums, missing, axis=-1)
        cells = cells[..., cells[:, ROWS].any(axis=0)]
    else:
        # A bin of one background row may be a single number that no period will bring again.
        cumulative = sums[..., :missing].cumsum(axis=-1)
        cells = np.dstack([cumulative, bins[..., :-1][..., bins[1, ROWS, :-1] != 1]])
    p_values = {
        "missing": _Counts.of(sums[..., [missing]], totals).least_p_value(),
        "cells": _Counts.of(cells, totals).least_p_value(),
        "all bins": _Counts.of(bins, totals).chi_squared(),
    }
    if not distribution.is_label:
        p_values["trend"] = _Counts.of(bins[..., :-1], totals).rank_sum()
    return p_values


def _unseen_p_value(sums: Floats, missing: int) -> float:
    """Test the share of unseen labels, and whether one of them has taken a known label's place.

    The background's rarest labels tell what share to expect (Good and Turing). Those of two rows
    count too, which allows for the error of that estimate.
    """
    known, unseen = sums[..., :missing], sums[..., missing + 1 :]
    totals = sums.sum(axis=-1, keepdims=True)
    rare = known[1][:, known[1, ROWS] <= 2]
    novel = np.array([unseen[0].sum(axis=-1), rare.sum(axis=-1)])[..., None]
    share = _Counts.of(novel, totals).excess_p_value(0)
    return 2 * min(share, _swap_p_value(np.dstack([known, unseen]), totals))


def _swap_p_value(labels: Floats, totals: Floats) -> float:
    """Test whether one label is only in the period, and another only in the background.

    It adds up the chance of that for every pair of labels for which it is no likelier.
    """
    came, went = labels[1, ROWS] == 0, labels[0, ROWS] == 0
    if not went.any():
        return 1.0
    pooled = _Counts.of(labels, totals).inside.sum(axis=0)
    of_period, of_background = np.log(normalised(totals[:, ROWS, 0]))
    observed = of_period * pooled[came].max() + of_background * pooled[went].max()
    sizes, n_labels = np.unique(pooled.round(1), return_counts=True)
    logarithms = np.add.outer(of_period * sizes, of_background * sizes)
    slack = -0.05 * (of_period + of_background)  # The sizes are rounded, so that they are few.
    return float(n_labels @ (np.exp(logarithms) * (logarithms <= observed + slack)) @ n_labels)


def _chance_of_constant(distribution: Distribution, tally: Tally) -> float:
    """Return the chance that so many calm rows have one value, if it is the commonest so far.

    The period may have been sampled as the background was, or be what its weights stand for.
    """
    counts = distribution.value_counts
    if not (counts.size and tally.distinct):
        return 1.0
    n_rows = tally.sums[ROWS].sum() - tally.sums[ROWS, distribution.missing]
    pooled = np.sort(counts, axis=1)
    pooled[:, -1] += n_rows
    ways = _log_falling(np.maximum(pooled, n_rows), n_rows)
    chances = np.exp(ways - _log_falling(pooled.sum(axis=1, keepdims=True), n_rows))
    return float((chances * (pooled > n_rows - 1e-6)).sum(axis=1).max())


class _Counts(NamedTuple):
    """The effective rows inside and outside some cells: (the period and the background, cells)."""

    inside: Floats
    outside: Floats

    @classmethod
    def of(cls, sums: Floats, totals: Floats) -> "_Counts":
        """Divide the rows by Kish's design effect: that of a cell's heavier side, in either sample.

        A small sample may have missed the heavy rows that the other one shows.
        """
        sides = np.array([sums, totals - sums])
        weights, squares = sides[:, :, WEIGHT], sides[:, :, SQUARES]
        has_rows = (sides[:, :, ROWS] > 0) & (weights > 1e-9 * totals[:, WEIGHT])
        heaviness = np.divide(squares, weights, out=np.zeros(weights.shape), where=has_rows)
        effect = (heaviness * totals[:, ROWS] / totals[:, WEIGHT]).max(axis=(0, 1), initial=1)
        return cls(*(has_rows * weights / totals[:, WEIGHT] * totals[:, ROWS] / effect))

    @property
    def expected(self) -> Floats:
        """What would be inside if the two samples had the same shares."""
        sizes = self.inside + self.outside
        return np.asarray(sizes * self.inside.sum(axis=0) / sizes.sum(axis=0))

    def excess_p_value(self, cell: int, sample: int = 0) -> float:
        """Test by Fisher's method whether one sample has too many rows in a cell."""
        from scipy.stats import hypergeom

        inside, outside = (counts[[sample, 1 - sample], cell] for counts in self)
        hits, misses = _floor(inside[0]), -_floor(-outside[0])
        other_hits, other_misses = -_floor(-inside[1]), _floor(outside[1])
        total = hits + misses + other_hits + other_misses
        return float(hypergeom.sf(hits - 1, total, hits + other_hits, hits + misses))

    def least_p_value(self) -> float:
        """Test each cell in both directions, and allow for their number."""
        observed, expected = np.array(self), self.expected
        fitted = np.maximum([expected, self.inside + self.outside - expected], 1e-300)
        deviance = 2 * xlogy(observed, observed / fitted).sum(axis=(0, 1))
        cells = [cell for cell in np.argsort(-deviance)[:_EXACT_TESTS] if deviance[cell] > 2]
        tails = [self.excess_p_value(c, int(self.inside[0, c] < expected[0, c])) for c in cells]
        return 2 * len(deviance) * min(tails) if tails else 1.0

    def chi_squared(self) -> float:
        """Test at once all the cells that are large enough. This finds many small changes."""
        large = self.expected.min(axis=0) >= _FEWEST_EXPECTED
        observed, expected = self.inside[:, large], self.expected[:, large]
        statistic = ((observed - expected) ** 2 / expected).sum()
        return float(chdtrc(large.sum(), statistic)) if large.any() else 1.0

    def rank_sum(self) -> float:
        """Test by Wilcoxon's method whether the values have moved along cells that are in order."""
        sizes = self.inside + self.outside
        counts = self.inside / sizes * sizes.min(axis=1, keepdims=True)
        present, pooled = counts.sum(axis=1), counts.sum(axis=0)
        if present.min() < FEW_ROWS:
            return 1.0
        shares = pooled / pooled.sum()
        if present.min() * (1 - shares.max()) < FEW_ROWS:
            return 1.0
        ranks = shares.cumsum() - shares / 2 - 0.5
        period, background = counts @ ranks / present
        return float(chdtrc(1, (period - background) ** 2 / (shares @ ranks**2 * sum(1 / present))))


def _floor(count: float) -> int:
    """Round down a count that rounding may have left just under a whole number."""
    return math.floor(count + 1e-6)


def _log_falling(total: Floats, count: float) -> Floats:
    """Return the logarithm of the number of ways to draw `count` of `total` things in order."""
    return np.asarray(gammaln(total + 1) - gammaln(total - count + 1))
