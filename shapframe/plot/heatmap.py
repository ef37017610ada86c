"""Rows against features, coloured by contribution."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.plot import drawing, selection
from shapframe.plot.labels import number, row_name
from shapframe.result import schema
from shapframe.result.gathering import gathers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMED = 20


@gathers
def heatmap(
    phi: xr.DataArray,
    *,
    max_features: int | None = 15,
    max_points: int = 400,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """A column for each row of the result, from the lowest prediction to the highest.

    Past `max_points` rows, those drawn are evenly spaced in that order.
    """
    selection.require_count("max_points", max_points, 1)
    one = selection.drawable(phi, method, output)
    fold = selection.Fold.of(selection.ranking(one), max_features)
    ranks = np.linspace(0, len(one) - 1, min(len(one), max_points)).round().astype(int)
    some = one.rows(np.argsort(one.prediction, kind="stable")[ranks])
    values, margins = fold.apply(some.values).T, selection.margins(some.phi)
    sizes, percent = np.abs(values), drawing.is_percent(one)
    limit = np.nanquantile(sizes, 0.995, method="higher") or sizes.max() or 1.0

    ax = drawing.row_axes(ax, drawing.texts(fold.names(one.features)))
    image = ax.imshow(
        values, "RdBu", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    ax.hlines(np.arange(1, len(values)) - 0.5, -0.5, len(some) - 0.5, color="white", linewidth=1.5)
    ax.grid(False)
    extend = "both" if sizes.max() > limit else "neither"
    drawing.colour_bar(ax, image, drawing.quantity(one), percent, extend=extend)
    _name_rows(ax, some)
    error = None if margins is None else number(float(margins.max()), percent)
    return drawing.finish(
        ax,
        "Contributions by row",
        drawing.source(one),
        selection.rows_note(len(one), len(some)),
        fold.note,
        error and f"95% sampling error up to ±{error}",
    )


def _name_rows(ax: "Axes", some: schema.Slice) -> None:
    """A few rows go by their labels, and many by their predictions."""
    if len(some) <= _MAX_NAMED:
        drawing.name_columns(ax, [row_name(label) for label in some.index])
        ax.set_xlabel("Rows, from the lowest prediction to the highest")
        return
    ticks = np.linspace(0, len(some) - 1, 5).round().astype(int)
    marks, percent, unit = some.prediction[ticks], drawing.is_percent(some), some.record("unit")
    ax.set_xticks(ticks, [number(m, percent, size=np.abs(marks).max()) for m in marks])
    ax.set_xlabel("Rows in order of prediction" + f" ({unit})" * (unit not in (None, "prediction")))
