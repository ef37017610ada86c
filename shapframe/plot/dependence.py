"""Each row's contribution against the feature's value."""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis.bins import MISSING, grouping
from shapframe.analysis.effect import feature_name
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries
from shapframe.errors import require_count
from shapframe.plot import drawing, outliers, selection, wording
from shapframe.plot.labels import level_names
from shapframe.result.text import SECONDS, duration_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_DISCRETE_VALUES = 12
_MAX_COLOURS = 6


class _Levels(NamedTuple):
    codes: Ints
    """Each row's position among the names."""
    names: list[str]


def dependence(
    phi: xr.DataArray,
    feature: NameOrSeries,
    *,
    color: NameOrSeries = None,
    max_levels: int = 60,
    max_points: int = 5_000,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A point for each row: the feature's contribution against its value.

    Labels go by name, and missing values have a column of their own. A few outliers that would
    squeeze the other points are drawn at the edge, in triangles.

    Parameters
    ----------
    phi
        A result of `explain`.
    feature
        The feature on the horizontal axis.
    color
        A second feature, or a Series on the rows' index, to colour the points by.
    max_levels
        The most columns of labels, 2 or more. Past it, the rarest share one column.
    max_points
        The most rows to draw. Past it, a fixed random sample is drawn, with some rows of every
        column.
    ax
        The Axes to draw on. By default, those of a new figure.
    method
        The method to show, if the result has several.
    output
        The output to show, such as a class, if the result has several.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    See Also
    --------
    effect : The mean at each level or bin.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.explain(df, sf.true_logit, background=df)
    >>> ax = sf.plot.dependence(phi, "income", color="late_payments")
    >>> ax.get_title(), ax.get_xlabel()
    ('Dependence on income', 'income')
    """
    require_count("max_levels", max_levels, 2)
    result = selection.nonempty_slice(phi, method, output)
    feature = feature_name(feature)
    values = result.feature_values(feature)
    colour_values = None if color is None else result.feature_or_series(color, "color")
    levels = _levels(values, _MAX_DISCRETE_VALUES, max_levels)
    strata = levels.codes if levels else np.isfinite(columns.numbers(values)).astype(int)
    rows = selection.subsample(len(result), max_points, strata)
    shown = result.rows(rows)
    heights, margins = outliers.clip(shown.column(feature)), selection.error_margins(shown.phi)
    y = heights.values

    ax = drawing.axes(ax)
    if levels:
        drawing.name_columns(ax, levels.names)
        x, x_side = levels.codes[rows] + 0.28 * _jitter(levels.codes[rows]), np.zeros(len(rows))
    else:
        values = _in_units(values)
        places = outliers.clip(_coordinates(values.iloc[rows]))
        x, x_side = _place_numbers(ax, values.iloc[rows], places.values), places.side
    if colour_values is None:
        _dots(ax, x, y, len(x), color=drawing.UP)
    elif colour_levels := _levels(colour_values, _MAX_COLOURS, _MAX_COLOURS):
        _colour_by_level(
            ax, x, y, _Levels(colour_levels.codes[rows], colour_levels.names), colour_values
        )
    else:
        _colour_by_number(ax, x, y, _in_units(colour_values).iloc[rows])
    if margins is not None:
        errors = heights.errors(margins.values[:, shown.position(feature)])
        drawing.error_bars(ax, x, y, yerr=errors, faint=True)
    outlier_note = outliers.mark(ax, x, y, x_side, heights.side)
    drawing.zero_line(ax)
    ax.set_xlabel(drawing.text(values.name, 70))
    column = selection.one_feature(result, feature)
    drawing.label_axis(ax.yaxis, wording.quantity_label(column), drawing.is_percent(result))
    has_crosses = (
        colour_values is not None and not colour_levels and colour_values.iloc[rows].isna().any()
    )
    return drawing.add_titles(
        ax,
        wording.title(column, f"Dependence on {feature}", f", by {feature}"),
        wording.source_note(column),
        selection.rows_note(len(result), len(rows)),
        outlier_note,
        f"× is a missing {colour_values.name}"
        if colour_values is not None and has_crosses
        else None,
        None if margins is None else selection.ERROR_NOTE,
    )


def _levels(values: "pd.Series[Any]", max_distinct: int, limit: int) -> _Levels | None:
    """Labels, or a few distinct numbers, as at most `limit` levels and one for missing values."""
    if columns.kind_of(values) != "label" and values.nunique() > max_distinct:
        return None
    codes, labels = grouping(values, None, default=max_distinct)
    counts = np.bincount(codes, minlength=len(labels))
    present = np.count_nonzero(counts[:-1])
    kept = selection.commonest(counts[:-1], limit if present <= limit else limit - 1)
    names = level_names([labels[i] for i in kept])
    new_codes = np.full(len(labels), len(kept))
    new_codes[kept] = np.arange(len(kept))
    if present > len(kept):
        names.append(f"{present - len(kept):,} others")
    if counts[-1]:
        new_codes[-1] = len(names)
        names.append(labels[-1])
    return _Levels(new_codes[codes], names)


def _in_units(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Durations as counts of the unit that suits them, which joins their name."""
    if values.dtype.kind != "m":
        return values
    seconds = columns.numbers(values)
    unit = duration_unit(np.nanmax(np.abs(seconds)) / 2)
    return pd.Series(seconds / SECONDS[unit], name=f"{values.name} ({unit}s)")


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


def _place_numbers(ax: "Axes", values: "pd.Series[Any]", coordinates: Floats) -> Floats:
    """Each row's x. Values that have none go in a shaded column on the right."""
    x = coordinates.copy()
    if columns.kind_of(values) == "time":
        _show_dates(ax.xaxis)
    not_finite = ~np.isfinite(x)
    if not not_finite.any():
        return x
    low, high = (0.0, 1.0) if not_finite.all() else (x[~not_finite].min(), x[~not_finite].max())
    span = high - low or 1.0
    ax.set_xlim(low - 0.04 * span, high + 0.2 * span)
    ax.set_xticks([t for t in ax.get_xticks() if low - 0.04 * span <= t <= high + 0.02 * span])
    name = MISSING if values[not_finite].isna().all() else f"{MISSING}\nor infinite"
    ax.set_xticks([high + 0.13 * span], [name], minor=True)
    ax.axvspan(high + 0.06 * span, high + 0.2 * span, color="#F2F2F2", linewidth=0, zorder=0)
    x[not_finite] = high + span * (0.13 + 0.045 * _jitter(np.zeros(not_finite.sum(), int)))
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
    shades, present = _coordinates(values), values.notna().to_numpy()
    finite = shades[np.isfinite(shades)]
    if len(finite):
        low, high = np.quantile(finite, [0.02, 0.98])
        scale = {"c": np.clip(shades[present], low, high), "cmap": drawing.LOW_TO_HIGH}
        dots = _dots(ax, x[present], y[present], len(x), **scale)
        bar = drawing.colour_bar(ax, dots, drawing.text(values.name, 44), extend="both")
        if columns.kind_of(values) == "time":
            _show_dates(bar.ax.yaxis)
    if not present.all():
        drawing.crosses(ax, x[~present], y[~present], drawing.dot_size(len(x)))
