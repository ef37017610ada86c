"""The explained rows' feature values as coordinates, and back.

Numbers share the 2-D `value`. Every other feature has a coordinate of labels, `label_<name>`, and
each column of a group has one of its own, `part_<group>@<column>`. Labels are stored as they are,
since codes and level lists would mislabel rows when results are concatenated.
"""

import json
from collections.abc import Hashable
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Variable
from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.result.construction import unconverted_variable
from shapframe.result.rows import label_index, row_index


def _escape(name: Hashable) -> str:
    """A name that any file format takes. A tilde sets the number 1 apart from the text "1"."""
    text = quote(str(name), safe="").replace("~", "%7E")
    return text if isinstance(name, str) else f"~{text}"


def label_name(feature: Hashable) -> str:
    return f"label_{_escape(feature)}"


def part_name(group: Hashable, column: Hashable) -> str:
    return f"part_{_escape(group)}@{_escape(column)}"


def feature_coordinates(frame: pd.DataFrame, players: Players) -> dict[Hashable, Variable]:
    """The coordinates that hold the players' values."""
    ungrouped = frame.columns.tolist() == players.columns and len(players) == frame.shape[1]
    if ungrouped and columns.only_numpy_numbers(set(frame.dtypes.tolist())):
        return {"value": xr.Variable(("sample", "feature"), columns.number_matrix(frame).T)}
    numbers = np.empty((len(players), len(frame)))
    label_coordinates: dict[Hashable, Variable] = {}
    series = dict(frame.items())
    for row, (player, members) in zip(numbers, players.members.items(), strict=True):
        if len(members) == 1 and columns.kind_of(series[members[0]]) == "number":
            row[:] = columns.numbers(series[members[0]])
            continue
        row[:] = np.nan
        for name in members:
            key = label_name(player) if len(members) == 1 else part_name(player, name)
            label_coordinates[key] = _variable(series[name])
    return {"value": xr.Variable(("sample", "feature"), numbers.T), **label_coordinates}


def regrouped(phi: xr.DataArray, players: Players) -> xr.DataArray:
    """The first member of each group under the group's name, with the group's feature values."""
    names = phi.get_index("feature").tolist()
    groups = {player: members for player, members in players.members.items() if members != [player]}
    stale: list[str] = []
    replacements: dict[str, Variable] = {}
    for player, members in groups.items():
        parts = {
            column: values for name in members for column, values in columns_of(phi, name).items()
        }
        replacements |= {
            part_name(player, column): _variable(values) for column, values in parts.items()
        }
        stale += [key for name in members for key in keys(phi, name)]
    first_members = phi.isel(
        feature=[names.index(members[0]) for members in players.members.values()]
    )
    if "value" in phi.coords:
        ungrouped = xr.Variable("feature", [player not in groups for player in players.names])
        replacements["value"] = first_members.coords.variables["value"].where(ungrouped)
    renamed = first_members.drop_vars(stale).assign_coords(feature=label_index(players.names))
    return renamed.assign_coords(replacements)


def keys(phi: xr.DataArray, feature: Hashable) -> list[str]:
    """The coordinates that hold only this feature's values."""
    label, part = label_name(feature), part_name(feature, "")
    return [key for key in map(str, phi.coords) if key == label or key.startswith(part)]


def _variable(values: "pd.Series[Any]") -> Variable:
    kind = columns.kind_of(values)
    if kind == "number":
        return xr.Variable("sample", columns.numbers(values).copy())
    if kind == "time":
        zone = getattr(values.dtype, "tz", None)
        times = pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None)
        return xr.Variable("sample", times.to_numpy(copy=True), {"zone": str(zone)} if zone else {})
    positions, labels = columns.distinct(values)
    row_labels = np.fromiter([*labels, np.nan], dtype=object)[positions]
    ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    attrs = {"order": json.dumps(list(map(str, values.cat.categories)))} if ordered else {}
    return unconverted_variable(("sample",), row_labels, attrs)


def _series(phi: xr.DataArray, name: Hashable) -> "pd.Series[Any]":
    """A coordinate with one entry a row, on a plain index."""
    coordinate = phi.coords.variables[name]
    values = pd.Series(np.atleast_1d(coordinate.values))
    if "zone" in coordinate.attrs:
        return values.dt.tz_localize("UTC").dt.tz_convert(coordinate.attrs["zone"])
    if "order" in coordinate.attrs:
        rank = {text: i for i, text in enumerate(json.loads(coordinate.attrs["order"]))}
        levels = sorted(values.dropna().unique(), key=lambda label: rank.get(str(label), len(rank)))
        return values.astype(pd.CategoricalDtype(levels, ordered=True))
    return values


def _numbers(phi: xr.DataArray, feature: Hashable) -> "pd.Series[Any]":
    sizes = {dim: phi.sizes[dim] for dim in ("sample", "feature")}
    if "value" not in phi.coords:
        return pd.Series(np.full(sizes["sample"], np.nan))
    position = phi.get_index("feature").tolist().index(feature)
    return pd.Series(phi.coords.variables["value"].set_dims(sizes)[:, position].values)


def columns_of(phi: xr.DataArray, feature: Hashable) -> dict[Hashable, "pd.Series[Any]"]:
    """A player's column, or a group's columns by the text of their names, on a plain index."""
    prefix = part_name(feature, "")
    parts = [name for name in map(str, phi.coords) if name.startswith(prefix)]
    if parts:
        return {unquote(name[len(prefix) :].lstrip("~")): _series(phi, name) for name in parts}
    labelled = label_name(feature) in phi.coords
    return {feature: _series(phi, label_name(feature)) if labelled else _numbers(phi, feature)}


def values_of(phi: xr.DataArray, feature: Hashable) -> "pd.Series[Any]":
    """A player's value in each row, on a plain index.

    A group of dummy columns gives the row's own level. Another group lists its columns' values.
    """
    member_values = columns_of(phi, feature)
    if len(member_values) == 1:
        return pd.Series(next(iter(member_values.values())), name=feature)
    frame = pd.DataFrame(member_values)
    combination = (
        frame.groupby(list(member_values), dropna=False, sort=False, observed=True)
        .ngroup()
        .to_numpy()
    )
    examples = frame.iloc[np.unique(combination, return_index=True)[1]].to_dict("records")
    texts = np.fromiter((_describe(feature, row) for row in examples), dtype=object)
    return pd.Series(texts[combination], name=feature)


def _describe(group: Hashable, row: dict[Hashable, Any]) -> Any:
    if all(pd.isna(value) for value in row.values()):
        return np.nan
    set_columns = [str(name) for name, value in row.items() if value == 1]
    if len(set_columns) <= 1 and all(value in (0, 1) for value in row.values()):
        return _level(str(group), set_columns[0]) if set_columns else "(none)"
    return ", ".join(f"{name}={value_text(value)}" for name, value in row.items())


def _level(group: str, column: str) -> Any:
    """The level that a dummy column stands for: "rent" for "home_rent"."""
    level = column[len(group) :].lstrip("_=:.- ") if column.startswith(group) else column
    return np.nan if level == "nan" else level or column


def value_text(value: Any) -> str:
    """A feature's value as a reader would write it."""
    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return str(value).removesuffix(" 00:00:00")


def all_values(phi: xr.DataArray) -> pd.DataFrame:
    """Every player's values, on the original index."""
    features = phi.get_index("feature").tolist()
    frame = pd.DataFrame({i: values_of(phi, feature) for i, feature in enumerate(features)})
    return frame.set_axis(row_index(phi)).set_axis(label_index(features), axis=1)
