"""Bars of each feature's mean absolute value."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.analysis.bins import Bins, By, by_values
from shapframe.analysis.importance import importance as importance_table
from shapframe.plot import drawing, selection, wording
from shapframe.plot.wording import level_names, number
from shapframe.result import schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_SERIES = 12
"""More bars side by side could not be told apart."""


def importance(
    phi: xr.DataArray,
    *,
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
        A result of `explain`.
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
    phi = schema.select(phi, method, output)
    selection.require_values(phi)
    if by is not None:
        return _by_cohort(schema.ShapValues.of(phi), by, by_bins, max_features, ax)
    table = pd.DataFrame(importance_table(phi, by_bins=by_bins))
    top = selection.TopFeatures.of(table.index.tolist(), np.arange(len(table)), max_features, ax)
    lengths, errors = top.apply(table.to_numpy().T), top.apply(_errors(phi, table).T)
    methods = schema.labels(phi, "method")
    outputs = schema.labels(phi, "output") if "output" in phi.dims else [None]
    mean_note = None
    if len(outputs) > _MAX_SERIES:
        lengths, errors = (
            part.reshape(len(methods), len(outputs), -1).mean(axis=1) for part in (lengths, errors)
        )
        mean_note, outputs = f"mean of {len(outputs):,} outputs", outputs[:1]
    series = [schema.ShapValues.of(phi, *pair) for pair in product(methods, outputs)]
    quantities = {wording.quantity_label(result) for result in series}
    percent = all(map(wording.is_percent, series))

    ax, handles = _draw_bars(ax, top, lengths, errors, percent)
    if len(series) > 1:
        drawing.legend(ax, handles, _series_names(series, with_units=len(quantities) > 1))

    shared_output = wording.output_note(series[0]) if len(outputs) == 1 else None
    quantity = quantities.pop() if len(quantities) == 1 else "Contribution (units differ)"
    drawing.label_axis(ax.xaxis, f"Mean absolute {quantity.lower()}", percent)
    return drawing.add_titles(
        ax,
        wording.title(series[0], "Feature importance", ": importance"),
        mean_note or (wording.source_note(series[0]) if len(series) == 1 else shared_output),
        wording.rows_note(len(series[0])),
        top.note,
        wording.ERROR_NOTE if errors.any() else None,
    )


def _by_cohort(
    result: schema.ShapValues, by: By, by_bins: Bins, max_features: int | None, ax: "Axes | None"
) -> "Axes":
    table = pd.DataFrame(importance_table(result.phi, by=by, by_bins=by_bins))
    width, percent = len(result.features), wording.is_percent(result)
    counts, cohorts = table["count"].to_numpy()[::width], table.index.get_level_values(0)[::width]
    values, features = by_values(result, by), table.index.get_level_values(1)[:width].tolist()
    ordered = selection.is_ordered(values)
    shown = selection.chosen_levels(counts, _MAX_SERIES, ordered)
    top = selection.TopFeatures.of(features, np.arange(width), max_features, ax)
    lengths, errors = (
        top.apply(np.nan_to_num(cells.to_numpy()).reshape(-1, width)[shown])
        for cells in (table["importance"], table["high"] - table["importance"])
    )
    ax, handles = _draw_bars(ax, top, lengths, errors, percent)
    names = level_names(cohorts.tolist())
    drawing.legend(ax, handles, [f"{names[i]} ({counts[i]:,})" for i in shown], cohorts.name)
    drawing.label_axis(ax.xaxis, f"Mean absolute {wording.quantity_label(result).lower()}", percent)
    levels = cohorts[shown].tolist()
    whole = selection.with_empty_levels(levels, values)
    empty = level_names([level for level in whole if level not in levels])
    choice = f"a run of {len(shown)}" if ordered else f"the {len(shown)} largest"
    return drawing.add_result_titles(
        ax,
        result,
        wording.title(result, "Feature importance by cohort", ": importance by cohort"),
        f"{choice} of {len(counts):,} cohorts" if len(shown) < len(counts) else None,
        f"no rows in {', '.join(empty[:4])}{', …' * (len(empty) > 4)}" if empty else None,
        top.note,
        wording.ERROR_NOTE,
    )


def _draw_bars(
    ax: "Axes | None", top: selection.TopFeatures, lengths: Floats, errors: Floats, percent: bool
) -> tuple["Axes", list[Any]]:
    """The Axes, and the bars of each series. `lengths` and `errors` are (series, lines)."""
    ax = drawing.row_axes(ax, top.names, max(0.3, 0.08 + 0.15 * len(lengths)))
    thickness, handles = 0.76 / len(lengths), []
    for i, colour in enumerate(drawing.colours(len(lengths))):
        y = np.arange(len(top.names)) + (i - (len(lengths) - 1) / 2) * thickness
        handles.append(ax.barh(y, lengths[i], thickness, color=colour))
        if errors[i].any():
            drawing.error_bars(ax, lengths[i], y, xerr=errors[i])
        for length, error, height in zip(lengths[i], errors[i], y, strict=True):
            label = number(length, percent, size=lengths.max())
            drawing.annotate_point(ax, label, length + error, height, share=1.1 * thickness)
    if len(top.rest):
        for bars in handles:
            bars[-1].set_alpha(0.45)
    return ax, handles


def _errors(phi: xr.DataArray, table: pd.DataFrame) -> Floats:
    """The sampling errors of the table's means.

    Rows share their draws, so a mean's error is bounded only by the mean of their errors.
    """
    margins = selection.error_margins(phi)
    if margins is None:
        return np.zeros(table.shape)
    return pd.DataFrame(importance_table(margins)).reindex(table.index).to_numpy()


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
