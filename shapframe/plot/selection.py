"""What of a result fits on a plot: some of its rows, its levels and its leading features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis.importance import Z_95, importance
from shapframe.core import columns
from shapframe.core.kinds import Domain
from shapframe.errors import (
    NotFoundError,
    OptionTypeError,
    listing,
    require_count,
    require_type,
    shown,
)
from shapframe.plot import drawing, panel, wording
from shapframe.result import edits, schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_PER_STRATUM = 10
_PERIOD = re.compile(r"(19|20)\d\d[-/ ]?[QWM]?\d{1,2}([-/]\d\d)?$")
"""A period as text that sorts in order of time, such as 2024-03 or 2024Q1."""


def nonempty_values(phi: xr.DataArray, method: Any, output: Any) -> schema.ShapValues:
    """The values of one method and one output. An empty result is refused."""
    result = schema.ShapValues.of(phi, method, output)
    require_values(result.phi)
    return result


def table_columns(
    table: pd.DataFrame, names: list[str], verb: str, may_be_empty: bool = False
) -> pd.DataFrame:
    """Some columns of a verb's table. Anything else is refused, and so is an empty table."""
    require_type("table", table, pd.DataFrame, f"a result of {verb}")
    table = columns.select(table, names, "table")
    if not (len(table) or may_be_empty):
        raise ValueError("The table is empty. Pass at least one of its rows.")
    return table


def one_feature(result: schema.ShapValues, feature: Any) -> schema.ShapValues:
    return schema.ShapValues(result.phi.isel(feature=[result.position(feature)]))


def require_values(phi: xr.DataArray) -> None:
    """Refuse an empty result, and warn if its values are no longer in their recorded unit."""
    require_nonempty(phi)
    edits.warn_if_rescaled(phi)


def require_nonempty(phi: xr.DataArray) -> None:
    if not phi.size:
        raise ValueError("This result is empty, so there is nothing to plot.")


def error_margins(phi: xr.DataArray) -> xr.DataArray | None:
    """A result that holds the half-widths of 95% intervals, or None where values are exact."""
    if "stderr" not in phi.coords or not schema.is_sampled(phi):
        return None
    errors = schema.broadcast_coord(phi, "stderr").compute()
    return schema.with_values(phi, errors * Z_95) if errors.values.any() else None


def subsample(count: int, max_points: int, strata: Ints | None = None) -> Ints:
    """The positions of a fixed random choice of rows, in random order.

    Given each row's stratum, the choice holds a few rows of each, so that rare ones stay visible.
    """
    require_count("max_points", max_points, 1)
    order = np.random.default_rng(0).permutation(count)
    if strata is not None and count > max_points:
        rank_in_stratum = pd.Series(order).groupby(strata[order]).cumcount().to_numpy()
        order = order[np.argsort(np.minimum(rank_in_stratum, _MIN_PER_STRATUM), kind="stable")]
    return order[:max_points][::-1]


def evenly_spaced(count: int, limit: int) -> Ints:
    """At most `limit` positions, from the first to the last of `count`."""
    return columns.even_positions(count, min(count, limit))


def ranking(result: schema.ShapValues) -> Ints:
    """The features' positions, the most important first."""
    schema.require_distinct(result.phi, "feature")
    positions = {name: i for i, name in enumerate(result.features)}
    return np.array([positions[name] for name in importance(result.phi).index])


@dataclass(frozen=True)
class TopFeatures:
    """The positions of the features shown singly, in order, and of the rest, shown together."""

    features: list[Any]
    kept: Ints
    rest: Ints

    @classmethod
    def of(
        cls, features: list[Any], order: Ints, max_features: int | None, ax: "Axes | None" = None
    ) -> "TopFeatures":
        """The first features in this order, or those of a plot on the vertical axis of `ax`."""
        if max_features is not None:
            require_count("max_features", max_features, 2)
        cut = len(order) if max_features is None or len(order) <= max_features else max_features - 1
        positions = {name: i for i, name in enumerate(features)}
        for rows in panel.shared_contents(ax, "y"):
            if isinstance(rows, drawing.RowNames):
                kept = np.array([positions[name] for name in rows.names if name in positions], int)
                shared = cls(features, kept, np.setdiff1d(order, kept))
                if len(kept) == cut and tuple(shared.names) == rows.names:
                    return shared
        return cls(features, order[:cut], order[cut:])

    @property
    def names(self) -> list[Any]:
        others = [f"{len(self.rest):,} others"] if len(self.rest) else []
        return [*(self.features[i] for i in self.kept), *others]

    def apply(self, values: Floats, combine: Any = np.add) -> Floats:
        """Reorder the last axis, and reduce the rest with a ufunc."""
        if not len(self.rest):
            return values[..., self.kept]
        others = combine.reduce(values[..., self.rest], axis=-1, keepdims=True)
        return np.concatenate([values[..., self.kept], others], axis=-1)

    @property
    def note(self) -> str | None:
        return "the others are summed" if len(self.rest) else None

    def note_for(self, result: schema.ShapValues) -> str | None:
        return (
            self.note and "the others are multiplied" if wording.ratio_unit(result) else self.note
        )


def leading_features(
    result: schema.ShapValues, max_features: int | None, ax: "Axes | None" = None
) -> TopFeatures:
    """The most important features, or those on the vertical axis that `ax` shares."""
    return TopFeatures.of(result.features, ranking(result), max_features, ax)


