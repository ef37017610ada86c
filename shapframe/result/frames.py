"""A result as pandas objects."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.errors import require_type
from shapframe.result import edits, log_ratios, schema
from shapframe.result.coordinates import label_index
from shapframe.result.features import all_values
from shapframe.result.lazy import gathers


@gathers
def to_frame(
    phi: xr.DataArray, *, long: bool = False, method: Any = None, output: Any = None
) -> pd.DataFrame:
    """The values as a DataFrame on the original index, with a column for each feature.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    long : bool, default False
        Give a tidy table of every method and output instead.
    method, output : label, optional
        The method and the output to read. Only the long table can hold several.

    Returns
    -------
    DataFrame
        (rows, features). The long table has a column for each dimension, then the feature's
        `value`, its `contribution` and the `stderr`.

    See Also
    --------
    feature_values : The features' values in the same shape.
    style : The same table in colour.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> sf.to_frame(phi).round(2)
       income  debt
    0    -2.0  -2.5
    1     0.0   1.5
    2     2.0   1.0
    """
    require_type("long", long, int | np.bool_ | None, "True or False")
    if not long:
        selection = schema.ShapValues.as_stored(phi, method, output)
        names = label_index(selection.features)
        return pd.DataFrame(selection.values, selection.index, names, copy=True)
    phi = schema.select_as_stored(phi, method, output)
    positions = dict(zip(phi.dims, np.indices(phi.shape).reshape(phi.ndim, -1), strict=True))
    table: dict[Any, Any] = {
        dim: phi.get_index(dim).to_flat_index()[positions[dim]] for dim in phi.dims
    }
    table["value"] = all_values(phi).to_numpy()[positions["sample"], positions["feature"]]
    table["contribution"] = phi.values.flatten()
    if "stderr" in phi.coords:
        if schema.is_sampled(phi):
            edits.warn_if_rescaled(log_ratios.of(phi))
        table["stderr"] = schema.broadcast_coord(phi, "stderr").values.flatten()
    return pd.DataFrame(table)


def feature_values(phi: xr.DataArray, *, method: Any = None, output: Any = None) -> pd.DataFrame:
    """The explained rows' feature values.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    DataFrame
        Shaped like `to_frame()`. Numbers and booleans come back as floats, and durations as
        seconds.

    See Also
    --------
    to_frame : The contributions in the same shape.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> sf.feature_values(phi)
       income  debt
    0    30.0   9.0
    1    50.0   1.0
    2    70.0   2.0
    """
    return all_values(schema.select_as_stored(phi, method, output))


@gathers
def check(
    phi: xr.DataArray, *, tol: float = 1e-6, method: Any = None, output: Any = None
) -> "pd.Series[float]":
    """Check that the base and the values add up to the prediction.

    Of `ratios`, it checks that their logarithms do, so that their product is the prediction.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    tol : float, default 1e-6
        The largest residual allowed in a row, relative to the size of its terms.
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    Series
        The largest `|base + Σφ − prediction|` of each method.

    Raises
    ------
    EfficiencyError
        If a row's residual exceeds `tol` times the size of its terms.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> sf.check(phi).round(9).to_dict()
    {'interventional': 0.0}
    """
    require_type("tol", tol, Real, "a number")
    phi = schema.select(phi, method, output)
    schema.require_additive(phi, tol)
    gaps = schema.residuals(phi)[0].transpose("method", ...).values
    largest = [method_gaps.max(initial=0.0) for method_gaps in gaps]
    return pd.Series(largest, phi.get_index("method"), name="residual")
