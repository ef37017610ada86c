"""Frames to arrays and back: names, dtypes and categories.

Matrices are feature-major, (columns, rows), and float64. A missing value is NaN, a label is its
position among the levels, and a time is seconds since 1970 in UTC.
"""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from shapframe._types import Bools, Floats, Ints
from shapframe.errors import NotFoundError, listing

Kind = Literal["number", "time", "label"]

CHECKED_ROWS = 1000
"""A check of a longer frame reads so many of its rows."""

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIMES = {"datetime", "datetime64", "date"}
_PARTITIONED = {
    "Dask": ("dask.dataframe", "ddf.compute(), or take a part with ddf.sample(frac=…).compute()"),
    "Spark": ("pyspark.sql", "df.toPandas(), or take a part with df.sample(…).toPandas()"),
}
"""For each library: the module of its DataFrame, and how to bring one into memory."""


@dataclass(frozen=True)
class Column:
    """How a model reads one column."""

    name: Hashable
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()
    """A label column's known labels, in the order of their codes."""

    @classmethod
    def learn(cls, values: "pd.Series[Any]") -> "Column":
        """Describe a training column. Its levels do not depend on its dtype or row order."""
        kind = kind_of(values)
        if kind != "label":
            return cls(values.name, kind)
        return cls(values.name, kind, tuple(sorted_labels(values.dropna().unique().tolist())))

    def encode(self, values: "pd.Series[Any]") -> Floats:
        """The column as floats. A label that is not among the levels counts as missing."""
        if self.kind == "label":
            positions, labels = distinct(values)
            known = {level: code for code, level in enumerate(self.levels)}
            if unseen := [label for label in labels if label not in known]:
                _require_like_labels(values.name, unseen, self.levels)
            return np.array([*(known.get(label, np.nan) for label in labels), np.nan])[positions]
        if (kind_of(values) == "time") != (self.kind == "time") and values.notna().any():
            raise ValueError(
                f"The model knows column {self.name!r} as a {self.kind}, but it holds "
                f"{values.dropna().iloc[0]!r}. Convert it with "
                f"pd.to_{'datetime' if self.kind == 'time' else 'numeric'}."
            )
        return numbers(values)


def kind_of(values: "pd.Series[Any]") -> Kind:
    """Whether a column holds numbers (booleans and durations too), times or labels."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "label"
    if dtype.kind in "biufm":
        return "number"
    if dtype == np.dtype(object):
        inferred = infer_dtype(values, skipna=True)
        return "number" if inferred in _NUMBERS else "time" if inferred in _TIMES else "label"
    if dtype.kind == "M":
        return "time"
    return "number" if pd.api.types.is_numeric_dtype(dtype) else "label"


def holds_times(values: "pd.Series[Any]") -> bool:
    """Whether a column holds times or durations."""
    return kind_of(values) == "time" or values.dtype.kind == "m"


def ordered_labels(values: "pd.Series[Any]") -> list[Any]:
    """A categorical's categories, or else the column's distinct values in their natural order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.dtype.categories.tolist()
    return sorted_labels(distinct(values)[1])


def sorted_labels(labels: Iterable[Any]) -> list[Any]:
    """Labels in their natural order, or by their text where they have none."""
    labels = list(labels)
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=str)


def numbers(values: "pd.Series[Any]") -> Floats:
    """A column of numbers or times as floats. Text is refused. The array may be a view."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values.values, dtype=np.float64)
    if kind_of(values) == "label":
        values = values.astype(object)
    kind = kind_of(values)
    if values.isna().all():
        return np.full(len(values), np.nan)
    if kind == "label":
        text = next((v for v in values.dropna() if isinstance(v, str)), values.dropna().iloc[0])
        raise ValueError(
            f"Column {values.name!r} must be numeric, but it holds {text!r}. Convert it with "
            "pd.to_numeric; errors='coerce' turns text into missing values."
        )
    if kind == "time":
        return _seconds(pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None))
    if values.dtype.kind == "m":
        return _seconds(pd.TimedeltaIndex(values))
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def only_numpy_numbers(dtypes: Iterable[object]) -> bool:
    """Whether all are NumPy's own floats, integers or booleans, which need no converting."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def number_matrix(frame: pd.DataFrame) -> Floats:
    """Every column, by `numbers`, as a new (columns, rows) matrix."""
    matrix = np.empty(frame.shape[::-1])
    dtypes = set(frame.dtypes.tolist())
    # Visiting a column costs as much as copying thousands of values, so do without where we can.
    if only_numpy_numbers(dtypes) and (len(dtypes) == 1 or len(frame) < 5000):
        matrix[:] = frame.to_numpy(dtype=None if len(dtypes) == 1 else np.float64).T
    else:
        for row, (_, values) in zip(matrix, frame.items(), strict=True):
            row[:] = numbers(values)
    return matrix


def fits_float32(matrix: Floats) -> Bools:
    """Mark the features, along the last axis, that float32 holds without loss."""
    with np.errstate(over="ignore"):
        return np.asarray(((matrix.astype(np.float32) == matrix) | np.isnan(matrix)).all(axis=-1))


