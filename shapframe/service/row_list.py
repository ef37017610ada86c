"""The rows that the page lists: their names, and a search and a sort that run in the service."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.inspection.grids import column
from shapframe.plot.wording import value_name


class RowList:
    """A table's rows. They are named by the column `id`, else by one called "id" or the index."""

    def __init__(self, rows: pd.DataFrame, id: Hashable) -> None:
        headings: list[Hashable] = list(rows.columns)
        if id is None and rows.index.name is None and headings.count("id") == 1:
            id = "id"
        if id is None or id not in headings:
            self.labels = pd.Series(rows.index.to_flat_index(), name=rows.index.name or "Row")
        else:
            self.labels = column(rows, id).reset_index(drop=True)
        self.columns = [self.labels, *(values for name, values in rows.items() if name != id)]
        self.names = [
            ", ".join(map(exact_name, label if isinstance(label, tuple) else [label]))
            for label in self.labels.tolist()
        ]
        is_unique = len(set(self.names)) == len(rows)
        self.keys = self.names if is_unique else list(map(str, range(len(rows))))
        """What a URL calls each row: its name, or its position if names repeat."""
        self.positions = {key: position for position, key in enumerate(self.keys)}

    def cells(self, positions: Ints) -> list[list[str]]:
        """These rows' texts, with the name first."""
        texts = [_texts(values.iloc[positions]) for values in self.columns[1:]]
        return [[self.names[p], *(of[i] for of in texts)] for i, p in enumerate(positions)]

    def matching(self, search: str, order: Ints, extra: list[str] | None = None) -> Ints:
        """The positions in `order` whose cells hold every word. A row of that very name is first.

        `extra` has a further text of each row.
        """
        found = order.tolist()
        for word in set(search.casefold().split()):
            found = [p for p in found if word in self._searched[p] or (extra and word == extra[p])]
        if search:
            found.sort(key=lambda position: self.names[position] != search.strip())
        return np.array(found, np.int64)

    @cached_property
    def _searched(self) -> list[str]:
        texts = [self.names, *map(_texts, self.columns[1:])]
        return [" ".join(row).casefold() for row in zip(*texts, strict=True)]

    def sort_key(self, position: int) -> Floats:
        """A column as numbers in its order, with NaN for a missing value."""
        values = self.columns[position]
        if columns.kind_of(values) != "label":
            return columns.numbers(values)
        if not getattr(values.dtype, "ordered", False):
            values = values.astype(object)
            if pd.api.types.infer_dtype(values) != "integer":
                values = values.map(lambda label: str(label).casefold(), na_action="ignore")
        return columns.codes(values, columns.ordered_labels(values))


def exact_name(label: Any) -> str:
    """A value in words, with all its digits."""
    return str(label).removesuffix(".0") if isinstance(label, float) else value_name(label)


def _texts(values: "pd.Series[Any]") -> list[str]:
    positions, distinct = columns.distinct(values)
    texts = [*map(value_name, distinct), "missing"]
    return [texts[position] for position in positions.tolist()]
