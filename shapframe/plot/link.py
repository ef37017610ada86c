"""The curve that turns scores into probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import logit

from shapframe.analysis.delta import LinkOption, delta_probability, link_of
from shapframe.core.links import LOGISTIC
from shapframe.plot import drawing, selection, wording
from shapframe.result import schema
from shapframe.result.lazy import gathers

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

    Under softmax a class's probability depends on every margin, so its score is its log-odds
    against all other classes.

    Parameters
    ----------
    phi
        A result of `explain`.
    link
        A function or a name, such as "logistic". By default, the model's own link.
    max_points
        The most rows to draw. Past it, a fixed random sample is drawn.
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
    shapframe.delta_probability : Each feature's effect through the link.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.explain(df, sf.true_logit, background=df)
    >>> sf.plot.link(phi, "logistic").get_title()
    'From score to probability'
    """
    result = selection.nonempty_values(phi, method, output)
    rows = selection.subsample(len(result), max_points)
    shown = schema.select(phi, method).isel(sample=rows)
    linked = schema.ShapValues.of(delta_probability(shown, link), output=output)
    responses = np.append(linked.prediction, linked.base[0])
    scores = np.append(result.prediction[rows], result.base[rows[0]])
    curve, extent = link_of(shown, link), np.append(result.prediction, scores)
    label = f"Score ({result.record('unit')})" if result.record("unit") else "Score"
    if not curve.elementwise:
        if not curve.gives_probability:
            raise ValueError("This link mixes the outputs, so it has no curve to draw.")
        curve, label = LOGISTIC, "Log-odds against the other classes"
        scores = extent = logit(np.clip(responses, 1e-15, 1 - 1e-15))
    padding = 0.15 * np.ptp(extent) or 1.0
    grid = np.linspace(extent.min() - padding, extent.max() + padding, 400)

    outputs = schema.labels(shown, "output") if "output" in shown.dims else [None]
    column = 0 if len(outputs) == 1 else outputs.index(result.record("output"))
    heights = curve(np.tile(grid[:, None], len(outputs)))[:, column]

    ax = drawing.axes(ax)
    size, percent = 2 * drawing.dot_size(len(rows), ax), wording.is_percent(linked)
    handles = [
        ax.plot(grid, heights, color=drawing.INK, linewidth=1.2)[0],
        ax.scatter(scores[:-1], responses[:-1], size, drawing.UP, alpha=0.5, linewidths=0),
        ax.scatter(scores[-1], responses[-1], 60, drawing.DOWN, marker="D", ec="white", zorder=3),
    ]
    drawing.legend(ax, handles, ["Link", "Rows", "Base value"])
    ax.grid(color=drawing.PALE)
    drawing.label_axis(ax.xaxis, label, wording.is_percent(result))
    drawing.label_axis(ax.yaxis, "Probability" if percent else "Prediction", percent)
    title = f"From score to {'probability' if percent else 'prediction'}"
    note = None
    if percent and not wording.is_percent(result) and not wording.selected(result, "reference"):
        note = "the base is the mean score, so its probability is not the mean probability"
    return drawing.add_result_titles(ax, result, title, note, n_drawn=len(rows))
