"""Which features matter most."""

from typing import Any

import pandas as pd
import xarray as xr

from shapframe.result import schema


def importance(
    phi: xr.DataArray, *, method: Any = None, output: Any = None
) -> "pd.Series[float] | pd.DataFrame":
    """Each feature's mean absolute value, largest first.

    One method and output give a Series. Several give a DataFrame with a column for each.
    """
    phi = schema.select(phi, method, output)
    schema.require_shapley(phi)
    means = abs(phi.variable).mean("sample", skipna=False)
    several = [dim for dim in means.dims[1:] if means.sizes[dim] > 1]
    table = pd.DataFrame(means.values.reshape(len(means), -1), phi.get_index("feature"))
    table = table.iloc[(-table.mean(axis=1)).to_numpy().argsort(kind="stable")]
    if not several:
        return table[0].rename("importance")
    axes = [phi.get_index(dim) for dim in several]
    return table.set_axis(axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes), axis=1)
