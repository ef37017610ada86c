"""The pictures that only an audit has. Each draws a table."""

from typing import TYPE_CHECKING

import pandas as pd

from shapframe.plot import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def calibration(tables: dict[str, pd.DataFrame], percent: bool, *, ax: "Axes") -> "Axes":
    """The mean outcome against the mean prediction, with 95% intervals."""
    ax = drawing.axes(ax, 3.8, 6)
    for (name, bins), colour in zip(reversed(tables.items()), drawing.PALETTE, strict=False):
        points = bins["predicted"], bins["observed"]
        ax.errorbar(*points, 1.96 * bins["stderr"], fmt="o-", ms=4, lw=1, color=colour, label=name)
    start = float(bins["predicted"].iloc[0])
    ax.axline((start, start), slope=1, color=drawing.GREY, ls="--", lw=0.8, label="Perfect")
    drawing.label_axis(ax.xaxis, "Mean prediction", percent)
    drawing.label_axis(ax.yaxis, "Mean outcome", percent)
    ax.legend(frameon=False, fontsize=9)
    return ax


def intervals(
    table: pd.DataFrame, column: str, label: str, *, is_harm: bool = False, ax: "Axes"
) -> "Axes":
    """A bar for each row, with whiskers from its `low` to its `high`."""
    ax = drawing.row_axes(ax, drawing.texts(table.index.tolist()), 0.24, width=6)
    values, rows = table[column].to_numpy(), range(len(table))
    ax.barh(
        rows, values, 0.7, color=[drawing.DOWN if is_harm and v > 0 else drawing.UP for v in values]
    )
    ax.hlines(rows, table["low"], table["high"], color=drawing.INK, linewidth=1)
    drawing.zero_line(ax, vertical=True)
    drawing.label_axis(ax.xaxis, label, False)
    return ax
