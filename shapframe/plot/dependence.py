"""Each row's contribution against the feature's value."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis.bins import FEW_LEVELS, MISSING, By, by_values, groups
from shapframe.analysis.effect import feature_name
from shapframe.analysis.partners import strongest_partner
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries
from shapframe.core.kinds import MOST_LEVELS, Domain
from shapframe.errors import require_count
from shapframe.plot import drawing, outliers, panel, ratio_axis, selection, wording
from shapframe.plot.wording import level_names
from shapframe.result.schema import ShapValues
from shapframe.result.text import SECONDS, duration_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COLOURS = 6
_PARTNER_NOTE = "coloured by the strongest partner"


class _Levels(NamedTuple):
    codes: Ints
    """Each row's position among the names."""
    names: list[str]


def dependence(
    phi: xr.DataArray,
    feature: NameOrSeries,
    *,
    color: By = None,
    max_levels: int = 60,
    max_points: int = 5_000,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A point for each row: the feature's contribution against its value.

    Labels, flags and integer codes go by name. Missing values and special codes, such as 999 for
    "never", have columns of their own. A few outliers that would squeeze the other points are
    drawn at the edge, in triangles.

    Parameters
    ----------
    phi
        A result of `explain`.
    feature
        The feature on the horizontal axis.
    color
        What colours the points: a second feature, an index level, a Series on the rows' index or a
        `pd.Grouper`. "auto" picks the feature that best accounts for the points' vertical spread,
        or none if the feature does not interact. A feature named "auto" takes precedence.
    max_levels
        The most columns of labels, 2 or more. Past it, the rarest share one column or, if the
        labels have an order, those outside one run of them.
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
    result = selection.nonempty_values(phi, method, output)
    feature = feature_name(feature)
    values = result.feature_values(feature)
    is_automatic = isinstance(color, str) and color == "auto" and color not in result.features
    max_distinct = MOST_LEVELS if Domain.of(values).discrete else FEW_LEVELS
    levels, special = _levels(values, max_distinct, max_levels), selection.special_codes(values)
    strata = levels.codes if levels else _columns_apart(columns.numbers(values), special)
    rows = selection.subsample(len(result), max_points, strata)
    shown = ShapValues(result.rows(rows).phi.compute())
    if is_automatic:
        color = strongest_partner(shown, feature)
    colour_values = None if color is None else by_values(result, color, "color")
    heights = outliers.clip(shown.column(feature), ax, "y")
    margins = selection.error_margins(shown.phi)

    ax = drawing.axes(ax)
    column = selection.one_feature(result, feature)
    drawing.label_values(ax.yaxis, column)
    y, x_side = ratio_axis.places(ax, "y", heights.values), np.zeros(len(rows))
    if levels:
        x = strata[rows] + 0.28 * _jitter(strata[rows])
    else:
        values = _in_units(values)
        places = outliers.clip(np.where(strata[rows], np.nan, _coordinates(values.iloc[rows])), ax)
        x, x_side = _place_numbers(ax, values, places.values, strata[rows], special), places.side
    cross_note = _draw_points(ax, x, y, colour_values, rows)
    if margins is not None:
        errors = heights.errors(margins.values[:, shown.position(feature)])
        drawing.error_bars(ax, x, y, yerr=errors, faint=True)
    outlier_note = outliers.mark(ax, x, y, x_side, heights.side)
    drawing.zero_line(ax)
    if levels:
        drawing.name_columns(ax, levels.names)
    ax.set_xlabel(wording.text(values.name, 70))
    title = wording.title(column, f"Dependence on {feature}", f", by {feature}")
    partner_note = "no feature stands out as a partner" if color is None else _PARTNER_NOTE
    error_note = None if margins is None else wording.ERROR_NOTE
    notes = partner_note if is_automatic else None, outlier_note, cross_note, error_note
    return drawing.add_result_titles(ax, column, title, *notes, n_drawn=len(rows))


def _levels(values: "pd.Series[Any]", max_distinct: int, limit: int) -> _Levels | None:
    """Labels, or a few distinct numbers, as at most `limit` levels and one for missing values."""
    if columns.kind_of(values) != "label" and values.nunique() > max_distinct:
        return None
    codes, labels = groups(values, None)
    counts = np.bincount(codes, minlength=len(labels))
    n_present, ordered = int(np.count_nonzero(counts[:-1])), selection.is_ordered(values)
    kept = selection.chosen_levels(counts[:-1], limit - (n_present > limit), ordered)
    levels = [labels[i] for i in kept]
    whole = selection.with_empty_levels(levels, values)
    levels = whole if len(whole) <= limit else levels
    names, places = level_names(levels), {level: i for i, level in enumerate(levels)}
    new_codes = np.array([places.get(label, len(levels)) for label in labels])
    if n_present > len(kept):
        names.append(f"{n_present - len(kept):,} others")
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


def _coordinates(values: "pd.Series[Any]") -> Floats:
    """Numbers, or times as Matplotlib counts them, by the clock of their own zone."""
    if columns.kind_of(values) != "time":
        return columns.numbers(values)
    dates = import_module("matplotlib.dates")  # It has no type annotations.
    return dates.date2num(pd.DatetimeIndex(values).tz_localize(None).to_numpy())


def _columns_apart(numbers: Floats, special: Floats) -> Ints:
    """0 for an ordinary number, 1, 2, … for the special codes, and the next for the rest."""
    codes = np.where(np.isin(numbers, special), np.searchsorted(special, numbers) + 1, 0)
    return np.where(np.isfinite(numbers), codes, len(special) + 1)


def _place_numbers(
    ax: "Axes", values: "pd.Series[Any]", coordinates: Floats, apart: Ints, special: Floats
) -> Floats:
    """Each row's x. Rows that have no place on the scale go in shaded columns on the right."""
    from matplotlib.ticker import MaxNLocator

    x, is_time = coordinates.copy(), columns.kind_of(values) == "time"
    missing = f"{MISSING}\nor infinite" if np.isinf(columns.numbers(values)).any() else MISSING
    all_names = [*level_names(special.tolist()), missing]
    used, slots = np.unique(apart[apart > 0], return_inverse=True)
    names = [all_names[code - 1] for code in used]
    low, high = (0.0, 1.0) if apart.all() else (x[apart == 0].min(), x[apart == 0].max())
    content = (low, high, *names) if names else "dates" if is_time else None
    drawing.label_axis(ax.xaxis, "", content=content)
    if is_time:
        drawing.show_dates(ax.xaxis)
    elif isinstance(locator := ax.xaxis.get_major_locator(), MaxNLocator):
        locator.set_params(integer=not (x[apart == 0] % 1).any())
    if not names:
        return x
    span, size = high - low or 1.0, 0.85 * panel.font_size("xtick.labelsize")
    inches = panel.inner_width(ax) - 0.2 * panel.of(ax).width  # A key may still be added.
    share = np.clip(1.15 * panel.text_width(names, size) / inches, 0.1, 0.4 / len(names))
    start, width = high + 0.06 * span, 1.1 * span * share / (1 - share * len(names))
    centres = start + width * (np.arange(len(names)) + 0.5)
    ax.set_xlim(low - 0.04 * span, start + width * len(names))
    ticks = [t for t in ax.get_xticks() if low - 0.04 * span <= t <= high]
    ax.set_xticks(ticks[:: 2 if panel.is_narrow(ax) and len(ticks) > 3 else 1])
    ax.set_xticks(centres, names, minor=True)
    size = panel.fitting_size(names, share * inches, np.inf, size)
    ax.tick_params(axis="x", which="minor", labelsize=size)
    ax.axvspan(start, start + width * len(names), color="#F2F2F2", linewidth=0, zorder=0)
    x[apart > 0] = centres[slots] + 0.32 * width * _jitter(slots)
    return x


def _draw_points(
    ax: "Axes", x: Floats, y: Floats, values: "pd.Series[Any] | None", rows: Ints
) -> str | None:
    """Draw the rows, coloured by `values`. Returns the footnote that explains any crosses."""
    from matplotlib.lines import Line2D

    if values is None:
        _dots(ax, x, y, len(x), color=drawing.UP)
    elif levels := _levels(values, _MAX_COLOURS, _MAX_COLOURS):
        colours = drawing.colours(len(levels.names))
        if values.isna().any():
            colours[-1] = drawing.INK
        _dots(ax, x, y, len(x), color=[colours[code] for code in levels.codes[rows]])
        handles = [Line2D([], [], color=colour, marker="o", linestyle="none") for colour in colours]
        drawing.legend(ax, handles, levels.names, values.name)
    else:
        special, shown = selection.special_codes(values), _in_units(values).iloc[rows]
        _colour_by_number(ax, x, y, selection.without_codes(shown, special))
        return wording.cross_note([shown], [special], values.name)
    return None


def _dots(ax: "Axes", x: Floats, y: Floats, count: int, **colour: Any) -> Any:
    size, alpha = 1.3 * drawing.dot_size(count, ax), 0.9 if count < 200 else 0.65
    return ax.scatter(x, y, s=size, linewidths=0, alpha=alpha, **colour)


def _colour_by_number(ax: "Axes", x: Floats, y: Floats, values: "pd.Series[Any]") -> None:
    shades, present = _coordinates(values), values.notna().to_numpy()
    finite = shades[np.isfinite(shades)]
    if len(finite):
        low, high = np.quantile(finite, [0.02, 0.98])
        scale = {"c": np.clip(shades[present], low, high), "cmap": drawing.LOW_TO_HIGH}
        dots = _dots(ax, x[present], y[present], len(x), **scale)
        bar = drawing.colour_bar(ax, dots, wording.text(values.name, 44), extend="both")
        if columns.kind_of(values) == "time":
            drawing.show_dates(bar.ax.yaxis)
    drawing.crosses(ax, x, y, ~present)
