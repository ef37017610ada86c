"""Keep a few far points from squeezing the others into a corner of an axis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shapframe._types import Floats
from shapframe.plot import drawing, panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FENCE = 1.5
"""An outlier lies beyond the bulk of the values by this many times the bulk's range."""
_SQUEEZED = 1 / 3
"""Outliers are moved if they leave the others less than this share of the axis."""
_GAP = 0.06


@dataclass(frozen=True)
class Clipped:
    """Coordinates along one axis, with any outliers moved to just beyond the other points."""

    values: Floats
    side: Floats
    """−1 for an outlier at the low edge, 1 for one at the high edge, and 0 for the others."""

    def errors(self, margins: Floats) -> Floats:
        """The widths of error bars, with none for the points that were moved."""
        return np.where(self.side == 0, margins, 0.0)


def clip(values: Floats, ax: "Axes | None" = None, along: panel.AxisName = "x") -> Clipped:
    """Move the outliers among (rows,) or (rows, features) values that will lie along an axis.

    Values that are not finite stay as they are. So do all on a shared axis, whose edge another
    plot may move.
    """
    finite = np.isfinite(values)
    unchanged = Clipped(values, np.zeros(values.shape))
    if panel.siblings(ax, along) or not finite.any():
        return unchanged
    series = [column[np.isfinite(column)] for column in values.reshape(len(values), -1).T]
    ends = np.array([_bulk(column) for column in series if len(column)])
    reach = _FENCE * np.ptp(ends)
    is_far = finite & ((values < ends.min() - reach) | (values > ends.max() + reach))
    inliers = values[finite & ~is_far]
    if not 0 < np.ptp(inliers) < _SQUEEZED * np.ptp(values[finite]):
        return unchanged
    gap = _GAP * np.ptp(inliers)
    edges = np.where(values > inliers.max(), inliers.max() + gap, inliers.min() - gap)
    return Clipped(np.where(is_far, edges, values), np.where(is_far, np.sign(values - edges), 0))


def _bulk(values: Floats) -> tuple[float, float]:
    """The range without 2% of the values at each end, or up to five of a small number."""
    for ordered in (np.sort(values), np.unique(values)):  # Nearly all may be one value, such as 0.
        tail = max(len(ordered) // 50, min(len(ordered) // 10, 5))
        if ordered[tail] < ordered[-1 - tail]:
            break
    return ordered[tail], ordered[-1 - tail]


def mark(ax: "Axes", x: Floats, y: Floats, x_side: Any = 0, y_side: Any = 0) -> str | None:
    """Draw a triangle around each outlier, pointing to where it lies. Returns the footnote."""
    x_side, y_side = (np.broadcast_to(side, x.shape) for side in (x_side, y_side))
    style: dict[str, Any] = {"linestyle": "none", "mfc": "none", "mec": drawing.INK, "mew": 0.7}
    y_side = np.where(x_side == 0, y_side, 0)
    directions = {"<": x_side < 0, ">": x_side > 0, "v": y_side < 0, "^": y_side > 0}
    for marker, chosen in directions.items():
        if chosen.any():
            ax.plot(x[chosen], y[chosen], marker=marker, markersize=9, zorder=3, **style)
    count = np.count_nonzero((x_side != 0) | (y_side != 0))
    if count == 1:
        return "1 outlier lies beyond its triangle at the edge"
    return f"{count:,} outliers lie beyond their triangles at the edge" if count else None
