"""The sums of `mean_sizes` for a result that is still in Spark. Importing this loads PySpark."""

from collections.abc import Callable, Hashable
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis import bins, mean_sizes
from shapframe.binding import spark_results
from shapframe.core import columns
from shapframe.core.weights import Weights, partition_weights
from shapframe.errors import require_type
from shapframe.result.schema import ShapValues

_NAME = "a name, if the result is in Spark"


class _Cohorts(NamedTuple):
    """Which cohort each value of a column is in. Numbers and times are in runs of one cohort."""

    name: Hashable
    starts: "pd.Series[Any]"
    """Each label, or the least value of each run, in increasing order."""
    numbers: Ints
    """The cohort of each of those, and then that of a missing value."""
    labels: list[Any]

    @classmethod
    def of(cls, result: Any, split: bins.Split) -> "_Cohorts":
        name = bins.name_of(split.by)
        parts = spark_results.summaries(result, partial(_counted, name), [name])
        values = pd.concat([values for values, _ in parts], ignore_index=True)
        counts = pd.concat([counts for _, counts in parts], ignore_index=True)
        if isinstance(parts[0][0].dtype, pd.CategoricalDtype):
            values = values.astype("category")
        binning, grouped = None, bins.by_values(values.to_frame(name), split.by)
        if not isinstance(split.by, pd.Grouper) or split.bins is not None:
            binning = bins.binning(
                grouped, split, lambda _: counts.groupby(columns.numbers(values)).sum()
            )
        codes, labels = bins.groups(grouped, binning)
        kept = np.flatnonzero(values.notna() & ~values.duplicated())
        if columns.kind_of(values) != "label":
            kept = kept[np.argsort(columns.numbers(values)[kept])]
            kept = kept[np.diff(codes[kept], prepend=-1) != 0]
        return cls(name, values.iloc[kept], np.append(codes[kept], len(labels) - 1), labels)

    def codes(self, phi: xr.DataArray) -> Ints:
        values = _values(self.name, phi)
        places: Any
        if columns.kind_of(self.starts) == "label":
            places = np.nan_to_num(columns.codes(values, self.starts.tolist()), nan=-1)
        else:
            places = columns.numbers(self.starts).searchsorted(columns.numbers(values), "right") - 1
        return self.numbers[np.where(values.isna(), -1, places).astype(np.int64)]


def _values(name: Hashable, phi: xr.DataArray) -> "pd.Series[Any]":
    return bins.by_values(ShapValues(phi.isel(method=0, output=0, missing_dims="ignore")), name)


def _counted(name: Hashable, phi: xr.DataArray) -> tuple["pd.Series[Any]", "pd.Series[int]"]:
    values = _values(name, phi)
    _, firsts, counts = np.unique(
        columns.distinct(values)[0], return_index=True, return_counts=True
    )
    return values.iloc[firsts], pd.Series(counts)


def sums(
    result: Any,
    select: Callable[[xr.DataArray], xr.DataArray],
    split: bins.Split | None,
    weights: Weights,
    with_errors: bool,
) -> tuple[mean_sizes.Sums, list[Any]]:
    """The sums of what `select` keeps of each batch, and the cohorts' labels."""
    require_type("weights", weights, str | None, _NAME)
    if split:
        require_type("by", split.by, str | pd.Grouper, _NAME)
        require_type("by", bins.name_of(split.by), str, f"a Grouper whose key is {_NAME}")
    cohorts = _Cohorts.of(result, split) if split else None
    names: list[Any] = [weights, cohorts.name if cohorts else None]
    of_batch = partial(_of_batch, select, cohorts, names[0], with_errors)
    total: mean_sizes.Sums = reduce(add, spark_results.summaries(result, of_batch, names))
    if weights is not None and not total.w.any():
        raise ValueError("weights are all zero, which leaves the result empty.")
    return total, cohorts.labels if cohorts else []


def _of_batch(
    select: Callable[[xr.DataArray], xr.DataArray],
    cohorts: _Cohorts | None,
    weights: str | None,
    with_errors: bool,
    phi: xr.DataArray,
) -> mean_sizes.Sums:
    given: Floats = np.ones(len(phi))
    if weights is not None:
        given = partition_weights(_values(weights, phi).to_frame(), weights, "result")
    codes = cohorts.codes(phi) if cohorts else np.zeros(len(phi), np.int64)
    n_groups = len(cohorts.labels) if cohorts else 1
    return mean_sizes.sums(select(phi), codes, given, with_errors, n_groups)