def is_ordered(values: "pd.Series[Any]") -> bool:
    """Whether a column's levels have an order: numbers, times, periods or ordered categories."""
    if columns.kind_of(values) != "label" or _ordered_categories(values):
        return True
    levels = columns.distinct(values)[1]
    return all(
        isinstance(level, pd.Period | pd.Timestamp | pd.Interval) or _PERIOD.match(str(level))
        for level in levels
    )


def _ordered_categories(values: "pd.Series[Any]") -> list[Any]:
    """All the categories of an ordered categorical, with rows or without, or else none."""
    return values.cat.categories.tolist() if getattr(values.dtype, "ordered", False) else []


def chosen_levels(counts: Any, limit: int, ordered: bool) -> Ints:
    """The positions of at most `limit` levels that have rows, in ascending order.

    They are the commonest or, of ordered levels, the unbroken run that holds the most rows.
    """
    counts = np.asarray(counts)
    present = np.flatnonzero(counts)
    if len(present) <= limit or not ordered or not limit:
        return np.sort(present[np.argsort(-counts[present], kind="stable")[:limit]])
    totals = np.convolve(counts[present], np.ones(limit), "valid")
    return present[len(totals) - 1 - totals[::-1].argmax() :][:limit]


def with_empty_levels(levels: Sequence[Any], values: "pd.Series[Any] | None" = None) -> list[Any]:
    """The levels, and between them the periods or ordered categories of `values` without rows.

    Dates count as periods if they are evenly spaced, in months or in a fixed duration, but for a
    few holes. Any other level, such as "missing", stays at the end.
    """
    categories = [] if values is None else _ordered_categories(values)
    ranks = {category: i for i, category in enumerate(categories)}
    run = [v for v in levels if v in ranks or isinstance(v, pd.Period | pd.Timestamp)]
    if len(run) < 2 or run != list(levels[: len(run)]):
        return list(levels)
    whole = _calendar(pd.Index(run), 3 * len(run) + 12)
    if not whole and run[0] in ranks:
        whole = categories[ranks[run[0]] : ranks[run[-1]] + 1]
    return [*whole, *levels[len(run) :]] if set(run) <= set(whole) else list(levels)


def _calendar(times: Any, limit: int) -> list[Any]:
    """The coarsest even sequence through some increasing times, or none if it is too long."""
    if not isinstance(times, pd.PeriodIndex | pd.DatetimeIndex) or not times.is_unique:
        return []
    unit: Any
    if isinstance(times, pd.PeriodIndex):
        unit = times.freq
        steps = np.diff(times.astype("int64")) // unit.n
    elif times.is_month_start.all() or times.is_month_end.all():
        steps = np.diff(12 * times.year + times.month)
        month = pd.offsets.MonthBegin if times.is_month_start.all() else pd.offsets.MonthEnd
        steps, unit = steps // max(np.gcd.reduce(steps), 1), month(int(np.gcd.reduce(steps)) or 1)
    else:
        steps = np.diff(times.tz_localize(None).normalize()) // np.timedelta64(1, "D")
        days = int(np.gcd.reduce(steps)) or 1
        steps, unit = steps // days, pd.DateOffset(days=days)
    is_short = steps.min() > 0 and steps.sum() < limit
    return [times[0] + k * unit for k in range(steps.sum() + 1)] if is_short else []


def special_codes(values: "pd.Series[Any]") -> Floats:
    """The numbers of a column that are no amounts, such as 999 for "never"."""
    return np.empty(0) if columns.kind_of(values) != "number" else Domain.of(values).special


def without_codes(values: "pd.Series[Any]", codes: Floats) -> "pd.Series[Any]":
    """The column with missing values in place of these special codes."""
    return values.mask(values.isin(codes)) if len(codes) else values


def has_feature_values(result: schema.ShapValues) -> bool:
    """Whether any feature's value is known. Values from elsewhere may come without."""
    return "value" in result.phi.coords and any(
        result.feature_values(feature).notna().any() for feature in result.features
    )


def position_of(index: "pd.Index[Any]", sample: Any, position: int | None) -> int:
    """The one row that a label or a position names."""
    if position is not None:
        if sample is not None:
            raise ValueError("Choose the row with sample= or with position=, not both.")
        if isinstance(position, bool) or not isinstance(position, Integral):
            raise OptionTypeError(f"position takes a whole number, not {shown(position)}.")
        if not -len(index) <= position < len(index):
            raise ValueError(f"There is no position {position!r} among {len(index):,} rows.")
        return position
    if sample is not None:
        return _position_of_label(index, sample)
    if len(index) > 1:
        raise ValueError(
            f"This plot shows one row, but the result has {len(index):,}. Choose one with "
            f"sample=, a label such as {index[:1].tolist()[0]!r}, or with position=."
        )
    return 0


def _position_of_label(index: "pd.Index[Any]", sample: Any) -> int:
    try:
        positions = np.atleast_1d(np.arange(len(index))[index.get_loc(sample)]).tolist()
    except (KeyError, TypeError, ValueError, pd.errors.InvalidIndexError):
        positions = []
    if not positions:
        raise NotFoundError(
            f"No row has the label {shown(sample)}. sample takes one label, and they start with "
            f"{listing(index[:3].tolist())}. To count rows instead, use position=."
        )
    if len(positions) > 1:
        raise ValueError(
            f"{len(positions):,} rows have the label {sample!r}. Choose one with position=: "
            f"they are at {listing(positions, 10)}."
        )
    return int(positions[0])
