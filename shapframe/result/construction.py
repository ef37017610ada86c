"""xarray objects that hold their arrays as they are given."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from shapframe._types import Variable


def unconverted_variable(
    dims: Sequence[Hashable], data: Any, attrs: Mapping[Any, Any] | None = None
) -> Variable:
    """A Variable whose objects stay as they are.

    xarray passes an object array through pandas, which would turn dates into datetime64 and None
    into NaN. Its `fastpath` does not.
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
