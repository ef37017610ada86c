"""How a model's prediction follows one feature, or two."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights
from shapframe.errors import listing, require_choice
from shapframe.games.options import Options
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, default_grid, given_grid
from shapframe.inspection.local_effects import accumulated
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.rows import axis_coordinates, label_index
from shapframe.runtime.memory import require_room
from shapframe.runtime.progress import Progress, progress_bar

CurveKind = Literal["average", "individual", "accumulated"]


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
        A column of numbers, times or labels, or a list of two.
    grid
        The values to try, or how many quantiles. For two features, a pair of those, or a dict by
        name. By default every label, or 100 quantiles from 1% to 99% (25 each for two features).
        Accumulated effects take 21, from the lowest value to the highest.
    kind
        "average" is the mean over the rows, and "individual" each row's own curve (ICE).
        "accumulated" (ALE) adds up the mean change of the rows that lie within each step of the
        grid, and is centred on 0. For two features, it is their interaction alone.
    scale, output, features, offset, n_jobs, progress
        See `explain`.
    weights
        Of the rows: a column's name, a Series or an array.

    Returns
    -------
    xarray.DataArray
        With a dim named after each feature. Individual curves have `sample` first, and several
        outputs add `output` last.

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
    options = Options.among(locals(), background=df)
    require_choice("kind", kind, get_args(CurveKind))
    columns.require_frame(df)
    is_name = isinstance(feature, tuple) and feature in df.columns
    names = [feature] if is_name else columns.name_list(feature)
    if len(names) not in (1, 2) or columns.repeated(names):
        raise ValueError(f"feature must be one column or two different ones, not {listing(names)}.")
    curves = Curves(df, model, names, options)
    requests = _requests(grid, names)
    grids = [_grid(curves.column(name), requests.get(name), kind, len(names)) for name in names]
    shape = (*map(len, grids), len(curves.output.labels))
    positions = np.indices(shape[:-1]).reshape(len(names), -1)
    points = {name: g.iloc[at] for name, g, at in zip(names, grids, positions, strict=True)}

    with progress_bar(1, "Varying", progress) as advance:
        if kind == "accumulated":
            values = accumulated(curves, grids)
        elif kind == "average":
            values = curves.average(points, advance).reshape(shape)
        else:
            require_room((len(df), *shape), "The curves", "Pass fewer rows or a smaller grid.")
            values = np.empty((len(df), *shape))
            for span, of_rows in curves.individual(points, advance):
                values[span] = of_rows.reshape(-1, *shape)

    axes = {
        _dim(name): _coordinate(used, requests.get(name))
        for name, used in zip(names, grids, strict=True)
    }
    curve = xr.DataArray(
        values,
        {**axes, "output": ("output", label_index(curves.output.labels))},
        [*["sample"] * (kind == "individual"), *axes, "output"],
        name="partial_dependence",
        attrs={"kind": kind, "scale": scale, "unit": curves.output.unit, "n_rows": len(df)},
    )
    if kind == "individual":
        curve = curve.assign_coords(axis_coordinates(df.index))
        if weights is not None:
            curve = curve.assign_coords(sample_weight=("sample", curves.weights))
    if curves.output.has_output_axis:
        return curve
    return curve.isel(output=0, drop=output is None and not curves.output.model.classifies)


def _requests(grid: Any, names: list[Hashable]) -> Mapping[Hashable, Any]:
    if isinstance(grid, Mapping):
        for name in grid:
            require_choice("A key of grid", name, names)
        return grid
    if grid is None or isinstance(grid, Integral) or len(names) == 1:
        return dict.fromkeys(names, grid)
    if len(grid) != 2:
        raise ValueError("For two features, grid must be a count, a pair of grids, or a dict.")
    return dict(zip(names, grid, strict=True))


def _grid(values: Values, request: Any, kind: CurveKind, n_features: int) -> Values:
    if request is not None and not isinstance(request, Integral):
        return given_grid(values, request)
    size, tail = (21, 0.0) if kind == "accumulated" else (100 if n_features == 1 else 25, 0.01)
    return default_grid(values, size if request is None else int(request), tail)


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
