"""Each weak segment's loss as a multiple of the other rows'."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe.plot import drawing, selection

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def weak_spots(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """A point for each segment's ratio of loss, with its 95% interval and its number of rows.

    Parameters
    ----------
    table
        A result of `shapframe.weak_spots`. If it is empty, the title says so.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = sf.fit(df[:1000], "repaid", features=sf.LEGIT, n_trees=20)
    >>> sf.plot.weak_spots(sf.weak_spots(df[1000:], model, "repaid")).get_xlabel()
    'Loss, as a multiple of the other rows’'
    """
    names = ["rule", "rows", "ratio", "low", "high"]
    table = selection.table_columns(table, names, "weak_spots", may_be_empty=True)
    figures = table[names[2:]].to_numpy(float)
    # Where the other rows have no loss, the ratio is infinite, and is drawn beyond the others.
    end = 1.2 * figures[np.isfinite(figures)].max(initial=2)
    ratios, lows, highs = np.minimum(figures, end).T
    ax = drawing.row_axes(ax, table["rule"].tolist() or [""])
    drawing.intervals(ax, ratios, lows, highs, drawing.DOWN)
    ax.axvline(1, color=drawing.GREY, linewidth=0.8, zorder=0.8)
    for y, (count, high) in enumerate(zip(table["rows"], highs, strict=True)):
        drawing.annotate_point(ax, f"{'∞, ' * bool(high == end)}{count:,} rows", high, y)
    drawing.label_axis(ax.xaxis, "Loss, as a multiple of the other rows’")
    title = "Weak spots" if len(table) else "No weak spot is confirmed"
    return drawing.add_titles(ax, title, "95% intervals")
