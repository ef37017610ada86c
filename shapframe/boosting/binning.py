"""Columns as small integers, so that a split is found from a histogram."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.core.columns import Column
from shapframe.runtime import threads

MAX_BINS = 65_000
"""With the bins for infinite and missing values, a column's bins must fit in 16 bits."""

MIN_LEVEL_ROWS = 10
"""Rarer labels count as missing: a split could otherwise sort single rows by their outcome."""

_LARGEST = np.finfo(np.float64).max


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


def bin_columns(matrix: Floats, columns: Sequence[Column], n_bins: int, min_leaf: int) -> Bins:
    """Bin a (columns, rows) matrix."""
    is_label = tuple(column.kind == "label" for column in columns)
    by_column = np.empty(matrix.shape, dtype=np.uint16)

    def bin_column(i: int) -> Floats:
        if is_label[i]:
            column_bins, by_column[i] = bin_labels(matrix[i], min(MIN_LEVEL_ROWS, min_leaf))
        else:
            column_bins, by_column[i] = bin_numbers(matrix[i], n_bins)
        return column_bins

    bin_values = tuple(threads.run(bin_column, range(len(columns)), None))
    offsets = np.cumsum([0, *(len(column_bins) + 1 for column_bins in bin_values)], dtype=np.int64)
    return Bins(by_column, np.ascontiguousarray(by_column.T), offsets, bin_values, is_label)


def bin_numbers(values: Floats, n_bins: int) -> tuple[Floats, Ints]:
    """The bins' upper edges, and each row's bin. NaN sorts after the last edge, infinity."""
    edges = np.append(thresholds(values, n_bins), np.inf)
    return edges, np.searchsorted(edges, values)


def thresholds(values: Floats, n_bins: int) -> Floats:
    """The distinct inner quantiles of the finite values, and cuts that set infinities apart."""
    finite = np.sort(values[np.isfinite(values)])  # Many quantiles are found faster in order.
    grid = np.linspace(0, 1, n_bins + 1)[1:-1]
    with np.errstate(over="ignore", invalid="ignore"):
        quantiles = np.quantile(finite, grid) if len(finite) else finite
    infinity_cuts = [sign * _LARGEST for sign in (-1, 1) if (values == sign * np.inf).any()]
    return np.unique(np.append(quantiles[np.isfinite(quantiles)], infinity_cuts))


def bin_labels(codes: Floats, min_rows: int) -> tuple[Floats, Ints]:
    """The codes that are common enough for a bin of their own, and each row's bin."""
    distinct, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_BINS]
    kept = np.sort(distinct[commonest[counts[commonest] >= min_rows]])
    return kept, np.where(np.isin(codes, kept), np.searchsorted(kept, codes), len(kept))
