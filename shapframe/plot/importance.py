"""Bars of each feature's mean absolute value."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.analysis.bins import Bins, By, by_values
from shapframe.analysis.importance import importance as importance_table
from shapframe.core.weights import Weights
from shapframe.plot import drawing, ratio_axis, selection, wording
from shapframe.plot.wording import level_names, number
from shapframe.result import schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_SERIES = 12
"""More bars side by side could not be told apart."""
_INTERVAL_NOTE = "error bars: 95% intervals over rows"


def importance(
    phi: xr.DataArray | pd.DataFrame,
    *,
    interval: bool = False,
    weights: Weights = None,
    by: By = None,
    by_bins: Bins = None,
    max_features: int | None = 15,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """Each feature's mean absolute value as a bar, with methods and outputs side by side.

    Of more than 12 outputs it shows the mean. `bar` is another name for this plot.

    Parameters
    ----------
    phi
        A result of `explain`, or a table of `refit_importance`.
    interval
        Whether the error bars are 95% intervals over the rows. Otherwise they show only a
        sampler's error.
    weights
        How much each row counts, as in `shapframe.importance`.
    by, by_bins
        Cohorts to set side by side, with 95% intervals, as in `shapframe.importance`. They need one
        method and one output. Of more than 12, the largest are shown or, if they have an order
        as months do, a run of 12.
    max_features
        The most lines of the plot, 2 or more. Past it, the last one sums the least important
        features. None shows all.
    ax
        The Axes to draw on. By default, those of a new figure.
    method
        A method or a list of methods. By default, all.
    output
        An output or a list of outputs. By default, all.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    See Also
    --------
    shapframe.importance : The same numbers as a table.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.explain(df, sf.true_logit, background=df)
    >>> ax = sf.plot.importance(phi, max_features=3)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['debt_ratio', 'income', '3 others']
    """
    if isinstance(phi, pd.DataFrame):
        options = {"weights": weights, "by": by, "by_bins": by_bins}
        options |= {"method": method, "output": output}
        if given := [f"{name}=" for name, option in options.items() if option is not None]:
            raise ValueError(f"A table is drawn as it is. Leave out {', '.join(given)}.")
        return _of_table(phi, max_features, ax)
    phi = schema.select(phi, method, output)
    selection.require_values(phi)
    if by is not None:
        result = schema.ShapValues.of(phi)
        table = importance_table(
            result.phi, interval=interval, weights=weights, by=by, by_bins=by_bins
        )
        return _by_cohort(result, pd.DataFrame(table), by, weights, max_features, ax)
    table = pd.DataFrame(importance_table(phi, interval=interval, weights=weights, by_bins=by_bins))
    if interval:
        features = _level(table, 0)
        bars = _bars(table).reshape(3, len(features), -1).swapaxes(1, 2)
    else:
        features, errors = table.index.tolist(), _sampling_errors(phi, table, weights).T
        bars = np.array([table.to_numpy().T, errors, errors])
    top = selection.TopFeatures.of(features, np.arange(len(features)), max_features, ax)
    methods = schema.labels(phi, "method")
    outputs = schema.labels(phi, "output") if "output" in phi.dims else [None]
    mean_note = None
    if len(outputs) > _MAX_SERIES:
        bars = bars.reshape(3, len(methods), len(outputs), -1).mean(axis=2)
        mean_note, outputs = f"mean of {len(outputs):,} outputs", outputs[:1]
    series = [schema.ShapValues.of(phi, *pair) for pair in product(methods, outputs)]

    ax, handles = _draw_bars(ax, top, bars, series)
    if len(series) > 1:
        with_units = len(set(map(wording.quantity_label, series))) > 1
        drawing.legend(ax, handles, _series_names(series, with_units))
    shared_output = wording.output_note(series[0]) if len(outputs) == 1 else None
    return drawing.add_titles(
        ax,
        wording.title(series[0], "Feature importance", ": importance"),
        mean_note or (wording.source_note(series[0]) if len(series) == 1 else shared_output),
        wording.rows_note(len(series[0])),
        None if weights is None else "weighted",
        top.note_for(series[0]),
        _INTERVAL_NOTE if interval else wording.ERROR_NOTE if bars[1:].any() else None,
    )


def _level(table: pd.DataFrame, position: int) -> list[Any]:
    """The labels in a level of the table's index, in their order there."""
    return table.index.get_level_values(position).unique().tolist()


def _bars(table: pd.DataFrame) -> Floats:
    """(3, lines of the table): each length, and how far its interval reaches down and up."""
    lengths, lows, highs = table[["importance", "low", "high"]].to_numpy(float).T
    return np.nan_to_num([lengths, lengths - lows, highs - lengths])


