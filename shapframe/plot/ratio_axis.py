"""An axis of ratios. A plot works with their logarithms, and asks here where to draw them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shapframe._types import Floats
from shapframe.plot import panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

CONTENT = "ratios"
"""What such an axis claims to show."""


def shows_ratios(ax: "Axes", name: panel.AxisName) -> bool:
    return panel.of(ax).contents.get(name) == CONTENT


def places(ax: "Axes", name: panel.AxisName, values: Any) -> Any:
    """Where values lie along an axis, once that has been labelled."""
    return np.exp(values) if shows_ratios(ax, name) else values


def bars(ax: "Axes", name: panel.AxisName, starts: Any, lengths: Any) -> tuple[Any, Any]:
    """The starts and the lengths to draw for bars along an axis."""
    if not shows_ratios(ax, name):
        return starts, lengths
    return np.exp(starts), np.exp(starts) * np.expm1(lengths)


def reaches(ax: "Axes", name: panel.AxisName, at: Any, margins: Floats) -> Floats:
    """How far error bars reach from the places `at`. Margins may be given for each side."""
    if not shows_ratios(ax, name):
        return margins
    below, above = np.broadcast_to(margins, (2, len(at)))
    return np.asarray(at) * np.array([-np.expm1(-below), np.expm1(above)])


def set_ticks(axis: "Axis") -> None:
    """Give a logarithmic axis round numbers, such as 0.5, 1 and 2, in place of powers of ten."""
    from matplotlib import ticker

    from shapframe.plot.ratio_ticks import RatioLocator

    axis.set_major_locator(RatioLocator())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axis.set_minor_locator(ticker.NullLocator())
