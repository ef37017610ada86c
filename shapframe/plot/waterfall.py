"""One row's way from the base value to its prediction."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.errors import EfficiencyError
from shapframe.plot import drawing, ratio_axis, selection, totals, wording
from shapframe.plot.wording import row_name, value_name
from shapframe.result import schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def waterfall(
    phi: xr.DataArray,
    sample: Any = None,
    *,
    position: int | None = None,
    max_features: int | None = 12,
    ax: "Axes | None" = None,
    method: Any = None,
    output: Any = None,
) -> "Axes":
    """One row's contributions, largest first, from the base value to the prediction.

    Beside a margin stands what the link makes of it, such as a probability or an expected count.
    Under softmax that takes a result with every class. `ratios` lie on a logarithmic axis.

    The values must add up, so probability effects are refused: explain with `scale="probability"`.

    Parameters
    ----------
    phi
        A result of `explain`, or of `gaps`, whose rows are groups.
    sample
        The row's label. A result of one row needs neither this nor `position`.
    position
        The row's position, in place of its label. A negative one counts from the end.
    max_features
        The most steps, 2 or more. Past it, the last one sums the smallest. None shows all.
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
    beeswarm : All rows at once.

    Examples
    --------
    >>> import shapframe as sf
    >>> import pandas as pd
    >>> df = pd.DataFrame({"rooms": [2, 4], "age": [30, 10]}, index=["flat", "house"])
    >>> phi = sf.explain(df, lambda homes: 50 * homes.rooms - homes.age, background=df)
    >>> ax = sf.plot.waterfall(phi, "house")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['Base value', 'rooms = 4', 'age = 10', 'Prediction']
    """
    result = schema.ShapValues.of(phi, method, output)
    selection.require_nonempty(result.phi)
    position = selection.position_of(result.index, sample, position)
    every_output = schema.select(phi, method)[[position]].compute()
    row = schema.ShapValues.of(every_output, output=output)
    if wording.selected(row, "partner"):
        raise EfficiencyError(
            "A slice of interactions does not add up to the prediction. Use .sum('partner') in "
            "place of the selection."
        )
    schema.require_additive(row.phi)
    top = selection.leading_features(row, max_features)
    steps, margins = top.apply(row.values[0]), selection.error_margins(row.phi)
    errors = np.zeros(len(steps)) if margins is None else top.apply(margins.values[0])
    errors = np.nan_to_num(errors)  # Unknown for a gap of one row.
    name, baseline = row_name(row.index[0]), row.phi.attrs.get("baseline")
    first, last = totals.names(row)
    title = wording.title(row, f"Row {name}", f": row {name}")
    if baseline is not None:
        title = f"{name} against {row_name(baseline)}"
    base, prediction, total_note = totals.worded(every_output, output)[0]

    names, values = _steps(row, top, is_gap=baseline is not None)
    ax = drawing.row_axes(ax, [first, *names, last], values=values)
    drawing.label_values(ax.xaxis, row, wording.total_label(row))
    ax.use_sticky_edges = False
    _draw_steps(ax, row, steps, errors)
    for y, total, label in ((0, row.base, base), (len(steps) + 1, row.prediction, prediction)):
        place = ratio_axis.places(ax, "x", total[0])
        ax.plot(place, y, "D", color=drawing.INK, markersize=6)
        drawing.annotate_point(ax, f" {label}", place, y, fontweight="bold")
        ax.yaxis.get_major_ticks()[y].label1.set_fontweight("bold")
    ax.grid(axis="x", color=drawing.PALE)
    error_note = wording.ERROR_NOTE if errors.any() else None
    return drawing.add_titles(ax, title, wording.source_note(row), total_note, error_note)


def _steps(
    row: schema.ShapValues, top: selection.TopFeatures, is_gap: bool
) -> tuple[list[Any], dict[int, str]]:
    """The steps' names, and the features' values by their line of the plot.

    Values from elsewhere may come without feature values. A group has the mean of a number, and no
    value for labels, since its commonest label is not what made the gap.
    """
    names, values = top.names, {}
    for step, i in enumerate(top.kept if selection.has_feature_values(row) else []):
        column = row.feature_values(row.features[i])
        if is_gap and (columns.kind_of(column) != "number" or column.dtype.kind == "b"):
            continue
        names[step] = f"mean {names[step]}" if is_gap else names[step]
        values[step + 1] = value_name(column.iloc[0])
    return names, values


def _draw_steps(ax: "Axes", row: schema.ShapValues, steps: Floats, errors: Floats) -> None:
    levels = row.base[0] + np.cumsum([0, *steps])
    y, places = np.arange(1, len(levels), dtype=float), ratio_axis.places(ax, "x", levels)
    ax.vlines(places, np.append(0, y), np.append(y, len(levels)), color=drawing.GREY, linewidth=0.8)
    is_favourable = steps < 0 if row.higher_is_worse else steps > 0
    colours = np.where(is_favourable, drawing.UP, drawing.DOWN)
    starts, lengths = ratio_axis.bars(ax, "x", levels[:-1], steps)
    ax.barh(y, lengths, 0.66, left=starts, color=colours, zorder=2.5)
    if errors.any():
        drawing.error_bars(ax, places[1:], y, xerr=errors)
    rights = ratio_axis.places(ax, "x", np.fmax(levels[:-1], levels[1:] + errors))
    for step, right, height in zip(steps, rights, y, strict=True):
        label = wording.writer(row)(step, signed=True, size=np.abs(steps).max())
        drawing.annotate_point(ax, label, right, height)
