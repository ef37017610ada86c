"""The leading features' effects, as pictures with their tables."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from shapframe import plot
from shapframe.analysis.delta import delta_probability, link_of
from shapframe.analysis.effect import effect
from shapframe.core import links
from shapframe.plot import drawing, selection
from shapframe.plot.labels import level_names, number
from shapframe.reports.page import Exhibit, Table, picture, short_table
from shapframe.result import edits, schema


def effects(phi: xr.DataArray, method: Any, output: Any, count: int) -> list[Exhibit]:
    """The leading features' effects, on the response where the link is known."""
    result = schema.ShapValues.of(phi, method, output)
    if not count or not selection.has_feature_values(result):
        return []
    leading = schema.select(phi, method).isel(feature=selection.ranking(result)[:count])
    is_linked = result.link != links.IDENTITY and _has_link(leading)
    if is_linked and not edits.is_rescaled(result.phi):
        leading = delta_probability(leading)
    result = schema.ShapValues.of(leading, output=output)
    return [
        Exhibit(str(name), picture(plot.effect, result.phi, name), _effect_table(result, name))
        for name in result.features
    ]


def _has_link(phi: xr.DataArray) -> bool:
    try:
        link_of(phi, None)
    except ValueError:
        return False
    return True


def _effect_table(result: schema.ShapValues, feature: Hashable) -> Table:
    table, percent = effect(result.phi, feature), drawing.is_percent(result)
    names, size = level_names(table.index.tolist()), table["mean"].abs().max()
    rows = [
        [
            level,
            f"{count:,}",
            number(mean, percent, signed=True, size=size),
            number(std, percent, size=size),
        ]
        for level, count, mean, std in table.set_axis(names).itertuples(name=None)
    ]
    return short_table([feature, "Rows", "Mean", "Standard deviation"], rows)
