"""A row's base value and prediction in words, each with what the link makes of it."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from shapframe._types import Floats
from shapframe.core import links
from shapframe.plot import wording
from shapframe.result import schema


class Totals(NamedTuple):
    """One row's totals, such as "1.20 (76.9%)", and a note on which mean the base is."""

    base: str
    prediction: str
    note: str | None


def names(rows: schema.ShapValues) -> tuple[str, str]:
    """What the base and the prediction are called."""
    if "baseline" in rows.phi.attrs:
        return "Baseline's mean", "Group's mean"
    first = "Reference" if wording.selected(rows, "reference") else "Base value"
    return first, wording.total_noun(rows).capitalize()


def worded(phi: xr.DataArray, output: Any = None) -> list[Totals]:
    """Each row's totals. `phi` has one method, and all its outputs, since a link may mix them."""
    rows = schema.ShapValues.of(phi, output=output)
    write, responses = wording.writer(rows), _responses(phi, rows)
    labels = [
        [write(total, size=np.abs(pair).max()) for total in pair]
        for pair in np.column_stack([rows.base, rows.prediction])
    ]
    note = cache(partial(_base_note, rows))
    if responses is None:
        return [Totals(base, prediction, note(None)) for base, prediction in labels]
    is_probability = rows.link.gives_probability
    respond = "{:.1%}".format if is_probability else partial(wording.number, percent=False)
    return [
        Totals(f"{base} ({respond(first)})", f"{total} ({respond(last)})", note(respond(first)))
        for (base, total), first, last in zip(labels, *responses, strict=True)
    ]


def _responses(phi: xr.DataArray, rows: schema.ShapValues) -> Floats | None:
    """The link of the bases and of the predictions, (2, rows), if it is known and tells more."""
    link = rows.link
    is_shown = link == links.IDENTITY or (link == links.EXP and wording.ratio_unit(rows))
    # The probability of a group's mean log-odds is no mean probability.
    if is_shown or link == links.UNKNOWN or "baseline" in phi.attrs:
        return None
    if link.elementwise:
        return link(np.append(rows.base, rows.prediction)[:, None]).reshape(2, -1)
    outputs = schema.labels(phi, "output") if "output" in phi.dims else []
    # A link of pairs of classes gives no response that belongs to one margin.
    if len(outputs) < phi.attrs.get("n_classes", 2) or link.kind in ("votes", "coupled"):
        return None
    dims, position = schema.row_dims(phi), outputs.index(rows.record("output"))
    margins = [schema.broadcast_coord(phi, key, dims).values for key in ("base", "prediction")]
    return link(np.reshape(margins, (-1, len(outputs))))[:, position].reshape(2, -1)


def _base_note(rows: schema.ShapValues, response: str | None) -> str | None:
    """Say which mean the base is. The probability of the mean score is not the mean probability."""
    if wording.ratio_unit(rows) and not wording.selected(rows, "reference"):
        return (
            "means are geometric"
            if "baseline" in rows.phi.attrs
            else "the base is a geometric mean"
        )
    if "baseline" in rows.phi.attrs or wording.selected(rows, "reference"):
        return None
    if response is not None:
        unit, noun = rows.record("unit"), rows.link.response_unit
        mean = unit if unit in ("log-odds", links.LOG_HAZARD) else "score"
        noun = "relative hazard" if unit == links.LOG_HAZARD else noun
        return f"the base's {response} is the {noun} of the mean {mean}, not the mean {noun}"
    if wording.is_percent(rows):
        return "the base is the mean probability, not the probability of the mean log-odds"
    return None
