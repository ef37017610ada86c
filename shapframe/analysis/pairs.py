"""Which pairs of features interact most."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.errors import require_count
from shapframe.result import edits, schema
from shapframe.result.coordinates import label_index


def strongest_pairs(
    phi: xr.DataArray, k: int | None = 10, *, method: Any = None, output: Any = None
) -> pd.DataFrame:
    """The pairs of features with the largest mean absolute interaction, strongest first.

    Parameters
    ----------
    phi : xarray.DataArray
        A result of `interactions`.
    k : int, optional
        The most pairs to list. None lists all.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        A row for each pair, indexed by `feature` and `partner`. `strength` is the mean absolute
        value of the pair's whole interaction: twice the half that each of the two holds in `phi`.
        `share` is its part of the strength of all pairs in the result.

    See Also
    --------
    importance : One number for each feature.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"a": [-1, 1], "b": [-1, 1], "c": [0, 5]})
    >>> phi = sf.interactions(df, lambda X: X.a * X.b + X.c, background=df)
    >>> sf.strongest_pairs(phi, 1).strength.round(2).to_dict()
    {('a', 'b'): 2.0}
    """
    phi = interaction_values(phi, method, output)
    if k is not None:
        require_count("k", k, 1)
    schema.require_one_unit(phi)
    features, partners = phi.get_index("feature"), phi.get_index("partner")
    cells: dict[frozenset[Any], tuple[int, int]] = {}
    for row, feature in enumerate(features):
        for column, partner in enumerate(partners):
            if feature != partner:
                cells.setdefault(frozenset((feature, partner)), (row, column))
    rows, columns = np.array(list(cells.values()), dtype=np.int64).reshape(-1, 2).T
    strength = 2 * abs(phi.variable).mean("sample", skipna=False).values[rows, columns]
    if len(phi):
        edits.warn_of_gaps(np.isnan(strength), "A pair with any has no mean.")
    pairs = [label_index(features[rows]), label_index(partners[columns])]
    index = pd.MultiIndex.from_arrays(pairs, names=["feature", "partner"])
    share = strength / (np.nansum(strength) or 1.0)
    table = pd.DataFrame({"strength": strength, "share": share}, index)
    return table.sort_values("strength", ascending=False, kind="stable").iloc[:k]


def interaction_values(phi: xr.DataArray, method: Any, output: Any) -> xr.DataArray:
    """One method's and output's interactions, as (sample, feature, partner)."""
    phi = schema.select_one(phi, method, output)
    if "partner" not in phi.dims:
        raise ValueError("This needs interaction values. Get them with df.xai.interactions(model).")
    for dim in ("feature", "partner"):
        schema.require_distinct(phi, dim)
    return phi
