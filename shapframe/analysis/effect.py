"""What a feature does at each of its levels."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.analysis.bins import Bins, grouping
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.result import edits, lazy, schema
from shapframe.result.rows import label_index


@takes_any_frame
def effect(
    phi: xr.DataArray,
    feature: NameOrSeries,
    *,
    bins: Bins = None,
    by: NameOrSeries = None,
    by_bins: Bins = None,
    method: Any = None,
    output: Any = None,
) -> pd.DataFrame:
    """A feature's contribution at each of its levels or bins.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    feature : label or Series
        The feature whose contributions are summarised. A Series stands for its name.
    bins : int or list, optional
        A count of quantile bins, or a list of edges. By default, a number with more than 12
        distinct values gets 10 bins.
    by : label or Series, optional
        A second feature, or a Series on the rows' index, which splits each row of the table.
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
    schema.require_one_unit(selection.phi)
    feature = feature_name(feature)
    splits: list[tuple[NameOrSeries, Bins, int]] = [(feature, bins, 10)]
    if by is not None:
        splits.append((by, by_bins, 3))
    names = [split.name if isinstance(split, pd.Series) else split for split, _, _ in splits]
    if len(lazy.block_sizes(selection)) > 1:
        from shapframe.analysis.lazy_effect import statistics

        table, split_labels = statistics(selection, feature, splits)
    else:
        table, split_labels = _statistics(selection, feature, splits)
    edits.warn_of_gaps(table.pop("size") > table["count"], "Those rows are left out.")
    table = table[table["count"] > 0].copy()
    table.loc[table["count"] == 1, "std"] = 0.0

    levels: Any = [label_index(labels) for labels in split_labels]
    codes: Any = [np.asarray(table.index.get_level_values(i), np.int64) for i in range(len(names))]
    if by is None:
        return table.set_axis(label_index(levels[0][codes[0]]).set_names([feature]))
    for i in range(2):  # pandas' own remove_unused_levels would change their order.
        used, codes[i] = np.unique(codes[i], return_inverse=True)
        levels[i] = levels[i][used]
    return table.set_axis(pd.MultiIndex(levels, codes, names=names))


def feature_name(feature: NameOrSeries) -> Hashable:
    """Contributions exist only for the result's features, so a Series can only name one."""
    return feature.name if isinstance(feature, pd.Series) else feature


def _statistics(
    selection: schema.Slice, feature: Hashable, splits: Sequence[tuple[NameOrSeries, Bins, int]]
) -> tuple[pd.DataFrame, list[list[Any]]]:
    """The `size`, `count`, `mean` and `std` by the groups' codes, and each split's labels."""
    groups = [
        grouping(selection.feature_or_series(split, "by"), bins, default)
        for split, bins, default in splits
    ]
    contributions = pd.Series(selection.column(feature))
    table = contributions.groupby([codes for codes, _ in groups]).agg(
        ["size", "count", "mean", "std"]
    )
    return table, [labels for _, labels in groups]
