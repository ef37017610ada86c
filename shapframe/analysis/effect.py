"""What a feature does at each of its levels."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.analysis.bins import Bins, grouping
from shapframe.result import lazy, schema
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
    splits = [(feature, bins, 10), *([] if by is None else [(by, by_bins, 3)])]
    names = [name for name, _, _ in splits]
    if len(lazy.block_sizes(one)) > 1:
        from shapframe.analysis.lazy_effect import statistics

        table, found = statistics(one, feature, splits)
    else:
        table, found = _statistics(one, feature, splits)
    table.loc[table["count"] == 1, "std"] = 0.0

    levels: Any = [label_index(labels) for labels in found]
    codes: Any = [np.asarray(table.index.get_level_values(i), np.int64) for i in range(len(names))]
    if by is None:
        return table.set_axis(label_index(levels[0][codes[0]]).set_names([feature]))
    for i in range(2):  # pandas' own remove_unused_levels would change their order.
        used, codes[i] = np.unique(codes[i], return_inverse=True)
        levels[i] = levels[i][used]
    return table.set_axis(pd.MultiIndex(levels, codes, names=names))


def _statistics(
    one: schema.Slice, feature: Hashable, splits: Sequence[tuple[Hashable, Bins, int]]
) -> tuple[pd.DataFrame, list[list[Any]]]:
    """The `count`, `mean` and `std` by the groups' codes, and each split's labels."""
    groups = [grouping(one.feature_values(name), bins, default) for name, bins, default in splits]
    contributions = pd.Series(one.column(feature))
    table = contributions.groupby([codes for codes, _ in groups]).agg(["size", "mean", "std"])
    return table.rename(columns={"size": "count"}), [labels for _, labels in groups]
