"""Columns as small integers, so that a split is found from a histogram.

Quantile bins and a least leaf size hide a rare value from the trees. So each column is also
searched for rare values whose rows clearly differ in the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from shapframe._types import Bools, Floats, Ints
from shapframe.boosting.options import MAX_BINS, Settings
from shapframe.core.columns import Column
from shapframe.core.kinds import MOST_LEVELS, Domain
from shapframe.runtime import threads

MIN_LEVEL_ROWS = 10
"""Rarer labels count as missing: a split could otherwise sort single rows by their outcome."""

_MIN_RARE_ROWS = 5
_RARE_SHARE = 0.05
_FALSE_ALARMS = 1e-4
"""About how often a column with no bearing on the target seems to have a strong rare value."""
_LARGEST = np.finfo(np.float64).max


class RareValues(NamedTuple):
    """What it takes to split off the rare values of a column that have a strong effect."""

    fewest_rows: int
    thresholds: Floats


@dataclass(frozen=True)
class Bins:
    """The training rows, binned. Each column's last bin holds its missing values."""

    by_column: Ints
    """(columns, rows) uint16: a partition reads one column of many rows."""
    by_row: Ints
    """(rows, columns) uint16: a histogram reads every column of some rows."""
    offsets: Ints
    """(columns + 1,): where each column's bins start in a histogram."""
    bin_values: tuple[Floats, ...]
    """For each column and each bin but the last, its largest value or its label's code."""
    is_label: tuple[bool, ...]
    min_leaf: Ints
    """(columns,): the fewest rows on each side of a split on each."""
    rare: tuple[RareValues | None, ...]
    """Each column's strong rare values. The bins allow for them only if the settings adapt."""


def bin_columns(
    matrix: Floats, columns: Sequence[Column], settings: Settings, gradients: Floats | None
) -> Bins:
    """Bin a (columns, rows) matrix.

    `gradients` are (outputs, rows), before the first tree. Without them no rare value is sought.
    """
    is_label = tuple(column.kind == "label" for column in columns)
    by_column = np.empty(matrix.shape, dtype=np.uint16)
    min_leaf = np.full(len(columns), settings.min_leaf, dtype=np.int64)

    def bin_column(i: int) -> tuple[Floats, RareValues | None]:
        values = matrix[i]
        finite = np.sort(values[np.isfinite(values)])
        cuts = None if is_label[i] else _thresholds(values, finite, settings.n_bins)
        rare = None
        if gradients is not None:
            rare = _rare_values(values, finite, cuts, settings.min_leaf, gradients)
        if rare and settings.adapts:
            min_leaf[i] = min(min_leaf[i], rare.fewest_rows)
            cuts = None if cuts is None else np.union1d(cuts, rare.thresholds)
        if cuts is None:
            bin_values, by_column[i] = _bin_labels(values, min(MIN_LEVEL_ROWS, min_leaf[i]))
        else:
            bin_values = np.append(cuts, np.inf)
            by_column[i] = np.searchsorted(bin_values, values)  # NaN sorts after infinity.
        return bin_values, rare

    bin_values, rare = zip(*threads.run(bin_column, range(len(columns)), None), strict=True)
    offsets = np.cumsum([0, *(len(column_bins) + 1 for column_bins in bin_values)], dtype=np.int64)
    by_row = np.ascontiguousarray(by_column.T)
    return Bins(by_column, by_row, offsets, bin_values, is_label, min_leaf, rare)


def _thresholds(values: Floats, finite: Floats, n_bins: int) -> Floats:
    """The distinct inner quantiles of the finite values, and cuts that set infinities apart."""
    grid = np.linspace(0, 1, n_bins + 1)[1:-1]
    with np.errstate(over="ignore", invalid="ignore"):
        quantiles = np.quantile(finite, grid) if len(finite) else finite
    infinity_cuts = [sign * _LARGEST for sign in (-1, 1) if (values == sign * np.inf).any()]
    return np.unique(np.append(quantiles[np.isfinite(quantiles)], infinity_cuts))


