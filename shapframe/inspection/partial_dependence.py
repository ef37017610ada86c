"""How a model's prediction follows one feature, or two."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.binding import bind
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights, weight_columns
from shapframe.errors import listing, require_choice, require_type, shown, warn
from shapframe.games.options import Options
from shapframe.inspection.curves import Curves, require_rows
from shapframe.inspection.grids import (
    Feature,
    Points,
    Values,
    default_grid,
    given_grid,
    with_values,
)
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.coordinates import axis_coordinates, label_index
from shapframe.runtime.memory import require_room
from shapframe.runtime.progress import Progress, ProgressCallback, part_of, progress_bar

CurveKind = Literal["average", "individual", "accumulated"]

MAX_POINTS = 1_000_000
_CHECKED_ROWS = 32


@takes_any_frame
def partial_dependence(
    df: pd.DataFrame,
    model: object,
    feature: Hashable | Sequence[Hashable],
    grid: Any = None,
    kind: CurveKind = "average",
    scale: Scale = "raw",
    *,
    output: Output = None,
    features: Sequence[Hashable] | None = None,
    weights: Weights = None,
    offset: Offset = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """The model's prediction for these rows, with a feature set to each value of a grid.

    Parameters
    ----------
    df
        Rows with the model's inputs. All of them are used.
    model
        Any model or function that `explain` takes.
    feature
        A column of numbers, times or labels, or a list of two. One-hot columns such as "home_own"
        and "home_rent" are varied together, and "home" names the whole set.
    grid
        The values to try, or how many quantiles. For two features, a pair of those, or a dict by
        name. By default every label, or 100 quantiles from 1% to 99% (25 each for two features).
        Accumulated effects take 21, from the lowest value to the highest. A special code such as
        999, and a value that most rows hold, each get one point. Two features may have 1,000,000
        points together.
    kind
        "average" is the mean over the rows, and "individual" each row's own curve (ICE).
        "accumulated" (ALE) adds up the mean change of the rows that lie within each step of the
        grid, and is centred on 0. For two features, it is their interaction alone.
    scale, output, features, offset, n_jobs, progress
        See `explain`.
    weights
        How much each row counts: a column's name, a Series or an array.

    Returns
    -------
    xarray.DataArray
        With a dim named after each feature. Individual curves have `sample` first, and several
        outputs add `output` last. A coordinate lists any special codes in `attrs["special"]`.

    See Also
    --------
    monotonicity : Whether any row's curve goes the wrong way.

    Examples
    --------
    >>> import shapframe as sf
    >>> import pandas as pd
    >>> df = pd.DataFrame({"x": [1, 2, 3], "z": [0, 1, 5]})
    >>> curve = sf.partial_dependence(df, lambda rows: rows.x * rows.z, "x")
    >>> curve.to_series().round(2).to_dict()
    {1: 2.0, 2: 4.0, 3: 6.0}
    """
    require_choice("kind", kind, get_args(CurveKind))
    require_rows(df)
    names = _names(df, feature)
    requests = _requests(grid, names)
    options = Options(scale=scale, output=output, features=features, offset=offset, n_jobs=n_jobs)
    with progress_bar(None, "Preparing", progress):
        bound = bind(model, df, options, weight_columns(df, weights))
        varied = [Feature.of(df, name, bound) for name in names]
    changed = [name for entry in varied for name in entry.columns]
    if columns.repeated(changed):
        raise ValueError(f"{listing(names)} are of the same one-hot set. Pass only one of them.")
    grids = [_grid(entry, requests.get(entry.values.name), kind, len(names)) for entry in varied]
    shape = (*map(len, grids), len(bound.output.labels))
    if len(grids) == 2 and math.prod(shape[:2]) > MAX_POINTS:
        raise ValueError(
            f"The grid has {shape[0]:,} × {shape[1]:,} points, and the most is {MAX_POINTS:,}. "
            "Give grid= a smaller count, or fewer values."
        )
    if kind == "individual":
        require_room((len(df), *shape), "The curves", "Pass fewer rows or a smaller grid.")

    with progress_bar(100, "Varying", progress) as percent:
        curves, advance = Curves(bound, df, changed, weights), part_of(percent, 100)
        positions = np.indices(shape[:-1]).reshape(len(names), -1)
        if kind == "accumulated":
            values = _accumulated(curves, varied, grids, advance)
        elif kind == "average":
            values = curves.average(_points(varied, grids, positions), advance).reshape(shape)
        else:
            values = np.empty((len(df), *shape))
            for span, of_rows in curves.individual(_points(varied, grids, positions), advance):
                values[span] = of_rows.reshape(-1, *shape)

    by_name = zip(names, grids, strict=True)
    axes = {_dim(name): _coordinate(used, requests.get(name)) for name, used in by_name}
    curve = xr.DataArray(
        values,
        {**axes, "output": ("output", label_index(bound.output.labels))},
        [*["sample"] * (kind == "individual"), *axes, "output"],
        name="partial_dependence",
        attrs={"kind": kind, "scale": scale, "unit": bound.output.unit, "n_rows": len(df)},
    )
    for dim, entry, used in zip(axes, varied, grids, strict=True):
        special = entry.domain.special
        if len(codes := special[np.isin(special, entry.domain.numbers(used))]):
            curve[dim].attrs["special"] = codes.tolist()
    if kind == "individual":
        curve = curve.assign_coords(axis_coordinates(df.index))
        if weights is not None:
            curve = curve.assign_coords(sample_weight=("sample", curves.weights))
    if bound.output.has_output_axis:
        return curve
    return curve.isel(output=0, drop=output is None and not bound.model.classifies)


def _names(df: pd.DataFrame, feature: Any) -> list[Hashable]:
    is_name = isinstance(feature, tuple) and feature in df.columns
    names = [feature] if is_name else columns.name_list(feature)
    are_names = all(isinstance(name, Hashable) for name in names)
    if len(names) not in (1, 2) or not are_names or columns.repeated(names):
        raise ValueError(f"feature takes one column's name or a list of two, not {shown(feature)}.")
    return names


def _requests(grid: Any, names: list[Hashable]) -> Mapping[Hashable, Any]:
    """Return what `grid=` asks of each feature: None, a count or some values."""
    if isinstance(grid, Mapping):
        for name in grid:
            require_choice("key of grid", name, names)
        return grid
    if grid is None or isinstance(grid, Integral) or len(names) == 1:
        return dict.fromkeys(names, grid)
    takes = "a count, a pair of grids or a dict for two features"
    require_type("grid", grid, list | tuple | np.ndarray | pd.Series, takes)
    if len(grid) != 2:
        raise ValueError(f"grid takes {takes}, not {len(grid):,} values.")
    return dict(zip(names, grid, strict=True))


def _grid(feature: Feature, request: Any, kind: CurveKind, n_features: int) -> Values:
    if request is not None and not isinstance(request, Integral):
        return given_grid(feature.known, request)
    size, tail = (21, 0.0) if kind == "accumulated" else (100 if n_features == 1 else 25, 0.01)
    # Local effects are those of the rows, so their grid does not reach beyond the rows.
    count = size if request is None else int(request)
    grid = default_grid(feature.values if kind == "accumulated" else feature.known, count, tail)
    if len(grid) == 1:
        warn(
            f"{grid.name!r} has one value in these rows, so its curve is a single point. Pass more "
            "rows, or the values to try as grid=."
        )
    return grid


def _points(features: list[Feature], grids: list[Values], positions: Ints) -> Points:
    """Return the columns' values at these positions in the grids: (features, points)."""
    return {
        name: values.iloc[chosen]
        for feature, grid, chosen in zip(features, grids, positions, strict=True)
        for name, values in feature.points(grid).items()
    }


