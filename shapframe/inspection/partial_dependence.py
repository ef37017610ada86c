"""How a model's prediction follows one feature, or two."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.binding import bind, partitions
from shapframe.binding.tasks import Keys, key_names
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights, normalised, weight_columns
from shapframe.errors import listing, require_choice, require_type, shown, warn
from shapframe.games.options import Options
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import (
    Feature,
    Points,
    Values,
    default_grid,
    given_grid,
    points_at,
)
from shapframe.inspection.grouped_rows import require_groupable
from shapframe.inspection.local_effects import accumulated
from shapframe.inspection.varied_rows import VariedRows
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.coordinates import axis_coordinates, label_index
from shapframe.runtime.memory import require_room
from shapframe.runtime.progress import Progress, ProgressCallback, part_of, progress_bar

CurveKind = Literal["average", "individual", "accumulated"]

MAX_POINTS = 1_000_000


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
    keys: Keys = None,
    offset: Offset = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """The model's prediction for these rows, with a feature set to each value of a grid.

    Parameters
    ----------
    df
        Rows with the model's inputs. All of them are used. Of a Dask or Spark DataFrame, only the
        varied columns and the weights are gathered.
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
    keys
        The columns that identify a row, for individual curves. A Spark DataFrame needs them there.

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
    require_groupable(df, weights)
    if kind == "individual":
        partitions.require_labels(df, keys)
    names = _names(df, feature)
    requests = _requests(grid, names)
    options = Options(scale=scale, output=output, features=features, offset=offset, n_jobs=n_jobs)
    with progress_bar(None, "Preparing", progress):
        bound = bind(model, df, options, [*weight_columns(df, weights), *key_names(keys)])
        rows = VariedRows(df, bound, names, weights, keys)
        varied = [Feature.of(rows.known, name, bound) for name in names]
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
        require_room((len(rows.known), *shape), "The curves", "Pass fewer rows or a smaller grid.")

    with progress_bar(100, "Varying", progress) as percent:
        curves, advance = rows.curves(changed), part_of(percent, 100)
        of_grids = [entry.points(used) for entry, used in zip(varied, grids, strict=True)]
        points = points_at(of_grids, np.indices(shape[:-1]).reshape(len(names), -1))
        if kind == "accumulated":
            values = accumulated(rows, curves, varied, grids, of_grids, advance)
        elif kind == "average":
            means, masses = rows.summaries(curves, partial(_average, points), advance)
            values = np.average(means, axis=0, weights=masses).reshape(shape)
        else:
            parts, _ = rows.summaries(curves, partial(_individual, points, shape), advance, False)
            labels, blocks = zip(*parts, strict=True)
            values = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    by_name = zip(names, grids, strict=True)
    axes = {_dim(name): _coordinate(used, requests.get(name)) for name, used in by_name}
    curve = xr.DataArray(
        values,
        {**axes, "output": ("output", label_index(bound.output.labels))},
        [*["sample"] * (kind == "individual"), *axes, "output"],
        name="partial_dependence",
        attrs={"kind": kind, "scale": scale, "unit": bound.output.unit, "n_rows": len(rows.known)},
    )
    for dim, entry, used in zip(axes, varied, grids, strict=True):
        special = entry.domain.special
        if len(codes := special[np.isin(special, entry.domain.numbers(used))]):
            curve[dim].attrs["special"] = codes.tolist()
    if kind == "individual":
        curve = curve.assign_coords(
            axis_coordinates(labels[0].append(list(labels[1:])) if len(labels) > 1 else labels[0])
        )
        if weights is not None:
            curve = curve.assign_coords(sample_weight=("sample", normalised(rows.weights)))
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


def _average(points: Points, curves: Curves, advance: ProgressCallback) -> Floats:
    return curves.average(points, advance)


def _individual(
    points: Points, shape: tuple[int, ...], curves: Curves, advance: ProgressCallback
) -> tuple["pd.Index[Any]", Floats]:
    values = np.empty((len(curves.rows), *shape))
    for span, of_rows in curves.individual(points, advance):
        values[span] = of_rows.reshape(-1, *shape)
    return curves.rows.index, values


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
