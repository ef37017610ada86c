"""A background's columns as ranks and bins, and which of them depend on each other."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse.csgraph import connected_components

from shapframe._types import Bools, Bytes, Floats, Ints

BINS = 64
"""A column's bins at most, of which the last holds its missing values."""

_FAMILYWISE_ERROR = 0.01
"""The chance that any pair of independent columns passes for dependent."""


class Table:
    """`matrix` is (columns, rows). Labels are codes, the most frequent first; NaN is missing.

    Where rows are repeated to stand for weights, it takes `redundancy` rows to make an observation.
    """

    def __init__(self, matrix: Floats, labelled: Bools, redundancy: float = 1) -> None:
        self.matrix, self.labelled, self.redundancy = matrix, labelled, redundancy
        self.n_columns, self.n_rows = matrix.shape
        self.n_observations = round(self.n_rows / redundancy)
        # Ties fall in an order of each column's own, or they would make columns seem dependent.
        self.order = np.lexsort([np.random.default_rng(0).random(matrix.shape), matrix])
        self.ranks = np.argsort(self.order, axis=1)
        self.sorted = np.take_along_axis(matrix, self.order, axis=1)
        self._edges = [self._cut(column, BINS - 1) for column in range(self.n_columns)]

    def _cut(self, column: int, n_bins: int) -> Floats:
        """Cut a column's known values into at most `n_bins` bins, and return the inner edges."""
        known = self.sorted[column][~np.isnan(self.sorted[column])]
        levels = np.unique(known)
        if self.labelled[column] or len(levels) <= n_bins:
            return levels[: n_bins - 1]
        return np.unique(known[np.arange(1, n_bins) * len(known) // n_bins])

    def bins(self, matrix: Floats) -> Bytes:
        """Return the bin of each value of some rows, (columns, rows)."""
        bins = list(map(np.searchsorted, self._edges, matrix))
        return np.where(np.isnan(matrix), BINS - 1, bins).astype(np.uint8)

    def normal_scores(self, matrix: Floats | None = None) -> Floats:
        """Put values, by default the background's own, on a normal scale by their rank in it."""
        if matrix is None:
            return special.ndtri((self.ranks + 0.5) / self.n_rows)
        midranks = [
            (np.searchsorted(known, values, "left") + np.searchsorted(known, values, "right")) / 2
            for known, values in zip(self.sorted, matrix, strict=True)
        ]
        scores = special.ndtri(np.clip(midranks, 0.5, self.n_rows - 0.5) / self.n_rows)
        return np.where(np.isnan(matrix), np.nan, scores)

    @cached_property
    def coarse(self) -> Ints:
        """Bins few enough to tabulate two columns against each other, numbered without gaps."""
        n_bins = int(np.clip(np.sqrt(self.n_observations / 10), 2, 8))
        coarse_bins = []
        for column, values in enumerate(self.matrix):
            edges = self._cut(column, n_bins**2 if self.labelled[column] else n_bins)
            bins = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
            coarse_bins.append(np.unique(bins, return_inverse=True)[1])
        return np.array(coarse_bins)

    def dependence(self) -> tuple[Floats, Bools]:
        """Return each pair's mutual information less its bias, and whether it shares a block."""
        strength, p_values = np.zeros((self.n_columns,) * 2), np.ones((self.n_columns,) * 2)
        for i, j in combinations(range(self.n_columns), 2):
            height, width = self.coarse[i].max() + 1, self.coarse[j].max() + 1
            pairs = self.coarse[i] * width + self.coarse[j]
            cells = np.bincount(pairs, minlength=height * width).reshape(height, width)
            expected = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / self.n_rows
            statistic = 2 * special.rel_entr(cells, expected).sum() / self.redundancy
            freedom = (height - 1) * (width - 1)
            strength[i, j] = strength[j, i] = (statistic - freedom) / (2 * self.n_observations)
            p_values[i, j] = p_values[j, i] = special.chdtrc(freedom, statistic) if freedom else 1
        # Bins are blunt against a weak trend, which the correlation of ranks finds.
        trend = correlation_p_values(correlation(self.normal_scores()), self.n_observations)
        return strength, blocks(2 * np.minimum(p_values, trend))


def scales(matrix: Floats) -> Floats:
    """Return each column's standard deviation. A constant column gets 1."""
    return np.where(np.ptp(matrix, axis=1) > 0, matrix.std(axis=1), 1)


def standardised(matrix: Floats) -> Floats:
    return (matrix - matrix.mean(axis=1, keepdims=True)) / scales(matrix)[:, None]


def correlation(matrix: Floats) -> Floats:
    scores = standardised(matrix)
    correlations = scores @ scores.T / matrix.shape[1]
    np.fill_diagonal(correlations, 1)
    return correlations


def correlation_p_values(correlations: Floats, n_rows: int) -> Floats:
    """Return the probability of correlations this strong between independent columns."""
    return special.betainc(n_rows / 2 - 1, 0.5, np.clip(1 - correlations**2, 0, 1))


def blocks(p_values: Floats) -> Bools:
    """Mark each pair of columns that a chain of significant dependences joins."""
    n_pairs = max(1, comb(len(p_values), 2))
    block = connected_components(p_values * n_pairs < _FAMILYWISE_ERROR, directed=False)[1]
    return block[:, None] == block


@dataclass(frozen=True)
class Field:
    """One or more columns that the tree conditioner draws as one.

    A discrete group is one field, so that its columns stay a combination that occurs. A label with
    more levels than there are bins is put in order, so that neighbouring levels can share a bin.
    """

    columns: Ints
    levels: "pd.Index[Any] | None" = None
    """The hashes of its columns' values, in the order of their codes. None keeps one column."""
    labelled: bool = False

    def encode(self, matrix: Floats) -> Floats:
        """Return its value in each row, or infinity for a combination that the background lacks."""
        if self.levels is None:
            return matrix[self.columns[0]]
        codes = self.levels.get_indexer(pd.Index(_hashes(matrix[self.columns])))
        return np.where(codes < 0, np.inf, codes)


def _hashes(matrix: Floats) -> "pd.Series[int]":
    return pd.util.hash_pandas_object(pd.DataFrame(matrix.T + 0.0), index=False)


def fields_of(table: Table, players: Ints) -> list[Field]:
    """Find the fields of a table whose columns belong to these players."""
    fields = []
    for player in np.unique(players):
        columns = np.flatnonzero(players == player)
        levels = _hashes(table.matrix[columns]).value_counts().index
        if len(columns) > 1 and len(levels) < max(BINS, table.n_observations / 20):
            fields.append(Field(columns, levels, labelled=True))
        else:
            fields += [Field(np.array([i]), labelled=table.labelled[i]) for i in columns]
    return [_ordered(field, table) if field.labelled else field for field in fields]


def _ordered(field: Field, table: Table) -> Field:
    """Sort many levels by their mean of the other column that they tell most about, if any."""
    codes, levels = pd.factorize(_hashes(table.matrix[field.columns]))
    others = np.delete(table.normal_scores(), field.columns, axis=0)
    if not (BINS <= len(levels) < table.n_observations and len(others)):
        return field
    means = pd.DataFrame(others.T).groupby(codes).mean().to_numpy()
    explained = means[codes].var(axis=0) / others.var(axis=1)
    freedom = (table.n_observations - len(levels)) / 2, (len(levels) - 1) / 2
    if special.betainc(*freedom, max(0, 1 - explained.max())) * len(others) > 1e-3:
        return field
    return Field(field.columns, pd.Index(levels)[np.argsort(means[:, explained.argmax()])])