def _dim(name: Hashable) -> str:
    return f"{name}_value" if name in ("sample", "output") else str(name)


def _coordinate(grid: Values, request: Any) -> Any:
    """In NumPy's dtypes. The caller's numbers stay as given, though a column may round them."""
    if grid.dtype.kind == "f" and np.ndim(request) == 1:
        return columns.numbers(pd.Series(list(np.asarray(request))))
    if columns.kind_of(grid) == "time":
        return pd.DatetimeIndex(grid.rename(None))
    if isinstance(grid.dtype, np.dtype):
        return grid.to_numpy()
    return pd.Index(grid.tolist(), dtype=object if columns.kind_of(grid) == "label" else None)


def _accumulated(
    curves: Curves, features: list[Feature], grids: list[Values], advance: ProgressCallback
) -> Floats:
    """Compute accumulated local effects (Apley and Zhu, 2020): (points, …, outputs).

    Their mean over the rows is 0. Those of two features are their interaction alone.
    """
    places = [_place(entry, grid) for entry, grid in zip(features, grids, strict=True)]
    inside = np.all([lower >= 0 for lower, _ in places], axis=0) & (curves.weights > 0)
    if not inside.any():
        raise ValueError("No row lies within the grid, and local effects are those of its rows.")
    rows, weights = curves.rows.iloc[np.flatnonzero(inside)], curves.weights[inside]
    places = [(lower[inside], upper[inside]) for lower, upper in places]
    shape = tuple(len(grid) for grid in grids)
    sums, mass = np.zeros((*shape, len(curves.output.labels))), np.zeros(shape)

    # A step is numbered by its upper point. A row on a point takes the steps to it and from it.
    options = [(upper, np.where(lower == upper, upper + 1, 0)) for lower, upper in places]
    choices = [np.array(steps) for steps in product(*options)]
    takers = [((steps > 0) & (steps < np.array(shape)[:, None])).all(axis=0) for steps in choices]
    corners = np.array(list(product((0, 1), repeat=len(grids))))
    has_labels = any(entry.domain.discrete for entry in features)
    for steps, taken in zip(choices, takers, strict=True):
        if not taken.any():
            continue
        cells, members = steps[:, taken], rows.iloc[np.flatnonzero(taken)].reset_index(drop=True)
        report = part_of(advance, len(members) / np.sum(takers) / len(corners))
        moves = np.zeros((len(members), sums.shape[-1]))
        for corner in corners:
            altered = with_values(members, _points(features, grids, cells - corner[:, None]))
            if has_labels and not curves.compiled:  # A function may mind a batch that lacks one.
                curves.bound.check(columns.evenly_spaced(altered, _CHECKED_ROWS), "altered")
            moves += (-1) ** corner.sum() * curves.predict(altered, report)
        np.add.at(mass, tuple(cells), weights[taken])
        np.add.at(sums, tuple(cells), weights[taken, None] * moves)
    effects = _ratio(sums, mass)
    for axis in range(len(grids)):
        effects = effects.cumsum(axis)
    if len(grids) == 2:
        of_second = _main_effect(effects.swapaxes(0, 1), mass.T)
        effects = effects - _main_effect(effects, mass)[:, None] - of_second
    at_rows = np.mean([effects[corner] for corner in product(*places)], axis=0)
    return effects - np.average(at_rows, axis=0, weights=weights)


