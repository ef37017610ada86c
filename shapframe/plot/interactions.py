"""The matrix of mean absolute interaction values."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe._types import Floats
from shapframe.plot import drawing, selection
from shapframe.plot.labels import number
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
    """The mean absolute value of each pair in a result of `interactions`.

    Features that interact most come first. Main effects are grey, so that they do not use up the
    colours. Past `max_features`, the last row and column hold the strongest of the other pairs.
    """
    one = schema.Slice(schema.select_one(phi, method, output))
    if "partner" not in one.phi.dims:
        raise ValueError("This needs interaction values. Get them with df.xai.interactions(model).")
    selection.require_values(one.phi)
    features, partners = one.features, one.phi.get_index("partner").tolist()
    means = abs(one.phi.variable).mean("sample", skipna=False).values
    own = np.array([[feature == partner for partner in partners] for feature in features])
    pairs = np.where(own, np.nan, means)
    across = _strongest(pairs, max_features)
    down = across if features == partners else _strongest(pairs.T, max_features)
    shown = down.apply(across.apply(pairs, np.fmax).T, np.fmax).T
    written = shown.copy()
    cells = np.ix_(down.kept, across.kept)
    written[: len(down.kept), : len(across.kept)] = means[cells]

    names, percent = across.names(partners), drawing.is_percent(one)
    roomy = len(names) <= _MAX_WRITTEN
    labels, width = drawing.texts(down.names(features)), max(8, 3 + 0.24 * len(names))
    ax = drawing.row_axes(ax, labels, 0.38 if roomy else 0.2, width)
    top = np.nan_to_num(shown).max() or 1.0
    image = ax.imshow(shown, _blues(), vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    if roomy:
        _write_cells(ax, written, shown > 0.6 * top, percent)
    drawing.name_columns(ax, names)
    ax.grid(False)
    drawing.colour_bar(ax, image, f"Mean absolute value\n({one.record('unit')})", percent)
    return drawing.finish(
        ax,
        "Interactions",
        drawing.source(one),
        selection.rows_note(len(one)),
        "grey cells are main effects" if own[cells].any() else None,
        "the others show their strongest pair" if len(down.rest) or len(across.rest) else None,
    )


def _strongest(pairs: Floats, max_features: int | None) -> selection.Fold:
    """The columns, by their total interaction."""
    return selection.Fold.of(np.argsort(-np.nansum(pairs, axis=0), kind="stable"), max_features)


def _blues() -> Any:
    from matplotlib import colormaps

    return colormaps["Blues"].with_extremes(bad="#D9D9D9")


def _write_cells(ax: "Axes", values: Floats, dark: Any, percent: bool) -> None:
    size = np.nan_to_num(values).max()
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            words = number(value, percent, size=size)
            colour = "white" if dark[row, column] else drawing.INK
            ax.text(column, row, words, ha="center", va="center", fontsize=7.5, color=colour)
