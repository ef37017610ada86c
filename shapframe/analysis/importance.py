"""Which features matter most."""

from typing import Any

import pandas as pd
import xarray as xr

from shapframe.result import edits, schema


def importance(
    phi: xr.DataArray, *, method: Any = None, output: Any = None
) -> "pd.Series[float] | pd.DataFrame":
    """Each feature's mean absolute value, largest first.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    Series or DataFrame
        One method and output give a Series. Several give a DataFrame with a column for each.

    See Also
    --------
    permutation_importance : What the model's score loses without a feature.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> sf.importance(phi).round(2).to_dict()
    {'debt': 1.67, 'income': 1.33}
    """
    phi = schema.select(phi, method, output)
    schema.require_shapley(phi)
    schema.require_one_unit(phi)
    means = abs(phi.variable).mean("sample", skipna=False)
    column_dims = [dim for dim in means.dims[1:] if means.sizes[dim] > 1]
    table = pd.DataFrame(means.values.reshape(len(means), -1), phi.get_index("feature"))
    if len(phi):
        edits.warn_of_gaps(table.isna(), "A feature with any has no mean.")
    table = table.iloc[(-table.mean(axis=1)).to_numpy().argsort(kind="stable")]
    if not column_dims:
        return table[0].rename("importance")
    axes = [phi.get_index(dim) for dim in column_dims]
    return table.set_axis(axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes), axis=1)
