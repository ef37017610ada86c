"""The space that a plot has in its figure, and the axes that it shares with other plots.

Lengths are in inches and font sizes in points. Every size derives from Matplotlib's settings.
"""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from shapframe.errors import require_type

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

AxisName = Literal["x", "y"]

LEGIBLE = 4.5
"""The smallest font size that can be read in print."""

_LINE_HEIGHT = 1.2
_CHARACTER_WIDTH = 0.58
"""The two are typical multiples of the font size."""


@dataclass
class Panel:
    """The part of a figure that holds one Axes with its labels, and what has been put there."""

    width: float
    height: float
    key_width: float = 0.0
    """What a legend or a colour bar takes, on the right."""
    row_height: float = float("inf")
    contents: dict[str, Hashable] = field(default_factory=dict)
    """What each axis shows, as `claim` was told."""


_PANELS: "WeakKeyDictionary[Axes, Panel]" = WeakKeyDictionary()


def measure(ax: "Axes") -> None:
    """Start the record of a new plot."""
    figure: Any = ax.figure
    place = ax.get_subplotspec()
    box = ax.get_position() if place is None else place.get_position(figure)
    # Before a figure is laid out, an Axes covers about 70% of its cell in the grid.
    shares = np.minimum(np.divide(box.size, 0.7), 1)
    _PANELS[ax] = Panel(*(shares * figure.bbox.size / figure.dpi))


def of(ax: "Axes") -> Panel:
    return _PANELS[ax]


def is_narrow(ax: "Axes") -> bool:
    """Whether its panel is about as narrow as a journal's column, for the size of its text."""
    return of(ax).width < 36 * em()


def require_axes(ax: object) -> None:
    from matplotlib.axes import Axes

    require_type("ax", ax, Axes | None, "one Matplotlib Axes, such as axes[0]")


def has_layout(ax: "Axes") -> bool:
    """Whether the figure will shrink the Axes to make room for what stands beside it."""
    return ax.figure.figure.get_layout_engine() is not None


def inner_width(ax: "Axes", margin: float | None = None) -> float:
    """How wide the Axes itself will be. `margin` is its `left_margin`, which is slow to measure."""
    if not has_layout(ax):
        return float(ax.bbox.width / ax.figure.dpi)
    panel, margin = of(ax), left_margin(ax) if margin is None else margin
    return max(panel.width - margin - panel.key_width - 1.5 * em(), 0.2 * panel.width)


def inner_height(ax: "Axes") -> float:
    """How tall the Axes itself will be, between a title and an axis with a footnote."""
    if not has_layout(ax):
        return float(ax.bbox.height / ax.figure.dpi)
    return max(of(ax).height - (9.5 if is_narrow(ax) else 8.5) * em(), 0.3 * of(ax).height)


def left_margin(ax: "Axes") -> float:
    """The width of the vertical axis's ticks and label."""
    with _quietly():
        box = ax.yaxis.get_tightbbox()
    return 0.0 if box is None else max(ax.bbox.x0 - box.x0, 0) / ax.figure.dpi


@contextmanager
def _quietly() -> Iterator[None]:
    """Matplotlib warns of a letter that the font lacks when it draws. Measuring need not too."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def font_size(name: str) -> float:
    """The size of a setting such as "legend.fontsize", or of a relative size such as "small"."""
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties

    settings: Any = rcParams
    return FontProperties(size=settings.get(name, name)).get_size_in_points()


def em() -> float:
    """The size of ordinary text, in inches."""
    return font_size("medium") / 72


def text_width(labels: Sequence[str], size: float) -> float:
    """The width of the widest line among some labels."""
    from matplotlib.font_manager import FontProperties, findfont

    lines = sorted({line for label in labels for line in label.split("\n")}, key=len)[-5:]
    font = FontProperties(size=1)
    return size * max((_line_width(line, font, findfont(font)) for line in lines), default=0.0)


@lru_cache(4096)
def _line_width(line: str, font: Any, file: str) -> float:
    """The font's `file` is only a key of the cache: the settings decide what "serif" stands for."""
    from matplotlib.textpath import text_to_path

    with _quietly():
        return text_to_path.get_text_width_height_descent(line, font, False)[0] / 72


def fitting_size(labels: Sequence[str], width: float, height: float, largest: float) -> float:
    """The largest font size, up to a limit, at which each label fits in a box."""
    n_lines = max((label.count("\n") + 1 for label in labels), default=1)
    across = width / max(text_width(labels, 1), 1e-9) if width < np.inf else largest
    return max(min(largest, across, 72 * height / (_LINE_HEIGHT * n_lines)), 1.0)


def capacity(width: float, height: float, size: float) -> tuple[int, int]:
    """About how many characters and lines a box holds."""
    return int(72 * width / (_CHARACTER_WIDTH * size)), int(72 * height / (_LINE_HEIGHT * size))


def wrap(label: "Text", ax: "Axes", along: AxisName, extra: float) -> None:
    """Wrap a text to the length of an axis plus `extra`, whenever the figure is drawn.

    That length is settled only then. Matplotlib itself would wrap at the figure's edge, and has no
    public way to ask for another width.
    """
    label.set_wrap(True)
    vars(label)["_get_wrap_line_width"] = partial(_length_in_pixels, ax, along, extra)


def _length_in_pixels(ax: "Axes", along: AxisName, extra: float) -> float:
    return float((ax.bbox.width if along == "x" else ax.bbox.height) + extra * ax.figure.dpi)


def siblings(ax: "Axes | None", name: AxisName) -> list["Axes"]:
    """The other Axes that share this axis."""
    require_axes(ax)
    if ax is None:
        return []
    group = ax.get_shared_x_axes() if name == "x" else ax.get_shared_y_axes()
    return [other for other in group.get_siblings(ax) if other is not ax]


def shared_contents(ax: "Axes | None", name: AxisName) -> list[Hashable]:
    """What other plots already show on this axis. Anyone else's plot counts as plain numbers."""
    drawn = [other for other in siblings(ax, name) if other.has_data()]
    return [_PANELS[other].contents.get(name) if other in _PANELS else None for other in drawn]


def claim(ax: "Axes", name: AxisName, content: Hashable) -> None:
    """Say what an axis will show: its names, a word such as "percent", or None for plain numbers.

    Shared axes have one set of ticks, which would be false for one of two plots that differ in
    this. So the later plot gets an axis of its own, and all of them show their ticks' labels.
    """
    of(ax).contents[name] = content
    if any(other != content for other in shared_contents(ax, name)):
        _stop_sharing(ax, name)


def _stop_sharing(ax: Any, name: AxisName) -> None:
    """Give an Axes its own limits and default ticks. Matplotlib has no public way to do so."""
    from matplotlib.axis import Ticker
    from matplotlib.scale import LinearScale

    others, axis = siblings(ax, name), getattr(ax, f"{name}axis")
    ax._shared_axes[name].remove(ax)
    for ticker in (axis.major, axis.minor):  # These stay with the others, and may refer to `ax`.
        for part in (ticker.locator, ticker.formatter):
            part.set_axis(getattr(others[0], f"{name}axis"))
    axis.major, axis.minor = Ticker(), Ticker()
    LinearScale(axis).set_default_locators_and_formatters(axis)
    getattr(ax, f"set_{name}scale")("linear")
    axis.set_inverted(False)
    ax.autoscale(axis=name)
    for member in (ax, *others):
        member.tick_params(name, **{"labelbottom" if name == "x" else "labelleft": True})
        member.autoscale_view()
