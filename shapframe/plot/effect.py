"""A feature's mean contribution at each of its levels or bins."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.analysis.bins import Bins
from shapframe.analysis.effect import effect as effect_table
from shapframe.analysis.effect import feature_name
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries
from shapframe.errors import require_count
from shapframe.plot import drawing, selection, wording
from shapframe.plot.labels import level_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COUNTS = 13


def effect(
    phi: xr.DataArray,
    feature: NameOrSeries,
    *,
    bins: Bins = None,
    by: NameOrSeries = None,
    by_bins: Bins = None,
    max_levels: int = 25,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A feature's mean contribution by level or bin, in a band of ±1 standard deviation.

    Missing values stand apart from the line, and so do labels that have no order.

    Parameters
    ----------
    phi
        A result of `explain` or `delta_probability`.
    feature
        The feature on the horizontal axis.
    bins
        The number of bins or their edges, as in `shapframe.effect`.
    by
        A second feature, or a Series on the rows' index. Each of its seven commonest levels gets
        a line.
    by_bins
        Like `bins`, for the second feature.
    max_levels
        Of a feature that holds labels, this many of the commonest are shown.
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
    shapframe.effect : The same numbers as a table.
    dependence : A point for each row.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.explain(df, sf.true_logit, background=df)
    >>> ax = sf.plot.effect(phi, "income", bins=[0, 40, 60, 200])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['0–40', '40–60', '60–200']
    """
    require_count("max_levels", max_levels, 1)
    result = selection.nonempty_slice(phi, method, output)
    feature = feature_name(feature)
    values, margins = result.feature_values(feature), selection.error_margins(result.phi)
    table = effect_table(result.phi, feature, bins=bins, by=by, by_bins=by_bins)
    table["error"] = 0.0
    if margins is not None:
        errors = effect_table(margins, feature, bins=bins, by=by, by_bins=by_bins)
        table["error"] = errors["mean"].to_numpy()
    order = table.index.levels[1].tolist() if isinstance(table.index, pd.MultiIndex) else []
    labelled = columns.kind_of(values) == "label"
    table, levels = _position_levels(table, max_levels if labelled else len(table))
    ordered = not labelled or isinstance(values.dtype, pd.CategoricalDtype)
    has_missing = bool(values.isna().any())
    n_joined = len(levels) - has_missing if ordered else 0
    lines = {None: table} if by is None else _split_by_level(table, order)

    ax = drawing.axes(ax)
    handles = []
    for i, line in enumerate(lines.values()):
        shift = (i - (len(lines) - 1) / 2) * 0.6 / len(lines)
        handles.append(
            _draw_line(ax, line, n_joined, shift, 0.5 / max(len(lines), 2), drawing.PALETTE[i])
        )
    if by is not None:
        drawing.legend(ax, handles, level_names(list(lines)), table.index.names[1])
    elif len(levels) <= _MAX_COUNTS:
        _write_counts(ax, table)
    drawing.zero_line(ax)
    drawing.name_columns(ax, level_names(levels))
    ax.set_xlabel(drawing.text(feature, 70))
    column = selection.one_feature(result, feature)
    drawing.label_axis(ax.yaxis, wording.quantity_label(column), drawing.is_percent(result))
    n_shown = sum(int(line["count"].sum()) for line in lines.values())
    return drawing.add_titles(
        ax,
        wording.title(column, f"Effect of {feature}", f", by {feature}"),
        wording.source_note(column),
        selection.rows_note(len(result)),
        "mean ± 1 standard deviation",
        f"only the commonest levels, with {n_shown:,} rows" if n_shown < len(result) else None,
        None if margins is None else selection.ERROR_NOTE,
    )


def _position_levels(table: pd.DataFrame, limit: int) -> tuple[pd.DataFrame, list[Any]]:
    """The rows of the commonest levels, with their place on the axis as `x`, and those levels.

    The last level always stays, since it may be that of the missing values.
    """
    codes, levels = pd.factorize(table.index.get_level_values(0))
    counts = np.bincount(codes, table["count"])
    counts[-1] = np.inf
    kept = selection.commonest(counts, limit)
    placed = table.assign(x=np.searchsorted(kept, codes))
    return placed[np.isin(codes, kept)], levels[kept].tolist()


def _split_by_level(table: pd.DataFrame, order: list[Any]) -> dict[Any, pd.DataFrame]:
    """The table's rows for each of the second feature's commonest levels."""
    code_of = {level: i for i, level in enumerate(order)}
    codes = np.array([code_of[level] for level in table.index.get_level_values(1)])
    kept = selection.commonest(np.bincount(codes, table["count"]), len(drawing.PALETTE))
    return {order[code]: table[codes == code] for code in kept}


def _draw_line(
    ax: "Axes", line: pd.DataFrame, n_joined: int, shift: float, width: float, colour: str
) -> Any:
    """Join the first `joined` levels. The others, and a level on its own, get a box for a band."""
    x, mean, std, error = line[["x", "mean", "std", "error"]].to_numpy(float).T
    on_line = (x < n_joined) & (np.count_nonzero(x < n_joined) > 1)
    x = np.where(on_line, x, x + shift)
    style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 5}
    handle = None
    if not on_line.all():
        _draw_boxes(ax, x[~on_line], mean[~on_line], std[~on_line], width, colour)
        handle = ax.plot(x[~on_line], mean[~on_line], linestyle="none", **style)[0]
    if on_line.any():
        ax.fill_between(
            x[on_line], (mean - std)[on_line], (mean + std)[on_line], color=colour, alpha=0.18, lw=0
        )
        handle = ax.plot(x[on_line], mean[on_line], **style)[0]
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
    style: dict[str, Any] = {"ha": "center", "fontsize": 7, "color": "#666666"}
    for x, count in zip(table["x"], table["count"], strict=True):
        label = f"n={count:,}" if count < 10_000 else f"n={count / 1000:,.0f}k"
        ax.text(x, 0.012, label, transform=ax.get_xaxis_transform(), **style)
