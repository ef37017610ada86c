"""A result as pandas objects."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.result import schema
from shapframe.result.features import all_values
from shapframe.result.gathering import gathers
from shapframe.result.rows import label_index


@gathers
def to_frame(
    phi: xr.DataArray, *, long: bool = False, method: Any = None, output: Any = None
) -> pd.DataFrame:
    """The values as a DataFrame on the original index, with a column for each feature.

    `long=True` gives a tidy table of every method and output: a column for each dimension, then
    the feature's `value`, its `contribution` and the `stderr`.
    """
    if not long:
        one = schema.Slice.of(phi, method, output)
        return pd.DataFrame(one.values, one.index, label_index(one.features), copy=True)
    phi = schema.select(phi, method, output)
    at = dict(zip(phi.dims, np.indices(phi.shape).reshape(phi.ndim, -1), strict=True))
    table: dict[Any, Any] = {dim: phi.get_index(dim).to_flat_index()[at[dim]] for dim in phi.dims}
    table["value"] = all_values(phi).to_numpy()[at["sample"], at["feature"]]
    table["contribution"] = phi.values.flatten()
    if "stderr" in phi.coords:
        table["stderr"] = schema.broadcast_coord(phi, "stderr").values.flatten()
    return pd.DataFrame(table)


def feature_values(phi: xr.DataArray, *, method: Any = None, output: Any = None) -> pd.DataFrame:
    """The explained rows' feature values, shaped like `to_frame()`. Numbers come back as floats."""
    return all_values(schema.select(phi, method, output))


@gathers
def check(
    phi: xr.DataArray, *, tol: float = 1e-6, method: Any = None, output: Any = None
) -> "pd.Series[float]":
    """The largest |base + Σφ − prediction| of each method.

    Raises `EfficiencyError` if a row's exceeds `tol` times the size of its terms.
    """
    phi = schema.select(phi, method, output)
    schema.require_additive(phi, tol)
    gaps = schema.residuals(phi)[0].transpose("method", ...).values
    largest = [own.max(initial=0.0) for own in gaps]
    return pd.Series(largest, phi.get_index("method"), name="residual")