def _of_table(table: pd.DataFrame, max_features: int | None, ax: "Axes | None") -> "Axes":
    """Each feature's bars. The other levels of the index tell the series apart."""
    table = selection.table_columns(table, ["importance", "low", "high"], "refit_importance")
    keys = table.index.to_frame(index=False)
    if list(keys).count("feature") != 1 or not table.index.is_unique:
        raise ValueError("The table's index needs a level 'feature', and no line may repeat.")
    lines, features = pd.factorize(keys.pop("feature"), use_na_sentinel=False)
    codes, names = pd.factorize(pd.Series(map(tuple, keys.to_numpy(object))))
    if len(names) > _MAX_SERIES:
        raise ValueError(
            f"The table has {len(names):,} bars a feature. Select {_MAX_SERIES} at most."
        )
    bars = np.zeros((3, len(names), len(features)))
    bars[:, codes, lines] = _bars(table)
    top = selection.TopFeatures.of(features.tolist(), np.arange(len(features)), max_features, ax)
    ax, handles = _draw_bars(ax, top, bars, [])
    if len(names) > 1:
        title = ", ".join(map(str, keys))
        drawing.legend(ax, handles, list(map(wording.row_name, names)), title)
    return drawing.add_titles(ax, "Feature importance", top.note, "error bars: 95% intervals")


def _by_cohort(
    result: schema.ShapValues,
    table: pd.DataFrame,
    by: By,
    weights: Weights,
    max_features: int | None,
    ax: "Axes | None",
) -> "Axes":
    width = len(result.features)
    counts, cohorts = table["count"].to_numpy()[::width], table.index.get_level_values(0)[::width]
    values = by_values(result, by)
    ordered = selection.is_ordered(values)
    shown = selection.chosen_levels(counts, _MAX_SERIES, ordered)
    top = selection.TopFeatures.of(_level(table, 1), np.arange(width), max_features, ax)
    ax, handles = _draw_bars(ax, top, _bars(table).reshape(3, -1, width)[:, shown], [result])
    names = level_names(cohorts.tolist())
    drawing.legend(ax, handles, [f"{names[i]} ({counts[i]:,})" for i in shown], cohorts.name)
    levels = cohorts[shown].tolist()
    whole = selection.with_empty_levels(levels, values)
    empty = level_names([level for level in whole if level not in levels])
    choice = f"a run of {len(shown)}" if ordered else f"the {len(shown)} largest"
    return drawing.add_result_titles(
        ax,
        result,
        wording.title(result, "Feature importance by cohort", ": importance by cohort"),
        None if weights is None else "weighted",
        f"{choice} of {len(counts):,} cohorts" if len(shown) < len(counts) else None,
        f"no rows in {', '.join(empty[:4])}{', …' * (len(empty) > 4)}" if empty else None,
        top.note_for(result),
        wording.ERROR_NOTE,
    )


def _draw_bars(
    ax: "Axes | None", top: selection.TopFeatures, bars: Floats, results: list[schema.ShapValues]
) -> tuple["Axes", list[Any]]:
    """The Axes, and the bars of each series. `bars` is (3, series, features), as in `_bars`."""
    lengths, below, above = top.apply(bars)
    ax = drawing.row_axes(ax, top.names, max(0.3, 0.08 + 0.15 * len(lengths)))
    written = _label_axis(ax, results)
    thickness, handles = 0.76 / len(lengths), []
    for i, colour in enumerate(drawing.colours(len(lengths))):
        y = np.arange(len(top.names)) + (i - (len(lengths) - 1) / 2) * thickness
        start, widths = ratio_axis.bars(ax, "x", 0, lengths[i])
        handles.append(ax.barh(y, widths, thickness, start, color=colour))
        if above[i].any():
            drawing.error_bars(ax, start + widths, y, xerr=np.array([below[i], above[i]]))
        ends = ratio_axis.places(ax, "x", lengths[i] + above[i])
        for length, end, height in zip(lengths[i], ends, y, strict=True):
            label = written(length, size=lengths.max())
            drawing.annotate_point(ax, label, end, height, share=1.1 * thickness)
    if len(top.rest):
        for series in handles:
            series[-1].set_alpha(0.45)
    return ax, handles


def _label_axis(ax: "Axes", results: list[schema.ShapValues]) -> Callable[..., str]:
    """Name the axis for these results, if any are at hand. Returns what writes a bar's length."""
    quantities = set(map(wording.quantity_label, results)) or {"Importance"}
    quantity = min(quantities) if len(quantities) == 1 else "Contribution (units differ)"
    if results and all(map(wording.ratio_unit, results)):
        name = wording.ratio_unit(results[0]) if len(quantities) == 1 else "ratio"
        drawing.label_values(ax.xaxis, results[0], f"Typical {name}, up or down")
        return partial(wording.factor, signed=True)
    percent = bool(results) and all(map(wording.is_percent, results))
    drawing.label_axis(
        ax.xaxis, f"Mean absolute {quantity.lower()}" if results else quantity, percent
    )
    return partial(number, percent=percent)


def _sampling_errors(phi: xr.DataArray, table: pd.DataFrame, weights: Weights) -> Floats:
    """A sampler's errors in the table's means.

    Rows share their draws, so a mean's error is bounded only by the mean of their errors.
    """
    margins = selection.error_margins(phi)
    if margins is None:
        return np.zeros(table.shape)
    return pd.DataFrame(importance_table(margins, weights=weights)).reindex(table.index).to_numpy()


def _series_names(series: list[schema.ShapValues], with_units: bool) -> list[str]:
    varied = [
        dim
        for dim in ("method", "output")
        if len({result.record(dim) for result in series}) > 1
        and not (dim == "output" and series[0].phi[dim].dims)
    ]
    names = []
    for result in series:
        parts = [f"{'output ' * (dim == 'output')}{result.record(dim)}" for dim in varied]
        names.append(", ".join(parts) + f" ({result.record('unit')})" * with_units)
    return names
