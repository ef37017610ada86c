"""What the plots share: axes, names, colours, keys and titles. Matplotlib loads on first use."""

from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from shapframe._types import Bools, Floats
from shapframe.core import bidi
from shapframe.plot import panel, ratio_axis, wording
from shapframe.plot.wording import text, texts
from shapframe.result.schema import ShapValues

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colorbar import Colorbar

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
"""Okabe and Ito's colours, which colour-blind readers tell apart."""
UP, DOWN = "#0072B2", "#D55E00"
INK, GREY, PALE = "#333333", "#999999", "#E8E8E8"
LOW_TO_HIGH = "viridis"
CELLS: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
"""How `imshow` draws a table."""

_WIDTH = 7.5
_MAX_INCHES = 16
_RESIZABLE_GID = "shapframe"
"""The id of Axes whose figure we made, and so may resize."""
_POINT_LABEL = "_point"
"""Marks the text that `annotate_point` wrote."""
_SHRINK = 0.72
"""To fit, a name shrinks to this share of its font size before it loses any letters."""


class RowNames(NamedTuple):
    """What the vertical axis of `row_axes` shows."""

    names: tuple[Any, ...]
    values: tuple[tuple[int, str], ...]


def axes(ax: "Axes | None", height: float = 4.4, width: float = _WIDTH) -> "Axes":
    """The caller's Axes, or those of a new figure of this size in inches."""
    panel.require_axes(ax)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot(gid=_RESIZABLE_GID)
    _resize(ax, _zoom() * width, _zoom() * height)
    panel.measure(ax)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY)
    ax.set_axisbelow(True)
    return ax


def _zoom() -> float:
    """The figures' sizes suit Matplotlib's default of 10 points, and grow with larger text."""
    return max(panel.font_size("medium") / 10, 1)


def _resize(ax: "Axes", width: float, height: float) -> None:
    if ax.get_gid() == _RESIZABLE_GID:
        ax.figure.figure.set_size_inches(width, height)


def _enlarge(ax: "Axes", width: float = 0, height: float = 0) -> None:
    """Make a figure of our own at least this large. The caller's stays as it is."""
    if ax.get_gid() == _RESIZABLE_GID:
        space = panel.of(ax)
        space.width, space.height = max(space.width, width), max(space.height, height)
        _resize(ax, space.width, space.height)


def offscreen() -> "Axes":
    """Axes that pyplot knows nothing of. The plot that is drawn on them sets their size."""
    from matplotlib.figure import Figure

    return Figure(layout="constrained").add_subplot(gid=_RESIZABLE_GID)


def row_axes(
    ax: "Axes | None",
    names: Sequence[Any],
    row_height: float = 0.3,
    width: float = _WIDTH,
    values: Mapping[int, str] | None = None,
) -> "Axes":
    """Axes with a row for each name, the first on top at y = 0. `values` follow as "= value"."""

    def labelled(n_characters: int, n_lines: int) -> list[str]:
        labels = texts(names, min(n_characters * 2 // 3 if values else n_characters, 36), n_lines)
        for row, value in (values or {}).items():
            labels[row] += f" = {text(value, np.clip(n_characters // 2, 8, 24), lines=1)}"
        return labels

    labels = labelled(60, 3)
    lines = [label.split("\n") for label in labels]
    height = 1.5 + max(len(names), 3) * max(row_height, 0.06 + 0.17 * max(map(len, lines)))
    longest = max(len(line) for label in lines for line in label)
    ax = axes(ax, height, width + 0.08 * max(longest - 16, 0))
    space, largest = panel.of(ax), panel.font_size("ytick.labelsize")
    space.row_height = panel.inner_height(ax) / (len(names) + 0.2)
    box = (0.45 if values else 0.36) * space.width, space.row_height
    if ax.get_gid() != _RESIZABLE_GID:
        # A neighbour's labels may leave less height, so further lines need some to spare.
        n_characters, n_lines = panel.capacity(box[0], 0.7 * box[1], _SHRINK * largest)
        box = box[0], box[1] * (0.7 if n_lines > 1 else 0.9)
        labels = labelled(max(n_characters, 9), int(np.clip(n_lines, 1, 3)))
    panel.claim(ax, "y", RowNames(tuple(names), tuple((values or {}).items())))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, labelsize=panel.fitting_size(labels, *box, largest))
    ax.spines["left"].set_visible(False)
    return ax


def name_columns(ax: "Axes", names: Sequence[Any]) -> None:
    """Name x = 0, 1, …: level where there is room, else slanted, or upright if they are many."""
    space, largest = panel.of(ax), panel.font_size("xtick.labelsize")
    _enlarge(ax, width=_length_for(len(names)))
    ticks, pitch = _legible_ticks(len(names), panel.inner_width(ax))
    shown = [names[i] for i in ticks]
    labels, style = texts(shown, 80), dict[str, Any]()
    size = panel.fitting_size(labels, 0.9 * pitch, np.inf, largest)
    if size < _SHRINK * largest:
        style, slope = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}, 0.64
        if pitch < 1.6 * largest / 72:
            style, slope = {"rotation": 90}, 1.0
        length = 20 * panel.em() if ax.get_gid() == _RESIZABLE_GID else 0.22 * space.height / slope
        labels, size = _fitted(shown, length, slope * pitch, largest, most=(28, 2))
        _enlarge(ax, height=space.height + slope * panel.text_width(labels, size))
    panel.claim(ax, "x", tuple(map(str, names)))
    ax.set_xticks(ticks, labels, **style)
    ax.tick_params(axis="x", labelsize=size)
    ax.set_xlim(-0.5, len(names) - 0.5)