def _bin_labels(codes: Floats, min_rows: int) -> tuple[Floats, Ints]:
    """The codes that are common enough for a bin of their own, and each row's bin."""
    distinct, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_BINS]
    kept = np.sort(distinct[commonest[counts[commonest] >= min_rows]])
    return kept, np.where(np.isin(codes, kept), np.searchsorted(kept, codes), len(kept))


def _rare_values(
    values: Floats, finite: Floats, thresholds: Floats | None, min_leaf: int, gradients: Floats
) -> RareValues | None:
    """Find the groups of rows that no split could set apart, and whose target clearly differs.

    `finite` holds the finite values in order, and `thresholds` is None for labels. A group is a
    label, a level, a special code, what lies to one side of a value that most rows hold, or the
    missing values. Labels and missing values are compared with all the other rows. Numbers must
    differ from both neighbouring groups in the same direction, since other splits follow a trend.
    """
    if not len(finite):
        return None
    ends = np.unique(finite) if thresholds is None else _group_ends(finite)
    if len(ends) == 1 and len(finite) == len(values):
        return None
    groups = np.searchsorted(np.append(ends[:-1], np.inf), values)
    counts = np.bincount(groups, minlength=len(ends) + 1)
    sizes = np.minimum(counts, len(values) - counts)  # Of the smaller side of a split
    is_hidden = sizes < min_leaf
    if thresholds is not None:
        # A threshold parts two groups if as many rows lie below it as up to the end of the first.
        up_to_ends, up_to_thresholds = (
            np.searchsorted(finite, cuts, "right") for cuts in (ends[:-1], thresholds)
        )
        is_unparted = ~np.isin(up_to_ends, up_to_thresholds)
        shares_bin = np.append(False, is_unparted) | np.append(is_unparted, False)
        is_hidden[:-1] |= shares_bin & (sizes[:-1] < _RARE_SHARE * len(values))
    is_hidden &= sizes >= _MIN_RARE_ROWS
    if not is_hidden.any():
        return None
    critical = -ndtri(_FALSE_ALARMS / (2 * is_hidden.sum() * len(gradients)))
    differs = [_differs(row, groups, counts, thresholds is not None, critical) for row in gradients]
    is_strong = is_hidden & np.any(differs, axis=0)
    if not is_strong.any():
        return None
    return RareValues(int(sizes[is_strong].min()), ends[:-1][is_strong[:-2] | is_strong[1:-1]])


def _group_ends(finite: Floats) -> Floats:
    """The largest value of each group of a column of numbers."""
    is_last = np.append(finite[1:] != finite[:-1], True)
    domain = Domain(finite[is_last], np.diff(np.flatnonzero(is_last), prepend=-1))
    if len(domain.seen) <= MOST_LEVELS and domain.discrete:
        return domain.seen
    singles = domain.seen.searchsorted(np.append(domain.special, domain.common))
    return np.union1d(domain.seen[np.append(singles, singles - 1)], finite[-1:])


def _differs(
    gradients: Floats, groups: Ints, counts: Ints, ordered: bool, critical: float
) -> Bools:
    """Whether each group's mean is over `critical` standard errors from that of the other rows.

    If `ordered`, each group but the last, of missing values, is compared with its neighbours.
    """
    with np.errstate(all="ignore"):
        centred = (gradients - gradients.mean()) / gradients.std()
        sums = np.array([counts, *(np.bincount(groups, centred**k, len(counts)) for k in (1, 2))])
        z = np.abs(_z_score(sums, sums.sum(axis=1, keepdims=True) - sums))
        if ordered and len(counts) > 2:
            rises = _z_score(sums[:, 1:-1], sums[:, :-2])
            # A group at an end has one neighbour, which then counts for both sides.
            before, after = np.append(-rises[0], rises), np.append(rises, -rises[-1])
            z[:-1] = (before * after < 0) * np.minimum(np.abs(before), np.abs(after))
    return z > critical


def _z_score(first: Floats, second: Floats) -> Floats:
    """Welch's statistic from two samples' counts, sums and sums of squares, of standardised values.

    No variance is taken to be below that of all rows, since a few rows could agree by chance.
    """
    counts, sums, squares = np.stack([first, second], axis=1)
    means = sums / counts
    variances = np.maximum(squares / counts - means**2, 1) / counts
    return (means[0] - means[1]) / np.sqrt(variances.sum(axis=0))
