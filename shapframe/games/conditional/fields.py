"""Columns as the tree conditioner draws them.

A discrete group is one field, so that its columns stay a combination that occurs. A label with
more levels than there are bins is put in order, so that neighbouring levels can share a bin.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shapframe._types import Floats, Ints
from shapframe.games.conditional.table import BINS, Table


@dataclass(frozen=True)
class Field:
    columns: Ints
    levels: "pd.Index[Any] | None" = None
    """The hashes of its columns' values, in the order of their codes. None keeps one column."""
    labelled: bool = False

    def encode(self, matrix: Floats) -> Floats:
        """Its value in each row, or infinity for a combination that the background lacks."""
        if self.levels is None:
            return matrix[self.columns[0]]
        codes = self.levels.get_indexer(pd.Index(_hashes(matrix[self.columns])))
        return np.where(codes < 0, np.inf, codes)


def _hashes(matrix: Floats) -> "pd.Series[int]":
    return pd.util.hash_pandas_object(pd.DataFrame(matrix.T + 0.0), index=False)


def fields_of(table: Table, players: Ints) -> list[Field]:
    """The fields of a table whose columns belong to these players."""
    fields = []
    for player in np.unique(players):
        columns = np.flatnonzero(players == player)
        levels = _hashes(table.matrix[columns]).value_counts().index
        if len(columns) > 1 and len(levels) < max(BINS, table.n_observations / 20):
            fields.append(Field(columns, levels, labelled=True))
        else:
            fields += [
                Field(np.array([column]), None, table.labelled[column]) for column in columns
            ]
    return [_ordered(field, table) if field.labelled else field for field in fields]


def _ordered(field: Field, table: Table) -> Field:
    """Many levels, sorted by their mean of the other column that they tell most about, if any."""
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
