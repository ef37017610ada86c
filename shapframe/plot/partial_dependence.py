"""The prediction along one feature, or over two."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.errors import listing, require_choice, require_count, require_type
from shapframe.plot import drawing, outliers, panel, selection, wording
from shapframe.plot.wording import level_names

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
    """A line along a feature, bars for its labels or a flag, or a map of two features.

    Special codes, such as 999 for "never", stand apart from the line.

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
    require_type("curve", curve, xr.DataArray, "a result of partial_dependence")
    require_type("output", output, Hashable, "one label")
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
    notes = [wording.rows_note(n_rows) if n_rows else None]
    if "output" in curve.coords and "output" not in curve.dims:
        notes.append(f"output {curve['output'].item()}")
    mean = curve
    if "sample" in curve.dims:
        weights = curve.coords.get("sample_weight", xr.DataArray(1.0))
        mean = curve.weighted(weights).mean("sample")

    ax = drawing.axes(ax)
    across = _Grid.of(curve, names[0], on_map=len(names) == 2)
    if not across.names:
        drawing.label_axis(ax.xaxis, "", content=across.content)
    if len(names) == 2:
        up = _Grid.of(curve, names[1], on_map=True)
        mesh = _draw_map(ax, mean.transpose(*names), across, up, centred=kind == "accumulated")
        drawing.colour_bar(ax, mesh, label, unit == "probability")
        ax.set_ylabel(wording.text(names[1], 44))
        notes.append("their interaction alone" if kind == "accumulated" else None)
        kind = "average" if kind == "individual" else kind
    else:
        drawing.label_axis(ax.yaxis, label, unit == "probability")
        curve, mean = curve.transpose(names[0], ...), mean.transpose(names[0], ...)
        if "sample" in curve.dims:
            shown = selection.evenly_spaced(n_rows, max_rows)
            lines = curve.isel(sample=shown).to_numpy()
            _draw_lines(ax, across, lines, color=drawing.GREY, linewidth=0.6, alpha=0.45)
            notes.append(f"{len(shown):,} in grey, and the mean of all")
        _draw_means(ax, mean, across, bars="sample" not in curve.dims)
        if across.content is None and not panel.siblings(ax, "y"):
            notes.append(_cut_at_outliers(ax, across.x.astype(float), curve, mean))
        if kind == "accumulated":
            drawing.zero_line(ax)
    across.name_ticks(ax)
    ax.set_xlabel(wording.text(names[0], 70))
    return drawing.add_titles(ax, f"{_TITLES[kind]} {' and '.join(names)}", *notes)


@dataclass(frozen=True)
class _Grid:
    """Where the points of one feature's grid stand along an axis."""

    x: Any
    names: list[str]
    """Of points that stand side by side, at 0, 1, …. Points on a scale have none."""
    apart: dict[int, str]
    """The names of special codes, by their position in the grid. They stand beyond the scale."""

    @classmethod
    def of(cls, curve: xr.DataArray, feature: str, on_map: bool) -> "_Grid":
        points: Any = curve.get_index(feature)
        if isinstance(points, pd.DatetimeIndex):
            points = points.tz_localize(None)
        is_code = points.isin(curve[feature].attrs.get("special", []))
        is_flag = points.dtype.kind in "iuf" and points.isin([0, 1]).all()
        has_no_scale = points.dtype.kind not in "iufM" or points.hasnans or (~is_code).sum() < 2
        if has_no_scale or is_flag or (on_map and is_code.any()):
            return cls(np.arange(len(points)), level_names(points.tolist()), {})
        if not is_code.any():
            return cls(points.to_numpy(), [], {})
        x, codes = points.to_numpy(float, copy=True), np.flatnonzero(is_code).tolist()
        x[codes] = x[~is_code].max() + 0.2 * np.ptp(x[~is_code]) * np.arange(1, len(codes) + 1)
        return cls(x, [], dict(zip(codes, level_names(points[codes].tolist()), strict=True)))

    @property
    def content(self) -> Hashable:
        """What the axis shows, as `panel.claim` takes it."""
        if self.names or self.apart:
            return *self.names, *((self.x[i], name) for i, name in self.apart.items())
        return "dates" if self.x.dtype.kind == "M" else None

    def name_ticks(self, ax: "Axes") -> None:
        """Name the points on the horizontal axis."""
        from matplotlib.ticker import MaxNLocator

        if self.names:
            drawing.name_columns(ax, self.names)
        elif self.content == "dates":
            drawing.show_dates(ax.xaxis)
        elif isinstance(locator := ax.xaxis.get_major_locator(), MaxNLocator):
            locator.set_params(integer=not (self.x % 1).any())
        if self.apart:
            ordinary = np.delete(self.x, list(self.apart))
            locator = MaxNLocator(4, integer=not (ordinary % 1).any())
            ticks = locator.tick_values(ordinary.min(), ordinary.max())
            ax.set_xticks([t for t in ticks if ordinary.min() <= t <= ordinary.max()])
            ax.set_xticks(self.x[list(self.apart)], list(self.apart.values()), minor=True)


