"""The explained rows' feature values as coordinates, and back.

Numbers share the 2-D `value`. Every other feature has a coordinate of labels, `label_<name>`, and
each column of a group has one of its own, `part_<group>@<column>`. Labels are stored as they are,
since codes and level lists would mislabel rows when results are concatenated.

`stored_as` says where each feature's values are. It lies along `feature`, so it follows a feature
that is renamed. Every result has it, since `concat` refuses a coordinate that only some have.
"""

import json
import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe.core import columns
from shapframe.core.files.labels import zone_name
from shapframe.core.players import Players
from shapframe.errors import listing, require_choice, warn
from shapframe.result.coordinates import label_index, row_index, unconverted_variable
from shapframe.result.text import group_text

NUMBER, BOOLEAN, DURATION = "number", "boolean", "duration"
"""The kinds of feature whose values are in `value`."""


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
    dtypes = frame.dtypes.tolist()
    if ungrouped and columns.only_numpy_numbers(set(dtypes)):
        value = xr.Variable(("sample", "feature"), columns.number_matrix(frame).T)
        return {"value": value} | _stored_as([_dtype_kind(dtype) for dtype in dtypes])
    numbers = np.empty((len(players), len(frame)))
    label_coordinates: dict[Hashable, Variable] = {}
    series, places = dict(frame.items()), []
    for row, (player, members) in zip(numbers, players.members.items(), strict=True):
        if len(members) == 1 and columns.kind_of(series[members[0]]) == "number":
            row[:] = columns.numbers(series[members[0]])
            places.append(number_kind(series[members[0]]))
            continue
        row[:] = np.nan
        places.append(label_name(player) if len(members) == 1 else part_name(player, ""))
        for name in members:
            key = label_name(player) if len(members) == 1 else part_name(player, name)
            label_coordinates[key] = _to_variable(series[name])
    value = xr.Variable(("sample", "feature"), numbers.T)
    return {"value": value} | label_coordinates | _stored_as(places)


def _stored_as(places: list[str]) -> dict[Hashable, Variable]:
    return {"stored_as": xr.Variable("feature", np.array(places))}


def with_stored_as(phi: xr.DataArray) -> xr.DataArray:
    """Add `stored_as` to a result of the first release, which is known by lacking `n_features`."""
    is_older = "n_features" not in phi.attrs and "stored_as" not in phi.coords
    if not (is_older and "value" in phi.coords and "feature" in phi.indexes):
        return phi
    return phi.assign_coords(_stored_as([stored_as(phi, name) for name in phi.indexes["feature"]]))


def position(phi: xr.DataArray, feature: Hashable) -> int:
    """Where a feature is along `feature`. An unknown or repeated name is refused."""
    names = phi.get_index("feature").tolist()
    require_choice("feature", feature, names)
    if names.count(feature) > 1:
        raise repeated_labels("feature", [feature])
    return names.index(feature)


def repeated_labels(dim: str, labels: list[Any]) -> ValueError:
    return ValueError(
        f"The result has the {dim} {listing(labels)} more than once, as after `concat`. Give each "
        f"its own label with phi.assign_coords({dim}=[...])."
    )


def stored_as(phi: xr.DataArray, feature: Hashable) -> str:
    """Where a feature's values are.

    The answer is a kind of number, the name of a coordinate of labels, or the prefix of the
    coordinates of a group's columns.
    """
    if "stored_as" in phi.coords:
        coordinate = phi.coords.variables["stored_as"]
        entries = coordinate.isel(feature=position(phi, feature), missing_dims="ignore")
        places = {str(place) for place in set(entries.values.flat) if isinstance(place, str)}
        if len(places - {NUMBER}) > 1:
            raise ValueError(
                f"The feature {feature!r} joins different columns: {listing(sorted(places))}. "
                "Rename the frames' columns before explaining them, and then concatenate."
            )
        if places:
            return next(iter(places - {NUMBER}), NUMBER)
    by_name = (label_name(feature), part_name(feature, ""))
    return next((place for place in by_name if _keys(phi, place)), NUMBER)


def regrouped(phi: xr.DataArray, players: Players) -> xr.DataArray:
    """The result with one feature for each group, and the group's columns as its feature values.

    A group's contributions are still those of its first member. The caller replaces them.
    """
    names = phi.get_index("feature").tolist()
    groups = {player: members for player, members in players.members.items() if members != [player]}
    stale: list[str] = []
    replacements: dict[Hashable, Variable] = {}
    for player, members in groups.items():
        for name in members:
            stale += keys(phi, name)
            for column, values in columns_of(phi, name).items():
                replacements[part_name(player, column)] = _to_variable(values)
    firsts = [names.index(members[0]) for members in players.members.values()]
    first_members = phi.isel(feature=firsts)
    if "value" in phi.coords:
        ungrouped = xr.Variable("feature", [player not in groups for player in players.names])
        replacements["value"] = first_members.coords.variables["value"].where(ungrouped)
    places = [
        part_name(player, "") if player in groups else stored_as(phi, player)
        for player in players.names
    ]
    renamed = first_members.drop_vars(stale).assign_coords(feature=label_index(players.names))
    renamed = renamed.drop_vars("stored_as", errors="ignore")
    if "n_features" in phi.attrs:
        n_features = phi.attrs["n_features"] - len(names) + len(players)
        renamed.attrs = phi.attrs | {"n_features": n_features}
    return renamed.assign_coords(_stored_as(places) | replacements)


