"""The values at which a feature is tried, in its column's own dtype."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import BoundModel
from shapframe.core import columns
from shapframe.core.kinds import FEW_ROWS, Domain, OneHot, one_hot_sets
from shapframe.errors import listing, require_count, shown, warn

Values: TypeAlias = "pd.Series[Any]"
Points = Mapping[Hashable, Values]
"""For each column that is varied, its value at each point of a grid."""


@dataclass(frozen=True, eq=False)
class Feature:
    """What a curve runs along: a column, or the category that a one-hot set encodes."""

    values: Values
    """Its value in each row."""
    known: Values
    """The values that a grid is drawn from. They include the background's if the rows are few."""
    encoding: pd.DataFrame | None = None
    """For a one-hot set or one of its columns, the set's values at each value of the feature."""
    one_hot: OneHot | None = None
    """The set, if it is the whole of one."""

    @classmethod
    def of(cls, df: pd.DataFrame, name: Hashable, bound: BoundModel) -> "Feature":
        """The feature of this name. Columns are looked for first, and then one-hot sets."""
        is_column, known = name in list(df.columns), df
        if bound.background is not None and (
            len(df) < FEW_ROWS or (is_column and column(df, name).nunique() < 2)
        ):
            names = list(dict.fromkeys([*bound.inputs, *[name] * is_column]))
            known = pd.concat([df.filter(names), bound.background.filter(names)])
        if is_column:
            plain = cls(column(df, name), column(known, name))
            if name not in bound.inputs or plain.domain.kind != "flag":
                return plain
        for one_hot in encoded_categories(known, bound):
            if is_column and name in one_hot.columns:
                return replace(plain, encoding=_flag_encoding(known, one_hot, name))
            if not is_column and name == one_hot.name:
                return cls(
                    _decoded(df, one_hot),
                    _decoded(known, one_hot),
                    one_hot.encoding(known),
                    one_hot,
                )
        return cls(column(df, name), column(known, name))

    @cached_property
    def domain(self) -> Domain:
        return Domain.of(self.known)

    @property
    def columns(self) -> list[Hashable]:
        """The columns that change with it."""
        return [self.values.name] if self.encoding is None else list(self.encoding.columns)

    def points(self, grid: Values) -> Points:
        """The values of `columns` at each value of a grid."""
        if self.encoding is None:
            return {self.values.name: grid}
        levels = self.encoding.index.tolist()
        positions = columns.codes(grid, levels)
        if np.isnan(positions).any():
            raise ValueError(f"{self.values.name!r} is one-hot, and takes only {listing(levels)}.")
        return dict(self.encoding.iloc[positions.astype(np.int64)].items())


def points_at(of_grids: Sequence[Points], positions: Ints) -> Points:
    """The columns' values at these positions in some features' grids: (features, points)."""
    return {
        name: values.iloc[chosen]
        for points, chosen in zip(of_grids, positions, strict=True)
        for name, values in points.items()
    }


def column(frame: pd.DataFrame, name: Hashable) -> Values:
    """The column of this name. One that is missing or repeated is refused."""
    return columns.select(frame, [name]).iloc[:, 0]


def encoded_categories(frame: pd.DataFrame, bound: BoundModel) -> list[OneHot]:
    """The one-hot sets among the model's columns, if the frame has enough rows to show them."""
    if len(frame) < FEW_ROWS:
        return []
    return one_hot_sets(columns.select(frame, [name for name in bound.inputs if name in frame]))


def values_in(frame: pd.DataFrame, name: Hashable, one_hot: OneHot | None) -> Values:
    """What `Feature.values` would be for other rows, given the feature's name and `one_hot`."""
    return column(frame, name) if one_hot is None else _decoded(frame, one_hot)


def _decoded(frame: pd.DataFrame, one_hot: OneHot) -> Values:
    codes: Any = one_hot.codes(frame)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(one_hot.levels)), name=one_hot.name)


def _flag_encoding(frame: pd.DataFrame, one_hot: OneHot, name: Hashable) -> pd.DataFrame:
    """A 0 stands for the level that has no column, or else for the commonest other level."""
    other = one_hot.levels[-1]
    if not one_hot.dropped_level:
        other = columns.select(frame, one_hot.columns).sum().drop([name]).astype(float).idxmax()
    warn(
        f"{name!r} is one of the one-hot columns {listing(one_hot.columns)}, so they change "
        f"together: 1 is its own level, and 0 is the level {other!r}. The partial dependence on "
        f"{one_hot.name!r} shows every level."
    )
    return one_hot.encoding(frame).loc[[other, name]].set_axis([0, 1])


def require_values(values: Values, domain: Domain) -> None:
    if not len(domain.seen):
        raise ValueError(f"Column {values.name!r} has no values to try: all are missing.")


def default_grid(values: Values, size: int, tail: float = 0.0) -> Values:
    """The column's values that `Domain.quantiles` picks, in increasing order."""
    require_count("grid", size, 2)
    domain = Domain.of(values)
    require_values(values, domain)
    numbers = domain.numbers(values)
    rows = np.flatnonzero(np.isin(numbers, domain.quantiles(size, tail)))
    return values.iloc[rows[np.unique(numbers[rows], return_index=True)[1]]].reset_index(drop=True)


def given_grid(values: Values, points: Any) -> Values:
    """The caller's points. They take the column's dtype unless that would change them."""
    if np.ndim(points) != 1 or not len(points):
        raise ValueError(
            f"The grid of {values.name!r} must be a count or a list of values, not {shown(points)}."
        )
    points = np.asarray(points) if hasattr(points, "dims") else points
    grid, kind = pd.Series(list(points), name=values.name), columns.kind_of(values)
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
    if dtype.kind in "iu":
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        numbers = numbers.round().clip(max(limits.min, -(2**62)), min(limits.max, 2**62))
    values: Any = pd.Series(numbers, name=like.name)
    if columns.holds_times(like):
        values = (values * 1e6).round().astype(np.int64)
        if dtype.kind == "m":
            return values.astype("timedelta64[us]").astype(dtype)
        values, example = values.astype("datetime64[us]"), like.dropna().iloc[0]
        if (zone := getattr(example, "tzinfo", None)) is not None:
            values = values.dt.tz_localize("UTC").dt.tz_convert(zone)
        values = values if hasattr(example, "hour") else values.dt.date
    elif dtype.kind == "b":
        values = values > 0.5
    elif dtype.kind not in "iuf":
        return values
    return values.astype(dtype)


def held(numbers: Floats, like: Values) -> Floats:
    """The numbers as the column's dtype rounds them."""
    if isinstance(like.dtype, np.dtype) and like.dtype.kind == "f":  # This spares two Series.
        return numbers.astype(like.dtype).astype(np.float64)
    return columns.numbers(from_numbers(numbers, like))


def with_values(rows: pd.DataFrame, replacements: Points) -> pd.DataFrame:
    """Return the rows with other values in some columns, matched by position."""
    changed = rows.copy(deep=False)
    names: list[Hashable] = list(rows.columns)
    for name, values in replacements.items():
        replacement: Any = values.set_axis(rows.index)
        changed.isetitem(names.index(name), replacement)
    return changed
