"""Whether an adverse value is too low or too high.

It is too low if the compared rows that fare better on its feature hold higher values, each row
counting by how much better it fares. A mean or a median would not do: where only the top tenth of
incomes earn a bonus, an income above both is adverse, and is still too low.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json
from shapframe.core.kinds import Domain
from shapframe.decisions.wording import Cells, as_floats
from shapframe.runtime.threads import spans

COMPARED_ROWS = 200
_ROWS_AT_ONCE = 4096


class _Scale(NamedTuple):
    """One column that has an order, with the compared rows' places in it."""

    column: int
    """Its position among the feature's columns."""
    places: Floats
    levels: list[Any] | None
    """The labels of an ordered category."""
    special: Floats
    """Codes such as 999 for "never", which are neither low nor high."""

    def places_of(self, cells: Cells) -> Floats:
        if self.levels is not None:
            return columns.codes(pd.Series(cells, dtype=object), self.levels)
        numbers = as_floats(cells)
        return np.where(np.isin(numbers, self.special), np.nan, numbers)


class Sides(NamedTuple):
    """The compared rows' values of one feature, and the harm that it does to each."""

    scales: list[_Scale]
    """A column without an order has none."""
    harm: Floats
    weights: Floats

    @classmethod
    def of(cls, fields: dict[Hashable, "pd.Series[Any]"], harm: Floats, weights: Floats) -> "Sides":
        """Learn from a feature's columns in the compared rows. A one-hot set has no order."""
        scales = []
        domains = {name: Domain.of(values) for name, values in fields.items()}
        is_one_hot = len(fields) > 1 and all(domain.kind == "flag" for domain in domains.values())
        is_one_hot = (
            is_one_hot and np.sum([*map(columns.numbers, fields.values())], 0).max(initial=0) <= 1
        )
        for column, (name, values) in enumerate(fields.items()):
            domain = domains[name]
            if not is_one_hot and (
                domain.labels is None or getattr(values.dtype, "ordered", False)
            ):
                places = domain.numbers(values)
                places = np.where(np.isin(places, domain.special), np.nan, places)
                scales.append(_Scale(column, places, domain.labels, domain.special))
        return cls(scales, harm, weights)

    def of_rows(self, fields: dict[Hashable, Cells], harm: Floats) -> Floats:
        """-1 for each row whose value is too low, 1 for too high, and 0 where it is neither."""
        votes, cells = np.zeros(len(harm)), list(fields.values())
        for scale in self.scales:
            places = scale.places_of(cells[scale.column])[:, None]
            for rows in spans(len(harm), _ROWS_AT_ONCE):
                gains = self.weights * np.fmax(harm[rows, None] - self.harm, 0)
                above, below = places[rows] > scale.places, places[rows] < scale.places
                votes[rows] += (gains * above).sum(axis=1) - (gains * below).sum(axis=1)
        return np.sign(votes)

    def to_json(self) -> Json:
        scales = [
            {
                "column": scale.column,
                "places": arrays.to_list(scale.places),
                "levels": labels.to_json(scale.levels),
                "special": arrays.to_list(scale.special),
            }
            for scale in self.scales
        ]
        harm, weights = arrays.to_list(self.harm), arrays.to_list(self.weights)
        return {"scales": scales, "harm": harm, "weights": weights}

    @classmethod
    def from_json(cls, saved: Json) -> "Sides":
        harm = arrays.from_list(saved["harm"], np.float64)

        def by_row(numbers: list[Any]) -> Floats:
            return arrays.from_list(numbers, np.float64).reshape(harm.shape)

        scales = [
            _Scale(
                int(scale["column"]),
                by_row(scale["places"]),
                labels.from_json(scale["levels"]),
                arrays.from_list(scale["special"], np.float64),
            )
            for scale in saved["scales"]
        ]
        return cls(scales, harm, by_row(saved["weights"]))
