"""Where methods disagree."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.errors import listing, require_type
from shapframe.result import edits, schema
from shapframe.result.lazy import gathers
from shapframe.runtime.progress import progress_bar

_NO_REASON = -1


@gathers
def compare(
    phi: xr.DataArray, *, adverse: bool = True, method: Any = None, output: Any = None
) -> pd.DataFrame:
    """How far the methods agree.

    Parameters
    ----------
    phi : xarray.DataArray
        A result with at least two methods.
    adverse : bool, default True
        Whether a row's top reason is its most adverse feature, or else the largest in size.
        Negative values are adverse, or positive ones where the result has `higher_is_worse`.
    method : list of labels, optional
        The methods to compare. The default is all.
    output : label, optional
        The output to read, where the result has several.

    Returns
    -------
    DataFrame
        A row for each pair of methods. Values are compared with their adverse sides aligned, so
        that a model of default can stand beside one of repayment. The columns are:

        - `rank_correlation`: Spearman's between the features' values within a row, averaged over
          rows.
        - `sign_agreement`: the share of values with the same sign, where 0 is a sign of its own.
        - `top_reason_differs`: the share of rows whose top reason differs.
        - `mean_difference`: the mean absolute gap, or NaN between different units.
        - `features`: up to three that are most often the top reason of only one method.

    Examples
    --------
    >>> import shapframe as sf
    >>> import xarray as xr
    >>> names = ["income", "debt"]
    >>> old = sf.from_values([[-2, -1], [1, -3]], names, base=0, method="old")
    >>> new = sf.from_values([[-1, -2], [1, -3]], names, base=0, method="new")
    >>> phi = xr.concat([old, new], "method", coords="minimal", compat="override")
    >>> sf.compare(phi)[["sign_agreement", "top_reason_differs"]].loc["old", "new"].to_dict()
    {'sign_agreement': 1.0, 'top_reason_differs': 0.5}
    """
    require_type("adverse", adverse, int | np.bool_ | None, "True or False")
    methods = schema.labels(schema.select(phi, method), "method")
    if len(methods) < 2:
        raise ValueError(
            f"Comparing needs at least two methods, but the result has only {listing(methods)}. "
            "Explain with method=['interventional', 'conditional'], for example."
        )
    selections = {label: schema.ShapValues.of(phi, label, output) for label in methods}
    schema.require_distinct(selections[methods[0]].phi, "feature")
    edits.warn_if_rescaled(schema.select(phi, method, output))
    features = selections[methods[0]].features
    signs = {label: -1 if result.higher_is_worse else 1 for label, result in selections.items()}
    values = {label: signs[label] * result.values for label, result in selections.items()}
    if not phi.size:
        raise ValueError("There are no rows to compare. Explain at least one.")
    if any(np.isnan(matrix).any() for matrix in values.values()):
        raise ValueError(
            "The result holds NaN, as after `where` or joining results whose rows or features "
            "differ. Compare what they share, before masking values."
        )
    with progress_bar(None, "Ranking"):
        ranks = {label: _standard_ranks(matrix) for label, matrix in values.items()}
    tops = {label: _top_reasons(matrix, adverse) for label, matrix in values.items()}

    table = {}
    for a, b in combinations(methods, 2):
        same_unit = selections[a].record("unit") == selections[b].record("unit")
        differs = tops[a] != tops[b]
        disputed = np.concatenate([tops[a][differs], tops[b][differs]])
        most_disputed = pd.Series(disputed[disputed != _NO_REASON]).value_counts().index[:3]
        table[a, b] = {
            "rank_correlation": pd.Series((ranks[a] * ranks[b]).sum(axis=1)).mean(),
            "sign_agreement": np.mean(np.sign(values[a]) == np.sign(values[b])),
            "top_reason_differs": differs.mean(),
            "mean_difference": np.abs(values[a] - values[b]).mean() if same_unit else np.nan,
            "features": [features[position] for position in most_disputed],
        }
    pairs = pd.MultiIndex.from_tuples(list(table), names=["first", "second"])
    return pd.DataFrame(list(table.values()), pairs)


def _standard_ranks(values: Floats) -> Floats:
    """Each row's ranks as a centred unit vector, or NaN where all of them tie."""
    from scipy.stats import rankdata

    centred = rankdata(values, axis=1) - (values.shape[1] + 1) / 2
    with np.errstate(invalid="ignore"):
        return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def _top_reasons(values: Floats, adverse: bool) -> Ints:
    weights = -values if adverse else np.abs(values)
    return np.where(weights.max(axis=1) > 0, weights.argmax(axis=1), _NO_REASON)