def _place(feature: Feature, grid: Values) -> tuple[Ints, Ints]:
    """Find the points of the grid below and above each row. The lower is -1 if it is outside.

    Both are the same for a row that lies on a point, and not within a step. That is so of a label,
    a special code, a value that most rows hold, and the end of a step that has no row inside it.
    """
    values, domain = feature.values, feature.domain
    if domain.kind == "category":
        level = np.nan_to_num(columns.codes(values, grid.tolist()), nan=-1).astype(np.int64)
        return level, level
    numbers, edges = columns.numbers(values), columns.numbers(grid)
    if np.isnan(edges).any() or (np.diff(edges) <= 0).any():
        raise ValueError(f"For accumulated effects, the grid of {grid.name!r} must increase.")
    point = np.minimum(np.searchsorted(edges, numbers), len(edges) - 1)
    upper = np.minimum(np.maximum(point, 1), len(edges) - 1)
    inside, at_point = (numbers >= edges[0]) & (numbers <= edges[-1]), numbers == edges[point]
    stands_apart = np.isin(numbers, np.append(domain.special, domain.common))
    on_point = at_point & (stands_apart | ~np.isin(upper, upper[inside & ~at_point]))
    lower = np.where(on_point, point, np.maximum(upper - 1, 0))
    return np.where(inside, lower, -1), np.where(on_point, point, upper)


def _ratio(sums: Floats, mass: Floats) -> Floats:
    """Return each step's mean move. A step that no row takes has no effect."""
    return sums / np.where(mass > 0, mass, 1)[..., None]


def _main_effect(surface: Floats, mass: Floats) -> Floats:
    """Return the surface's own accumulated effect along its first axis."""
    steps = np.diff(surface, axis=0, prepend=surface[:1])
    in_cells = (steps[:, 1:] + steps[:, :-1]) / 2
    return _ratio((mass[:, 1:, None] * in_cells).sum(axis=1), mass.sum(axis=1)).cumsum(axis=0)
