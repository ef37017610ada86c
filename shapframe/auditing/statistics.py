"""Calibration, and means over rows with their uncertainty."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shapframe._types import Floats
from shapframe.result.rows import label_index
from shapframe.result.schema import Slice

N_RESAMPLES = 500
_N_BINS = 10


def calibration(predicted: Floats, observed: Floats) -> pd.DataFrame:
    """The mean prediction and outcome in each tenth of the predictions. Ties share a bin."""
    rows = pd.DataFrame({"predicted": predicted, "observed": observed})
    bins = (rows["predicted"].rank(method="min") - 1) * _N_BINS // len(rows)
    by_bin = rows.groupby(bins.to_numpy())
    table = by_bin.mean().assign(rows=by_bin.size(), stderr=by_bin["observed"].sem())
    return table.reset_index(drop=True)


def calibration_summary(predicted: Floats, observed: Floats) -> dict[str, float]:
    """The means, the standard error of their gap, and the expected calibration error."""
    bins = calibration(predicted, observed)
    gaps = (bins["predicted"] - bins["observed"]).abs()
    return {
        "predicted": predicted.mean(),
        "observed": observed.mean(),
        "bias_stderr": float(np.std(predicted - observed) / np.sqrt(len(observed))),
        "calibration_error": float(np.average(gaps, weights=bins["rows"])),
    }


def importance_stability(result: Slice, seed: int) -> pd.DataFrame:
    """Mean absolute values and their ranks, with 95% intervals from a bootstrap of the rows."""
    sizes, rng, n = np.abs(result.values), np.random.default_rng(seed), len(result)
    counts = (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(N_RESAMPLES))
    means = pd.DataFrame([count @ sizes / n for count in counts])
    ranks = means.rank(axis=1, ascending=False, method="min")
    table = pd.DataFrame(
        {
            "importance": sizes.mean(axis=0),
            "low": means.quantile(0.025),
            "high": means.quantile(0.975),
            "best_rank": ranks.quantile(0.025, interpolation="lower").astype(int),
            "worst_rank": ranks.quantile(0.975, interpolation="higher").astype(int),
            "first": (ranks == 1).mean(),
        }
    ).set_axis(label_index(result.features))
    return table.sort_values("importance", ascending=False, kind="stable")


def mean_contributions(result: Slice, n_tables: int = 1) -> pd.DataFrame:
    """Each feature's mean, largest first, with 95% intervals that hold together (Bonferroni).

    They do so over `n_tables` such tables.
    All rows see the same draws, so a sampler's error is taken not to shrink with their number.
    """
    values = pd.DataFrame(result.values)
    stderr = np.hypot(values.sem(), result.stderr.mean(axis=0))
    mean, margin = values.mean(), ndtri(1 - 0.025 / (n_tables * values.shape[1])) * stderr
    table = pd.DataFrame({"mean": mean, "low": mean - margin, "high": mean + margin})
    table = table.set_axis(label_index(result.features))
    return table.sort_values("mean", ascending=False, kind="stable")
