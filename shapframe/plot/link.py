"""The curve that turns scores into probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe._types import Floats
from shapframe.analysis.delta import LinkOption, delta_probability, link_of
from shapframe.core.links import LOGISTIC
from shapframe.plot import drawing, selection
from shapframe.result import schema
from shapframe.result.gathering import gathers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@gathers
def link(
    phi: xr.DataArray,
    link: LinkOption = None,
    *,
    max_points: int = 500,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """The link that `delta_probability` applies, with the rows and the base value on it.

    It is the model's own unless one is given. Under softmax a class's probability depends on
    every margin, so its score is its log-odds against all other classes.
    """
    one = selection.drawable(phi, method, output)
    rows = selection.thinned(len(one), max_points)
    some = schema.select(phi, method).isel(sample=rows)
    linked = schema.Slice.of(delta_probability(some, link), output=output)
    responses = np.append(linked.prediction, linked.base[0])
    scores = np.append(one.prediction[rows], one.base[rows[0]])
    curve, extent = link_of(some, link), np.append(one.prediction, scores)
    label = f"Score ({one.record('unit')})" if one.record("unit") else "Score"
    if not curve.elementwise:
        curve, label = LOGISTIC, "Log-odds against the other classes"
        scores = extent = _log_odds(responses)
    reach = 0.15 * np.ptp(extent) or 1.0
    grid = np.linspace(extent.min() - reach, extent.max() + reach, 400)

    ax = drawing.axes(ax)
    size, percent = 2 * drawing.dot_size(len(rows)), drawing.is_percent(linked)
    handles = [
        ax.plot(grid, curve(grid), color=drawing.INK, linewidth=1.2)[0],
        ax.scatter(scores[:-1], responses[:-1], size, drawing.UP, alpha=0.5, linewidths=0),
        ax.scatter(scores[-1], responses[-1], 60, drawing.DOWN, marker="D", ec="white", zorder=3),
    ]
    drawing.legend(ax, handles, ["Link", "Rows", "Base value"])
    ax.grid(color=drawing.PALE)
    drawing.measure(ax.xaxis, label, drawing.is_percent(one))
    drawing.measure(ax.yaxis, "Probability" if percent else "Prediction", percent)
    title = f"From score to {'probability' if percent else 'prediction'}"
    return drawing.finish(ax, title, drawing.source(one), selection.rows_note(len(one), len(rows)))


def _log_odds(probabilities: Floats) -> Floats:
    inside = np.clip(probabilities, 1e-15, 1 - 1e-15)
    return np.log(inside) - np.log1p(-inside)
