"""The spread of one row's attributions over the references."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.analysis.contrasts import contrast_summary
from shapframe.plot import drawing, selection, wording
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

    Parameters
    ----------
    phi
        A result of `shapframe.contrast`.
    sample
        The row's label. A result of one row needs neither this nor `position`.
    position
        The row's position, in place of its label. A negative one counts from the end.
    max_features
        The most features, 2 or more. Past it, those with the least spread are left out. None shows
        all.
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
    shapframe.contrast_summary : The same numbers as a table.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.contrast(df.head(1), sf.true_logit, background=df)
    >>> sf.plot.contrast(phi).get_title()
    'Row 0 against each reference'
    """
    phi = schema.contrasts(phi, method, output)
    selection.require_values(phi)
    result = schema.ShapValues(phi.isel(reference=0).drop_vars("reference", errors="ignore"))
    row = selection.position_of(result.index, sample, position)
    table = contrast_summary(phi.isel(sample=[row])).droplevel("sample")
    widest_first = np.argsort((table["5%"] - table["95%"]).to_numpy())
    top = selection.TopFeatures.of(table.index.tolist(), widest_first, max_features, ax)
    table = table.iloc[top.kept]

    ax, y = drawing.row_axes(ax, table.index.tolist(), 0.36), np.arange(len(table))
    ax.use_sticky_edges = False
    handles = [
        ax.barh(y, table[high] - table[low], height, table[low], color=drawing.UP, alpha=alpha)
        for low, high, height, alpha in (("5%", "95%", 0.3, 0.3), ("25%", "75%", 0.6, 0.6))
    ]
    mean = ax.scatter(table["mean"], y, s=18, color=drawing.INK, zorder=4)
    drawing.error_bars(ax, table["mean"], y, xerr=(table["high"] - table["mean"]).to_numpy())
    drawing.legend(ax, [*handles, mean], ["90% of references", "50%", "mean, 95% interval"])
    drawing.zero_line(ax, vertical=True)
    drawing.label_values(ax.xaxis, result)
    return drawing.add_titles(
        ax,
        f"Row {wording.row_name(result.index[row])} against each reference",
        wording.source_note(result),
        f"{phi.sizes['reference']:,} references",
        f"{len(top.rest):,} features are left out" if len(top.rest) else None,
    )
