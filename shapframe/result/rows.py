"""Row labels as the `sample` coordinate, and back."""

import json
from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd
import xarray as xr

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
    generated = [not isinstance(name, str) or name.startswith(dim) for name in index.names]
    return index.set_names(
        [None if drop else n for n, drop in zip(index.names, generated, strict=True)]
    )
