"""The spread of one row's attributions over the references."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.analysis.contrasts import contrast_summary
from shapframe.plot import drawing, selection
from shapframe.result import schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def contrast(
    phi: xr.DataArray,
    sample: Any = None,
    *,
    position: int | None = None,
    max_features: int | None = 15,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """For each feature, the quantiles of one row's contrasts, and their mean with its interval.

    Name the row by its label or its `position`, unless there is only one.
    """
    phi = schema.contrasts(phi, method, output)
    selection.require_values(phi)
    one = schema.Slice(phi.isel(reference=0))
    row = selection.position_of(one.index, sample, position)
    table = contrast_summary(phi.isel(sample=[row])).droplevel("sample")
    fold = selection.Fold.of(np.argsort((table["5%"] - table["95%"]).to_numpy()), max_features)
    table = table.iloc[fold.kept]

    ax, y = drawing.row_axes(ax, drawing.texts(table.index.tolist()), 0.36), np.arange(len(table))
    ax.use_sticky_edges = False
    handles = [
        ax.barh(y, table[high] - table[low], height, table[low], color=drawing.UP, alpha=alpha)
        for low, high, height, alpha in (("5%", "95%", 0.3, 0.3), ("25%", "75%", 0.6, 0.6))
    ]
    mean = ax.scatter(table["mean"], y, s=18, color=drawing.INK, zorder=4)
    drawing.error_bars(ax, table["mean"], y, xerr=(table["high"] - table["mean"]).to_numpy())
    drawing.legend(ax, [*handles, mean], ["90% of references", "50%", "mean, 95% interval"])
    drawing.zero_line(ax, vertical=True)
    drawing.measure(ax.xaxis, drawing.quantity(one), drawing.is_percent(one))
    return drawing.finish(
        ax,
        f"Row {one.index[row]} against each reference",
        f"{phi.sizes['reference']:,} references",
        f"{len(fold.rest):,} features with less spread are left out" if len(fold.rest) else None,
    )
