"""Records, as JSON gives them, to a frame with a reference frame's dtypes."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe.core import columns
from shapframe.errors import FieldError, shown

Record = Mapping[Any, Any]
Records = pd.DataFrame | Record | Sequence[Record]
"""A frame, one record or a list of them."""


class _Field(NamedTuple):
    parse: Callable[[Any], Any]
    """One value that is not missing. Its ValueError says what the value must be."""
    array: Callable[[list[Any]], Any]
    """A column of parsed values, with None for the missing ones."""


class RecordReader:
    """Reads the named fields of records. A null is missing, and other fields are ignored.

    A field takes the dtype of its column in `example`, widened where that would lose a value, as
    with an unseen label or a fraction among integers. Without such a column, its values decide.
    `optional` fields may be absent.
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        example: pd.DataFrame | None = None,
        optional: Collection[Hashable] = (),
    ) -> None:
        known = {} if example is None else dict(example.items())
        self._fields = {name: _field(known[name]) if name in known else _ANY for name in names}
        self._names = pd.Index(list(self._fields), tupleize_cols=False)
        self._optional = frozenset(optional)
        self.label_fields = {n for n in names if n not in known or known[n].dtype.kind in "OU"}
        """The fields that may hold labels."""

    def __call__(self, given: Records) -> pd.DataFrame:
        """A row for each record. A frame passes as it is."""
        if isinstance(given, pd.DataFrame):
            return given
        records = as_list(given)
        arrays = {
            position: field.array(self._parsed(records, name))
            for position, (name, field) in enumerate(self._fields.items())
        }
        frame = pd.DataFrame(arrays, index=pd.RangeIndex(len(records)), copy=False)
        frame.columns = self._names.view()
        return frame

    def values(self, given: Record | Sequence[Record]) -> dict[Hashable, list[Any]]:
        """Each field's checked values, None where missing, without the cost of a frame."""
        records = as_list(given)
        return {name: self._parsed(records, name) for name in self._fields}

    def _parsed(self, records: Sequence[Record], name: Hashable) -> list[Any]:
        parse, values = self._fields[name].parse, []
        for position, record in enumerate(records):
            key = name if name in record else str(name)  # JSON's keys are text.
            if key not in record and name not in self._optional:
                text = f"Record {position} lacks the field {name!r}. Give null for a missing value."
                raise FieldError(text, name, position)
            value = record.get(key)
            try:
                values.append(None if _is_missing(value) else parse(value))
            except (ValueError, OverflowError) as error:
                need = error if isinstance(error, ValueError) else "a finite number"
                text = f"Field {name!r} of record {position} must be {need}, not {shown(value)}."
                raise FieldError(text, name, position) from None
        return values


def as_frame(given: Records) -> pd.DataFrame:
    """A frame as it is, or records in the dtypes that pandas infers."""
    return given if isinstance(given, pd.DataFrame) else pd.DataFrame(as_list(given))


def as_list(given: object) -> Sequence[Record]:
    """One record, or several, as a list."""
    if isinstance(given, Mapping):
        return [given]
    if columns.is_partitioned(given):
        columns.require_frame(given)
    if not isinstance(given, list | tuple):
        hint = " For one row, use df.iloc[[i]]." if isinstance(given, pd.Series) else ""
        raise TypeError(
            "The rows must be a pandas DataFrame, a dict or a list of dicts, not "
            f"{type(given).__name__}.{hint}"
        )
    for position, record in enumerate(given):
        if not isinstance(record, Mapping):
            text = f"Record {position} must be a dict of fields, not {shown(record)}."
            raise FieldError(text, None, position)
    return given


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or value is pd.NA or value is pd.NaT


def _field(values: "pd.Series[Any]") -> _Field:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = {label: code for code, label in enumerate(dtype.categories.tolist())}
        parse = _field(pd.Series(dtype.categories)).parse
        return _Field(partial(_category, codes, parse), partial(_categories, dtype, codes))
    if dtype.kind == "O":
        held = pd.api.types.infer_dtype(values, skipna=True)
        parse = _PARSE_OBJECTS.get("string" if isinstance(dtype, pd.StringDtype) else held, _scalar)
        return _Field(parse, partial(_typed, dtype))
    if dtype.kind == "M":
        zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
        return _Field(partial(_time, zone), partial(_typed, dtype))
    if dtype.kind == "f" and dtype.itemsize < 8:  # type: ignore[union-attr]
        narrow = getattr(dtype, "numpy_dtype", dtype)
        return _Field(partial(_rounded, narrow), partial(_numbers, dtype))
    if dtype.kind in "biuf":
        return _Field(_boolean if dtype.kind == "b" else _number, partial(_numbers, dtype))
    return _Field({"m": _duration, "U": _text}.get(dtype.kind, _scalar), partial(_typed, dtype))


