"""Each row's waterfall as JSON for `waterfall.js`, worded as `plot.waterfall` words it."""

from typing import Any

import numpy as np
import xarray as xr

from shapframe._types import Bools
from shapframe.plot import selection, totals, wording
from shapframe.result import schema


def waterfalls(
    phi: xr.DataArray, max_features: int | None = 12, output: Any = None
) -> list[dict[str, Any]]:
    """A waterfall for each row. `phi` has one method, and all its outputs.

    A waterfall has a `unit`, a `note` and `lines`. A line is a name, a feature's value, an amount
    in words, its kind ("total", "up" if it is favourable, or "down"), and where it starts and ends
    as shares of the width. Values that do not add up get no totals, and their bars start at 0.
    """
    result = schema.ShapValues.of(phi, output=output)
    features, values, write = result.features, result.values, wording.writer(result)
    margins = selection.error_margins(result.phi)
    adds_up = _adds_up(result)
    errors = np.zeros(values.shape) if margins is None else np.nan_to_num(margins.values)
    has_values = selection.has_feature_values(result)
    cells = [result.feature_values(name).tolist() for name in features if has_values]
    first, last = totals.names(result)
    unit = wording.total_label(result) if adds_up.any() else wording.quantity_label(result)
    sign, found = -1 if result.higher_is_worse else 1, []
    for row, total in enumerate(totals.worded(phi, output)):
        order = np.argsort(-np.abs(values[row]), kind="stable")
        top = selection.TopFeatures.of(features, order, max_features)
        steps, margin = top.apply(values[row]), top.apply(errors[row])
        levels = np.nan_to_num(np.append(0, steps.cumsum() if adds_up[row] else steps))
        places = ((levels - levels.min()) / (np.ptp(levels) or 1)).round(4).tolist()
        shown = [wording.value_name(cells[i][row]) for i in top.kept if has_values]
        size, lines = np.fmax.reduce(np.abs(steps)), []
        for i, (name, step) in enumerate(zip(top.names, steps, strict=True)):
            amount = "missing" if np.isnan(step) else write(step, signed=True, size=size)
            amount += f" ± {write(margin[i], size=size)}" if margin[i] else ""
            kind, value = "up" if sign * step > 0 else "down", shown[i] if i < len(shown) else None
            start = places[i if adds_up[row] else 0]
            lines.append([str(name), value, amount, kind, start, places[i + 1]])
        if adds_up[row]:
            lines.insert(0, [first, None, total.base, "total", places[0], places[0]])
            lines.append([last, None, total.prediction, "total", places[-1], places[-1]])
        note = total.note if adds_up[row] else "these values do not add up to the prediction"
        notes = [note, "± is the 95% sampling error" if margin.any() else None]
        found.append({"unit": unit, "lines": lines, "note": "; ".join(filter(None, notes))})
    return found


def _adds_up(result: schema.ShapValues) -> Bools:
    gap, size = schema.residuals(result.phi)
    return np.asarray((gap <= 1e-6 * size).values & (result.record("scale") != "delta"))
