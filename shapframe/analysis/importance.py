"""Which features matter most."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from shapframe._types import Floats, Ints
from shapframe.analysis import bins as binned
from shapframe.analysis import mean_sizes
from shapframe.analysis.bins import Bins, By
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.errors import require_type
from shapframe.result import edits, log_ratios, schema
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import progress_bar

Z_95 = 1.96
"""A 95% interval reaches so many standard errors to each side."""


@takes_any_frame
def importance(
    phi: xr.DataArray,
    *,
    interval: bool = False,
    weights: Weights = None,
    by: By = None,
    by_bins: Bins = None,
    method: Any = None,
    output: Any = None,
) -> "pd.Series[float] | pd.DataFrame":
    """Each feature's mean absolute value, largest first.

    A row that `explain_folds` has explained several times counts once, with its mean. Of
    `ratios` it is the typical factor, up or down: the geometric mean of max(ratio, 1 / ratio).

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one. One in Spark is summed there, and `weights` and `by` then
        name a feature or any of its columns.
    interval : bool, default False
        Give a table with 95% intervals. `by` always does.
    weights : label, Series or array-like, optional
        How much each row counts, as in a survey: a name as for `by`, a Series on the rows' index,
        or a number for each row. Only their proportions matter.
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

        With `interval` or `by`, a DataFrame with a row for each cohort and feature, and for each
        method and output if there are several: the `count` of rows that have weight, the
        `importance`, its `stderr`, and `low` and `high`, a 95% interval. They cover the sampling of
        the rows and any sampler's error, for this one model, and are NaN for a single row.

    See Also
    --------
    refit_importance : Intervals that also cover how the model would change with other rows.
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
    >>> sf.importance(phi, weights=[1, 0, 4]).round(2).to_dict()
    {'income': 2.0, 'debt': 1.3}
    >>> sf.importance(phi, interval=True).round(2).loc["debt"].to_dict()
    {'count': 3.0, 'importance': 1.67, 'stderr': 0.44, 'low': 0.0, 'high': 3.56}
    >>> table = sf.importance(phi, by=pd.Series(["north", "south", "south"], name="region"))
    >>> table.importance["south"].round(2).to_dict()
    {'debt': 1.25, 'income': 1.0}
    """
    require_type("interval", interval, int | np.bool_, "True or False")
    result = phi
    if is_in_spark := columns.partitioned_by(result) == "Spark":
        from shapframe.analysis import spark_sums
        from shapframe.binding import spark_results

        phi = spark_results.head(result)
    given = schema.select_as_stored(phi, method, output)
    phi, split = log_ratios.of(given), binned.cohort_split(by, by_bins)
    if "partner" in phi.dims:
        raise ValueError(
            "This needs Shapley values, but the result has a 'partner' dimension. Select one, or "
            "use .sum('partner'). To rank the pairs, use `strongest_pairs`."
        )
    schema.require_shapley(phi)
    schema.require_one_unit(phi)
    with progress_bar(None, "Summarising"):
        if is_in_spark:
            select = partial(schema.select, method=method, output=output)
            sums, cohorts = spark_sums.sums(result, select, split, weights, bool(split or interval))
        else:
            sums, cohorts = _sums(phi, split, weights, bool(split or interval))
    if sums.count.any():
        edits.warn_of_gaps(np.isnan(sums.overall_mean), "A feature with any has no mean.")
    order = ranking(phi, sums.overall_mean)
    if split or interval:
        table = interval_table(
            phi, order, sums.count, sums.mean, sums.stderr, sums.degrees_of_freedom
        )
        table = _by_cohort(table, cohorts, binned.name_of(by)) if split else table.droplevel(0)
        return _as_ratios(table) if log_ratios.holds_ratios(given) else table
    means = np.exp(sums.overall_mean) if log_ratios.holds_ratios(given) else sums.overall_mean
    table = pd.DataFrame(_by_feature(phi, means), phi.get_index("feature")).iloc[order]
    if not (axes := _column_axes(phi)):
        return table[0].rename("importance")
    return table.set_axis(axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes), axis=1)


def _sums(
    phi: xr.DataArray, split: binned.Split | None, weights: Weights, with_errors: bool
) -> tuple[mean_sizes.Sums, list[Any]]:
    rows = schema.ShapValues(phi.isel(method=0, output=0, missing_dims="ignore"))
    codes, cohorts = binned.grouping(rows, split) if split else (np.zeros(len(phi), int), [])
    return mean_sizes.sums(phi, codes, _weights(rows, weights), with_errors), cohorts


def _weights(rows: schema.ShapValues, weights: Weights) -> Floats:
    """Each sample's weight, the largest being 1. A name is looked up as that of `by=` is."""
    if weights is None:
        return np.ones(len(rows))
    for name in weight_columns(pd.DataFrame(columns=label_index(rows.features)), weights):
        weights = binned.by_values(rows, name, "weights").set_axis(rows.index)
    numbers = row_weights(pd.DataFrame(index=rows.index), weights, "result")
    return numbers / numbers.max()


def _by_feature(phi: xr.DataArray, cells: Any) -> Any:
    return cells.reshape(phi.sizes["feature"], int(np.prod(phi.shape[2:])))


def _column_axes(phi: xr.DataArray) -> "list[pd.Index[Any]]":
    """The methods and the outputs, of which there are several."""
    return [phi.get_index(dim) for dim in phi.dims[2:] if phi.sizes[dim] > 1]


def ranking(phi: xr.DataArray, means: Floats) -> Ints:
    """The features' positions, the largest first, given a mean for each cell of a row."""
    return (-pd.DataFrame(_by_feature(phi, means)).mean(axis=1)).to_numpy().argsort(kind="stable")


def interval_table(
    phi: xr.DataArray, order: Ints, count: Any, means: Floats, stderr: Floats, freedom: Any
) -> pd.DataFrame:
    """Means with Student's 95% intervals, indexed by a group's number and a row's cells.

    The numbers broadcast to (groups, cells). Every group lists the features in this `order`.
    """
    margins = special.stdtrit(freedom, 0.975) * stderr
    statistics = {
        "count": np.broadcast_to(count, means.shape).astype(np.int64),
        "importance": means,
        "stderr": stderr,
        "low": np.maximum(means - margins, 0),
        "high": means + margins,
    }
    cells = _by_feature(phi, np.arange(means.shape[1]))[order].ravel()
    schema.require_distinct(phi, "feature")
    levels: Any = [pd.RangeIndex(len(means)), phi.get_index("feature")[order], *_column_axes(phi)]
    positions: Any = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
    index = pd.MultiIndex(levels, positions, names=[level.name for level in levels])
    return pd.DataFrame({key: part[:, cells].ravel() for key, part in statistics.items()}, index)


def _by_cohort(table: pd.DataFrame, cohorts: list[Any], name: Hashable) -> pd.DataFrame:
    """Put the cohorts' labels in place of their numbers, and leave out those without rows."""
    table = table[table["count"] > 0]
    index: Any = table.index
    used, codes = np.unique(index.codes[0], return_inverse=True)
    levels: Any = [label_index(cohorts[code] for code in used), *index.levels[1:]]
    names = ["by" if name is None else name, *index.names[1:]]
    positions: Any = [codes, *index.codes[1:]]
    return table.set_axis(pd.MultiIndex(levels, positions, names=names))


def _as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    factors = {name: np.exp(table[name]) for name in ("importance", "low", "high")}
    return table.assign(**factors, stderr=table["stderr"] * factors["importance"])
