"""Each group's impact ratio, with its interval."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe.inspection.disparity import FOUR_FIFTHS, baseline_of
from shapframe.plot import drawing, selection, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST = 2.5
"""An interval is cut off at this ratio, unless a group's own ratio lies further out."""


def disparity(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """A point for each group's impact ratio, with its 95% interval, and a line at four fifths.

    Parameters
    ----------
    table
        A result of `shapframe.disparity`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(500, seed=0)
    >>> table = sf.disparity(df, lambda rows: rows.p_true, "group", cutoff=0.6)
    >>> sf.plot.disparity(table).get_title()
    'Approval rates by group'
    """
    names = ["rows", "approval_rate", "impact_ratio", "low", "high"]
    table = selection.table_columns(table, names, "disparity")
    rows, rates, ratios, lows, highs = table.to_numpy(float).T
    end = max(_LONGEST, 1.2 * ratios[np.isfinite(ratios)].max(initial=0))
    ax = drawing.row_axes(ax, wording.level_names(table.index.tolist()))
    colours = [drawing.DOWN if ratio < FOUR_FIFTHS else drawing.UP for ratio in ratios]
    drawing.intervals(ax, ratios, lows, np.minimum(highs, end), colours)
    ax.axvline(1, color=drawing.GREY, linewidth=0.8, zorder=0.8)
    ax.axvline(FOUR_FIFTHS, color=drawing.GREY, linewidth=0.8, linestyle="--", zorder=0.8)
    for y, (count, rate, high) in enumerate(zip(rows, rates, highs, strict=True)):
        label = f"{'→ ' * bool(high > end)}{rate:.1%} of {count:,.0f}"
        drawing.annotate_point(ax, label, float(np.clip(np.fmax(high, 1), 1, end)), y)
    baseline = wording.group_names(baseline_of(table).tolist())
    drawing.label_axis(ax.xaxis, f"Ratio to {next(iter(baseline), 'the baseline')}")
    title = f"Approval rates by {'group' if table.index.name is None else table.index.name}"
    return drawing.add_titles(ax, title, "95% intervals", "dashed: four fifths")
