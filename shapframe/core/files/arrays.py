"""Columns, indexes and frames of any dtype as plain arrays, each with a description in JSON.

A plain array holds booleans, integers, floats or text. Times are counts of their unit, in UTC.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset

from shapframe.core.files import labels

Json = dict[str, Any]


def plain_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which a file holds values of a NumPy dtype. Object stands for text."""
    if dtype.kind in "Mm":
        return np.dtype(np.int64)
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return np.promote_types(dtype, np.float32)
    return dtype if dtype.kind in "biu" else np.dtype(object)


def to_plain(values: NDArray[Any]) -> NDArray[Any]:
    """Convert a NumPy array of any shape to a plain one."""
    plain = plain_dtype(values.dtype)
    return labels.to_texts(values) if plain.kind == "O" else values.astype(plain, copy=False)


def from_plain(plain: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    values = labels.from_texts(plain) if plain.dtype.kind in "OUT" else plain
    return values.astype(dtype, copy=False)


def flatten(values: "pd.Index[Any] | pd.Series[Any]") -> tuple[Json, NDArray[Any]]:
    """The description and the plain array of a column, or of an index with one level."""
    dtype: Any = values.dtype
    description: Json = {"dtype": describe(dtype)}
    if isinstance(values, pd.RangeIndex):
        description["range"] = [values.start, values.stop, values.step]
    if isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex) and values.freqstr:
        with suppress(ValueError):  # An offset with options of its own has no name.
            if to_offset(values.freqstr) == values.freq:
                description["freq"] = values.freqstr
    return description, to_plain(_as_numpy(values))


def _as_numpy(values: "pd.Index[Any] | pd.Series[Any]") -> NDArray[Any]:
    dtype: Any = values.dtype
    if isinstance(dtype, np.dtype):
        return values.to_numpy()
    if isinstance(dtype, pd.DatetimeTZDtype):
        return values.to_numpy(dtype=f"M8[{dtype.unit}]")
    if isinstance(dtype, pd.CategoricalDtype):
        categories = np.fromiter([*dtype.categories, np.nan], dtype=object)
        return categories[pd.Categorical(values).codes]
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype") and not values.hasnans:
        return values.to_numpy(dtype=dtype.numpy_dtype)
    return np.fromiter(values.array, dtype=object)


def restore(description: Json, plain: NDArray[Any]) -> Any:
    """The NumPy or pandas array from which `flatten` made this description and plain array."""
    dtype = dtype_of(description["dtype"])
    if isinstance(dtype, np.dtype):
        return from_plain(plain, dtype)
    if isinstance(dtype, pd.DatetimeTZDtype):
        times = pd.DatetimeIndex(plain.astype(f"M8[{dtype.unit}]"))
        return times.tz_localize("UTC").tz_convert(dtype.tz).array
    values = plain if plain.dtype.kind in "biuf" else labels.from_texts(plain)
    if isinstance(dtype, pd.CategoricalDtype):
        code = {label: i for i, label in enumerate(dtype.categories)} | {np.nan: -1}
        return pd.Categorical.from_codes([code[label] for label in values], dtype=dtype)
    return pd.array(values, dtype=dtype)


def restore_index(description: Json, plain: NDArray[Any]) -> "pd.Index[Any]":
    if "range" in description:
        return pd.RangeIndex(*description["range"])
    values = restore(description, plain)
    index = pd.Index(values, dtype=values.dtype, tupleize_cols=False)
    return type(index)(index, freq=description["freq"]) if "freq" in description else index


def to_json(values: "pd.Index[Any] | pd.Series[Any]") -> Json:
    """A column or an index as JSON, with its values and dtype but without its names."""
    if isinstance(values, pd.MultiIndex):
        used = values.remove_unused_levels()
        codes = [np.asarray(level_codes).tolist() for level_codes in used.codes]
        return {"levels": [to_json(level) for level in used.levels], "codes": codes}
    description, plain = flatten(values)
    return description | {"plain": plain.dtype.name, "values": to_list(plain)}


def column_from_json(document: Json) -> "pd.Series[Any]":
    values = restore(document, from_list(document["values"], document["plain"]))
    return pd.Series(values, dtype=values.dtype)


def index_from_json(document: Json) -> "pd.Index[Any]":
    if "levels" in document:
        levels: Any = [index_from_json(level) for level in document["levels"]]
        return pd.MultiIndex(levels, document["codes"])
    return restore_index(document, from_list(document["values"], document["plain"]))


