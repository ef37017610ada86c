"""The numbers worth proposing for a column: few enough to search, and fit to show a person."""

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.inspection.grids import Values, default_grid, from_numbers

_QUANTILES = 129
_EVEN_STEPS = 33


class Proposals:
    """A column's values from `low` to `high`. `values` are the background's, all finite."""

    def __init__(self, values: Values, low: float, high: float) -> None:
        self.values, self.seen = values, np.unique(columns.numbers(values))
        self.is_time = columns.kind_of(values) == "time" or values.dtype.kind == "m"
        self.is_whole = not self.is_time and not (self.seen % 1).any()
        low, high = max(low, self.seen[0]), min(high, self.seen[-1])
        ends = np.array([np.ceil(low), np.floor(high)] if self.is_whole else [low, high])
        ends = self._held(ends) if low <= high else np.array([np.inf, -np.inf])
        self.low, self.high = float(ends[0]), float(ends[1])
        spread = np.ptp(np.quantile(self.seen, [0.25, 0.75])) or 1.0
        coarsest = 0 if self.is_whole else 2 - int(np.floor(np.log10(spread)))
        self.decimals = range(coarsest, coarsest + 5)
        """From a hundredth of the spread to a millionth, or to the background's own precision."""
        for decimals in range(coarsest + 5):
            if (self._held(self.seen.round(decimals)) == self.seen).all():
                self.decimals = range(min(coarsest, decimals), decimals + 1)
                break

    def across(self, sides: pd.DataFrame) -> tuple[Floats, Floats]:
        """Where to enter each interval between thresholds: on the way up, and on the way down."""
        bottoms = np.maximum(np.append(-np.inf, columns.numbers(sides["above"])), self.low)
        tops = np.minimum(np.append(columns.numbers(sides["below"]), np.inf), self.high)
        if self.is_whole:
            bottoms, tops = np.ceil(bottoms), np.floor(tops)
        bottoms, tops = bottoms[bottoms <= tops], tops[bottoms <= tops]
        if self.is_whole or not len(bottoms):
            return bottoms, tops
        return self._entries(bottoms, tops, 1), self._entries(tops, bottoms, -1)

    def grid(self) -> Floats:
        """Quantiles, even steps and the bounds. A few whole numbers may be codes, and get none."""
        numbers = columns.numbers(self.values)
        inside = (numbers >= self.low) & (numbers <= self.high)
        if self.low > self.high:
            return self.seen[:0]
        points = self.seen[:0]
        if inside.any():
            points = columns.numbers(default_grid(self.values[inside], _QUANTILES))
        if self.is_time or (self.is_whole and len(self.seen) <= _QUANTILES):
            return points
        steps = np.linspace(self.low, self.high, _EVEN_STEPS).round(self.decimals[0])
        steps = self._held(steps).clip(self.low, self.high)
        return np.unique(np.concatenate([points, steps, [self.low, self.high]]))

    def too_precise(self, points: Floats) -> Bools:
        """Whether each is neither a value of the background nor as short a decimal."""
        return (self._held(points.round(self.decimals[-1])) != points) & ~np.isin(points, self.seen)

    def _entries(self, near: Floats, far: Floats, sign: int) -> Floats:
        """The shortest decimal past each `near` edge that passes no value of the background."""
        near, far, seen = sign * near, sign * far, np.sort(sign * self.seen)
        following = seen[np.searchsorted(seen, near)]

        def first(decimals: range, limit: Floats) -> Floats:
            entries = np.full(len(near), np.nan)
            for places in () if self.is_time else decimals:
                nearest = near.round(places)
                for rounded in (nearest, (nearest + 10.0**-places).round(places)):
                    held = self._held(rounded)
                    fits = np.isnan(entries) & (held >= near) & (held <= limit)
                    entries[fits] = held[fits]
            return entries

        entries = first(self.decimals, np.minimum(far, np.nextafter(following, -np.inf)))
        entries = np.where(np.isnan(entries) & (following <= far), following, entries)
        finer = first(range(self.decimals.stop, self.decimals.stop + 8), far)
        entries = np.where(np.isnan(entries), finer, entries)
        return sign * np.where(np.isnan(entries), near, entries) + 0.0

    def _held(self, numbers: Floats) -> Floats:
        """As the column's dtype rounds them."""
        return columns.numbers(from_numbers(numbers, self.values))
