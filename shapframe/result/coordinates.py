"""Labels as xarray's coordinates and back, and arrays that hold their parts as they are given."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Ints, Variable

RESERVED = frozenset(
    {"sample", "feature", "method", "output", "partner", "reference", "base", "prediction"}
    | {"stderr", "converged", "scale", "link", "unit", "algorithm", "explainer", "value"}
    | {"conditioner", "background_size", "background_fingerprint", "seed", "stored_as"}
    | {"reference_weight", "fold", "higher_is_worse", "link_parameters"}
)
"""Names that a level of a MultiIndex cannot take as a coordinate."""


def label_index(labels: Iterable[Hashable]) -> "pd.Index[Any]":
    """Names as an index in which tuples stay whole and mixed types stay as they are."""
    labels = list(labels)
    infer_dtype = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
    return pd.Index(labels, dtype=None if infer_dtype else object, tupleize_cols=False)


def axis_coordinates(index: "pd.Index[Any]", dim: str = "sample") -> xr.Coordinates:
    """The coordinates of an axis of rows. xarray renames an index, so its names go in attrs."""
    if isinstance(index, pd.MultiIndex):
        names = [
            name if dim == "sample" and _usable(name, index.names) else f"{dim}_level_{level}"
            for level, name in enumerate(index.names)
        ]
        coordinates = xr.Coordinates.from_pandas_multiindex(index.set_names(names), dim)
    else:
        coordinates = xr.Coordinates({dim: index.rename(dim)})
    if any(name is not None for name in index.names):
        coordinates.variables[dim].attrs["names"] = json.dumps(list(index.names), default=str)
    return coordinates


def _usable(name: Hashable, names: Iterable[Hashable]) -> bool:
    if not isinstance(name, str) or name.startswith(("label_", "part_", "sample_level_")):
        return False
    return name not in RESERVED and list(names).count(name) == 1


def row_index(phi: xr.DataArray, dim: str = "sample") -> "pd.Index[Any]":
    """The row labels as the explained frame had them."""
    index = phi.get_index(dim)
    names = json.loads(phi[dim].attrs.get("names", "[]"))
    if len(names) == index.nlevels:
        return index.set_names([tuple(name) if isinstance(name, list) else name for name in names])
    own = [n if isinstance(n, str) and not n.startswith(dim) else None for n in index.names]
    return index.set_names(own)


def repeated_rows(phi: xr.DataArray) -> Ints | None:
    """A number for each sample, shared by the explanations of one row. None if no row repeats.

    Repeated cross-validation explains a row in several folds. Rows that merely share a label are
    different rows: `row` tells them apart, and so does their being in one fold.
    """
    if "fold" not in phi.coords or phi["fold"].dims != ("sample",):
        return None
    labels = phi.get_index("sample").to_flat_index().factorize(use_na_sentinel=False)[0]
    keys = pd.DataFrame({"label": labels, "row": phi["row"].values if "row" in phi.coords else 0})
    if keys.assign(fold=phi["fold"].values).duplicated().any():
        return None
    numbers = keys.groupby(["label", "row"], sort=False, dropna=False).ngroup()
    return None if numbers.is_unique else numbers.to_numpy()


def unconverted_variable(
    dims: Sequence[Hashable], data: Any, attrs: Mapping[Any, Any] | None = None
) -> Variable:
    """A Variable whose objects stay as they are.

    xarray passes an object array through pandas, which would turn dates into datetime64 and None
    into NaN, and takes a tenth of a millisecond for each column of a one-row result. Its private
    `fastpath` does neither, and a test pins it.
    """
    if not isinstance(data, np.ndarray) or data.dtype != object:
        return xr.Variable(dims, data, attrs)
    return xr.Variable(dims, data.copy(), attrs, fastpath=True)


def uncopied_array(
    values: Variable,
    coordinates: Mapping[Hashable, Variable],
    indexes: Mapping[Hashable, xr.Index],
    name: Hashable,
) -> xr.DataArray:
    """A DataArray that shares the memory of its consistent parts.

    `xr.DataArray` would copy every coordinate, and so expand a broadcast `stderr`, and
    `xr.Dataset` takes time to align them. Picking a variable out of `xr.Coordinates` does neither.
    """
    key = object()  # Unlike `name`, it cannot be that of a coordinate.
    array = xr.Coordinates({**coordinates, key: values}, indexes)[key]
    del array.coords[key]
    array.name = name
    return array


def construct(
    values: Variable,
    indexed: Sequence[xr.Coordinates],
    unindexed: dict[Hashable, Variable],
    attrs: dict[str, Any],
) -> xr.DataArray:
    """A result from its values, its axes and its other coordinates, none of which is copied."""
    variables = {name: variable for axis in indexed for name, variable in axis.variables.items()}
    variables = {name: variables[name] for name in variables if name not in unindexed}
    indexes = {name: index for axis in indexed for name, index in axis.xindexes.items()}
    values.attrs = attrs
    return uncopied_array(values, variables | unindexed, indexes, "phi")
