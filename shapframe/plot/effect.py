"""A feature's mean contribution at each of its levels or bins."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.analysis.bins import Bins
from shapframe.analysis.effect import effect as effect_table
from shapframe.core import columns
from shapframe.plot import drawing, selection
from shapframe.plot.labels import level_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COUNTS = 13


def effect(
    phi: xr.DataArray,
    feature: Hashable,
    *,
    bins: Bins = None,
    by: Hashable | None = None,
    by_bins: Bins = None,
    max_levels: int = 25,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """The table of `effect` as a line of means in a band of ±1 standard deviation.

    `by` gives a line for each level of a second feature. Missing values stand apart, and so do
    labels that have no order. Of a feature's labels, the `max_levels` commonest are shown.
    """
    selection.require_count("max_levels", max_levels, 1)
    one = selection.drawable(phi, method, output)
    values, margins = one.feature_values(feature), selection.margins(one.phi)
    table = effect_table(one.phi, feature, bins=bins, by=by, by_bins=by_bins)
    table["error"] = 0.0
    if margins is not None:
        errors = effect_table(margins, feature, bins=bins, by=by, by_bins=by_bins)
        table["error"] = errors["mean"].to_numpy()
    order = table.index.levels[1].tolist() if isinstance(table.index, pd.MultiIndex) else []
    labelled = columns.kind_of(values) == "label"
    table, levels = _place(table, max_levels if labelled else len(table))
    ordered = not labelled or isinstance(values.dtype, pd.CategoricalDtype)
    has_missing = bool(values.isna().any())
    joined = len(levels) - has_missing if ordered else 0
    lines = {None: table} if by is None else _split(table, order)

    ax = drawing.axes(ax)
    handles = []
    for i, line in enumerate(lines.values()):
        shift = (i - (len(lines) - 1) / 2) * 0.6 / len(lines)
        handles.append(
            _draw_line(ax, line, joined, shift, 0.5 / max(len(lines), 2), drawing.PALETTE[i])
        )
    if by is not None:
        drawing.legend(ax, handles, level_names(list(lines)), by)
    elif len(levels) <= _MAX_COUNTS:
        _write_counts(ax, table)
    drawing.zero_line(ax)
    drawing.name_columns(ax, level_names(levels))
    ax.set_xlabel(drawing.text(feature, 70))
    drawing.measure(ax.yaxis, drawing.quantity(one), drawing.is_percent(one))
    shown = sum(int(line["count"].sum()) for line in lines.values())
    return drawing.finish(
        ax,
        f"Effect of {feature}",
        drawing.source(one),
        selection.rows_note(len(one)),
        "mean ± 1 standard deviation",
        f"only the commonest levels, with {shown:,} rows" if shown < len(one) else None,
        None if margins is None else selection.ERROR_NOTE,
    )


def _place(table: pd.DataFrame, limit: int) -> tuple[pd.DataFrame, list[Any]]:
    """The rows of the commonest levels, with their place on the axis as `x`, and those levels.

    The last level always stays, since it may be that of the missing values.
    """
    codes, levels = pd.factorize(table.index.get_level_values(0))
    counts = np.bincount(codes, table["count"])
    counts[-1] = np.inf
    kept = selection.commonest(counts, limit)
    placed = table.assign(x=np.searchsorted(kept, codes))
    return placed[np.isin(codes, kept)], levels[kept].tolist()


def _split(table: pd.DataFrame, order: list[Any]) -> dict[Any, pd.DataFrame]:
    """The table's rows for each of the second feature's commonest levels."""
    place = {level: i for i, level in enumerate(order)}
    codes = np.array([place[level] for level in table.index.get_level_values(1)])
    kept = selection.commonest(np.bincount(codes, table["count"]), len(drawing.PALETTE))
    return {order[code]: table[codes == code] for code in kept}


def _draw_line(
    ax: "Axes", line: pd.DataFrame, joined: int, shift: float, width: float, colour: str
) -> Any:
    """Join the first `joined` levels. The others, and a level on its own, get a box for a band."""
    x, mean, std, error = line[["x", "mean", "std", "error"]].to_numpy(float).T
    on = (x < joined) & (np.count_nonzero(x < joined) > 1)
    x = np.where(on, x, x + shift)
    look: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 5}
    handle = None
    if not on.all():
        _draw_boxes(ax, x[~on], mean[~on], std[~on], width, colour)
        handle = ax.plot(x[~on], mean[~on], linestyle="none", **look)[0]
    if on.any():
        ax.fill_between(x[on], (mean - std)[on], (mean + std)[on], color=colour, alpha=0.18, lw=0)
        handle = ax.plot(x[on], mean[on], **look)[0]
    if error.any():
        drawing.error_bars(ax, x, mean, yerr=error)
    return handle


def _draw_boxes(
    ax: "Axes", x: Floats, mean: Floats, std: Floats, width: float, colour: str
) -> None:
    for box in ax.bar(x, 2 * std, width, mean - std, color=colour, alpha=0.18, linewidth=0):
        box.sticky_edges.y.clear()


def _write_counts(ax: "Axes", table: pd.DataFrame) -> None:
    ax.margins(y=0.1)
    look: dict[str, Any] = {"ha": "center", "fontsize": 7, "color": "#666666"}
    for x, count in zip(table["x"], table["count"], strict=True):
        words = f"n={count:,}" if count < 10_000 else f"n={count / 1000:,.0f}k"
        ax.text(x, 0.012, words, transform=ax.get_xaxis_transform(), **look)