def name_rows(ax: "Axes", names: Sequence[Any]) -> None:
    """Name y = 0, 1, … of a map."""
    _enlarge(ax, height=_length_for(len(names)))
    ticks, pitch = _legible_ticks(len(names), panel.inner_height(ax))
    width, largest = 0.3 * panel.of(ax).width, panel.font_size("ytick.labelsize")
    labels, size = _fitted([names[i] for i in ticks], width, pitch, largest, most=(24, 1))
    panel.claim(ax, "y", tuple(map(str, names)))
    ax.set_yticks(ticks, labels)
    ax.tick_params(axis="y", labelsize=size)


def _length_for(n_names: int) -> float:
    """The side of a figure along which so many names can stand."""
    return _zoom() * min(2.2 + 0.17 * n_names, _MAX_INCHES)


def _legible_ticks(count: int, inches: float) -> tuple[range, float]:
    """The places to name, and their distance. Names are skipped only where none could be read."""
    step = int(np.ceil(count / max(panel.capacity(0, inches, panel.LEGIBLE)[1], 1)))
    return range(count - 1, -1, -step)[::-1], step * inches / count


def _fitted(
    names: Sequence[Any], width: float, height: float, largest: float, most: tuple[int, int]
) -> tuple[list[str], float]:
    """Labels that each fit a box, and their font size. `most` limits the characters and lines."""
    n_characters, n_lines = np.clip(panel.capacity(width, height, _SHRINK * largest), (8, 1), most)
    labels = texts(names, int(n_characters), int(n_lines))
    return labels, panel.fitting_size(labels, width, height, largest)


def colours(count: int) -> list[Any]:
    """A colour for each of several series."""
    from matplotlib import colormaps

    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(colormaps[LOW_TO_HIGH](np.linspace(0, 0.95, count)))


def label_axis(axis: "Axis", label: str, percent: bool = False, content: Hashable = None) -> None:
    """Name an axis of numbers, and show probabilities as percentages.

    An axis with ticks of any other kind says what it holds in `content`, as for `panel.claim`.
    """
    name: panel.AxisName = "x" if axis is axis.axes.xaxis else "y"
    panel.claim(axis.axes, name, "percent" if percent else content)
    _set_label(axis, label, percent)
    if content == ratio_axis.CONTENT:
        axis.axes.set(**{f"{name}scale": "log"})
        ratio_axis.set_ticks(axis)


def label_values(axis: "Axis", result: ShapValues, label: str | None = None) -> None:
    """Name the axis along which a result's values lie. That of ratios is logarithmic."""
    content = ratio_axis.CONTENT if wording.ratio_unit(result) else None
    label_axis(axis, label or wording.quantity_label(result), wording.is_percent(result), content)


def _set_label(axis: "Axis", label: str, percent: bool) -> None:
    from matplotlib.ticker import PercentFormatter

    axis.set_label_text(label)
    if percent:
        axis.set_major_formatter(PercentFormatter(1))


def show_dates(axis: "Axis") -> None:
    """Give an axis of Matplotlib's day numbers the ticks of a calendar."""
    dates: Any = import_module("matplotlib.dates")  # It has no type annotations.
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def zero_line(ax: "Axes", *, vertical: bool = False) -> None:
    """Mark where a feature makes no difference, which for ratios is at 1."""
    place = ratio_axis.places(ax, "x" if vertical else "y", 0)
    (ax.axvline if vertical else ax.axhline)(place, color=GREY, linewidth=0.8, zorder=0.8)


