"""A feature's mean contribution at each of its levels or bins."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.analysis.bins import Bins, By, by_values
from shapframe.analysis.effect import effect as effect_table
from shapframe.analysis.effect import feature_name
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries
from shapframe.errors import require_count
from shapframe.plot import drawing, panel, ratio_axis, selection, wording
from shapframe.plot.wording import level_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATIO_NOTE = "geometric mean, times and over 1 geometric standard deviation"


def effect(
    phi: xr.DataArray,
    feature: NameOrSeries,
    *,
    bins: Bins = None,
    by: By = None,
    by_bins: Bins = None,
    max_levels: int = 25,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A feature's mean contribution by level or bin, in a band of ±1 standard deviation.

    A line joins levels that have an order. Missing values, special codes, flags and labels without
    an order stand apart.

    Parameters
    ----------
    phi
        A result of `explain` or `delta_probability`.
    feature
        The feature on the horizontal axis.
    bins
        The number of bins or their edges, as in `shapframe.effect`.
    by
        A second feature, an index level, a Series on the rows' index or a `pd.Grouper`. Up to seven
        of its levels get a line: the commonest or, if they have an order, a run of them.
    by_bins
        Like `bins`, for the second feature.
    max_levels
        Of a feature that holds labels, this many are shown, chosen in the same way.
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
    result = selection.nonempty_values(phi, method, output)
    feature = feature_name(feature)
    values, margins = result.feature_values(feature), selection.error_margins(result.phi)
    table = effect_table(result.phi, feature, bins=bins, by=by, by_bins=by_bins)
    table["error"] = 0.0
    if margins is not None:
        errors = effect_table(margins, feature, bins=bins, by=by, by_bins=by_bins)
        table["error"] = errors["mean"].to_numpy()
    table, levels = _position_levels(table, values, max_levels)
    lines = {None: table}
    if by is not None:
        lines = _split_by_level(table, selection.is_ordered(by_values(result, by)))

    ax = drawing.axes(ax)
    column = selection.one_feature(result, feature)
    drawing.label_values(ax.yaxis, column)
    handles = []
    for i, line in enumerate(lines.values()):
        shift = (i - (len(lines) - 1) / 2) * 0.6 / len(lines)
        handles.append(_draw_line(ax, line, shift, 0.5 / max(len(lines), 2), drawing.PALETTE[i]))
    if by is not None:
        drawing.legend(ax, handles, level_names(list(lines)), table.index.names[1])
    else:
        _write_counts(ax, table, len(levels))
    drawing.zero_line(ax)
    drawing.name_columns(ax, level_names(levels))
    ax.set_xlabel(wording.text(feature, 70))
    n_shown = sum(int(line["count"].sum()) for line in lines.values())
    return drawing.add_result_titles(
        ax,
        column,
        wording.title(column, f"Effect of {feature}", f", by {feature}"),
        _RATIO_NOTE if wording.ratio_unit(column) else "mean ± 1 standard deviation",
        f"only some levels, with {n_shown:,} rows" if n_shown < len(result) else None,
        None if margins is None else wording.ERROR_NOTE,
    )


def _position_levels(
    table: pd.DataFrame, values: "pd.Series[Any]", max_levels: int
) -> tuple[pd.DataFrame, list[Any]]:
    """The rows of the levels that are shown, and the levels along the axis.

    The rows get their place on the axis as `x`, and whether they lie on the line as `joined`.
    Missing values are the last level, and always stay.
    """
    codes, index = pd.factorize(table.index.get_level_values(0))
    levels, ordered, n_missing = index.tolist(), selection.is_ordered(values), int(values.hasnans)
    limit = max_levels if columns.kind_of(values) == "label" else len(levels)
    counts = np.bincount(codes, table["count"])[: len(levels) - n_missing]
    kept = [levels[i] for i in selection.chosen_levels(counts, limit - n_missing, ordered)]
    axis = selection.with_empty_levels(kept, values) + levels[len(counts) :]
    places = {level: i for i, level in enumerate(axis)}
    x = np.array([places.get(level, -1) for level in levels])[codes]
    special = selection.special_codes(values).tolist()
    is_flag = len(kept) == 2 and all(level in (0, 1) for level in kept)
    is_amount = [level not in special for level in levels[: len(counts)]] + [False] * n_missing
    joined = np.array(is_amount)[codes] & (ordered and not is_flag)
    return table.assign(x=x, joined=joined)[x >= 0], axis


def _split_by_level(table: pd.DataFrame, ordered: bool) -> dict[Any, pd.DataFrame]:
    """The table's rows for each of the second feature's levels that gets a line."""
    index: Any = table.index
    codes = index.codes[1]
    counts = np.bincount(codes, table["count"])
    kept = selection.chosen_levels(counts, len(drawing.PALETTE), ordered)
    return {index.levels[1].tolist()[code]: table[codes == code] for code in kept}


def _draw_line(ax: "Axes", line: pd.DataFrame, shift: float, width: float, colour: str) -> Any:
    """Join the levels that lie on the line. The others, and a lone one, get a box for a band."""
    x, mean, std, error = line[["x", "mean", "std", "error"]].to_numpy(float).T
    on_line = line["joined"].to_numpy() & (line["joined"].sum() > 1)
    x = np.where(on_line, x, x + shift)
    style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 5}
    band: dict[str, Any] = {"color": colour, "alpha": 0.18, "linewidth": 0}
    (low, spread), handle = ratio_axis.bars(ax, "y", mean - std, 2 * std), None
    high, mean = ratio_axis.places(ax, "y", [mean + std, mean])
    if not on_line.all():
        at, middle = x[~on_line], mean[~on_line]
        for box in ax.bar(at, spread[~on_line], width, low[~on_line], **band):
            box.sticky_edges.y.clear()
        handle = ax.plot(at, middle, linestyle="none", **style)[0]
    if on_line.any():
        ax.fill_between(x[on_line], low[on_line], high[on_line], **band)
        handle = ax.plot(x[on_line], mean[on_line], **style)[0]
    if error.any():
        drawing.error_bars(ax, x, mean, yerr=error)
    return handle


def _write_counts(ax: "Axes", table: pd.DataFrame, n_levels: int) -> None:
    """Write each level's number of rows along the bottom, if they can be read there."""
    labels = [f"n={n:,}" if n < 10_000 else f"n={n / 1000:,.0f}k" for n in table["count"]]
    width, largest = 0.85 * panel.inner_width(ax) / n_levels, panel.font_size("x-small")
    if (size := panel.fitting_size(labels, width, np.inf, largest)) < 0.75 * largest:
        return
    ax.margins(y=0.1)
    style: dict[str, Any] = {"ha": "center", "fontsize": size, "color": "#666666"}
    for x, label in zip(table["x"], labels, strict=True):
        ax.text(x, 0.012, label, transform=ax.get_xaxis_transform(), **style)
