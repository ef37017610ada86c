"""The gaps of all groups, over time or side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.plot import drawing, ratio_axis, selection, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIMES = (pd.Timestamp, pd.Period)


def gaps(
    phi: xr.DataArray,
    *,
    max_features: int | None = 7,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """Each group's gap to the baseline as a point, over stacked bars of the features' shares.

    Groups are evenly spaced, in the result's order. A line joins those that are dates or periods,
    and a period without rows keeps an empty place.

    Parameters
    ----------
    phi
        A result of `shapframe.gaps`.
    max_features
        The most bars in a stack, 2 or more. Past it, the last sums the smallest. None shows all.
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
    waterfall : One group in detail, with error bars.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"year": [2023, 2023, 2024, 2024], "income": [30, 50, 50, 70]})
    >>> ax = sf.plot.gaps(sf.gaps(df, lambda X: 0.1 * X.income, by="year"))
    >>> ax.get_title()
    'Gap to 2023'
    """
    result = selection.nonempty_values(phi, method, output)
    if "n_rows" not in result.phi.coords:
        raise ValueError("This needs gaps between groups. Get them with df.xai.gaps(model, by).")
    top = selection.leading_features(result, max_features)
    groups = result.index.tolist()
    labels = selection.with_empty_levels(groups)
    x = np.arange(len(groups)) if labels == groups else np.array([*map(labels.index, groups)])
    ax = drawing.axes(ax, width=8.5)
    drawing.label_values(ax.yaxis, result)
    colours = drawing.colours(len(top.kept)) + ["#BBBBBB"] * bool(len(top.rest))
    above, below, handles = np.zeros(len(x)), np.zeros(len(x)), []
    ax.use_sticky_edges = False
    for shares, colour in zip(top.apply(result.values).T, colours, strict=True):
        starts, heights = ratio_axis.bars(ax, "y", np.where(shares < 0, below, above), shares)
        handles.append(ax.bar(x, heights, 0.7, starts, color=colour))
        above, below = above + np.maximum(shares, 0), below + np.minimum(shares, 0)
    totals = ratio_axis.places(ax, "y", result.prediction - result.base)
    line = np.full(len(labels), np.nan)
    line[x] = totals
    times = np.flatnonzero([isinstance(label, _TIMES) for label in labels])
    ax.plot(times, line[times], color=drawing.INK, linewidth=1.2)
    points = ax.plot(x, totals, "D", color=drawing.INK, markersize=6, markeredgecolor="white")
    drawing.zero_line(ax)
    if result.index.name is not None:
        ax.set_xlabel(wording.text(result.index.name))
    if has_cutoff := "cutoff" in result.phi.attrs:
        ax.set_ylabel("Contribution to the approval rate")
    drawing.legend(ax, [*points, *handles], ["Whole gap", *top.names])
    drawing.name_columns(ax, wording.level_names(labels))
    baseline = wording.row_name(result.phi.attrs.get("baseline", "the baseline"))
    title = f"Gap{' in approval rate' * has_cutoff} to {baseline}"
    rows_note = wording.rows_note(round(result.phi["n_rows"].sum().item()))
    return drawing.add_titles(
        ax, title, wording.source_note(result), rows_note, top.note_for(result)
    )