def error_bars(ax: "Axes", x: Any, y: Any, *, faint: bool = False, **errors: Floats) -> None:
    """Error bars, given as `xerr=` or `yerr=`. Faint ones go behind a cloud of points."""
    style: dict[str, Any] = {"ecolor": INK, "elinewidth": 1, "capsize": 2, "zorder": 3}
    if faint:
        style = {"ecolor": GREY, "elinewidth": 0.6, "alpha": 0.6, "zorder": 0.9}
    along: dict[str, tuple[panel.AxisName, Any]] = {"xerr": ("x", x), "yerr": ("y", y)}
    style |= {key: ratio_axis.reaches(ax, *along[key], errors[key]) for key in errors}
    ax.errorbar(x, y, fmt="none", **style)


def intervals(ax: "Axes", values: Any, lows: Any, highs: Any, colour: Any) -> None:
    """Draw in each row of `row_axes` a point, on a line from its low end to its high end."""
    ax.hlines(range(len(values)), lows, highs, color=colour, linewidth=1.6)
    ax.scatter(values, range(len(values)), 30, color=colour, zorder=3)


def dot_size(count: int, ax: "Axes") -> float:
    """A marker area that suits so many points in this panel."""
    share = min(panel.of(ax).width / 6, 1)
    return float(np.clip(350 / np.sqrt(max(count, 1)), 7, 36) * share)


def crosses(ax: "Axes", x: Floats, y: Floats, chosen: Bools) -> None:
    """Draw the chosen points, whose colour would stand for a missing value or a special code."""
    if chosen.any():
        size = 1.4 * dot_size(len(x), ax)
        ax.scatter(x[chosen], y[chosen], size, marker="x", color=DOWN, linewidths=0.7, zorder=2.5)


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[Any], title: Any = None) -> None:
    """A legend beside the plot or, where no layout engine would make room, inside it."""
    space, largest = panel.of(ax), panel.font_size("legend.fontsize")
    entries = [*names] if title is None else [*names, title]
    width, height = 0.23 * space.width, panel.inner_height(ax) / (1.25 * len(entries))
    labels, size = _fitted(entries, width, height, largest, most=(22, 2))
    style: dict[str, Any] = {"loc": "best", "handlelength": 1.2, "handletextpad": 0.5}
    style |= {"labelspacing": 0.3, "fontsize": size, "title_fontsize": size}
    if panel.has_layout(ax):
        style |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        style["borderaxespad"] = 0.1
        space.key_width = panel.text_width(labels, size) + 2.6 * size / 72
    # Some versions of Matplotlib leave out a label that starts with "_", unless it is set later.
    heading = None if title is None else labels[-1]
    key = ax.legend(handles, [" "] * len(handles), title=heading, **style)
    for entry, label in zip(key.get_texts(), labels, strict=False):
        entry.set_text(label)


def colour_bar(
    ax: "Axes", mappable: Any, label: str, percent: bool = False, **options: Any
) -> "Colorbar":
    """A key beside the plot, which stays slim on a tall one."""
    shrink = min(1, 4 / panel.inner_height(ax))
    bar = ax.figure.colorbar(mappable, ax=ax, shrink=shrink, aspect=30, pad=0.02, **options)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(color=GREY)
    _set_label(bar.ax.yaxis, label, percent)
    if panel.is_narrow(ax):
        bar.ax.tick_params(labelsize=min(_note_size(ax), panel.font_size("ytick.labelsize")))
        bar.ax.yaxis.label.set_fontsize(min(_note_size(ax), panel.font_size("axes.labelsize")))
    panel.wrap(bar.ax.yaxis.label, ax, "y", 3 * panel.em())
    panel.of(ax).key_width = (4.5 if panel.is_narrow(ax) else 6.5) * panel.em()
    return bar


def _note_size(ax: "Axes") -> float:
    return panel.font_size("x-small" if panel.is_narrow(ax) else "small")


def annotate_point(
    ax: "Axes",
    label: str,
    x: float,
    y: float,
    *,
    left: bool = False,
    share: float = 1,
    **style: Any,
) -> None:
    """Write next to a point, in a share of its row's height. `add_titles` makes room for it.

    Where rows are split between several bars, a label that could not be read is left out.
    """
    size = panel.fitting_size([label], np.inf, share * panel.of(ax).row_height, _note_size(ax))
    if share < 1 and size < panel.LEGIBLE:
        return
    style = {"ha": "right" if left else "left", "va": "center", "color": INK} | style
    offset = (-0.5 if left else 0.5) * size, 0
    style |= {"textcoords": "offset points", "fontsize": size, "label": _POINT_LABEL}
    ax.annotate(label, (x, y), offset, **style)


