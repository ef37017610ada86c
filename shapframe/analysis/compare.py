"""Where methods disagree."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.errors import listing
from shapframe.result import schema
from shapframe.result.gathering import gathers

_NO_REASON = -1


@gathers
def compare(
    phi: xr.DataArray, *, adverse: bool = True, method: Any = None, output: Any = None
) -> pd.DataFrame:
    """How far the methods agree, with a row for each pair of them.

    `rank_correlation` is Spearman's between the features' values within a row, averaged over rows.
    `sign_agreement` is the share of values with the same sign, where 0 is a sign of its own.
    `top_reason_differs` is the share of rows whose top reason differs: the most negative feature
    or, with `adverse=False`, the largest in size. `features` lists up to three features that are
    most often the top reason of only one method. `mean_difference` is the mean absolute gap,
    or NaN between different units.
    """
    methods = schema.labels(schema.select(phi, method), "method")
    if len(methods) < 2:
        raise ValueError(
            f"Comparing needs at least two methods, but the result has only {listing(methods)}. "
            "Explain with method=['interventional', 'conditional'], for example."
        )
    slices = {label: schema.Slice.of(phi, label, output) for label in methods}
    features = slices[methods[0]].features
    values = {label: one.values for label, one in slices.items()}
    if not phi.size:
        raise ValueError("There are no rows to compare. Explain at least one.")
    if any(np.isnan(own).any() for own in values.values()):
        raise ValueError("The result holds NaN, as after `where`. Compare before masking values.")
    ranks = {label: _standard_ranks(own) for label, own in values.items()}
    tops = {label: _top_reasons(own, adverse) for label, own in values.items()}

    table = {}
    for a, b in combinations(methods, 2):
        alike = slices[a].record("unit") == slices[b].record("unit")
        differs = tops[a] != tops[b]
        named = np.concatenate([tops[a][differs], tops[b][differs]])
        behind = pd.Series(named[named != _NO_REASON]).value_counts().index[:3]
        table[a, b] = {
            "rank_correlation": pd.Series((ranks[a] * ranks[b]).sum(axis=1)).mean(),
            "sign_agreement": np.mean(np.sign(values[a]) == np.sign(values[b])),
            "top_reason_differs": differs.mean(),
            "mean_difference": np.abs(values[a] - values[b]).mean() if alike else np.nan,
            "features": [features[position] for position in behind],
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
