"""One method's values against another's."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.analysis.compare import compare as compare_table
from shapframe.errors import listing
from shapframe.plot import drawing, outliers, ratio_axis, selection, wording
from shapframe.result import schema
from shapframe.result.lazy import gathers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COLOURED = 4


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

    The features on which they differ most get colours.

    Parameters
    ----------
    phi
        A result of `explain` with at least two methods.
    max_points
        The most rows to draw. Past it, a fixed random sample is drawn.
    ax
        The Axes to draw on. By default, those of a new figure.
    method
        A list of the two methods to compare, if the result has more.
    output
        The output to show, such as a class, if the result has several.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    See Also
    --------
    shapframe.compare : The agreement as a table.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> model = sf.fit(df.assign(y=sf.true_logit(df)), "y", n_trees=10, min_leaf=10)
    >>> phi = sf.explain(df, model, method=["interventional", "path_dependent"])
    >>> sf.plot.compare(phi).get_ylabel()
    'Contribution to prediction: path_dependent'
    """
    methods = schema.labels(schema.select(phi, method), "method")
    if len(methods) != 2:
        raise ValueError(
            f"This plot needs two methods, but the result has {listing(methods)}. "
            "Choose two with method=[...]."
        )
    first, second = (selection.nonempty_values(phi, label, output) for label in methods)
    order = np.argsort(-np.abs(first.values - second.values).mean(axis=0), kind="stable")
    top = selection.TopFeatures.of(first.features, order, _MAX_COLOURED + 1)
    rows = selection.subsample(len(first), max_points)
    x, y = first.rows(rows), second.rows(rows)
    across, up = outliers.clip(x.values, ax), outliers.clip(y.values, ax, "y")
    error_widths = {}
    for name, shown, places in (("xerr", x, across), ("yerr", y, up)):
        if (margins := selection.error_margins(shown.phi)) is not None:
            error_widths[name] = places.errors(margins.values).ravel()

    ax, handles = drawing.axes(ax, height=5.4), []
    style: dict[str, Any] = {"s": drawing.dot_size(x.values.size, ax), "lw": 0, "alpha": 0.7}
    for axis, result in ((ax.xaxis, first), (ax.yaxis, second)):
        name = wording.text(result.record("method"), lines=1)
        drawing.label_values(axis, result, f"{wording.quantity_label(result)}: {name}")
    xs, ys = ratio_axis.places(ax, "x", across.values), ratio_axis.places(ax, "y", up.values)
    for i, colour in zip(top.kept, drawing.colours(len(top.kept)), strict=True):
        handles.append(ax.scatter(xs[:, i], ys[:, i], color=colour, zorder=2, **style))
    if len(rest := top.rest):
        handles.append(ax.scatter(xs[:, rest], ys[:, rest], color=drawing.GREY, **style))
    if error_widths:
        drawing.error_bars(ax, xs.ravel(), ys.ravel(), faint=True, **error_widths)
    outlier_note = outliers.mark(ax, xs, ys, across.side, up.side)
    # The diagonal's second point is near the first, so that it widens neither axis.
    step = 1e-3 * np.abs(np.nan_to_num(across.values)).max() or 1e-3
    diagonal = zip(
        ratio_axis.places(ax, "x", [0, step]), ratio_axis.places(ax, "y", [0, step]), strict=True
    )
    ax.axline(*diagonal, color=drawing.GREY, linewidth=0.8, zorder=0.8)
    drawing.legend(ax, handles, top.names)
    share_differing = compare_table(phi, method=methods, output=output)["top_reason_differs"].item()
    pair = f"{methods[0]} and {methods[1]}"
    return drawing.add_titles(
        ax,
        wording.title(first, f"Where {pair} disagree", f": where {pair} disagree"),
        wording.output_note(first),
        f"the top reason differs in {share_differing:.0%} of rows",
        wording.rows_note(len(first), len(rows)),
        outlier_note,
        wording.ERROR_NOTE if error_widths else None,
    )
