"""Which features matter most."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis import bins as binned
from shapframe.analysis.bins import Bins, By, Split
from shapframe.core.boundary import takes_any_frame
from shapframe.result import edits, schema
from shapframe.result.coordinates import label_index, repeated_rows
from shapframe.runtime.progress import progress_bar

Z_95 = 1.96
"""A 95% interval reaches so many standard errors to each side."""


@takes_any_frame
def importance(
    phi: xr.DataArray,
    *,
    by: By = None,
    by_bins: Bins = None,
    method: Any = None,
    output: Any = None,
) -> "pd.Series[float] | pd.DataFrame":
    """Each feature's mean absolute value, largest first.

    A row that `explain_folds` has explained several times counts once, with its mean.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    by : label, Series or pandas.Grouper, optional
        What splits the rows into cohorts: a feature, a level of the index, a Series on the rows'
        index, or a Grouper such as `pd.Grouper(freq="MS")`.
    by_bins : int or list, optional
        A count of quantile bins of `by`, or a list of edges. By default, a range of numbers gets 3
        bins, as described in `effect`.
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    Series or DataFrame
        One method and output give a Series. Several give a DataFrame with a column for each.

        With `by`, a DataFrame with a row for each cohort and feature, and for each method and
        output if there are several: the cohort's `count` of rows, the `importance`, its `stderr`,
        and `low` and `high`, a 95% interval. They cover the sampling of the cohort's rows and any
        sampler's error, and are NaN for a single row.

    See Also
    --------
    permutation_importance : What the model's score loses without a feature.
    strongest_pairs : The same question of interaction values.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> sf.importance(phi).round(2).to_dict()
    {'debt': 1.67, 'income': 1.33}
    >>> table = sf.importance(phi, by=pd.Series(["north", "south", "south"], name="region"))
    >>> table.importance["south"].round(2).to_dict()
    {'debt': 1.25, 'income': 1.0}
    """
    phi = schema.select(phi, method, output)
    if "partner" in phi.dims:
        raise ValueError(
            "This needs Shapley values, but the result has a 'partner' dimension. Select one, or "
            "use .sum('partner'). To rank the pairs, use `strongest_pairs`."
        )
    schema.require_shapley(phi)
    schema.require_one_unit(phi)
    sizes, repeats = abs(phi.variable), repeated_rows(phi)
    if repeats is not None:
        weights = 1 / np.bincount(repeats)[repeats]
        sizes = sizes * xr.Variable("sample", weights / weights.mean())
    with progress_bar(None, "Summarising"):
        means = sizes.mean("sample", skipna=False).load()
    column_dims = [dim for dim in means.dims[1:] if means.sizes[dim] > 1]
    table = pd.DataFrame(means.values.reshape(len(means), -1), phi.get_index("feature"))
    if len(phi):
        edits.warn_of_gaps(table.isna(), "A feature with any has no mean.")
    order = (-table.mean(axis=1)).to_numpy().argsort(kind="stable")
    if split := binned.cohort_split(by, by_bins):
        with progress_bar(None, "Summarising"):
            return _by_cohort(phi, order, split)
    table = table.iloc[order]
    if not column_dims:
        return table[0].rename("importance")
    axes = [phi.get_index(dim) for dim in column_dims]
    return table.set_axis(axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes), axis=1)


def _by_cohort(phi: xr.DataArray, order: Ints, split: Split) -> pd.DataFrame:
    """The table of `importance(by=)`. Every cohort lists the features in this `order`."""
    first = phi.isel(method=0, output=0, missing_dims="ignore")
    codes, labels = binned.grouping(schema.ShapValues(first), split)
    name, repeats = binned.name_of(split.by), repeated_rows(phi)
    phi = phi.isel(feature=order)
    dims = ["feature", *(dim for dim in phi.dims[2:] if phi.sizes[dim] > 1)]

    def by_cohort(cells: Floats) -> Any:
        matrix = cells.reshape(len(phi), int(np.prod(phi.shape[1:])))
        matrix, (row_codes,) = binned.mean_of_repeats(matrix, [codes], repeats)
        return pd.DataFrame(matrix).groupby(row_codes)

    cohorts = by_cohort(np.abs(phi.values))
    counts = cohorts.count().to_numpy()
    means = cohorts.mean().where(counts == cohorts.size().to_numpy()[:, None]).to_numpy()
    stderr = cohorts.sem().to_numpy()
    if "stderr" in phi.coords and schema.is_sampled(phi):
        # Rows share their draws, so a mean's error is bounded only by the mean of their errors.
        errors = by_cohort(schema.broadcast_coord(phi, "stderr").values)
        stderr = np.hypot(stderr, errors.mean().to_numpy())
    statistics = {
        "count": counts,
        "importance": means,
        "stderr": stderr,
        "low": np.maximum(means - Z_95 * stderr, 0),
        "high": means + Z_95 * stderr,
    }
    levels: Any = [label_index(labels[code] for code in np.unique(codes))]
    levels += [phi.get_index(dim) for dim in dims]
    positions: Any = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
    index = pd.MultiIndex(levels, positions, names=["by" if name is None else name, *dims])
    return pd.DataFrame({key: cells.ravel() for key, cells in statistics.items()}, index)
