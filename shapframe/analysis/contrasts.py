"""How a row's attributions vary with the reference that it is held against."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.core.weights import copies, effective_size, normalised
from shapframe.errors import require_count, shown
from shapframe.result import edits, schema
from shapframe.result.coordinates import label_index, row_index
from shapframe.runtime.progress import progress_bar


def contrast_summary(
    phi: xr.DataArray,
    *,
    quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95),
    method: Any = None,
    output: Any = None,
) -> pd.DataFrame:
    """The contrasts' spread over the references.

    Parameters
    ----------
    phi : xarray.DataArray
        A result of `contrast`.
    quantiles : sequence of float, default (0.05, 0.25, 0.5, 0.75, 0.95)
        The quantiles to report, between 0 and 1.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        A row for each sample and feature. `low` and `high` bound the 95% interval of the `mean`,
        taking the background as a sample of a population. Then come the quantiles, and the shares
        of references that give a `positive` and a `negative` contrast. All follow the references'
        weights, if they have any.

    See Also
    --------
    contrast_clusters : Group the references instead.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> applicant = pd.DataFrame({"income": [50], "debt": [4]})
    >>> others = pd.DataFrame({"income": [20, 30, 40, 90], "debt": [4, 5, 6, 0]})
    >>> phi = sf.contrast(applicant, lambda X: X.income - 2 * X.debt, background=others)
    >>> sf.contrast_summary(phi, quantiles=[0.5]).loc[0].round(2).rename_axis(None)
            mean    low   high   50%  positive  negative
    income   5.0 -44.47  54.47  15.0      0.75      0.25
    debt    -0.5  -8.87   7.87   1.0      0.50      0.25
    """
    from scipy.special import stdtrit

    levels = np.ravel(quantiles)
    if levels.dtype.kind not in "iuf" or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must lie between 0 and 1, not {shown(quantiles)}.")
    phi = schema.contrasts(phi, method, output)
    values = phi.values.reshape(-1, phi.sizes["reference"])
    weights = _reference_weights(phi)
    shares, size = normalised(weights), effective_size(weights)
    mean = np.average(values, axis=1, weights=shares)
    edits.warn_of_gaps(np.isnan(mean), "Those contrasts count as neither positive nor negative.")
    variance = (values - mean[:, None]) ** 2 @ shares**2 * (size / (size - 1) if size > 1 else 1)
    margin = stdtrit(size - 1, 0.975) * np.sqrt(variance)
    table = {"mean": mean, "low": mean - margin, "high": mean + margin}
    table |= {f"{100 * q:g}%": _quantile(values, q, weights) for q in levels}
    for sign, has_sign in (("positive", values > 0), ("negative", values < 0)):
        table[sign] = np.average(has_sign, axis=1, weights=weights)
    axes = [row_index(phi).to_flat_index(), phi.get_index("feature")]
    return pd.DataFrame(table, pd.MultiIndex.from_product(axes, names=["sample", "feature"]))


def contrast_clusters(
    phi: xr.DataArray, *, k: int = 3, seed: int = 0, method: Any = None, output: Any = None
) -> pd.DataFrame:
    """Each sample's references in k-means clusters of attributions.

    Parameters
    ----------
    phi : xarray.DataArray
        A result of `contrast`.
    k : int, default 3
        The most clusters for one sample.
    seed : int, default 0
        Seeds the starting centres.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        A row for each sample and cluster, the largest cluster first. It has `cluster_size`,
        `cluster_share`, the label of the `typical_reference`, and the cluster's mean attribution to
        each feature. The size counts references, and the rest follows their weights.

    See Also
    --------
    contrast_summary : The spread over all the references.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> applicant = pd.DataFrame({"income": [50], "debt": [4]})
    >>> others = pd.DataFrame({"income": [20, 30, 40, 90], "debt": [4, 5, 6, 0]})
    >>> phi = sf.contrast(applicant, lambda X: X.income - 2 * X.debt, background=others)
    >>> clusters = sf.contrast_clusters(phi, k=2)
    >>> clusters.reset_index()[["cluster", "cluster_size", "income", "debt"]].round(1)
       cluster  cluster_size  income  debt
    0        0             3    20.0   2.0
    1        1             1   -40.0  -8.0
    """
    require_count("k", k, 1)
    if not isinstance(seed, np.random.Generator | None):
        require_count("seed", seed, 0)
    phi = schema.contrasts(phi, method, output)
    references, keys, rows = row_index(phi, "reference"), [], []
    weights = _reference_weights(phi)
    counts, shares = copies(weights), normalised(weights)
    with progress_bar(len(phi), "Clustering") as advance:
        for label, attributions in zip(row_index(phi), phi.values.swapaxes(1, 2), strict=True):
            repeated = attributions.repeat(counts, axis=0)
            cluster = _k_means(repeated, k, np.random.default_rng(seed))[np.cumsum(counts) - 1]
            masses = pd.Series(weights).groupby(cluster, sort=False).sum()
            for rank, number in enumerate(masses.sort_values(ascending=False, kind="stable").index):
                members = np.flatnonzero(cluster == number)
                centre = np.average(attributions[members], axis=0, weights=shares[members])
                typical = members[_distances(attributions[members], centre[None]).argmin()]
                keys.append((label, rank))
                share = masses[number] / masses.sum()
                rows.append([len(members), share, references[typical], *centre])
            advance(1)
    names = ["cluster_size", "cluster_share", "typical_reference", *phi.get_index("feature")]
    index = pd.MultiIndex.from_tuples(keys, names=["sample", "cluster"])
    return pd.DataFrame(rows, index, label_index(names))


def _reference_weights(phi: xr.DataArray) -> Floats:
    if "reference_weight" not in phi.coords:
        return np.ones(phi.sizes["reference"])
    return schema.broadcast_coord(phi, "reference_weight", ("reference",)).values


def _quantile(values: Floats, q: float, weights: Floats) -> Floats:
    """Each row's quantile, as NumPy would give it if each value were repeated by its weight."""
    if (weights == 1).all():
        return np.quantile(values, q, axis=1)
    counts = np.ceil(normalised(weights) * 2**40) if (weights % 1).any() else weights
    order = np.argsort(values, axis=1)
    ends, rank = np.cumsum(counts[order], axis=1), q * (counts.sum() - 1)
    places = [(ends[:, :-1] <= side(rank)).sum(axis=1) for side in (np.floor, np.ceil)]
    low, high = np.take_along_axis(values, order, axis=1)[np.arange(len(values)), places]
    return np.where(np.isnan(values).any(axis=1), np.nan, low + rank % 1 * (high - low))


def _distances(points: Floats, centres: Floats) -> Floats:
    """The squared distances, as (points, centres)."""
    return ((points[:, None] - centres) ** 2).sum(axis=-1)


def _k_means(points: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Each point's cluster, in the tightest of several k-means++ runs."""
    from scipy.cluster.vq import kmeans2, vq

    k = min(k, len(np.unique(points.round(9), axis=0)))
    with warnings.catch_warnings(action="ignore"):  # A cluster may end up empty, and is left out.
        runs = [vq(points, kmeans2(points, k, 30, minit="++", seed=rng)[0]) for _ in range(5)]
    return min(runs, key=lambda run: (run[1] ** 2).sum())[0]