def _draw_lines(ax: "Axes", grid: _Grid, y: Any, **style: Any) -> list[Any]:
    """Join the points of a scale in increasing order, and mark the special codes on their own."""
    order, codes = [i for i in np.argsort(grid.x) if i not in grid.apart], list(grid.apart)
    lines = ax.plot(grid.x[order], y[order], **style)
    if codes:
        style.update(linestyle="none", marker="o", ms=4)
        ax.plot(grid.x[codes], y[codes], **style)
    return lines


def _draw_means(ax: "Axes", mean: xr.DataArray, grid: _Grid, bars: bool) -> None:
    series = mean.to_numpy().reshape(len(grid.x), -1).T
    handles: list[Any] = []
    for i, (y, colour) in enumerate(zip(series, drawing.colours(len(series)), strict=True)):
        if bars and grid.names:
            width = 0.7 / len(series)
            handles.append(ax.bar(grid.x + (i + 0.5) * width - 0.35, y, width, color=colour))
        else:
            marker = "o" if len(y) <= 25 else ""
            handles += _draw_lines(ax, grid, y, color=colour, lw=2, marker=marker, ms=4)
    if "output" in mean.dims:
        drawing.legend(ax, handles, mean["output"].data.tolist(), "output")


def _cut_at_outliers(ax: "Axes", x: Any, curve: xr.DataArray, mean: xr.DataArray) -> str | None:
    """End the axis before grid points that lie far out. The line keeps its slope towards them."""
    places = outliers.clip(x, ax)
    if not places.side.any():
        return None
    margin = 0.03 * np.ptp(places.values)
    ax.set_xlim(places.values.min() - margin, places.values.max() + margin)
    heights = mean.to_numpy().reshape(len(x), -1)
    near = curve.to_numpy()[places.side == 0]
    if padding := 0.06 * np.ptp(near):
        heights = np.clip(heights, near.min() - padding, near.max() + padding)
        ax.set_ylim(near.min() - 2 * padding, near.max() + 2 * padding)
    across = np.broadcast_to(places.values[:, None], heights.shape)
    return outliers.mark(ax, across, heights, places.side[:, None])


def _draw_map(ax: "Axes", surface: xr.DataArray, across: _Grid, up: _Grid, centred: bool) -> Any:
    x, y, values = across.x, up.x, surface.to_numpy()
    values, largest = values[np.ix_(np.argsort(x), np.argsort(y))], np.abs(values).max() or 1
    style: dict[str, Any] = {"cmap": drawing.LOW_TO_HIGH}
    if centred:
        style = {"cmap": "RdBu", "vmin": -largest, "vmax": largest}
    if up.names:
        drawing.name_rows(ax, up.names)
    else:
        drawing.label_axis(ax.yaxis, "", content=up.content)
    return ax.pcolormesh(np.sort(x), np.sort(y), values.T, shading="nearest", **style)