def _make_room_for_annotations(ax: "Axes", inner_width: float) -> None:
    """Widen the horizontal limits, so that the labels of points end inside the Axes."""
    ends: list[tuple[float, float]] = []
    for member in (ax, *panel.siblings(ax, "x")):
        notes: list[Any] = [note for note in member.texts if note.get_label() == _POINT_LABEL]
        inches = panel.inner_width(member) if notes and member is not ax else inner_width
        for note in notes:
            note.set_in_layout(False)
            width = panel.text_width([f"{note.get_text()}   "], note.get_fontsize())
            width *= 1.12 if note.get_fontweight() == "bold" else 1
            ends.append((note.xy[0], np.sign(note.xyann[0]) * min(width / inches, 0.6)))
    if not ends:
        return
    (x, share), scale = np.transpose(ends), ax.xaxis.get_transform()
    x, (low, high) = scale.transform(x), scale.transform(ax.get_xlim())
    share = share / max((max(share.max(), 0) - min(share.min(), 0)) / 0.7, 1)
    for _ in range(20):  # Each widening makes the labels cover more of the data's range.
        reach = x + share * (high - low)
        low, high = np.nanmin([low, *reach]), np.nanmax([high, *reach])
    padding = cast(tuple[float, float], ax.margins())[0]  # Autoscaling will add this share.
    margin = padding * (high - low) / (1 + 2 * padding)
    limits = [low + margin if share.min() < 0 else high - margin, high - margin]
    places = scale.inverted().transform(limits)
    ax.update_datalim(np.c_[places, places], updatey=False)
    ax.autoscale_view(scaley=False)


def add_titles(ax: "Axes", title: str, *notes: str | None) -> "Axes":
    """Finish a plot: add the title and a footnote, and keep all text within the panel.

    The footnote stands under the plot or, where it might be cut off there, inside it.
    """
    from matplotlib.ticker import AutoLocator

    space, has_layout, em = panel.of(ax), panel.has_layout(ax), panel.em()
    left = panel.left_margin(ax)
    margin, width = 0.95 * left, panel.inner_width(ax, left)
    if isinstance(locator := ax.xaxis.get_major_locator(), AutoLocator) and width < 36 * em:
        locator.set_params(nbins=max(int(width / (4.5 * em)), 2))
    _make_room_for_annotations(ax, width)
    n_characters = panel.capacity(width + margin, 0, panel.font_size("axes.titlesize"))[0]
    heading = ax.set_title(text(title, max(n_characters, 16), lines=2))
    for label in (heading, ax.xaxis.label):
        # Text that is wider than the Axes ends at its right edge, and runs on over the names.
        extra = 2 * min(margin, space.key_width + 0.4 * em)
        if panel.text_width([label.get_text()], float(label.get_fontsize())) > width + extra:
            label.set(x=1, horizontalalignment="right")
            extra = margin
        panel.wrap(label, ax, "x", extra)
    panel.wrap(ax.yaxis.label, ax, "y", 3 * em)

    style: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "va": "top"}
    if not has_layout:
        background = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
        style, margin = {"xycoords": "axes fraction", "va": "bottom", "bbox": background}, 0
    size = _note_size(ax)
    footnote = ax.annotate(
        _footnote([note for note in notes if note], panel.capacity(width + margin, 0, size)[0]),
        (1, 0),
        xytext=(0, -0.5 * size if has_layout else 0.4 * size),
        textcoords="offset points",
        ha="right",
        fontsize=size,
        color="#666666",
        zorder=5,
        **style,
    )
    panel.wrap(footnote, ax, "x", margin)
    return ax


def add_result_titles(
    ax: "Axes", result: ShapValues, title: str, *notes: str | None, n_drawn: int | None = None
) -> "Axes":
    """As `add_titles`, with a footnote that opens with the result's source and its rows."""
    rows = wording.rows_note(len(result), n_drawn)
    return add_titles(ax, title, wording.source_note(result), rows, *notes)


def _footnote(notes: list[str], n_characters: int) -> str:
    """Notes side by side, on as few lines as keep each one whole."""
    lines: list[str] = []
    for note in map(bidi.isolate_if_needed, notes):
        if lines and len(lines[-1]) + len(note) + 3 <= 1.1 * n_characters:
            lines[-1] += f" · {note}"
        else:
            lines.append(note)
    return "\n".join(text(line, max(4 * n_characters, 100), lines=1) for line in lines)
