"""The columns of a model's features as things to count, in which grouped flags are one label."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe.binding import BoundModel
from shapframe.core import columns


class Variable(NamedTuple):
    """One column, or a group of columns of 0 and 1."""

    feature: int
    """The position of the feature that it is, or is a part of."""
    names: list[Hashable]
    is_label: bool
    """Whether its values are labels. The model may know numbers as such."""

    def values(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        """Return its value in each row. That of flags lists the names of those that are set."""
        selected = columns.select(frame, self.names)
        if len(self.names) == 1:
            return selected.iloc[:, 0]
        flags = columns.number_matrix(selected).T
        patterns, codes = np.unique(np.nan_to_num(flags), axis=0, return_inverse=True)
        names = np.array([str(name) for name in self.names])
        labels = np.array([", ".join(names[pattern != 0]) or "none" for pattern in patterns])
        return pd.Series(labels[codes.ravel()], dtype=object).mask(np.isnan(flags.sum(axis=1)))


def variables_of(bound: BoundModel) -> list[Variable]:
    """Return the variables of each feature in turn, as the rows that it was bound on show them."""
    variables = []
    for feature, names in enumerate(bound.players.members.values()):
        members = columns.select(bound.example, names)
        if len(names) > 1 and members.isin([0, 1]).all(axis=None):
            variables.append(Variable(feature, names, True))
            continue
        for name, values in members.items():
            is_label = name in bound.label_inputs or columns.kind_of(values) == "label"
            variables.append(Variable(feature, [name], is_label))
    return variables
