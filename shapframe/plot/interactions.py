"""The matrix of mean absolute interaction values."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe._types import Floats
from shapframe.analysis.pairs import interaction_values
from shapframe.plot import drawing, panel, selection, wording
from shapframe.result import schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_WRITTEN = 14


def interactions(
    phi: xr.DataArray,
    *,
    max_features: int | None = 12,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """The mean absolute interaction value of each pair of features, as a matrix.

    Features that interact most come first. Main effects are grey, so that they do not use up the
    colours.

    Parameters
    ----------
    phi
        A result of `shapframe.interactions`.
    max_features
        The most rows and columns, 2 or more. Past it, the last row and column hold the strongest of
        the other pairs. None shows all.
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
    dependence : One pair in detail, with `color=`.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.interactions(df, sf.true_logit, background=df)
    >>> ax = sf.plot.interactions(phi, max_features=3)
    >>> sorted(label.get_text() for label in ax.get_yticklabels())
    ['3 others', 'income', 'late_payments']
    """
    result = schema.ShapValues(interaction_values(phi, method, output))
    selection.require_values(result.phi)
    features, partners = result.features, result.phi.get_index("partner").tolist()
    means = abs(result.phi.variable).mean("sample", skipna=False).values
    is_main_effect = np.array([[row == column for column in partners] for row in features])
    pairs = np.where(is_main_effect, np.nan, means)
    top_columns = _strongest(partners, pairs, max_features)
    top_rows = top_columns if features == partners else _strongest(features, pairs.T, max_features)
    colour_values = top_rows.apply(top_columns.apply(pairs, np.fmax).T, np.fmax).T
    cell_values = colour_values.copy()
    cells = np.ix_(top_rows.kept, top_columns.kept)
    cell_values[: len(top_rows.kept), : len(top_columns.kept)] = means[cells]

    names, percent = top_columns.names, wording.is_percent(result)
    annotated = len(names) <= _MAX_WRITTEN
    width = max(8, 3 + 0.24 * len(names))
    ax = drawing.row_axes(ax, top_rows.names, 0.38 if annotated else 0.2, width)
    largest = np.nan_to_num(colour_values).max() or 1.0
    image = ax.imshow(colour_values, _blues(), vmin=0, vmax=largest, **drawing.CELLS)
    ax.grid(False)
    drawing.colour_bar(ax, image, f"Mean absolute value ({result.record('unit')})", percent)
    drawing.name_columns(ax, names)
    if annotated:
        _write_cells(ax, cell_values, colour_values > 0.6 * largest, percent)
    has_others = len(top_rows.rest) or len(top_columns.rest)
    main_note = "grey cells are main effects" if is_main_effect[cells].any() else None
    others_note = "the others show their strongest pair" if has_others else None
    return drawing.add_result_titles(ax, result, "Interactions", main_note, others_note)


def _strongest(names: list[Any], pairs: Floats, max_features: int | None) -> selection.TopFeatures:
    """The columns, by their total interaction."""
    order = np.argsort(-np.nansum(pairs, axis=0), kind="stable")
    return selection.TopFeatures.of(names, order, max_features)


def _blues() -> Any:
    from matplotlib import colormaps

    return colormaps["Blues"].with_extremes(bad="#D9D9D9")


def _write_cells(ax: "Axes", values: Floats, dark: Any, percent: bool) -> None:
    """Write each cell's value in it, if the cells are large enough for that."""
    largest, usual = np.nan_to_num(values).max(), panel.font_size("small")
    labels = {
        cell: wording.number(value, percent, size=largest)
        for cell, value in np.ndenumerate(values)
        if not np.isnan(value)
    }
    width, height = 0.9 * panel.inner_width(ax) / values.shape[1], panel.of(ax).row_height
    size = panel.fitting_size(list(labels.values()), width, height, usual)
    for (row, column), label in labels.items() if size >= min(panel.LEGIBLE, usual) else ():
        colour = "white" if dark[row, column] else drawing.INK
        ax.text(column, row, label, ha="center", va="center", fontsize=size, color=colour)
