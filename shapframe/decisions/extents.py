"""What each column of a background held, so that a value outside it can be marked as unusual."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json
from shapframe.core.players import Players
from shapframe.decisions.wording import Cells, as_floats


class Extent(NamedTuple):
    """The labels of one column, or else its least and greatest number. Times are in seconds."""

    labels: dict[Hashable, None] | None
    """The keys are the labels. Unlike a set's, their order in a file is the same in every run."""
    bounds: Floats
    has_missing: bool

    @classmethod
    def of(cls, values: "pd.Series[Any]") -> "Extent":
        has_missing, present = bool(values.isna().any()), values.dropna()
        if columns.kind_of(values) == "label" or not len(present):
            held = dict.fromkeys(map(_key, columns.distinct(present)[1]))
            return cls(held, np.empty(0), has_missing)
        numbers = columns.numbers(present)
        bounds = np.array([numbers.min(), numbers.max()])
        if "float32" in str(values.dtype).lower():  # What rounds to a bound is that bound.
            beyond = np.nextafter(bounds.astype(np.float32), np.array([-np.inf, np.inf], "f4"))
            bounds = (bounds + beyond) / 2
        return cls(None, bounds, has_missing)

    def lacks(self, cells: Cells) -> Bools:
        """Mark the values that lie outside."""
        if self.labels is None:
            numbers = as_floats(cells)
            outside = (numbers < self.bounds[0]) | (numbers > self.bounds[1])
        else:
            outside = np.fromiter((_key(cell) not in self.labels for cell in cells), bool)
        return np.where(pd.isna(cells), not self.has_missing, outside)

    def to_json(self) -> Json:
        return {
            "labels": None if self.labels is None else list(map(labels.to_json, self.labels)),
            "bounds": arrays.to_list(self.bounds),
            "has_missing": self.has_missing,
        }

    @classmethod
    def from_json(cls, saved: Json) -> "Extent":
        held = saved["labels"]
        held = None if held is None else dict.fromkeys(map(labels.from_json, held))
        bounds = arrays.from_list(saved["bounds"], np.float64).reshape(2 if held is None else 0)
        return cls(held, bounds, bool(saved["has_missing"]))


class Extents(NamedTuple):
    """The extent of each of a feature's columns, in their order."""

    by_feature: dict[Hashable, list[Extent]]
    is_whole: bool
    """Whether they are of the whole background. If not, a value outside them may yet be usual."""

    @classmethod
    def of(cls, rows: pd.DataFrame, players: Players, is_whole: bool = True) -> "Extents":
        of_column = {name: Extent.of(values) for name, values in rows.items()}
        by_feature = {f: [of_column[n] for n in names] for f, names in players.members.items()}
        return cls(by_feature, is_whole and len(rows) > 0)

    def without_labels(self, features: list[Hashable]) -> "Extents":
        """Any label of these features counts as usual, and so a file need not list them."""
        anything = Extent(None, np.array([-np.inf, np.inf]), has_missing=True)
        opened = {
            name: [
                extent if extent.labels is None else anything for extent in self.by_feature[name]
            ]
            for name in features
        }
        return self._replace(by_feature=self.by_feature | opened)

    def outside(self, feature: Hashable, fields: Mapping[Hashable, Cells]) -> Bools:
        """Mark the rows in which any of a feature's columns has a value outside its extent."""
        marks = list(map(Extent.lacks, self.by_feature[feature], fields.values()))
        return np.asarray(np.any(marks, axis=0))

    def column(self, outside: Bools) -> Any:
        """The table's column `unusual`, which is missing where it cannot be known."""
        return outside if self.is_whole else pd.arrays.BooleanArray(np.zeros_like(outside), outside)

    def to_json(self) -> Json:
        players = [list(map(Extent.to_json, extents)) for extents in self.by_feature.values()]
        return {"players": players, "is_whole": self.is_whole}

    @classmethod
    def from_json(cls, saved: Json, players: Players) -> "Extents":
        extents = [list(map(Extent.from_json, entries)) for entries in saved["players"]]
        if list(map(len, extents)) != list(map(len, players.members.values())):
            raise ValueError("there is not one extent for each column")
        return cls(dict(zip(players.names, extents, strict=True)), bool(saved["is_whole"]))


def _key(label: Any) -> Hashable:
    """A cell such as a list is known by its text."""
    return label if isinstance(label, Hashable) else repr(label)