def keys(phi: xr.DataArray, feature: Hashable) -> list[str]:
    """The coordinates that hold only this feature's values."""
    return _keys(phi, stored_as(phi, feature))


def _keys(phi: xr.DataArray, place: str) -> list[str]:
    names = map(str, phi.coords)
    if place.startswith("part_"):
        return [name for name in names if name.startswith(place)]
    return [place] if place.startswith("label_") and place in phi.coords else []


def _by_row(phi: xr.DataArray, name: Hashable, coordinate: Variable) -> Any:
    """The entry of each row. After `concat`, each method may hold a copy."""
    if not (others := [dim for dim in coordinate.dims if dim != "sample"]):
        return np.broadcast_to(coordinate.values, phi.sizes["sample"])
    sizes = {"sample": phi.sizes["sample"]} | {dim: phi.sizes[dim] for dim in others}
    copies = pd.DataFrame(coordinate.set_dims(sizes).values.reshape(sizes["sample"], -1))
    if (copies.nunique(axis=1) > 1).any():
        raise ValueError(
            f"The feature values in {name!r} differ along {listing(others)}, as after joining "
            "results of different rows. Select one label there."
        )
    return copies.to_numpy()[np.arange(len(copies)), copies.notna().to_numpy().argmax(axis=1)]


def _numbers(phi: xr.DataArray, feature: Hashable) -> "pd.Series[Any]":
    coordinate = phi.coords.variables["value"]
    column = coordinate.isel(feature=position(phi, feature), missing_dims="ignore")
    numbers = pd.Series(_by_row(phi, "value", column))
    if "stored_as" not in phi.coords and len(numbers) and numbers.isna().all():
        claimed = {key for name in phi.get_index("feature") for key in keys(phi, name)}
        labelled = [str(key) for key in phi.coords if str(key).startswith(("label_", "part_"))]
        if unclaimed := [key for key in labelled if key not in claimed]:
            warn(
                f"{feature!r} has no values, and no feature owns {listing(unclaimed)}. If it was "
                "renamed, rename that coordinate to match."
            )
    return numbers


def columns_of(phi: xr.DataArray, feature: Hashable) -> dict[Hashable, "pd.Series[Any]"]:
    """A player's column, or a group's columns by the text of their names, on a plain index."""
    position(phi, feature)
    place = stored_as(phi, feature)
    stored = {}
    for name in _keys(phi, place):
        column = feature if place.startswith("label_") else unquote(name[len(place) :].lstrip("~"))
        coordinate = phi.coords.variables[name]
        stored[column] = _from_entries(_by_row(phi, name, coordinate), coordinate.attrs)
    if stored:
        return stored
    if place in (NUMBER, BOOLEAN, DURATION) and "value" in phi.coords:
        return {feature: _typed(_numbers(phi, feature), place)}
    warn(
        "This result has lost its feature values, as after a mean over rows or arithmetic between "
        "results of different rows. They are shown as missing."
    )
    return {feature: pd.Series(np.full(phi.sizes["sample"], np.nan))}


def values_of(phi: xr.DataArray, feature: Hashable) -> "pd.Series[Any]":
    """A player's value in each row, on a plain index.

    A group of dummy columns gives the row's own level. Another group lists its columns' values.
    """
    member_values = columns_of(phi, feature)
    if len(member_values) == 1:
        (values,) = member_values.values()
        values.name = feature
        return values
    frame = pd.DataFrame(member_values)
    alike = frame.groupby(list(member_values), dropna=False, sort=False, observed=True)
    combination = alike.ngroup().to_numpy()
    examples = frame.iloc[np.unique(combination, return_index=True)[1]].to_dict("records")
    group = group_name(phi, feature)
    texts = np.fromiter((group_text(group, row) for row in examples), dtype=object)
    return pd.Series(texts[combination], name=feature)


def group_name(phi: xr.DataArray, feature: Hashable) -> str:
    """The name under which a group was explained, even if renamed since, or a feature's name."""
    place = stored_as(phi, feature)
    if not place.startswith("part_"):
        return str(feature)
    return unquote(place.removeprefix("part_").removesuffix("@").lstrip("~"))


def all_values(phi: xr.DataArray) -> pd.DataFrame:
    """Every player's values, on the original index. Numbers of every kind are floats."""
    features, numbers = phi.get_index("feature").tolist(), _plain_numbers(phi)
    frame = pd.DataFrame(
        {
            i: numbers[i] if i in numbers else _plain(values_of(phi, name))
            for i, name in enumerate(features)
        }
    )
    frame.index, frame.columns = row_index(phi), label_index(features)
    return frame


