"""From frames or records to a replica's features, with a table or a few functions a column."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special

from shapframe._types import Floats
from shapframe.core import columns


def _yeo_johnson(values: Floats, power: float) -> Floats:
    return np.sign(values) * special.boxcox1p(abs(values), np.where(values < 0, 2 - power, power))


TRANSFORMS: dict[str, Callable[[Floats, float], Floats]] = {
    "identity": lambda values, _: values,
    "square": lambda values, _: np.square(values),
    "abs": lambda values, _: np.abs(values),
    "sqrt": lambda values, _: np.sqrt(values),
    "log1p": lambda values, _: np.log1p(values),
    "log": lambda values, _: np.log(values),
    "box-cox": special.boxcox,
    "yeo-johnson": _yeo_johnson,
}
POWERED = ("box-cox", "yeo-johnson")
"""The transforms that read their second argument."""


@dataclass(frozen=True)
class Curve:
    """`slope * transform(x) + shift`, clipped, except at a few values that stand for missing."""

    transform: str
    slope: float
    shift: float
    low: float
    high: float
    exceptions: Mapping[float, float]
    power: float = 1.0

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            line = self.slope * TRANSFORMS[self.transform](values, self.power) + self.shift
        features = np.clip(line, self.low, self.high)
        for value, feature in self.exceptions.items():
            features[values == value] = feature
        return features

    def at(self, value: float) -> float:
        if value in self.exceptions:
            return self.exceptions[value]
        if self.transform != "identity":
            return float(self(np.array([value]))[0])
        line = self.slope * value + self.shift
        return self.low if line < self.low else self.high if line > self.high else line


@dataclass(frozen=True, eq=False)
class Steps:
    """A step function. Each edge is the last value of its step."""

    edges: Floats
    heights: Floats

    def __call__(self, values: Floats) -> Floats:
        return self.heights[np.searchsorted(self.edges, values)]

    def at(self, value: float) -> float:
        edges, heights = self._lists
        return heights[bisect_left(edges, value)]

    @cached_property
    def _lists(self) -> tuple[list[float], list[float]]:
        return self.edges.tolist(), self.heights.tolist()


@dataclass(frozen=True, eq=False)
class NumberColumn:
    name: Hashable
    functions: tuple[Curve | Steps, ...]
    low: float
    high: float
    """The range that the model accepts."""
    missing: list[float] | None
    """The features of a missing value, or None if the model refuses one."""

    def of_series(self, series: "pd.Series[Any]") -> Floats:
        values = columns.Column(self.name).encode(series)
        absent = np.isnan(values)
        if (outside := (values < self.low) | (values > self.high)).any():
            self._refuse(float(values[outside][0]))
        features = np.empty((len(self.functions), len(values)))
        for row, function in zip(features, self.functions, strict=True):
            row[:] = function(values)
        if absent.any():
            features[:, absent] = np.array(_of_missing(self))[:, None]
        return features

    def of_value(self, value: Any) -> list[float]:
        if type(value) is not float:
            if value is None or value is pd.NA:
                return _of_missing(self)
            if type(value) is not int and not isinstance(value, Real | Decimal | np.bool_):
                raise ValueError(f"Field {self.name!r} must be a number, not {value!r}.")
            try:
                value = float(value)
            except OverflowError:
                self._refuse(math.inf)
        if not self.low <= value <= self.high:
            return _of_missing(self) if math.isnan(value) else self._refuse(value)
        return [function.at(value) for function in self.functions]

    def _refuse(self, value: float) -> NoReturn:
        raise ValueError(
            f"Field {self.name!r} holds {value}, but the saved model takes only values from "
            f"{self.low:g} to {self.high:g}."
        )


@dataclass(frozen=True, eq=False)
class LabelColumn:
    name: Hashable
    table: Mapping[Any, list[float]]
    unseen: list[float] | None
    missing: list[float] | None
    """The features of any other label and of a missing one, or None where those are refused."""

    def of_series(self, series: "pd.Series[Any]") -> Floats:
        positions, labels = columns.distinct(series)
        if (positions < 0).any():
            labels.append(None)
        return np.array([self.of_value(label) for label in labels], dtype=np.float64)[positions].T

    def of_value(self, value: Any) -> list[float]:
        try:
            return self.table[value]
        except TypeError:
            raise ValueError(f"Field {self.name!r} must be a label, not {value!r}.") from None
        except KeyError:
            pass
        if pd.isna(value) is True:
            return _of_missing(self)
        if isinstance(value, str) not in self._is_text:
            raise ValueError(
                f"Field {self.name!r} holds {value!r} where the model knows labels such as "
                f"{next(iter(self.table), None)!r}. Give it the type that it had in training."
            )
        if self.unseen is None:
            raise ValueError(
                f"Field {self.name!r} holds {value!r}, which is not among the {len(self.table)} "
                "labels that the saved model takes."
            )
        return self.unseen

    @cached_property
    def _is_text(self) -> set[bool]:
        return {isinstance(label, str) for label in self.table} or {False, True}


Column = NumberColumn | LabelColumn


def _of_missing(column: Column) -> list[float]:
    if column.missing is None:
        raise ValueError(f"Field {column.name!r} is missing, which the model does not accept.")
    return column.missing


@dataclass(frozen=True, eq=False)
class PortableEncoder:
    """A `Replica.encode`. Each column gives its features in their order in `sources`."""

    columns: Mapping[int, Column]
    """By position. Those that the model drops unread are left out."""
    sources: tuple[int, ...]

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if not len(frame):
            return np.empty((len(self.sources), 0))
        parts = [column.of_series(frame.iloc[:, i]) for i, column in self.columns.items()]
        return np.vstack(parts)[self._order]

    def of_records(self, records: Sequence[Mapping[Any, Any]]) -> Floats:
        """The (features, rows) matrix of dicts from a column's name to its value."""
        features: list[float] = []
        for record in records:
            if not isinstance(record, Mapping):
                raise ValueError(f"A record must be a dict, not {type(record).__name__}.")
            for column in self.columns.values():
                if column.name not in record:
                    raise ValueError(f"The record lacks the field {column.name!r}.")
                features += column.of_value(record[column.name])
        matrix = np.array(features, dtype=np.float64).reshape(len(records), len(self.sources))
        return np.ascontiguousarray(matrix.T[self._order])

    @cached_property
    def _order(self) -> Any:
        """Each feature's place when they are listed column by column."""
        return np.argsort(np.argsort(self.sources, kind="stable"))
