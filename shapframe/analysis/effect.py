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
    """A feature's contribution at each of its levels or bins.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    feature : label
        The feature whose contributions are summarised.
    bins : int or list, optional
        A count of quantile bins, or a list of edges. By default, a number with more than 12
        distinct values gets 10 bins.
    by : label, optional
        A second feature, which splits each row of the table.
    by_bins : int or list, optional
        The same as `bins` for `by`, with 3 bins in place of 10.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        The `count`, `mean` and `std` of each group. Missing values and values outside the edges get
        rows of their own, and empty groups get none.

    See Also
    --------
    importance : One number for each feature.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> sf.effect(phi, "income", bins=[0, 60, 100]).round(2).rename_axis(None)
               count  mean   std
    [0, 60]        2  -1.0  1.41
    (60, 100]      1   2.0  0.00
    """
    selection = schema.Slice.of(phi, method, output)
    splits = [(feature, bins, 10), *([] if by is None else [(by, by_bins, 3)])]
    names = [name for name, _, _ in splits]
    if len(lazy.block_sizes(selection)) > 1:
        from shapframe.analysis.lazy_effect import statistics

        table, split_labels = statistics(selection, feature, splits)
    else:
        table, split_labels = _statistics(selection, feature, splits)
    table.loc[table["count"] == 1, "std"] = 0.0

    levels: Any = [label_index(labels) for labels in split_labels]
    codes: Any = [np.asarray(table.index.get_level_values(i), np.int64) for i in range(len(names))]
    if by is None:
        return table.set_axis(label_index(levels[0][codes[0]]).set_names([feature]))
    for i in range(2):  # pandas' own remove_unused_levels would change their order.
        used, codes[i] = np.unique(codes[i], return_inverse=True)
        levels[i] = levels[i][used]
    return table.set_axis(pd.MultiIndex(levels, codes, names=names))


def _statistics(
    selection: schema.Slice, feature: Hashable, splits: Sequence[tuple[Hashable, Bins, int]]
) -> tuple[pd.DataFrame, list[list[Any]]]:
    """The `count`, `mean` and `std` by the groups' codes, and each split's labels."""
    groups = [
        grouping(selection.feature_values(name), bins, default) for name, bins, default in splits
    ]
    contributions = pd.Series(selection.column(feature))
    table = contributions.groupby([codes for codes, _ in groups]).agg(["size", "mean", "std"])
    return table.rename(columns={"size": "count"}), [labels for _, labels in groups]
