"""Sum the values of columns that belong together, such as one-hot columns."""

from collections.abc import Hashable
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Variable
from shapframe.core import columns
from shapframe.core.players import Groups, Players
from shapframe.result import features, schema


def collapse(
    phi: xr.DataArray, groups: Groups, *, method: Any = None, output: Any = None
) -> xr.DataArray:
    """Sum the features of each group, `{name: [features]}`, into one. The others stay.

    The sum still adds up, but is not the value that the group gets as one player, which is
    `explain(..., groups=)`. Standard errors are summed too, which bounds the sum's from above.
    """
    phi = schema.select(phi, method, output)
    if "partner" in phi.dims:
        raise ValueError("Interactions cannot be collapsed. Use interactions(..., groups=).")
    if "delta" in schema.per_method(phi, "scale"):
        raise ValueError("Probability effects do not add. Collapse first, then delta_probability.")
    names = phi.get_index("feature").tolist()
    players = Players.of(names, groups)

    def summed(values: Variable) -> Variable:
        members = ([names.index(name) for name in own] for own in players.members.values())
        sums = [values.isel(feature=own).sum("feature", skipna=False) for own in members]
        stacked = xr.concat(map(xr.DataArray, sums), "feature")
        return stacked.variable.transpose(*phi.dims)

    errors = (
        {"stderr": summed(schema.broadcast_coord(phi, "stderr"))} if schema.is_sampled(phi) else {}
    )
    return schema.with_values(features.regrouped(phi, players), summed(phi.variable), **errors)


def dummy_groups(df: pd.DataFrame, *, sep: str = "_") -> dict[str, list[Hashable]]:
    """The groups of `pd.get_dummies` columns in a frame, for `groups=` or `collapse`.

    A group is a run of neighbouring 0/1 columns named `<group><sep><level>`, of which no row has
    more than one set. Where levels contain `sep` too, the group takes the longest common name.
    """
    columns.require_frame(df)
    flags = {name: own for name, own in df.items() if sep in str(name) and _is_flag(own)}
    found: dict[str, list[Hashable]] = {}
    for is_flag, run in groupby(df.columns, flags.__contains__):
        if is_flag:
            found |= _exclusive({name: flags[name] for name in run}, sep, 1)
    return {group: own for group, own in found.items() if group not in df.columns}


def _is_flag(values: "pd.Series[Any]") -> bool:
    return columns.kind_of(values) == "number" and bool(
        np.isin(columns.numbers(values), (0, 1)).all()
    )


def _exclusive(flags: dict[Any, "pd.Series[Any]"], sep: str, words: int) -> dict[str, list[Any]]:
    """Group by the first `words` of the names, and by more where those columns overlap."""
    found: dict[str, list[Any]] = {}
    candidates = [name for name in flags if len(str(name).split(sep)) > words]
    for start, run in groupby(candidates, lambda name: str(name).split(sep)[:words]):
        own = {name: flags[name] for name in run}
        if len(own) < 2:
            continue
        deeper = _exclusive(own, sep, words + 1)
        overlap = (sum(map(columns.numbers, own.values())) > np.float64(1)).any()
        found |= deeper if overlap or [*deeper.values()] == [[*own]] else {sep.join(start): [*own]}
    return found
