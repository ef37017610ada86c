"""The values at which a column is tried, in the column's own dtype."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.errors import listing, require_count

Values: TypeAlias = "pd.Series[Any]"


def default_grid(values: Values, size: int, tail: float = 0.0) -> Values:
    """All labels; or up to `size` quantiles, which leave out a `tail` at each end of many."""
    require_count("grid", size, 2)
    present = values.dropna()
    if columns.kind_of(values) == "label":
        levels = present.drop_duplicates()
        if isinstance(values.dtype, pd.CategoricalDtype):
            grid = levels.sort_values()
        else:
            grid = pd.Series(columns.sorted_labels(levels), dtype=values.dtype, name=values.name)
    else:
        numbers = columns.numbers(present)
        present, numbers = present[np.isfinite(numbers)], numbers[np.isfinite(numbers)]
        distinct, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
        if len(distinct) > size:
            ranks = np.linspace(tail, 1 - tail, size) * (len(numbers) - 1)
            firsts = firsts[np.unique(np.searchsorted(counts.cumsum(), ranks.round(), "right"))]
        grid = present.iloc[firsts]
    if not len(grid):
        raise ValueError(f"Column {values.name!r} has no values to make a grid of. Pass grid=.")
    return grid.reset_index(drop=True)


def given_grid(values: Values, points: Any) -> Values:
    """The caller's points. They take the column's dtype unless that would change them."""
    if np.ndim(points) != 1 or not len(points):
        raise ValueError(f"The grid of {values.name!r} must be a count, or a list of values.")
    grid = pd.Series(
        list(np.asarray(points) if hasattr(points, "dims") else points), name=values.name
    )
    kind = columns.kind_of(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        if len(unknown := grid[grid.notna() & ~grid.isin(values.dtype.categories)]):
            raise ValueError(f"{listing(unknown)} is not among the categories of {values.name!r}.")
    elif kind == "time":
        times = pd.to_datetime(grid)
        zone = getattr(values.dtype, "tz", None)
        grid = times.dt.tz_localize(zone) if times.dt.tz is None else times
        if values.dtype == object:
            return from_numbers(columns.numbers(grid), values)
    elif kind == "number":
        numbers = columns.numbers(grid)
        if values.dtype.kind in "biu":
            fitted = from_numbers(np.nan_to_num(numbers), values)
            return fitted if (columns.numbers(fitted) == numbers).all() else grid.astype(float)
    return grid.astype(values.dtype)


def from_numbers(numbers: Floats, like: Values) -> Values:
    """The inverse of `columns.numbers`, to the nearest value that the column can hold."""
    dtype: Any = like.dtype
    values: Any = pd.Series(numbers, name=like.name)
    if columns.kind_of(like) == "time" or dtype.kind == "m":
        values = (values * 1e6).round().astype(np.int64)
        if dtype.kind == "m":
            return values.astype("timedelta64[us]").astype(dtype)
        values, example = values.astype("datetime64[us]"), like.dropna().iloc[0]
        if (zone := getattr(example, "tzinfo", None)) is not None:
            values = values.dt.tz_localize("UTC").dt.tz_convert(zone)
        values = values if hasattr(example, "hour") else values.dt.date
    elif dtype.kind == "b":
        values = values > 0.5
    elif dtype.kind in "iu":
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        values = values.round().clip(max(limits.min, -(2**62)), min(limits.max, 2**62))
    elif dtype.kind != "f":
        return values
    return values.astype(dtype)


def with_values(rows: pd.DataFrame, replacements: Mapping[Hashable, Values]) -> pd.DataFrame:
    """The rows with other values in some columns, matched by position."""
    changed = rows.copy(deep=False)
    names: list[Hashable] = list(rows.columns)
    for name, values in replacements.items():
        replacement: Any = values.set_axis(rows.index)
        changed.isetitem(names.index(name), replacement)
    return changed
