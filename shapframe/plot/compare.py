"""One method's values against another's."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.analysis.compare import compare as compare_table
from shapframe.errors import listing
from shapframe.plot import drawing, selection
from shapframe.result import schema
from shapframe.result.gathering import gathers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 4


@gathers
def compare(
    phi: xr.DataArray,
    *,
    max_points: int = 1_000,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A point for each row and feature under two methods. They agree on the diagonal.

    The features on which they differ most get colours. At most `max_points` rows are drawn.
    """
    methods = schema.labels(schema.select(phi, method), "method")
    if len(methods) != 2:
        raise ValueError(
            f"This plot needs two methods, but the result has {listing(methods)}. "
            "Choose two with method=[...]."
        )
    first, second = (selection.drawable(phi, label, output) for label in methods)
    order = np.argsort(-np.abs(first.values - second.values).mean(axis=0), kind="stable")
    fold, rows = selection.Fold.of(order, _NAMED + 1), selection.thinned(len(first), max_points)
    x, y = first.rows(rows), second.rows(rows)
    errors = {"xerr": selection.margins(x.phi), "yerr": selection.margins(y.phi)}
    known = {name: own.values.ravel() for name, own in errors.items() if own is not None}

    ax, handles = drawing.axes(ax, height=5.4), []
    look: dict[str, Any] = {"s": drawing.dot_size(x.values.size), "linewidths": 0, "alpha": 0.7}
    for own, colour in zip(fold.kept, drawing.colours(len(fold.kept)), strict=True):
        handles.append(
            ax.scatter(x.values[:, own], y.values[:, own], color=colour, zorder=2, **look)
        )
    if len(rest := fold.rest):
        handles.append(ax.scatter(x.values[:, rest], y.values[:, rest], color=drawing.GREY, **look))
    if known:
        drawing.error_bars(ax, x.values.ravel(), y.values.ravel(), faint=True, **known)
    ax.axline((0, 0), slope=1, color=drawing.GREY, linewidth=0.8, zorder=0.8)
    drawing.legend(ax, handles, fold.names(first.features))
    for axis, one in ((ax.xaxis, first), (ax.yaxis, second)):
        label = f"{drawing.quantity(one)}: {drawing.text(one.record('method'), lines=1)}"
        drawing.measure(axis, label, drawing.is_percent(one))
    differs = compare_table(phi, method=methods, output=output)["top_reason_differs"].item()
    return drawing.finish(
        ax,
        "Where two methods disagree",
        f"the top reason differs in {differs:.0%} of rows",
        selection.rows_note(len(first), len(rows)),
        selection.ERROR_NOTE if known else None,
    )
