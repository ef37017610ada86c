"""What a feature does at each of its levels."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.analysis.bins import Bins, grouping
from shapframe.result import schema
from shapframe.result.rows import label_index


def effect(
    phi: xr.DataArray,
    feature: Hashable,
    *,
    bins: Bins = None,
    by: Hashable | None = None,
    by_bins: Bins = None,
    method: Any = None,
    output: Any = None,
) -> pd.DataFrame:
    """The `count`, `mean` and `std` of a feature's contribution at each of its levels or bins.

    `bins` is a count of quantile bins or a list of edges. By default, a number with more than 12
    distinct values gets 10 bins. Missing values and values outside the edges get rows of their
    own, and empty groups get none. `by` splits each row by a second feature, binned by `by_bins`
    or into 3.
    """
    one = schema.Slice.of(phi, method, output)
    names = [feature] if by is None else [feature, by]
    groups = [grouping(one.feature_values(feature), bins, default=10)]
    if by is not None:
        groups.append(grouping(one.feature_values(by), by_bins, default=3))
    contributions = pd.Series(one.column(feature))
    table = contributions.groupby([codes for codes, _ in groups]).agg(["size", "mean", "std"])
    table = table.rename(columns={"size": "count"})
    table.loc[table["count"] == 1, "std"] = 0.0

    levels: Any = [label_index(labels) for _, labels in groups]
    codes: Any = [np.asarray(table.index.get_level_values(i), np.int64) for i in range(len(names))]
    if by is None:
        return table.set_axis(label_index(levels[0][codes[0]]).set_names([feature]))
    for i in range(2):  # pandas' own remove_unused_levels would change their order.
        used, codes[i] = np.unique(codes[i], return_inverse=True)
        levels[i] = levels[i][used]
    return table.set_axis(pd.MultiIndex(levels, codes, names=names))
