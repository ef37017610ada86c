"""Conditioning on discrete data: the references that agree with a row on the present columns."""

from collections.abc import Callable

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.games.conditional.table import Table


def agreement(row: Floats, matrix: Floats) -> Bools:
    """(columns, references). Missing values agree with each other."""
    return (matrix == row[:, None]) | (np.isnan(matrix) & np.isnan(row)[:, None])


def matched_worth(agrees: Bools, outputs: Floats, weights: Floats) -> Floats:
    """Each coalition's mean output, (outputs, 2^players), or NaN where no reference matches.

    `agrees` is (players, references). A reference matches every subset of its agreements.
    """
    n_players = len(agrees)
    agreement_masks = (1 << np.arange(n_players)) @ agrees
    parts = [weights, *(weights * outputs.T)]
    sums = np.array([np.bincount(agreement_masks, part, 1 << n_players) for part in parts])
    for player in range(n_players):
        halves = sums.reshape(len(sums), -1, 2, 1 << player)
        halves[:, :, 0] += halves[:, :, 1]
    with np.errstate(invalid="ignore"):
        return sums[1:] / sums[0]


class Matching:
    """Draws a matching reference, for games too large to enumerate."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.quantiles = (np.random.default_rng(0).permutation(table.n_rows) + 0.5) / table.n_rows
        """Evenly spread, so that the references between them draw every match equally often."""

    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        coalitions, inverse = np.unique(present, axis=0, return_inverse=True)
        ends = np.cumsum(np.bincount(inverse.ravel()))
        members = np.split(np.argsort(inverse.ravel()), ends[:-1])

        def find(row_indices: Ints) -> Ints:
            donors = np.repeat(references[:, None], len(row_indices), axis=1)
            for position, row in enumerate(matrix.T[row_indices]):
                agrees = agreement(row, self.table.matrix)
                for columns, draws in zip(coalitions, members, strict=True):
                    if len(matches := np.flatnonzero(agrees[columns].all(axis=0))):
                        drawn = self.quantiles[references[draws]] * len(matches)
                        donors[draws, position] = matches[drawn.astype(np.int64)]
            return np.broadcast_to(donors, (self.table.n_columns, *donors.shape))

        return find
