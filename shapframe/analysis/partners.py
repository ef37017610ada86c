"""Which other feature a feature's contribution depends on most, from plain Shapley values."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.analysis import bins
from shapframe.core import columns
from shapframe.result.schema import ShapValues

_MOST_GROUPS = 16
_NOTICEABLE = 2e-4
"""A partner accounts for at least this share of the contribution's variance."""
_RIDGE = 4


def strongest_partner(result: ShapValues, feature: Hashable) -> Hashable | None:
    """The feature that best accounts for the contributions' spread at one value of `feature`.

    Rows that are neighbours in the feature are compared. Their difference is free of the feature's
    own effect, whatever its shape, so a feature that merely correlates with it explains nothing.
    Within each bin of the feature, those differences are regressed on the bins of a candidate.
    """
    result = result.rows(np.flatnonzero(np.isfinite(result.column(feature))))
    others = [name for name in result.features if name != feature]
    if not others or len(result) < 3:
        return None
    n_bins = int(np.clip(np.sqrt(len(result)) / 5, 2, 8))
    values, contributions = result.feature_values(feature), result.column(feature)
    (first, second), windows = _neighbours(values), _groups(values, n_bins)
    in_window = [windows[first] == window for window in np.unique(windows)]
    differences = contributions[first] - contributions[second]

    def explained(candidate: Hashable) -> float:
        dummies = np.eye(_MOST_GROUPS)[_groups(result.feature_values(candidate), n_bins)]
        changes = dummies[first] - dummies[second]
        return sum(_explained(changes[pairs], differences[pairs]) for pairs in in_window)

    scores = [explained(name) for name in others]
    # A difference has twice the variance of one value.
    is_noticeable = max(scores) > _NOTICEABLE * 2 * len(result) * contributions.var() > 0
    return others[int(np.argmax(scores))] if is_noticeable else None


def _neighbours(values: "pd.Series[Any]") -> Ints:
    """(2, pairs) of rows with the same value or the next. The widest steps are left out."""
    levels = bins.groups(values, None)[0]
    order = np.argsort(levels, kind="stable")
    is_near = np.diff(levels[order]) == 0
    if columns.kind_of(values) != "label":
        numbers = columns.numbers(values)[order]
        steps = np.diff(np.where(np.isfinite(numbers), numbers, np.nan))
        if values.nunique() > bins.FEW_LEVELS and (steps > 0).any():
            is_near |= steps <= np.quantile(steps[steps > 0], 0.9)
    return np.array([order[:-1], order[1:]])[:, is_near]


def _groups(values: "pd.Series[Any]", n_bins: int) -> Ints:
    """Each row's bin or level, numbered from the commonest. The rarest levels share a number."""
    split = bins.Split(values.name, None, default=n_bins)
    codes = bins.groups(values, bins.binning(values, split, lambda _: bins.value_counts(values)))[0]
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.minimum(ranks, _MOST_GROUPS - 1)[codes]


def _explained(design: Floats, outcomes: Floats) -> float:
    """The sum of squares that ridge regression explains, each outcome being left out in turn.

    So neither many levels nor one large outcome is an advantage.
    """
    weighted = np.linalg.solve(design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T)
    leverages = (design * weighted.T).sum(axis=1)
    residuals = (outcomes - design @ (weighted @ outcomes)) / (1 - leverages)
    return float(outcomes @ outcomes - residuals @ residuals)
