"""An encoder that needs no model library: a table or a few functions for each column."""

import math
from bisect import bisect_left
from collections import Counter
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
from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json
from shapframe.errors import FieldError


class NotPortableError(ValueError):
    """A part of a model cannot be copied. The message is a noun phrase that names the part."""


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
    """A column of numbers, with a function for each of its features."""

    name: Hashable
    functions: tuple[Curve | Steps, ...]
    low: float
    high: float
    """The range that the model accepts."""
    missing: list[float] | None
    """The features of a missing value, or None if the model refuses one."""
    refused: tuple[float, ...] = ()
    """Single values within the range that the model refuses, such as 0 before a logarithm."""

    def of_series(self, series: "pd.Series[Any]") -> Floats:
        values = columns.Column(self.name).encode(series)
        absent = np.isnan(values)
        outside = (values < self.low) | (values > self.high)
        for value in self.refused:
            outside |= values == value
        if outside.any():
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
                raise FieldError(f"Field {self.name!r} must be a number, not {value!r}.", self.name)
            try:
                value = float(value)
            except OverflowError:
                self._refuse(math.inf)
        if not self.low <= value <= self.high or value in self.refused:
            return _of_missing(self) if math.isnan(value) else self._refuse(value)
        return [function.at(value) for function in self.functions]

    def _refuse(self, value: float) -> NoReturn:
        if value in self.refused:
            raise FieldError(
                f"Field {self.name!r} holds {value}, which the model does not accept.", self.name
            )
        raise FieldError(
            f"Field {self.name!r} holds {value}, but the saved model takes only values from "
            f"{self.low:g} to {self.high:g}.",
            self.name,
        )


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """A column of labels, with the features of each."""

    name: Hashable
    table: Mapping[Any, list[float]]
    unseen: list[float] | None
    missing: list[float] | None
    """The features of any other label and of a missing one, or None where those are refused."""

    def of_series(self, series: "pd.Series[Any]") -> Floats:
        positions, distinct = columns.distinct(series)
        if (positions < 0).any():
            distinct.append(None)
        return np.array([self.of_value(label) for label in distinct], dtype=np.float64)[positions].T

    def of_value(self, value: Any) -> list[float]:
        try:
            return self.table[value]
        except TypeError:
            raise FieldError(
                f"Field {self.name!r} must be a label, not {value!r}.", self.name
            ) from None
        except KeyError:
            pass
        if pd.isna(value) is True:
            return _of_missing(self)
        if isinstance(value, str) not in self._is_text:
            raise FieldError(
                f"Field {self.name!r} holds {value!r} where the model knows labels such as "
                f"{next(iter(self.table), None)!r}. Give it the type that it had in training.",
                self.name,
            )
        if self.unseen is None:
            raise FieldError(
                f"Field {self.name!r} holds {value!r}, which is not among the {len(self.table)} "
                "labels that the saved model takes. If the original model takes it, save that "
                "again with the label in background=, or among the column's categories.",
                self.name,
            )
        return self.unseen

    @cached_property
    def _is_text(self) -> set[bool]:
        return {isinstance(label, str) for label in self.table} or {False, True}


Column = NumberColumn | LabelColumn


def _of_missing(column: Column) -> list[float]:
    if column.missing is None:
        raise FieldError(
            f"Field {column.name!r} is missing, which the model does not accept.", column.name
        )
    return column.missing


@dataclass(frozen=True, eq=False)
class PortableEncoder:
    """Turns a frame into a replica's features. Each column gives its own in their order."""

    columns: Mapping[int, Column]
    """The columns by position. Those that the model drops unread are left out."""
    sources: tuple[int, ...]
    """For each feature, the position of its column."""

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
                    raise FieldError(f"The record lacks the field {column.name!r}.", column.name)
                features += column.of_value(record[column.name])
        matrix = np.array(features, dtype=np.float64).reshape(len(records), len(self.sources))
        return np.ascontiguousarray(matrix.T[self._order])

    @cached_property
    def _order(self) -> Any:
        """Each feature's place when they are listed column by column."""
        return np.argsort(np.argsort(self.sources, kind="stable"))


def to_json(encoder: PortableEncoder) -> Json:
    entries = [{"position": i} | _write_column(c) for i, c in encoder.columns.items()]
    return {"sources": list(encoder.sources), "columns": entries}


def from_json(document: Json, names: Sequence[Hashable]) -> PortableEncoder:
    sources = arrays.from_list(document["sources"], np.int64).tolist()
    positions = [entry["position"] for entry in document["columns"]]
    if positions != sorted(set(positions) & set(range(len(names)))) or {*sources} - {*positions}:
        raise ValueError("a feature's column is out of range")
    widths = Counter(sources)
    copies = {
        position: _read_column(entry, names[position], widths[position])
        for position, entry in zip(positions, document["columns"], strict=True)
    }
    return PortableEncoder(copies, tuple(sources))


def _write(numbers: Any) -> list[Any] | None:
    return None if numbers is None else arrays.to_list(np.array(numbers, dtype=np.float64))


def _read(document: Any, count: int) -> list[float]:
    if len(document) != count:
        raise ValueError(f"an encoder has {len(document)} numbers where it needs {count}")
    return arrays.from_list(document, np.float64).tolist()


def _write_column(column: Column) -> Json:
    if isinstance(column, LabelColumn):
        table = [[labels.to_json(label), _write(row)] for label, row in column.table.items()]
        return {"table": table, "unseen": _write(column.unseen), "missing": _write(column.missing)}
    return {
        "functions": list(map(_write_function, column.functions)),
        "range": _write([column.low, column.high]),
        "refused": _write(column.refused),
        "missing": _write(column.missing),
    }


def _read_column(document: Json, name: Hashable, width: int) -> Column:
    missing = None if document["missing"] is None else _read(document["missing"], width)
    if "table" in document:
        table = {labels.from_json(label): _read(row, width) for label, row in document["table"]}
        unseen = None if document["unseen"] is None else _read(document["unseen"], width)
        return LabelColumn(name, table, unseen, missing)
    if len(functions := tuple(map(_read_function, document["functions"]))) != width:
        raise ValueError(f"column {name!r} has {len(functions)} functions for {width} features")
    low, high = _read(document["range"], 2)
    refused = arrays.from_list(document.get("refused", []), np.float64).tolist()
    return NumberColumn(name, functions, low, high, missing, tuple(refused))


def _write_function(function: Curve | Steps) -> Json:
    if isinstance(function, Steps):
        return {"edges": _write(function.edges), "heights": _write(function.heights)}
    return {
        "transform": function.transform,
        "power": function.power,
        "line": _write([function.slope, function.shift]),
        "clip": _write([function.low, function.high]),
        "exceptions": [_write(pair) for pair in function.exceptions.items()],
    }


def _read_function(document: Json) -> Curve | Steps:
    if "edges" in document:
        edges = arrays.from_list(document["edges"], np.float64)
        if not (edges[1:] > edges[:-1]).all():
            raise ValueError("the edges of a step function are out of order")
        return Steps(edges, np.array(_read(document["heights"], len(edges) + 1)))
    if document["transform"] not in TRANSFORMS:
        raise ValueError(f"there is no transform {document['transform']!r}")
    (slope, shift), (low, high) = _read(document["line"], 2), _read(document["clip"], 2)
    pairs = [_read(pair, 2) for pair in document["exceptions"]]
    exceptions, power = {pair[0]: pair[1] for pair in pairs}, float(document["power"])
    return Curve(document["transform"], slope, shift, low, high, exceptions, power)
