"""Rows against features, coloured by contribution."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.errors import require_count
from shapframe.plot import drawing, panel, ratio_axis, selection, wording
from shapframe.plot.wording import row_name
from shapframe.result import schema
from shapframe.result.lazy import gathers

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

    Parameters
    ----------
    phi
        A result of `explain`.
    max_features
        The most lines of the plot, 2 or more. Past it, the last one sums the least important
        features. None shows all.
    max_points
        The most rows to draw. Past it, those drawn are evenly spaced in order of prediction.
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
    beeswarm : The same values, with the features' values as colours.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.explain(df, sf.true_logit, background=df)
    >>> ax = sf.plot.heatmap(phi, max_features=3)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['debt_ratio', 'income', '3 others']
    """
    require_count("max_points", max_points, 1)
    result = selection.nonempty_values(phi, method, output)
    top = selection.leading_features(result, max_features, ax)
    ranks = selection.evenly_spaced(len(result), max_points)
    shown = result.rows(np.argsort(result.prediction, kind="stable")[ranks])
    values, margins = top.apply(shown.values).T, selection.error_margins(shown.phi)
    sizes, percent = np.abs(values), wording.is_percent(result)
    limit = np.nanquantile(sizes, 0.995, method="higher") or sizes.max() or 1.0

    ax = drawing.row_axes(ax, top.names)
    colours = "RdBu_r" if result.higher_is_worse else "RdBu"  # The red end is the adverse one.
    norm, ends = "log" if wording.ratio_unit(result) else "linear", np.array([-limit, limit])
    cells, (low, high) = (np.exp(values), np.exp(ends)) if norm == "log" else (values, ends)
    image = ax.imshow(cells, colours, norm, vmin=low, vmax=high, **drawing.CELLS)
    ax.hlines(np.arange(1, len(values)) - 0.5, -0.5, len(shown) - 0.5, color="white", linewidth=1.5)
    ax.grid(False)
    extend = "both" if sizes.max() > limit else "neither"
    key = drawing.colour_bar(ax, image, wording.quantity_label(result), percent, extend=extend)
    if norm == "log":
        ratio_axis.set_ticks(key.ax.yaxis)
    _name_rows(ax, shown)
    error = None if margins is None else wording.writer(result)(float(margins.max()))
    error_note = error and f"95% sampling error up to {'×' if norm == 'log' else '±'}{error}"
    title = wording.title(result, "Contributions by row", ", by row")
    return drawing.add_result_titles(
        ax, result, title, top.note_for(result), error_note, n_drawn=len(shown)
    )


def _name_rows(ax: "Axes", shown: schema.ShapValues) -> None:
    """A few rows go by their labels, and many by their predictions."""
    total = wording.total_noun(shown)
    if len(shown) <= _MAX_NAMED:
        drawing.name_columns(ax, [row_name(label) for label in shown.index])
        ax.set_xlabel(f"Rows, from the lowest {total} to the highest")
        return
    ticks = selection.evenly_spaced(len(shown), 3 if panel.is_narrow(ax) else 5)
    predictions, unit = shown.prediction[ticks], shown.record("unit")
    labels = [wording.writer(shown)(m, size=np.abs(predictions).max()) for m in predictions]
    has_unit = unit not in (None, "prediction") and not wording.ratio_unit(shown)
    name = f"Rows in order of {total}" + f" ({unit})" * has_unit
    drawing.label_axis(ax.xaxis, name, content=(len(shown), *labels))
    width = 0.85 * panel.inner_width(ax) / (len(ticks) - 1)
    largest = panel.font_size("xtick.labelsize")
    ax.set_xticks(ticks, labels)
    ax.tick_params(axis="x", labelsize=panel.fitting_size(labels, width, np.inf, largest))
    ax.set_xlim(-0.5, len(shown) - 0.5)