def _seconds(times: pd.DatetimeIndex | pd.TimedeltaIndex) -> Floats:
    """Seconds, through one unit so that the frame's own unit cannot change the rounding."""
    microseconds = times.as_unit("us").to_numpy().view(np.int64)
    return np.where(times.isna(), np.nan, microseconds / 1e6)


def distinct(values: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    """Each row's position among the column's distinct values (-1 if missing), and those values."""
    if len(values) == 1:  # Far quicker than hashing.
        label = values.array[0]
        if isinstance(label, str):
            return np.zeros(1, np.int64), [label]
        if values.hasnans:
            return np.full(1, -1), []
    try:
        positions, uniques = pd.factorize(values)
    except TypeError:  # Cells such as lists or embeddings: each counts as a value of its own.
        return np.arange(len(values)), values.tolist()
    return positions, uniques.tolist()


def codes(values: "pd.Series[Any]", levels: Sequence[Any]) -> Floats:
    """Each label's position in `levels`, or NaN where it is missing or new."""
    known = {level: code for code, level in enumerate(levels)}
    positions, labels = distinct(values)
    return np.array([*(known.get(label, np.nan) for label in labels), np.nan])[positions]


def _require_like_labels(name: Hashable, labels: list[Any], levels: Sequence[Any]) -> None:
    """Refuse 7 where the model knows "7", and the reverse: every label would count as unseen."""
    is_text = {isinstance(level, str) for level in levels}
    if len(is_text) != 1:
        return
    by_text = {str(level): level for level in levels}
    for label in labels:
        text = f"{label:.0f}" if isinstance(label, float) and label.is_integer() else str(label)
        if isinstance(label, str) not in is_text and text in by_text:
            raise ValueError(
                f"Column {name!r} holds {label!r} where the model knows {by_text[text]!r}. "
                "Give the column the type that it had in training."
            )


def encode(frame: pd.DataFrame, columns: Sequence[Column]) -> Floats:
    """The named columns as a new (columns, rows) matrix."""
    selected = select(frame, [column.name for column in columns])
    matrix = np.empty((len(columns), len(frame)))
    for row, column, (_, values) in zip(matrix, columns, selected.items(), strict=True):
        row[:] = column.encode(values)
    return matrix


def name_list(names: Hashable | Iterable[Hashable]) -> list[Hashable]:
    """One name, or several, as a list."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        return [names]
    return list(names)


def repeated(names: Iterable[Hashable]) -> list[Hashable]:
    """The names that occur more than once."""
    return [name for name, count in Counter(names).items() if count > 1]


def evenly_spaced(frame: pd.DataFrame, most: int = CHECKED_ROWS) -> pd.DataFrame:
    """All the rows, or so many from the first to the last."""
    return frame if len(frame) <= most else frame.iloc[even_positions(len(frame), most)]


def even_positions(n_rows: int, count: int) -> Ints:
    return np.linspace(0, n_rows - 1, count).round().astype(np.int64)


def partitioned_by(frame: object) -> str | None:
    """The library of a Dask or Spark DataFrame. Neither is imported to find out."""
    for library, (module, _) in _PARTITIONED.items():
        if isinstance(frame, getattr(sys.modules.get(module), "DataFrame", ())):
            return library
    return None


def is_partitioned(frame: object) -> bool:
    """Whether it is a frame whose rows are not in memory, but come in partitions."""
    return partitioned_by(frame) is not None


def require_frame(frame: object, role: str = "frame") -> None:
    """Refuse anything but a DataFrame, with the way to make one."""
    if not isinstance(frame, pd.DataFrame) and (library := partitioned_by(frame)):
        raise TypeError(
            f"The {role} must be a pandas DataFrame here, not a {library} one. "
            f"Use {_PARTITIONED[library][1]}."
        )
    if not isinstance(frame, pd.DataFrame):
        hint = " For one row, use df.iloc[[i]]." if isinstance(frame, pd.Series) else ""
        raise TypeError(f"The {role} must be a pandas DataFrame, not {type(frame).__name__}.{hint}")


def select(frame: pd.DataFrame, names: Sequence[Hashable], role: str = "frame") -> pd.DataFrame:
    """The named columns, in that order. Names every column that is missing or ambiguous."""
    require_frame(frame, role)
    present: list[Any] = frame.columns.tolist()
    position = {name: i for i, name in enumerate(present)}
    if present == list(names) and len(position) == len(present):
        return frame
    if missing := [name for name in names if name not in position]:
        raise NotFoundError(
            f"The {role} lacks the column{'s' * (len(missing) > 1)} {listing(missing)}. Columns "
            f"match by name; it has {listing(present, 30)}."
        )
    if len(position) < len(present) and (repeats := [n for n in repeated(present) if n in names]):
        raise ValueError(
            f"The {role} has duplicate column names: {listing(repeats)}. Rename or drop the copies."
        )
    return frame.take([position[name] for name in names], axis=1)
