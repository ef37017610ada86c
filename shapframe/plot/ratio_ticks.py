"""Ticks for a logarithmic axis of ratios. Importing this loads Matplotlib."""

from typing import Any

import numpy as np
from matplotlib import ticker

_IN_EACH_DECADE = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


class RatioLocator(ticker.LogLocator):
    """Round numbers, as close together as their labels allow. Most ratios span under a decade."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = np.log10(sorted((vmin, vmax)))
        room = int(np.clip(self.axis.get_tick_space(), 3, 9))  # type: ignore[union-attr]
        if high - low < np.log10(2.5):
            even = ticker.MaxNLocator(max(room - 2, 2), steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
            return [tick for tick in even if tick > 0]
        decades = np.arange(np.floor(low), np.ceil(high) + 1)
        for multiples in _IN_EACH_DECADE:
            if len(multiples) * (high - low) <= room:
                return np.outer(10**decades, multiples).ravel()
        return 10 ** decades[decades % np.ceil((high - low) / room) == 0]