def _number(value: Any) -> int | float:
    if not isinstance(value, float | int | Real | Decimal | np.bool_):
        raise ValueError("a number")
    if not math.isfinite(value):
        raise ValueError("a finite number")
    return int(value) if isinstance(value, int | Integral) else float(value)


def _rounded(dtype: Any, value: Any) -> float:
    """The number as a column of narrow floats holds it."""
    return float(dtype.type(_number(value)))


def _boolean(value: Any) -> bool:
    if not isinstance(value, Real | np.bool_) or value not in (0, 1):
        raise ValueError("true or false")
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("text")
    return value


def _scalar(value: Any) -> Any:
    if not pd.api.types.is_scalar(value):
        raise ValueError("a single value")
    return value


def _time(zone: Any, value: Any) -> pd.Timestamp:
    """A time without a zone is in the column's. A column without one is in UTC."""
    try:
        is_iso = isinstance(value, str) and value[:1].isdigit()
        if not is_iso and not isinstance(value, date | np.datetime64):
            raise ValueError
        time = pd.Timestamp(pd.to_datetime(value, format="ISO8601") if is_iso else value)
        return time.tz_convert(zone) if time.tz else time.tz_localize(zone)
    except ValueError:
        raise ValueError("an unambiguous ISO 8601 time, such as '2024-01-31T09:30:00'") from None


def _date(value: Any) -> date:
    return _time(None, value).date()


def _duration(value: Any) -> pd.Timedelta:
    try:
        if not isinstance(value, timedelta | np.timedelta64) and "P" not in _text(value)[:2]:
            raise ValueError
        return pd.Timedelta(value)
    except ValueError:
        raise ValueError("an ISO 8601 duration, such as 'P1DT12H'") from None


def _category(codes: Mapping[Any, int], parse: Callable[[Any], Any], value: Any) -> Any:
    return value if isinstance(value, Hashable) and value in codes else parse(value)


def _categories(dtype: pd.CategoricalDtype, codes: Mapping[Any, int], labels: list[Any]) -> Any:
    if unseen := [label for label in labels if label is not None and label not in codes]:
        codes = {label: code for code, label in enumerate(dict.fromkeys([*codes, *unseen]))}
        dtype = pd.CategoricalDtype(list(codes), dtype.ordered)
    positions = np.array([codes.get(label, -1) for label in labels], np.int64)
    return pd.Categorical.from_codes(positions, dtype=dtype, validate=False)


def _numbers(dtype: Any, values: list[Any]) -> Any:
    nullable = not isinstance(dtype, np.dtype)
    if dtype.kind != "f" and not _fit(dtype, values, nullable):
        dtype = "Float64" if nullable else np.float64
    return pd.array(values, dtype=dtype) if nullable else np.array(values, dtype)


def _fit(dtype: Any, values: list[Any], nullable: bool) -> bool:
    """Whether a dtype of integers or booleans holds all the values as they are."""
    limits = None if dtype.kind == "b" else np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return all(
        nullable if n is None else limits is None or (n % 1 == 0 and limits.min <= n <= limits.max)
        for n in values
    )


def _typed(dtype: Any, values: list[Any]) -> Any:
    """Without a dtype, the values decide. Objects go in a Series, or the frame would infer one."""
    if dtype is None or pd.api.types.is_object_dtype(dtype):
        return pd.Series([np.nan if value is None else value for value in values], dtype=dtype)
    return pd.array(values, dtype=dtype)


_ANY = _Field(_scalar, partial(_typed, None))
_PARSE_OBJECTS: dict[str, Callable[[Any], Any]] = {
    "string": _text,
    "boolean": _boolean,
    "date": _date,
    "datetime": partial(_time, None),
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), _number),
}
