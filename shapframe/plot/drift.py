"""Each feature's drift in each period, with its alerts."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.analysis.importance import Z_95
from shapframe.core import columns
from shapframe.errors import require_choice, require_count
from shapframe.plot import drawing, selection, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEASURES = {"psi": "Population stability index", "shift": "Part of the mean score's move"}
_HIGHEST_PSI = 0.5
"""The colours end here, since a dead feed's PSI would leave all the others pale."""


def drift(
    table: pd.DataFrame,
    *,
    measure: str = "psi",
    max_features: int | None = 15,
    ax: "Axes | None" = None,
) -> "Axes":
    """A map of features against periods, with a dot for each alert. One period is drawn as bars.

    Parameters
    ----------
    table
        A result of `shapframe.drift`, for one output.
    measure
        The column to draw: "psi" or "shift".
    max_features
        The most features to draw: first those with alerts, and then the largest. None shows all.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> past, new = sf.make_credit(500, seed=0), sf.make_credit(500, seed=1)
    >>> model = sf.fit(past, "repaid", features=sf.LEGIT, n_trees=20)
    >>> ax = sf.plot.drift(sf.drift(new.assign(history=0), model))
    >>> ax.get_yticklabels()[0].get_text()
    'history'
    """
    require_choice("measure", measure, _MEASURES)
    table = selection.table_columns(table, [measure, "alert", "cause", "stderr"], "drift")
    if max_features is not None:
        require_count("max_features", max_features, 1)
    if not table.index.is_unique or table.index.nlevels > 2:
        raise ValueError("This plot shows one output. Choose it with table.xs(…, level='output').")
    is_grouped = table.index.nlevels == 2
    row, features = columns.distinct(pd.Series(table.index.get_level_values(-1)))
    column, periods = columns.distinct(pd.Series(table.index.get_level_values(0)))
    places = selection.with_empty_levels(periods) if is_grouped else [None]
    column = np.array([*map(places.index, periods)])[column] if is_grouped else 0 * column
    values = np.full((len(features), len(places)), np.nan)
    alerts = np.zeros(values.shape, bool)
    values[row, column], alerts[row, column] = table[measure], table["alert"]
    sizes = np.abs(np.nan_to_num(values)).max(axis=1)
    shown = np.lexsort([-sizes, ~alerts.any(axis=1)])[:max_features]

    ax = drawing.row_axes(ax, [features[position] for position in shown], width=8)
    if len(places) > 1:
        _draw_map(ax, values[shown], alerts[shown], measure, places)
        ax.set_xlabel(wording.text(table.index.names[0] or "period"))
        note = "a dot is an alert" if alerts.any() else "no alerts"
    else:
        _draw_bars(ax, table.iloc[shown], measure)
        note = "orange is an alert" if alerts.any() else "no alerts"
    left_out = len(features) - len(shown)
    rest = f"{left_out:,} more feature{'s' * (left_out > 1)} not shown" if left_out else None
    errors = wording.ERROR_NOTE if measure == "shift" and len(places) == 1 else None
    return drawing.add_titles(ax, "Drift from the background", note, errors, rest)


def _draw_map(ax: "Axes", values: Floats, alerts: Bools, measure: str, periods: list[Any]) -> None:
    largest = np.abs(np.nan_to_num(values)).max()
    style: dict[str, Any] = {"cmap": "Oranges", "vmin": 0, "vmax": _HIGHEST_PSI}
    if measure == "shift":
        style = {"cmap": "RdBu", "vmin": -(largest or 1), "vmax": largest or 1}
    image = ax.imshow(values, **style, **drawing.CELLS)
    rows, places = np.nonzero(alerts)
    ax.scatter(places, rows, 28, color=drawing.INK, edgecolors="white", linewidths=0.8)
    ax.hlines(np.arange(1, len(values)) - 0.5, -0.5, len(periods) - 0.5, color="white")
    ax.grid(False)
    extend = "max" if largest > style["vmax"] else "neither"
    drawing.colour_bar(ax, image, "PSI" if measure == "psi" else "Shift", extend=extend)
    drawing.name_columns(ax, wording.level_names(periods))


def _draw_bars(ax: "Axes", table: pd.DataFrame, measure: str) -> None:
    values, rows = table[measure].fillna(0).to_numpy(float), range(len(table))
    colours = [drawing.DOWN if alert else drawing.GREY for alert in table["alert"]]
    ax.barh(rows, values, 0.62, color=colours)
    margins = np.zeros(len(table))
    if measure == "shift":
        margins = Z_95 * table["stderr"].fillna(0).to_numpy(float)
        drawing.error_bars(ax, values, rows, xerr=margins)
        drawing.zero_line(ax, vertical=True)
    for y, cause in enumerate(table["cause"]):
        if isinstance(cause, str) and cause:
            end = max(values[y] + margins[y], 0)
            drawing.annotate_point(ax, wording.text(cause, lines=1), end, y)
    drawing.label_axis(ax.xaxis, _MEASURES[measure])
