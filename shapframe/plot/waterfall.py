"""One row's way from the base value to its prediction."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.errors import EfficiencyError
from shapframe.plot import drawing, selection, wording
from shapframe.plot.wording import number, row_name, value_name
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
    row = schema.ShapValues(result.phi[[position]].compute())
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
    first = "Reference" if wording.selected(row, "reference") else "Base value"
    last = wording.total_noun(row).capitalize()
    title = wording.title(row, f"Row {name}", f": row {name}")
    if baseline is not None:
        first, last = "Baseline's mean", "Group's mean"
        title = f"{name} against {row_name(baseline)}"
    base, prediction, percent = row.base[0], row.prediction[0], wording.is_percent(row)

    names, values = _steps(row, top, is_gap=baseline is not None)
    ax = drawing.row_axes(ax, [first, *names, last], values=values)
    drawing.label_axis(ax.xaxis, str(row.record("unit") or "output").capitalize(), percent)
    ax.use_sticky_edges = False
    _draw_steps(ax, row, steps, errors)
    for y, total in ((0, base), (len(steps) + 1, prediction)):
        ax.plot(total, y, "D", color=drawing.INK, markersize=6)
        drawing.annotate_point(ax, " " + _total(row, total), total, y, fontweight="bold")
        ax.yaxis.get_major_ticks()[y].label1.set_fontweight("bold")
    ax.grid(axis="x", color=drawing.PALE)
    base_note = _base_note(row) if first == "Base value" else None
    error_note = wording.ERROR_NOTE if errors.any() else None
    return drawing.add_titles(ax, title, wording.source_note(row), base_note, error_note)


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
    levels, percent = row.base[0] + np.cumsum([0, *steps]), wording.is_percent(row)
    starts, ends, y = levels[:-1], levels[1:], np.arange(1, len(levels), dtype=float)
    ax.vlines(levels, np.append(0, y), np.append(y, len(levels)), color=drawing.GREY, linewidth=0.8)
    is_favourable = steps < 0 if row.higher_is_worse else steps > 0
    colours = np.where(is_favourable, drawing.UP, drawing.DOWN)
    ax.barh(y, steps, 0.66, left=starts, color=colours, zorder=2.5)
    if errors.any():
        drawing.error_bars(ax, ends, y, xerr=errors)
    for step, right, height in zip(steps, np.fmax(starts, ends + errors), y, strict=True):
        label = number(step, percent, signed=True, size=np.abs(steps).max())
        drawing.annotate_point(ax, label, right, height)


def _total(row: schema.ShapValues, total: float) -> str:
    """A base value or prediction. Log-odds come with their probability."""
    size = max(abs(row.base[0]), abs(row.prediction[0]))
    label = number(total, wording.is_percent(row), size=size)
    # The probability of a group's mean log-odds is no mean probability.
    link = None if "baseline" in row.phi.attrs else _sigmoid(row)
    return label if link is None else f"{label} ({link(np.array(total)):.1%})"


def _sigmoid(row: schema.ShapValues) -> links.Link | None:
    link = row.link
    is_sigmoid = link.gives_probability and link.elementwise and link.inverse is not None
    return link if is_sigmoid else None


def _base_note(row: schema.ShapValues) -> str | None:
    """Say which mean the base is. The probability of the mean score is not the mean probability."""
    if (link := _sigmoid(row)) is not None:
        mean = "log-odds" if row.record("unit") == "log-odds" else "score"
        base = f"the base's {link(np.array(row.base[0])):.1%}"
        return f"{base} is the probability of the mean {mean}, not the mean probability"
    if wording.is_percent(row):
        return "the base is the mean probability, not the probability of the mean log-odds"
    return None