def frame_to_json(frame: pd.DataFrame) -> Json:
    """A DataFrame with its dtypes, its index and the names of both axes."""
    axes = {
        key: to_json(axis) | {"names": list(map(labels.to_json, axis.names))}
        for key, axis in (("index", frame.index), ("columns", frame.columns))
    }
    return axes | {"data": [to_json(values) for _, values in frame.items()]}


def frame_from_json(document: Json) -> pd.DataFrame:
    index, names = (
        index_from_json(axis).set_names(list(map(labels.from_json, axis["names"])))
        for axis in (document["index"], document["columns"])
    )
    data = list(map(column_from_json, document["data"]))
    if any(len(values) != len(index) for values in data):
        raise ValueError("the background's columns and index differ in length")
    return pd.concat(data, axis=1, ignore_index=True).set_axis(index).set_axis(names, axis=1)


_NOT_FINITE = ("nan", "inf", "-inf")
_JSON_TYPES: Json = {"b": [bool], "i": [int], "u": [int], "f": [int, float], "O": [str]}


def to_list(plain: NDArray[Any]) -> list[Any]:
    """A flat plain array as a list for strict JSON, in which NaN and infinity are text."""
    values: list[Any] = plain.tolist()
    if plain.dtype.kind == "f":
        for position in np.flatnonzero(~np.isfinite(plain)):
            values[position] = str(values[position])
    return values


def from_list(values: Any, dtype: Any) -> NDArray[Any]:
    """Undo `to_list`. An entry of another type is refused, where NumPy would convert it."""
    dtype = np.dtype(dtype)
    if not isinstance(values, list):
        raise ValueError(f"expected a list of {dtype}, not a {type(values).__name__}")
    if strange := set(map(type, values)).difference(_JSON_TYPES[dtype.kind]):
        for value in values:
            if type(value) in strange and not (dtype.kind == "f" and value in _NOT_FINITE):
                raise ValueError(f"a list of {dtype} holds {value!r}")
    if dtype.kind in "iu" and values:
        limits = np.iinfo(dtype)
        if min(values) < limits.min or max(values) > limits.max:
            raise ValueError(f"a list of {dtype} holds a number outside its range")
    return np.array(list(map(float, values)) if dtype.kind == "f" else values, dtype=dtype)


def describe(dtype: Any) -> Json:
    """A NumPy or pandas dtype as JSON."""
    match dtype:
        case np.dtype():
            return {"numpy": dtype.str}
        case pd.CategoricalDtype():
            return {"categories": to_json(dtype.categories), "ordered": bool(dtype.ordered)}
        case pd.DatetimeTZDtype():
            return {"zone": labels.zone_name(dtype.tz), "unit": dtype.unit}
        case pd.IntervalDtype():
            return {"interval": describe(dtype.subtype), "closed": dtype.closed}
        case pd.SparseDtype():
            return {"sparse": describe(dtype.subtype), "fill": labels.to_json(dtype.fill_value)}
        case pd.StringDtype():
            return {"string": dtype.storage, "missing": "NA" if dtype.na_value is pd.NA else "nan"}
        case pd.ArrowDtype():
            import pyarrow

            schema = pyarrow.schema({"": dtype.pyarrow_dtype})
            return {"arrow": schema.serialize().to_pybytes().hex()}
    return {"pandas": dtype.name}


def dtype_of(description: Json) -> Any:
    match description:
        case {"numpy": name}:
            return np.dtype(name)
        case {"categories": categories, "ordered": ordered}:
            return pd.CategoricalDtype(index_from_json(categories), ordered)
        case {"zone": zone, "unit": unit}:
            return pd.DatetimeTZDtype(unit, zone)
        case {"interval": subtype, "closed": closed}:
            return pd.IntervalDtype(dtype_of(subtype), closed)
        case {"sparse": subtype, "fill": fill}:
            return pd.SparseDtype(dtype_of(subtype), labels.from_json(fill))
        case {"string": storage, "missing": "NA"}:
            return pd.StringDtype(storage)
        case {"string": _, "missing": "nan"}:
            return pd.Series([""]).dtype  # "str" from pandas 3 on, and object before.
        case {"arrow": schema}:
            import pyarrow

            buffer = pyarrow.py_buffer(bytes.fromhex(schema))
            return pd.ArrowDtype(pyarrow.ipc.read_schema(buffer).types[0])
    return pd.api.types.pandas_dtype(description["pandas"])
