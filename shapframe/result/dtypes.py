"""One column of any dtype as a coordinate with attributes, and back."""

import json
import re
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Variable
from shapframe.core import columns
from shapframe.core.files.labels import zone_name
from shapframe.result.construction import unconverted_variable

NUMBER, BOOLEAN, DURATION = "number", "boolean", "duration"
"""The kinds of feature whose values are in `value`."""


def dtype_kind(dtype: Any) -> str:
    return {"b": BOOLEAN, "m": DURATION}.get(dtype.kind, NUMBER)


def number_kind(numbers: "pd.Series[Any]") -> str:
    is_boolean = numbers.dtype == object and pd.api.types.infer_dtype(numbers) == "boolean"
    return BOOLEAN if is_boolean else dtype_kind(numbers.dtype)


def to_variable(values: "pd.Series[Any]") -> Variable:
    kind = columns.kind_of(values)
    if kind == "number":
        attrs = {} if number_kind(values) == NUMBER else {"kind": number_kind(values)}
        return xr.Variable("sample", columns.numbers(values).copy(), attrs)
    if kind == "time":
        zone = getattr(values.dtype, "tz", None)
        times = pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None)
        attrs = {"zone": _zone_text(zone)} if zone else {}
        return xr.Variable("sample", times.to_numpy(copy=True), attrs)
    positions, labels = columns.distinct(values)
    row_labels = np.fromiter([*labels, np.nan], dtype=object)[positions]
    ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    attrs = {"order": json.dumps(list(map(str, values.cat.categories)))} if ordered else {}
    return unconverted_variable(("sample",), row_labels, attrs)


def from_entries(entries: Any, attrs: dict[Any, Any]) -> "pd.Series[Any]":
    values = pd.Series(entries, copy=True)
    if "kind" in attrs:
        return typed(values, attrs["kind"])
    if "zone" in attrs:
        return values.dt.tz_localize("UTC").dt.tz_convert(_zone(attrs["zone"]))
    if "order" in attrs:
        rank = {text: i for i, text in enumerate(json.loads(attrs["order"]))}
        levels = sorted(values.dropna().unique(), key=lambda label: rank.get(str(label), len(rank)))
        return values.astype(pd.CategoricalDtype(levels, ordered=True))
    return values


def typed(numbers: "pd.Series[Any]", kind: str) -> "pd.Series[Any]":
    if kind == DURATION:
        return pd.Series(np.round(numbers.to_numpy() * 1e6).astype("m8[us]"))
    if kind == BOOLEAN and numbers.dropna().isin([0, 1]).all():
        return numbers.astype("boolean")
    return numbers


def _zone_text(zone: tzinfo) -> str:
    with suppress(TypeError):
        return zone_name(zone)
    return str(zone)


def _zone(text: str) -> str | tzinfo:
    """A zone by its name, or by what dateutil and pytz print for one that has none."""
    if offset := re.fullmatch(r"tzoffset\(.*, (-?\d+)\)", text):
        return timezone(timedelta(seconds=int(offset[1])))
    if offset := re.fullmatch(r"pytz.FixedOffset\((-?\d+)\)", text):
        return timezone(timedelta(minutes=int(offset[1])))
    if file := re.fullmatch(r"tz(?:file|win)\('(?:.*zoneinfo/)?(.+)'\)", text):
        return f"dateutil/{file[1]}"
    return "UTC" if text == "tzutc()" else text


def as_stored(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column as it would come back from a result, so that the verbs meet few dtypes."""
    variable = to_variable(values)
    return from_entries(variable.values, variable.attrs)


def as_numbers(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Booleans as 0 and 1, and durations as seconds. Other values stay as they are."""
    if dtype_kind(values.dtype) == NUMBER or columns.kind_of(values) != "number":
        return values
    return pd.Series(columns.numbers(values), values.index, name=values.name)
