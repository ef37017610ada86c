"""A result as a Dataset of plain arrays, with a manifest that says how to restore it."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.coding.strings import create_vlen_dtype
from xarray.indexes import PandasIndex

from shapframe._types import Variable
from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json
from shapframe.core.files.formats import RESULT, checksum
from shapframe.result.coordinates import unconverted_variable, uncopied_array
from shapframe.runtime.threads import spans

_VALUES = "phi"
_PUBLIC_ATTRS = ("version", "model", "n_classes")
"""Attributes that are repeated outside the manifest, for other readers."""
_PORTABLE = re.compile(r"[A-Za-z][A-Za-z0-9_%@~.-]{0,120}(?<!\.)")
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_TEXT = create_vlen_dtype(str)
"""Tells xarray that objects are text. Otherwise it computes a lazy array to find out."""
_SLAB_VALUES = 1 << 20


def to_dataset(phi: xr.DataArray) -> xr.Dataset:
    """The Dataset that a file holds. Lazy variables stay lazy."""
    writer = _Writer(phi)
    values = writer.variable(_VALUES, phi.variable)
    coordinates = [writer.coordinate(name) for name in phi.coords]
    manifest = {
        "name": labels.to_json(phi.name),
        "values": values,
        "coordinates": coordinates,
        "stored": list(writer.stored),
    }
    data = writer.stored.pop(_VALUES)
    public = [key for key in _PUBLIC_ATTRS if type(phi.attrs.get(key)) in (str, int)]
    data.attrs |= {key: phi.attrs[key] for key in public}
    attrs = RESULT.header() | {"manifest": json.dumps(manifest, allow_nan=False)}
    return xr.Dataset({_VALUES: data}, xr.Coordinates(writer.stored, indexes={}), attrs)


def stored_names(attrs: Mapping[str, Any]) -> list[str]:
    """The names of the arrays in a file with these attributes."""
    return json.loads(attrs["manifest"])["stored"]


class _Writer:
    """Collects the plain variables. Each method returns an entry of the manifest."""

    def __init__(self, phi: xr.DataArray) -> None:
        self.phi = phi
        self.stored: dict[str, Variable] = {}
        self._taken = {_VALUES, "zarr.json"}
        names = dict.fromkeys([*phi.dims, *phi.coords])
        self._names = {name: self._unique_name(name) for name in names}

    def _unique_name(self, preferred: Hashable) -> str:
        """A name that suits both formats and any file system, whether or not it heeds case."""
        is_portable = isinstance(preferred, str) and _PORTABLE.fullmatch(preferred)
        name = str(preferred) if is_portable else "coordinate"
        while name.lower() in self._taken:
            name += f"_{len(self._taken)}"
        self._taken.add(name.lower())
        return name

    def _store(self, name: str, dims: Any, plain: Any, dtype: Any = None) -> None:
        is_text = isinstance(plain, np.ndarray) and plain.dtype == object
        data = plain.view(_TEXT) if is_text else plain
        self.stored[name] = unconverted_variable(dims, data, _time_attrs(dtype, plain))

    def _dims(self, variable: Variable) -> tuple[str, ...]:
        return tuple(self._names[dim] for dim in variable.dims)

    def coordinate(self, name: Hashable) -> Json:
        variable, stored = self.phi.coords.variables[name], self._names[name]
        if name in self.phi.xindexes:
            entry = _dims_and_attrs(variable) | self._index(name, variable)
        elif name == "stderr" and _is_zero(variable):
            self._store(stored, (), np.zeros(()))
            entry = _dims_and_attrs(variable) | {"zeros": True}
        else:
            entry = self.variable(stored, variable)
        return entry | {"name": labels.to_json(name)}

    def variable(self, stored: str, variable: Variable) -> Json:
        if variable.chunks is not None:
            dtype = arrays.plain_dtype(variable.dtype)
            dtype = _TEXT if dtype.kind == "O" else dtype
            meta = np.empty((0,) * variable.ndim, dtype)
            plain = variable.data.map_blocks(arrays.to_plain, dtype=dtype, meta=meta)
            description = {"dtype": arrays.describe(variable.dtype)}
        elif isinstance(variable.dtype, np.dtype) or not variable.ndim:
            values = variable.values
            description, plain = {"dtype": arrays.describe(values.dtype)}, arrays.to_plain(values)
        else:
            description, plain = arrays.flatten(pd.Series(variable.data))
        self._store(stored, self._dims(variable), plain, variable.dtype)
        return _dims_and_attrs(variable) | description | {"stored": stored}

    def _index(self, name: Hashable, variable: Variable) -> Json:
        index, stored = self.phi.xindexes[name].to_pandas_index(), self._names[name]
        if not isinstance(index, pd.MultiIndex):
            description, plain = arrays.flatten(index)
            self._store(stored, self._dims(variable), plain, index.dtype)
            coordinate_dtype = variable.dtype.str if isinstance(variable.dtype, np.dtype) else None
            return {"index": description, "stored": stored, "shown_as": coordinate_dtype}
        if name in index.names:
            return {"level": True}
        used = index.remove_unused_levels()
        return {"levels": [self._level(used, i, variable) for i in range(used.nlevels)]}

    def _level(self, index: pd.MultiIndex, position: int, variable: Variable) -> Json:
        level, name = index.levels[position], index.names[position]
        stored = self._unique_name(f"{self._names[name]}_levels")
        codes = self._unique_name(f"{self._names[name]}_codes")
        description, plain = arrays.flatten(level)
        self._store(stored, (stored,), plain, level.dtype)
        self._store(codes, self._dims(variable), np.asarray(index.codes[position], np.int64))
        entry = {"name": labels.to_json(name), "index": description}
        return entry | {"stored": stored, "codes": codes}


def _dims_and_attrs(variable: Variable) -> Json:
    return {"dims": labels.to_json(variable.dims), "attrs": labels.to_json(dict(variable.attrs))}


def _time_attrs(dtype: Any, plain: Any) -> dict[str, str]:
    """The attributes of the CF conventions that tell other readers that these counts are times.

    Plain xarray fails on times that nanoseconds cannot hold, so any that may not fit get a note
    under another name.
    """
    if not isinstance(dtype, np.dtype | pd.DatetimeTZDtype) or dtype.kind not in "Mm":
        return {}
    unit = np.datetime_data(dtype)[0] if isinstance(dtype, np.dtype) else dtype.unit
    counts = _UNITS[unit] if dtype.kind == "m" else f"{_UNITS[unit]} since 1970-01-01"
    if dtype.kind == "M" and isinstance(plain, np.ndarray):
        years = plain.astype(f"M8[{unit}]").astype("M8[Y]")
        if not ((years < np.datetime64("1678")) | (years > np.datetime64("2261"))).any():
            return {"units": counts, "calendar": "proleptic_gregorian"}
    return {"counts": counts}


def _is_zero(variable: Variable) -> bool:
    """Whether it holds only zeros. One on disk is read in slabs, and a lazy one is not computed."""
    if variable.chunks is not None or variable.dtype != np.float64 or not variable.size:
        return False
    if not variable.ndim:
        return not variable.values
    step = max(1, _SLAB_VALUES * len(variable) // variable.size)
    return not any(variable[rows].values.any() for rows in spans(len(variable), step))


def from_dataset(dataset: xr.Dataset, lazy: bool) -> xr.DataArray:
    """Restore the result from a Dataset that was opened without decoding."""
    require_old_checksum(dataset, "manifest_checksum", [dataset.attrs["manifest"].encode()])
    manifest = json.loads(dataset.attrs["manifest"])
    if lost := [name for name in manifest["stored"] if name not in dataset.variables]:
        raise ValueError(f"it lacks the array {lost[0]!r}")
    values = _read_variable(dataset, manifest["values"], lazy)
    entries = {labels.from_json(entry["name"]): entry for entry in manifest["coordinates"]}
    values.attrs = labels.from_json(manifest["values"]["attrs"])
    variables: dict[Hashable, Variable] = {}
    indexes: dict[Hashable, xr.Index] = {}
    for name, entry in entries.items():
        stored: Any = dataset.variables.get(entry.get("stored"))
        if "index" in entry or "levels" in entry:
            axis = (_read_index if "index" in entry else _read_levels)(dataset, name, entry)
            variables |= axis.variables.items()
            indexes |= axis.xindexes.items()
        elif "zeros" in entry or (name == "stderr" and not lazy and _is_zero(stored)):
            variables[name] = _zeros(values, entry)
        elif "level" not in entry:
            variables[name] = _read_variable(dataset, entry, lazy)
    for name, entry in entries.items():
        variables[name].attrs = labels.from_json(entry["attrs"])
        if not variables[name].sizes.items() <= values.sizes.items():
            raise ValueError(f"the shape of {name!r} does not fit the values")
    coordinates = {name: variables[name] for name in entries}
    return uncopied_array(values, coordinates, indexes, labels.from_json(manifest["name"]))


def require_old_checksum(dataset: xr.Dataset, key: str, parts: Iterable[bytes]) -> None:
    """Test one of the partial checksums that a file of version 1 may have."""
    if key in dataset.attrs and dataset.attrs[key] != checksum(parts):
        raise ValueError(f"its content does not match its {key.replace('_', ' ')}")


def _zeros(values: Variable, entry: Json) -> Variable:
    dims = labels.from_json(entry["dims"])
    zeros = xr.Variable(dims, np.broadcast_to(0.0, [values.sizes[dim] for dim in dims]))
    if values.chunks is None or dims != values.dims:
        return zeros
    return xr.Variable(dims, np.zeros_like(values.data, dtype=np.float64))


def _read_variable(dataset: xr.Dataset, entry: Json, lazy: bool) -> Variable:
    stored, dims = dataset.variables[entry["stored"]], labels.from_json(entry["dims"])
    dtype = arrays.dtype_of(entry["dtype"])
    if not isinstance(dtype, np.dtype):
        return xr.Variable(dims, arrays.restore(entry, stored.values))
    if lazy and "sample" in dims and stored.size:
        chunked: Any = stored.to_base_variable().chunk(stored.encoding["preferred_chunks"]).data
        meta = np.empty((0,) * stored.ndim, dtype)
        restore = partial(arrays.from_plain, dtype=dtype)
        return xr.Variable(dims, chunked.map_blocks(restore, meta=meta))
    return unconverted_variable(dims, arrays.from_plain(np.asarray(stored.values), dtype))


def _read_labels(dataset: xr.Dataset, entry: Json) -> "pd.Index[Any]":
    return arrays.restore_index(entry["index"], dataset.variables[entry["stored"]].values)


def _read_index(dataset: xr.Dataset, name: Hashable, entry: Json) -> xr.Coordinates:
    (dim,) = labels.from_json(entry["dims"])
    coordinate_dtype = entry["shown_as"] and np.dtype(entry["shown_as"])
    index = PandasIndex(_read_labels(dataset, entry).rename(name), dim, coordinate_dtype)
    return xr.Coordinates(index.create_variables(), {name: index})


def _read_levels(dataset: xr.Dataset, name: Hashable, entry: Json) -> xr.Coordinates:
    levels: Any = [_read_labels(dataset, level) for level in entry["levels"]]
    codes: Any = [dataset.variables[level["codes"]].values for level in entry["levels"]]
    names = [labels.from_json(level["name"]) for level in entry["levels"]]
    return xr.Coordinates.from_pandas_multiindex(pd.MultiIndex(levels, codes, names=names), name)
