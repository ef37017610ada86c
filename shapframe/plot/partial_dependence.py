"""The prediction along one feature, or over two."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.errors import listing, require_choice, require_count
from shapframe.plot import drawing, outliers
from shapframe.plot.labels import level_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {
    "average": "Partial dependence on",
    "individual": "Each row's dependence on",
    "accumulated": "Accumulated local effect of",
}


def partial_dependence(
    curve: xr.DataArray, *, max_rows: int = 100, ax: "Axes | None" = None, output: Any = None
) -> "Axes":
    """A line along a feature, bars for its labels, or a map of two features.

    Parameters
    ----------
    curve
        A result of `shapframe.partial_dependence`.
    max_rows
        Of individual curves, this many are drawn, behind the mean of all.
    ax
        The Axes to draw on. By default, those of a new figure.
    output
        The output to show, such as a class. By default, each gets a line.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> curve = sf.partial_dependence(df, sf.true_logit, "income")
    >>> sf.plot.partial_dependence(curve).get_title()
    'Partial dependence on income'
    """
    require_count("max_rows", max_rows, 1)
    names = [str(dim) for dim in curve.dims if dim not in ("sample", "output")]
    if {"feature", "method"} <= set(names) or len(names) not in (1, 2):
        raise ValueError("Pass a result of partial_dependence, along one feature or two.")
    if output is not None and "output" in curve.coords:
        labels = np.atleast_1d(curve["output"]).tolist()
        require_choice("output", output, labels)
        curve = curve.isel(output=labels.index(output), missing_dims="ignore")
    if "output" in curve.dims and (len(names) == 2 or "sample" in curve.dims):
        if curve.sizes["output"] > 1:
            raise ValueError(f"Choose one with output=: {listing(curve['output'].data.tolist())}.")
        curve = curve.isel(output=0)
    kind, unit = curve.attrs.get("kind", "average"), curve.attrs.get("unit") or "prediction"
    label = f"Change in {unit}" if kind == "accumulated" else unit[:1].upper() + unit[1:]
    n_rows = curve.sizes.get("sample", curve.attrs.get("n_rows", 0))
    notes = [f"{n_rows:,} row{'s' * (n_rows > 1)}" if n_rows else None]
    if "output" in curve.coords and "output" not in curve.dims:
        notes.append(f"output {curve['output'].item()}")
    mean = curve
    if "sample" in curve.dims:
        weights = curve.coords.get("sample_weight", xr.DataArray(1.0))
        mean = curve.weighted(weights).mean("sample")

    ax = drawing.axes(ax)
    if len(names) == 2:
        mesh = _draw_map(ax, mean.transpose(*names), centred=kind == "accumulated")
        drawing.colour_bar(ax, mesh, label, unit == "probability")
        ax.set_ylabel(drawing.text(names[1], 44))
        notes.append("their interaction alone" if kind == "accumulated" else None)
        kind = "average" if kind == "individual" else kind
    else:
        x = _positions(curve.get_index(names[0]))
        if "sample" in curve.dims:
            shown = np.linspace(0, n_rows - 1, min(max_rows, n_rows)).round().astype(int)
            lines = curve.isel(sample=shown).transpose(names[0], "sample").to_numpy()
            ax.plot(x, lines, color=drawing.GREY, linewidth=0.6, alpha=0.45)
            notes.append(f"{len(shown):,} in grey, and the mean of all")
        _draw_means(ax, mean.transpose(names[0], ...), x, bars="sample" not in curve.dims)
        if x.dtype.kind in "iuf":
            notes.append(
                _cut_at_outliers(ax, x.astype(float), curve, mean.transpose(names[0], ...))
            )
        if kind == "accumulated":
            drawing.zero_line(ax)
        drawing.label_axis(ax.yaxis, label, unit == "probability")
    ax.set_xlabel(drawing.text(names[0], 70))
    _name_points(ax, curve.get_index(names[0]))
    return drawing.add_titles(ax, f"{_TITLES[kind]} {' and '.join(names)}", *notes)


def _are_labels(points: "pd.Index[Any]") -> bool:
    """Values with no place on a scale, and any beside a missing one, stand side by side."""
    return points.dtype.kind not in "iufM" or points.hasnans or len(points) == 1


def _positions(points: "pd.Index[Any]") -> Any:
    if isinstance(points, pd.DatetimeIndex):
        points = points.tz_localize(None)
    return np.arange(len(points)) if _are_labels(points) else points.to_numpy()


def _name_points(ax: "Axes", points: "pd.Index[Any]") -> None:
    from matplotlib.dates import ConciseDateFormatter

    if _are_labels(points):
        drawing.name_columns(ax, level_names(points.tolist()))
    elif points.dtype.kind == "M":
        formatter: Any = ConciseDateFormatter
        ax.xaxis.set_major_formatter(formatter(ax.xaxis.get_major_locator()))


def _draw_means(ax: "Axes", mean: xr.DataArray, x: Any, bars: bool) -> None:
    series, order = mean.to_numpy().reshape(len(x), -1).T, np.argsort(x)
    handles: list[Any] = []
    for i, (y, colour) in enumerate(zip(series, drawing.colours(len(series)), strict=True)):
        if bars and _are_labels(mean.get_index(mean.dims[0])):
            width = 0.7 / len(series)
            handles.append(ax.bar(x + (i + 0.5) * width - 0.35, y, width, color=colour))
        else:
            marker = "o" if len(x) <= 25 else ""
            handles += ax.plot(x[order], y[order], color=colour, lw=2, marker=marker, ms=4)
    if "output" in mean.dims:
        drawing.legend(ax, handles, mean["output"].data.tolist(), "output")


def _cut_at_outliers(ax: "Axes", x: Any, curve: xr.DataArray, mean: xr.DataArray) -> str | None:
    """End the axis before grid points that lie far out. The line keeps its slope towards them."""
    places = outliers.clip(x)
    if not places.side.any():
        return None
    margin = 0.03 * np.ptp(places.values)
    ax.set_xlim(places.values.min() - margin, places.values.max() + margin)
    heights = mean.to_numpy().reshape(len(x), -1)
    near = curve.transpose(mean.dims[0], ...).to_numpy()[places.side == 0]
    if padding := 0.06 * np.ptp(near):
        heights = np.clip(heights, near.min() - padding, near.max() + padding)
        ax.set_ylim(near.min() - 2 * padding, near.max() + 2 * padding)
    across, sides = (
        np.broadcast_to(a[:, None], heights.shape) for a in (places.values, places.side)
    )
    return outliers.mark(ax, across, heights, sides)


def _draw_map(ax: "Axes", surface: xr.DataArray, centred: bool) -> Any:
    across, up = (surface.get_index(dim) for dim in surface.dims)
    x, y, values = _positions(across), _positions(up), surface.to_numpy()
    values, largest = values[np.ix_(np.argsort(x), np.argsort(y))], np.abs(values).max() or 1
    style: dict[str, Any] = {"cmap": drawing.LOW_TO_HIGH}
    if centred:
        style = {"cmap": "RdBu", "vmin": -largest, "vmax": largest}
    if _are_labels(up):
        drawing.name_rows(ax, level_names(up.tolist()))
    return ax.pcolormesh(np.sort(x), np.sort(y), values.T, shading="nearest", **style)
