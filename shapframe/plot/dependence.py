"""Each row's contribution against the feature's value."""

import importlib
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis.bins import MISSING, grouping
from shapframe.core import columns
from shapframe.plot import drawing, selection
from shapframe.plot.labels import level_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW_NUMBERS = 12
_FEW_COLOURS = 6


class _Levels(NamedTuple):
    codes: Ints
    """Each row's position among the names."""
    names: list[str]


def dependence(
    phi: xr.DataArray,
    feature: Hashable,
    *,
    color: Hashable | None = None,
    max_levels: int = 25,
    max_points: int = 5_000,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A point for each row: the feature's contribution against its value.

    `color` names a second feature to colour by. Labels go by name, the rarest past `max_levels`
    in one column, and missing values have a column of their own. At most `max_points` rows are
    drawn, among them some of every column.
    """
    selection.require_count("max_levels", max_levels, 2)
    one = selection.drawable(phi, method, output)
    values = one.feature_values(feature)
    second = None if color is None else one.feature_values(color)
    levels = _levels(values, _FEW_NUMBERS, max_levels)
    kinds = levels.codes if levels else np.isfinite(columns.numbers(values)).astype(int)
    rows = selection.thinned(len(one), max_points, kinds)
    some = one.rows(rows)
    y, margins = some.column(feature), selection.margins(some.phi)

    ax = drawing.axes(ax)
    if levels:
        drawing.name_columns(ax, levels.names)
        x = levels.codes[rows] + 0.28 * _jitter(levels.codes[rows])
    else:
        x = _place_numbers(ax, values.iloc[rows])
    if second is None:
        _dots(ax, x, y, len(x), color=drawing.UP)
    elif shades := _levels(second, _FEW_COLOURS, _FEW_COLOURS):
        _colour_by_level(ax, x, y, _Levels(shades.codes[rows], shades.names), second)
    else:
        _colour_by_number(ax, x, y, second.iloc[rows])
    if margins is not None:
        drawing.error_bars(ax, x, y, yerr=margins.values[:, some.position(feature)], faint=True)
    drawing.zero_line(ax)
    ax.set_xlabel(drawing.text(feature, 70))
    drawing.measure(ax.yaxis, drawing.quantity(one), drawing.is_percent(one))
    crossed = second is not None and not shades and second.iloc[rows].isna().any()
    return drawing.finish(
        ax,
        f"Dependence on {feature}",
        drawing.source(one),
        selection.rows_note(len(one), len(rows)),
        f"× is a missing {color}" if crossed else None,
        None if margins is None else selection.ERROR_NOTE,
    )


def _levels(values: "pd.Series[Any]", few: int, limit: int) -> _Levels | None:
    """Labels, or a few distinct numbers, as at most `limit` levels and one for missing values."""
    if columns.kind_of(values) != "label" and values.nunique() > few:
        return None
    codes, labels = grouping(values, None, default=few)
    counts = np.bincount(codes, minlength=len(labels))
    present = np.count_nonzero(counts[:-1])
    kept = selection.commonest(counts[:-1], limit if present <= limit else limit - 1)
    names = level_names([labels[i] for i in kept])
    place = np.full(len(labels), len(kept))
    place[kept] = np.arange(len(kept))
    if present > len(kept):
        names.append(f"{present - len(kept):,} others")
    if counts[-1]:
        place[-1] = len(names)
        names.append(labels[-1])
    return _Levels(place[codes], names)


def _jitter(codes: Ints) -> Floats:
    """Shifts in (−1, 1) that spread the points of a column. One on its own stays in the middle."""
    shifts = np.random.default_rng(0).uniform(-1, 1, len(codes))
    return np.where(np.bincount(codes)[codes] > 1, shifts, 0.0)


def _dates() -> Any:
    """A module of Matplotlib that has no type annotations."""
    return importlib.import_module("matplotlib.dates")


def _coordinates(values: "pd.Series[Any]") -> Floats:
    """Numbers, or times as Matplotlib counts them, by the clock of their own zone."""
    if columns.kind_of(values) != "time":
        return columns.numbers(values)
    return _dates().date2num(pd.DatetimeIndex(values).tz_localize(None).to_numpy())


def _place_numbers(ax: "Axes", values: "pd.Series[Any]") -> Floats:
    """Each row's x. Values that have none go in a shaded column on the right."""
    x = _coordinates(values).copy()
    if columns.kind_of(values) == "time":
        _show_dates(ax.xaxis)
    apart = ~np.isfinite(x)
    if not apart.any():
        return x
    low, high = (0.0, 1.0) if apart.all() else (x[~apart].min(), x[~apart].max())
    span = high - low or 1.0
    ax.set_xlim(low - 0.04 * span, high + 0.2 * span)
    ax.set_xticks([t for t in ax.get_xticks() if low - 0.04 * span <= t <= high + 0.02 * span])
    name = MISSING if values[apart].isna().all() else f"{MISSING}\nor infinite"
    ax.set_xticks([high + 0.13 * span], [name], minor=True)
    ax.axvspan(high + 0.06 * span, high + 0.2 * span, color="#F2F2F2", linewidth=0, zorder=0)
    x[apart] = high + span * (0.13 + 0.045 * _jitter(np.zeros(apart.sum(), int)))
    return x


def _show_dates(axis: Any) -> None:
    locator = _dates().AutoDateLocator(minticks=3, maxticks=8)
    axis.set_major_locator(locator)
    axis.set_major_formatter(_dates().ConciseDateFormatter(locator))


def _dots(ax: "Axes", x: Floats, y: Floats, count: int, **colour: Any) -> Any:
    alpha = 0.9 if count < 200 else 0.65
    return ax.scatter(x, y, s=1.3 * drawing.dot_size(count), linewidths=0, alpha=alpha, **colour)


def _colour_by_level(
    ax: "Axes", x: Floats, y: Floats, levels: _Levels, values: "pd.Series[Any]"
) -> None:
    from matplotlib.lines import Line2D

    colours = drawing.colours(len(levels.names))
    if values.isna().any():
        colours[-1] = drawing.INK
    _dots(ax, x, y, len(x), color=[colours[code] for code in levels.codes])
    handles = [Line2D([], [], color=colour, marker="o", linestyle="none") for colour in colours]
    drawing.legend(ax, handles, levels.names, values.name)


def _colour_by_number(ax: "Axes", x: Floats, y: Floats, values: "pd.Series[Any]") -> None:
    shades, there = _coordinates(values), values.notna().to_numpy()
    finite = shades[np.isfinite(shades)]
    if len(finite):
        low, high = np.quantile(finite, [0.02, 0.98])
        scale = {"c": np.clip(shades[there], low, high), "cmap": drawing.LOW_TO_HIGH}
        dots = _dots(ax, x[there], y[there], len(x), **scale)
        bar = drawing.colour_bar(ax, dots, drawing.text(values.name, 44), extend="both")
        if columns.kind_of(values) == "time":
            _show_dates(bar.ax.yaxis)
    if not there.all():
        drawing.crosses(ax, x[~there], y[~there], drawing.dot_size(len(x)))
