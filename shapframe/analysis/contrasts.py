"""How a row's attributions vary with the reference that it is held against."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.result import schema
from shapframe.result.rows import label_index, row_index


def contrast_summary(
    phi: xr.DataArray,
    *,
    quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95),
    method: Any = None,
    output: Any = None,
) -> pd.DataFrame:
    """The contrasts' spread over the references, with a row for each sample and feature.

    `low` and `high` bound the 95% interval of the `mean`, taking the background as a sample of a
    population. Then come the quantiles, and the shares of references that give each sign.
    """
    from scipy.special import stdtrit

    phi = schema.contrasts(phi, method, output)
    n = phi.sizes["reference"]
    values = phi.values.reshape(-1, n)
    mean = values.mean(axis=1)
    margin = stdtrit(n - 1, 0.975) * values.std(axis=1) / np.sqrt(max(n - 1, 1))
    table = {"mean": mean, "low": mean - margin, "high": mean + margin}
    table |= {f"{100 * q:g}%": np.quantile(values, q, axis=1) for q in np.ravel(quantiles)}
    table |= {"positive": (values > 0).mean(axis=1), "negative": (values < 0).mean(axis=1)}
    axes = [row_index(phi).to_flat_index(), phi.get_index("feature")]
    return pd.DataFrame(table, pd.MultiIndex.from_product(axes, names=["sample", "feature"]))


def contrast_clusters(
    phi: xr.DataArray, *, k: int = 3, seed: int = 0, method: Any = None, output: Any = None
) -> pd.DataFrame:
    """Each sample's references in up to `k` k-means clusters of attributions, largest first.

    A row has `cluster_size`, `cluster_share`, the label of the `typical_reference`, and the
    cluster's mean attribution to each feature.
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    phi = schema.contrasts(phi, method, output)
    references, keys, rows = row_index(phi, "reference"), [], []
    for label, own in zip(row_index(phi), phi.values.swapaxes(1, 2), strict=True):
        cluster = _k_means(own, k, np.random.default_rng(seed))
        for rank, number in enumerate(pd.Series(cluster).value_counts().index):
            members = np.flatnonzero(cluster == number)
            centre = own[members].mean(axis=0)
            typical = members[_distances(own[members], centre[None]).argmin()]
            keys.append((label, rank))
            rows.append([len(members), len(members) / len(own), references[typical], *centre])
    names = label_index(
        ["cluster_size", "cluster_share", "typical_reference", *phi.get_index("feature")]
    )
    return pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["sample", "cluster"]), names)


def _distances(points: Floats, centres: Floats) -> Floats:
    """Squared: (points, centres)."""
    return ((points[:, None] - centres) ** 2).sum(axis=-1)


def _k_means(points: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Each point's cluster, in the tightest of several k-means++ runs."""
    from scipy.cluster.vq import kmeans2, vq

    k = min(k, len(np.unique(points.round(9), axis=0)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A cluster may end up empty. It is then left out.
        runs = [vq(points, kmeans2(points, k, 30, minit="++", seed=rng)[0]) for _ in range(5)]
    return min(runs, key=lambda run: (run[1] ** 2).sum())[0]
