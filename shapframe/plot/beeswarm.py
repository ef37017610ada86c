"""Every row's contributions as a swarm of points for each feature."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.plot import drawing, outliers, panel, ratio_axis, selection, wording
from shapframe.result.lazy import gathers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_BINS = 100
_LOWEST, _HIGHEST = drawing.UP, "#B8508A"


@gathers
def beeswarm(
    phi: xr.DataArray,
    *,
    max_features: int | None = 15,
    max_points: int = 2_000,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A point for each row and feature, coloured by the rank of the feature's value.

    Of a feature that holds labels, the levels with the lowest and the highest mean are named.
    Missing values and special codes, such as 999 for "never", are crosses.
    Features are ordered by their importance in all rows, drawn or not.

    Parameters
    ----------
    phi
        A result of `explain`.
    max_features
        The most lines of the plot, 2 or more. Past it, the last one sums the least important
        features. None shows all.
    max_points
        The most rows to draw. Past it, a fixed random sample is drawn.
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
    importance : One bar for each feature.
    dependence : One feature in detail.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.explain(df, sf.true_logit, background=df)
    >>> ax = sf.plot.beeswarm(phi, max_features=3)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['debt_ratio', 'income', '3 others']
    """
    result = selection.nonempty_values(phi, method, output)
    top = selection.leading_features(result, max_features, ax)
    shown = result.rows(selection.subsample(len(result), max_points))
    places, margins = outliers.clip(top.apply(shown.values), ax), selection.error_margins(shown.phi)
    values, heights = places.values, np.empty(places.values.shape)
    errors = None if margins is None else places.errors(top.apply(margins.values))
    names = top.names[: len(top.kept)] if selection.has_feature_values(shown) else []
    features = [shown.feature_values(name) for name in names]
    codes = [selection.special_codes(result.feature_values(name)) for name in names]

    ax = drawing.row_axes(ax, top.names, 0.38)
    drawing.label_values(ax.xaxis, result)
    slots = np.searchsorted(np.linspace(np.nanmin(values), np.nanmax(values), _N_BINS), values)
    values = ratio_axis.places(ax, "x", values)
    for row, x in enumerate(values.T):
        y = heights[:, row] = row + _offsets(slots[:, row])
        if row < len(features):
            _draw_feature(ax, x, y, row, selection.without_codes(features[row], codes[row]))
        else:
            _dots(ax, x, y, len(x), color=drawing.GREY if row == len(top.kept) else drawing.UP)
        if errors is not None:
            drawing.error_bars(ax, x, y, xerr=errors[:, row], faint=True)
    outlier_note = outliers.mark(ax, values, heights, places.side)
    _draw_key(ax, features)
    drawing.zero_line(ax, vertical=True)
    ax.grid(axis="y", color=drawing.PALE, linewidth=0.6)
    title = wording.title(result, "Contributions by feature", ", by feature")
    error_note = None if errors is None else wording.ERROR_NOTE
    notes = top.note_for(result), outlier_note, wording.cross_note(features, codes), error_note
    return drawing.add_result_titles(ax, result, title, *notes, n_drawn=len(shown))


def _offsets(bins: Any) -> Floats:
    """Stack the points of each slot alternately above and below the line."""
    rank_in_bin = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    layers = (rank_in_bin + 1) // 2 * np.where(rank_in_bin % 2, 1, -1)
    return 0.38 * layers / max(np.abs(layers).max(), 4)


def _dots(ax: "Axes", x: Floats, y: Floats, count: int, **colour: Any) -> None:
    ax.scatter(x, y, s=drawing.dot_size(count, ax), linewidths=0, alpha=0.85, **colour)


def _draw_feature(ax: "Axes", x: Floats, y: Floats, row: int, values: "pd.Series[Any]") -> None:
    present = values.notna().to_numpy()
    if columns.kind_of(values) == "label":
        colours = _name_levels(ax, x, row, values)
        _dots(ax, x[present], y[present], len(x), color=colours[present].tolist())
    elif present.any():
        scale = {"c": _shades(columns.numbers(values)[present]), "cmap": drawing.LOW_TO_HIGH}
        _dots(ax, x[present], y[present], len(x), vmin=0, vmax=1, **scale)
    drawing.crosses(ax, x, y, ~present)


def _shades(numbers: Floats) -> Floats:
    """Ranks from 0 to 1, so that outliers do not use up the colours."""
    ranks = pd.Series(numbers).rank().to_numpy()
    return (ranks - ranks.min()) / np.ptp(ranks) if np.ptp(ranks) else np.full(len(ranks), 0.5)


def _name_levels(ax: "Axes", x: Floats, row: int, values: "pd.Series[Any]") -> Any:
    """Write the two extreme levels at the ends of the swarm, and give each point its colour."""
    codes, levels = columns.distinct(values)
    order = pd.Series(x).groupby(codes).mean().drop(-1, errors="ignore").sort_values().index
    colours = np.full(len(x), drawing.GREY)
    ends = [(0, x.min(), _LOWEST), (-1, x.max(), _HIGHEST)]
    box = (8, 1) if panel.is_narrow(ax) else (14, 2)
    for end, edge, colour in ends[: len(order)]:
        colours[codes == order[end]] = colour
        name = wording.text(wording.value_name(levels[order[end]]), *box)
        drawing.annotate_point(ax, name, edge, row, left=end == 0, color=colour)
    return colours


def _draw_key(ax: "Axes", features: "list[pd.Series[Any]]") -> None:
    from matplotlib.cm import ScalarMappable

    if any(columns.kind_of(values) != "label" for values in features):
        bar = drawing.colour_bar(ax, ScalarMappable(cmap=drawing.LOW_TO_HIGH), "")
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("Feature value", labelpad=-1.4 * float(bar.ax.yaxis.label.get_fontsize()))