def _plain_numbers(phi: xr.DataArray) -> dict[int, Floats]:
    """The features of plain numbers by position, read at once if `concat` has left them so."""
    variables = phi.coords.variables
    layout = [variables[name].dims for name in ("value", "stored_as") if name in variables]
    if layout != [("sample", "feature"), ("feature",)] or not phi.get_index("feature").is_unique:
        return {}
    value, places = variables["value"].values, variables["stored_as"].values.tolist()
    return {i: value[:, i] for i, place in enumerate(places) if place == NUMBER}


def _plain(values: "pd.Series[Any]") -> "pd.Series[Any]":
    is_unordered = isinstance(values.dtype, pd.CategoricalDtype) and not values.dtype.ordered
    return values.astype(object) if is_unordered else as_numbers(values)


def _dtype_kind(dtype: Any) -> str:
    return {"b": BOOLEAN, "m": DURATION}.get(dtype.kind, NUMBER)


def number_kind(numbers: "pd.Series[Any]") -> str:
    """Whether a column of numbers holds plain numbers, booleans or durations."""
    is_boolean = numbers.dtype == object and pd.api.types.infer_dtype(numbers) == "boolean"
    return BOOLEAN if is_boolean else _dtype_kind(numbers.dtype)


def _to_variable(values: "pd.Series[Any]") -> Variable:
    """A column of any dtype as a coordinate, whose attributes let `_from_entries` restore it."""
    kind = columns.kind_of(values)
    if kind == "number":
        attrs = {} if number_kind(values) == NUMBER else {"kind": number_kind(values)}
        return xr.Variable("sample", columns.numbers(values).copy(), attrs)
    if kind == "time":
        zone = getattr(values.dtype, "tz", None)
        times = pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None)
        attrs = {"zone": _zone_text(zone)} if zone else {}
        return xr.Variable("sample", times.to_numpy(copy=True), attrs)
    positions, labels = columns.distinct(values)
    row_labels = np.fromiter([*labels, np.nan], dtype=object)[positions]
    ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    attrs = {"order": json.dumps(list(map(str, values.cat.categories)))} if ordered else {}
    return unconverted_variable(("sample",), row_labels, attrs)


def _from_entries(entries: Any, attrs: dict[Any, Any]) -> "pd.Series[Any]":
    values = pd.Series(entries, copy=True)
    if "kind" in attrs:
        return _typed(values, attrs["kind"])
    if "zone" in attrs:
        return values.dt.tz_localize("UTC").dt.tz_convert(_zone(attrs["zone"]))
    if "order" in attrs:
        rank = {text: i for i, text in enumerate(json.loads(attrs["order"]))}
        levels = sorted(values.dropna().unique(), key=lambda label: rank.get(str(label), len(rank)))
        return values.astype(pd.CategoricalDtype(levels, ordered=True))
    if entries.dtype == object and columns.kind_of(values) != "label" and values.notna().any():
        # Only labels are stored as objects, so these are categories that look like numbers.
        levels = pd.Index(sorted(values.dropna().unique()), dtype=object)
        return values.astype(pd.CategoricalDtype(levels))
    return values


def _typed(numbers: "pd.Series[Any]", kind: str) -> "pd.Series[Any]":
    if kind == DURATION:
        return pd.Series(np.round(numbers.to_numpy() * 1e6).astype("m8[us]"))
    if kind == BOOLEAN and numbers.dropna().isin([0, 1]).all():
        return numbers.astype("boolean")
    return numbers


def _zone_text(zone: tzinfo) -> str:
    with suppress(TypeError):
        return zone_name(zone)
    return str(zone)


def _zone(text: str) -> str | tzinfo:
    """A zone by its name, or by what dateutil and pytz print for one that has none."""
    if offset := re.fullmatch(r"tzoffset\(.*, (-?\d+)\)", text):
        return timezone(timedelta(seconds=int(offset[1])))
    if offset := re.fullmatch(r"pytz.FixedOffset\((-?\d+)\)", text):
        return timezone(timedelta(minutes=int(offset[1])))
    if file := re.fullmatch(r"tz(?:file|win)\('(?:.*zoneinfo/)?(.+)'\)", text):
        return f"dateutil/{file[1]}"
    return "UTC" if text == "tzutc()" else text


def as_stored(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column as it would come back from a result, so that the verbs meet few dtypes."""
    variable = _to_variable(values)
    return _from_entries(variable.values, variable.attrs)


def as_numbers(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Booleans as 0 and 1, and durations as seconds. Other values stay as they are."""
    if _dtype_kind(values.dtype) == NUMBER or columns.kind_of(values) != "number":
        return values
    return pd.Series(columns.numbers(values), values.index, name=values.name)
