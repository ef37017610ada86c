"""What the plots look like: axes, colours, text and units. Matplotlib loads on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shapframe._types import Floats
from shapframe.core import bidi
from shapframe.plot.labels import wrap_label
from shapframe.plot.wording import quantity_label as quantity_label
from shapframe.result.schema import Slice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colorbar import Colorbar

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
"""Okabe and Ito's colours, which colour-blind readers tell apart."""
UP, DOWN = "#0072B2", "#D55E00"
INK, GREY, PALE = "#333333", "#999999", "#E8E8E8"
LOW_TO_HIGH = "viridis"

_WIDTH = 7.5
_MAX_INCHES = 16
_NAME_INCHES = 0.16
"""The room that a name takes across its line of text."""
_SMALLEST_FONT = 4.5
_RESIZABLE_GID = "shapframe"
"""The id of Axes whose figure we made, and so may resize."""


def axes(ax: "Axes | None", height: float = 4.4, width: float = _WIDTH) -> "Axes":
    """The caller's Axes, or those of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot(
            gid=_RESIZABLE_GID
        )
    elif ax.get_gid() == _RESIZABLE_GID:
        ax.figure.figure.set_size_inches(width, height)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize=9)
    ax.set_axisbelow(True)
    return ax


def offscreen() -> "Axes":
    """Axes that pyplot knows nothing of. The plot that is drawn on them sets their size."""
    from matplotlib.figure import Figure

    return Figure(layout="constrained").add_subplot(gid=_RESIZABLE_GID)


def row_axes(
    ax: "Axes | None", labels: Sequence[str], row_height: float = 0.3, width: float = _WIDTH
) -> "Axes":
    """Axes with a row for each label, the first on top at y = 0. Labels come from `text`."""
    lines = max(label.count("\n") + 1 for label in labels)
    height = 1.5 + max(len(labels), 3) * max(row_height, 0.06 + 0.15 * lines)
    ax = axes(ax, height, width + 0.07 * max(_longest_line(labels) - 16, 0))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def name_columns(ax: "Axes", names: Sequence[Any]) -> None:
    """Name x = 0, 1, …: level where there is room, else slanted, or upright if they are many."""
    figure, is_resizable = ax.figure.figure, ax.get_gid() == _RESIZABLE_GID
    if is_resizable:
        needed = min(2.2 + _NAME_INCHES * len(names), _MAX_INCHES)
        figure.set_figwidth(max(figure.get_figwidth(), needed))
    inches = ax.get_position().width * figure.get_figwidth()
    ticks, size = _legible(len(names), inches)
    tick_names, characters_per_name = [names[i] for i in ticks], 12.5 * inches / len(names)
    if max(len(str(name)) for name in tick_names) <= characters_per_name:
        ax.set_xticks(ticks, texts(tick_names, 80))
    else:
        labels = texts(tick_names, 28, lines=2 if characters_per_name > 5.5 else 1)
        style: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        if is_crowded := len(names) > 4.5 * inches:
            style = {"rotation": 90, "fontsize": size}
        ax.set_xticks(ticks, labels, **style)
        if is_resizable:
            extra = (0.06 if is_crowded else 0.04) * _longest_line(labels)
            figure.set_figheight(figure.get_figheight() + extra)
    ax.set_xlim(-0.5, len(names) - 0.5)


def name_rows(ax: "Axes", names: Sequence[Any]) -> None:
    """Name y = 0, 1, … of a map."""
    figure = ax.figure.figure
    if ax.get_gid() == _RESIZABLE_GID:
        needed = min(2.2 + _NAME_INCHES * len(names), _MAX_INCHES)
        figure.set_figheight(max(figure.get_figheight(), needed))
    ticks, size = _legible(len(names), ax.get_position().height * figure.get_figheight())
    ax.set_yticks(ticks, texts([names[i] for i in ticks], 24, lines=1), fontsize=size)


def _legible(count: int, inches: float) -> tuple[range, float]:
    """The places to name, and the font size. Names are skipped only where none could be read."""
    size = 60 * inches / count
    step = int(np.ceil(_SMALLEST_FONT / size))
    return range(count - 1, -1, -step)[::-1], min(size * step, 9)


def _longest_line(labels: Sequence[str]) -> int:
    return max(len(line) for label in labels for line in label.split("\n"))


def text(label: Any, width: int = 36, lines: int = 3) -> str:
    """A label that fits a box of characters, and that Matplotlib does not take for a formula."""
    from matplotlib import rcParams

    wrapped = "\n".join(map(bidi.embed, wrap_label(label, width, lines).split("\n")))
    return wrapped.replace("$", r"\$") if rcParams["text.parse_math"] else wrapped


def texts(names: Sequence[Any], width: int = 36, lines: int = 3) -> list[str]:
    """`text` of each name, in a wider box where that is needed to tell them apart."""
    for box_width in (width, width * 3 // 2, width * 2):
        labels = [text(name, box_width, lines) for name in names]
        if len(set(labels)) == len(set(map(str, names))):
            break
    return labels


def colours(count: int) -> list[Any]:
    """A colour for each of several series."""
    from matplotlib import colormaps

    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(colormaps[LOW_TO_HIGH](np.linspace(0, 0.95, count)))


def diverging(result: Slice) -> str:
    """The colour map of signed values, whose red end is the adverse one."""
    return "RdBu_r" if result.higher_is_worse else "RdBu"


def sign_colours(result: Slice, values: Floats) -> list[str]:
    """Blue for each favourable value, and vermilion for each adverse one."""
    return [UP if value > 0 else DOWN for value in (-values if result.higher_is_worse else values)]


def is_percent(result: Slice) -> bool:
    return bool(result.record("unit") == "probability")


def label_axis(axis: "Axis", label: str, percent: bool) -> None:
    """Name an axis of values, and show probabilities as percentages."""
    from matplotlib.ticker import PercentFormatter

    axis.set_label_text(label)
    if percent:
        axis.set_major_formatter(PercentFormatter(1))


def zero_line(ax: "Axes", *, vertical: bool = False) -> None:
    (ax.axvline if vertical else ax.axhline)(0, color=GREY, linewidth=0.8, zorder=0.8)


def error_bars(ax: "Axes", x: Any, y: Any, *, faint: bool = False, **errors: Floats) -> None:
    """Error bars, given as `xerr=` or `yerr=`. Faint ones go behind a cloud of points."""
    style: dict[str, Any] = {"ecolor": INK, "elinewidth": 1, "capsize": 2, "zorder": 3}
    if faint:
        style = {"ecolor": GREY, "elinewidth": 0.6, "alpha": 0.6, "zorder": 0.9}
    style.update(errors)
    ax.errorbar(x, y, fmt="none", **style)


def dot_size(count: int) -> float:
    """A marker area that suits so many points."""
    return float(np.clip(350 / np.sqrt(max(count, 1)), 7, 36))


def crosses(ax: "Axes", x: Floats, y: Floats, size: float) -> Any:
    """Points whose colour would stand for a missing value."""
    return ax.scatter(x, y, s=size * 1.4, marker="x", color=DOWN, linewidths=0.7, zorder=2.5)


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[Any], title: Any = None) -> None:
    """A legend beside the plot or, where no layout engine would make room, inside it."""
    placement: dict[str, Any] = {"loc": "best"}
    if _has_layout(ax):
        placement = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "frameon": False}
    heading = None if title is None else text(title, 20, lines=3)
    # Some versions of Matplotlib leave out a label that starts with "_", unless it is set later.
    key = ax.legend(
        handles, [" "] * len(handles), title=heading, fontsize=9, title_fontsize=9, **placement
    )
    for entry, name in zip(key.get_texts(), texts(names, 22, lines=2), strict=True):
        entry.set_text(name)


def colour_bar(
    ax: "Axes", mappable: Any, label: str, percent: bool = False, **options: Any
) -> "Colorbar":
    """A key beside the plot, which stays slim on a tall one."""
    inches = ax.get_position().height * ax.figure.figure.get_figheight()
    bar = ax.figure.colorbar(
        mappable, ax=ax, shrink=min(1, 4 / inches), aspect=30, pad=0.02, **options
    )
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(labelsize=9, color=GREY)
    label_axis(bar.ax.yaxis, label, percent)
    return bar


def add_titles(ax: "Axes", title: str, *notes: str | None) -> "Axes":
    """Add the title, and a footnote: under the plot or, where it might be cut off there, inside."""
    ax.set_title(text(title, 56, lines=2), fontsize=11)
    placement: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "va": "top"}
    if not _has_layout(ax):
        background = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
        placement = {"xycoords": "axes fraction", "va": "bottom", "bbox": background}
    ax.annotate(
        _footnote([note for note in notes if note]),
        (1, 0),
        xytext=(0, -5 if _has_layout(ax) else 3),
        textcoords="offset points",
        ha="right",
        fontsize=8,
        color="#666666",
        zorder=5,
        **placement,
    )
    return ax


def _footnote(notes: list[str], width: int = 84) -> str:
    """Notes side by side, on as few lines as keep each one whole."""
    lines: list[str] = []
    for note in map(bidi.isolate_if_needed, notes):
        if lines and len(lines[-1]) + len(note) + 3 <= width:
            lines[-1] += f" · {note}"
        else:
            lines.append(note)
    return "\n".join(text(line, width) for line in lines)


def _has_layout(ax: "Axes") -> bool:
    return ax.figure.figure.get_layout_engine() is not None


def annotate_point(
    ax: "Axes", label: str, x: float, y: float, *, left: bool = False, **style: Any
) -> None:
    """Write next to a point."""
    style = {"ha": "right" if left else "left", "va": "center", "fontsize": 9, "color": INK} | style
    ax.annotate(label, (x, y), xytext=(-5 if left else 5, 0), textcoords="offset points", **style)
