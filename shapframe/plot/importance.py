"""Bars of each feature's mean absolute value."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.analysis.importance import importance as importance_table
from shapframe.plot import drawing, selection
from shapframe.plot.labels import number
from shapframe.result import schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def importance(
    phi: xr.DataArray,
    *,
    max_features: int | None = 15,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """Each feature's mean absolute value as a bar, with methods and outputs side by side.

    Past `max_features` rows, the last one sums the least important features.
    """
    phi = schema.select(phi, method, output)
    selection.require_values(phi)
    table = pd.DataFrame(importance_table(phi))
    fold = selection.Fold.of(np.arange(len(table)), max_features)
    lengths, errors = fold.apply(table.to_numpy().T), fold.apply(_errors(phi, table).T)
    pairs = product(schema.labels(phi, "method"), schema.labels(phi, "output") or [None])
    series = [schema.Slice.of(phi, *pair) for pair in pairs]
    quantities = {drawing.quantity(one) for one in series}
    percent = all(map(drawing.is_percent, series))

    labels = drawing.texts(fold.names(table.index.tolist()))
    ax = drawing.row_axes(ax, labels, max(0.3, 0.08 + 0.14 * len(series)))
    thickness, handles = 0.76 / len(series), []
    for i, colour in enumerate(drawing.colours(len(series))):
        y = np.arange(len(labels)) + (i - (len(series) - 1) / 2) * thickness
        handles.append(ax.barh(y, lengths[i], thickness, color=colour))
        if errors[i].any():
            drawing.error_bars(ax, lengths[i], y, xerr=errors[i])
        _write_lengths(ax, lengths[i], errors[i], y, percent, lengths.max())
    if len(fold.rest):
        for bars in handles:
            bars[-1].set_alpha(0.45)
    if len(series) > 1:
        drawing.legend(ax, handles, _series_names(series, with_units=len(quantities) > 1))

    quantity = quantities.pop() if len(quantities) == 1 else "Contribution (units differ)"
    drawing.measure(ax.xaxis, f"Mean absolute {quantity.lower()}", percent)
    ax.margins(x=0.12)
    ax.set_xlim(left=0)
    return drawing.finish(
        ax,
        "Feature importance",
        drawing.source(series[0]) if len(series) == 1 else None,
        selection.rows_note(len(series[0])),
        fold.note,
        selection.ERROR_NOTE if errors.any() else None,
    )


def _errors(phi: xr.DataArray, table: pd.DataFrame) -> Floats:
    """Rows share their draws, so a mean's error is bounded only by the mean of their errors."""
    margins = selection.margins(phi)
    if margins is None:
        return np.zeros(table.shape)
    return pd.DataFrame(importance_table(margins)).reindex(table.index).to_numpy()


def _write_lengths(
    ax: "Axes", lengths: Floats, errors: Floats, y: Any, percent: bool, size: float
) -> None:
    for length, error, at in zip(lengths, errors, y, strict=True):
        words = number(length, percent, size=size)
        drawing.beside(ax, words, length + error, at, fontsize=8)


def _series_names(series: list[schema.Slice], with_units: bool) -> list[str]:
    varied = [dim for dim in ("method", "output") if len({one.record(dim) for one in series}) > 1]
    names = []
    for one in series:
        parts = [f"{'output ' * (dim == 'output')}{one.record(dim)}" for dim in varied]
        names.append(", ".join(parts) + f" ({one.record('unit')})" * with_units)
    return names
