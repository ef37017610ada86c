"""How well each feature tells two groups apart, beside its part of the gap between them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import BoundModel
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights, normalised
from shapframe.errors import listing
from shapframe.games.options import Algorithm, Options
from shapframe.inspection import metrics
from shapframe.inspection.baselines import Baseline
from shapframe.inspection.gaps import checked
from shapframe.inspection.grouped_rows import GroupedRows, require_groupable
from shapframe.inspection.groups import Membership, bind_for_groups
from shapframe.inspection.variables import variables_of
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import Progress, progress_bar

_FOLDS = 5
_PLACES = 512
"""Numbers are smoothed on a grid of so many equal steps of rank."""
_BANDWIDTHS = (128, 48, 16, 5, 1.5)
"""In those steps. The widest suits a gentle trend, and the narrowest a spike."""


@takes_any_frame
def proxies(
    df: pd.DataFrame,
    model: object,
    by: Membership,
    baseline: Hashable = None,
    *,
    cutoff: float | None = None,
    weights: Weights = None,
    offset: Offset = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Hashable = None,
    higher_is_worse: bool = False,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Measure how well each feature tells a group from the baseline, and its part of their gap.

    A feature that does both is where a search for another model would start.

    Parameters
    ----------
    df
        The rows of all groups. Of a Dask or Spark DataFrame, the needed columns are gathered.
    model
        A fitted model, or a function of a DataFrame.
    by
        Each row's label, or its probability of being in each group, as in `gaps`. Rows with
        neither are left out.
    baseline
        The label of the group that the others are compared with. By default, the largest.
    cutoff, weights
        See `gaps`. With a cutoff, the gap is in approval rates.
    offset, algorithm, scale, output, higher_is_worse, features, groups
        See `explain`. Of several outputs, choose one.
    tol, budget, seed, n_jobs, progress
        See `explain`. The seed also draws the folds.

    Returns
    -------
    pandas.DataFrame
        Indexed by feature, with a line for each `group` but the `baseline`, highest `auc` first.
        `auc` is how well the feature alone tells the two apart, on rows held out: 0.5 is chance,
        and 1 is certainty. `gap` and `stderr` are its part of the group's mean score less the
        baseline's, as in `gaps`.

    See Also
    --------
    gaps : The split of the gap, as a result.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"sex": ["f", "m", "m"] * 20, "income": np.arange(60) % 20})
    >>> df["job"] = df.sex.map({"f": "nurse", "m": "driver"})
    >>> table = sf.proxies(df, lambda X: 0.1 * X.income - (X.job == "nurse"), by="sex")
    >>> table[["group", "auc", "gap"]].round(2).loc["job"].to_dict()
    {'group': 'f', 'auc': 1.0, 'gap': -1.0}
    """
    require_groupable(df, weights)
    options = Options(
        offset=offset,
        algorithm=algorithm,
        scale=scale,
        output=output,
        higher_is_worse=higher_is_worse,
        features=features,
        groups=groups,
        tol=tol,
        budget=budget,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    with progress_bar(None, "Preparing", progress):
        bound = bind_for_groups(model, df, options, by, weights)
        if bound.output.has_output_axis:
            raise ValueError(
                f"{bound.model.kind} predicts {listing(bound.output.labels)}. Choose one with "
                "output=."
            )
        grouped = GroupedRows(df, bound, by, weights, gather=True)
        labels, origin = grouped.labels, grouped.grouping.baseline(baseline)
        others = [g for g in np.flatnonzero(grouped.grouping.is_labelled).tolist() if g != origin]
        if not others:
            raise ValueError(f"by= makes no two groups to compare, only {listing(labels)}.")
        reference = Baseline(checked(bound, grouped, cutoff), grouped.rows(origin))
    names, tables = label_index(bound.players.names).rename("feature"), []
    with progress_bar(len(others), "Comparing", progress) as advance:
        summaries = grouped.summaries(reference.sums, others, advance)
        for group, parts in zip(others, summaries, strict=True):
            gap = reference.gap(parts)
            assert gap.stderr is not None
            table = {
                "group": labels[[group] * len(names)],
                "baseline": labels[[origin] * len(names)],
                "auc": _aucs(bound, grouped, group, origin),
                "gap": gap.values.ravel(),
                "stderr": gap.stderr.ravel(),
            }
            tables.append(
                pd.DataFrame(table, names).sort_values("auc", ascending=False, kind="stable")
            )
    return pd.concat(tables)


def _aucs(bound: BoundModel, grouped: GroupedRows, group: int, origin: int) -> Floats:
    """Return each feature's AUC. That of several columns is the best of them."""
    inside, outside = grouped.grouping.weights_in(group), grouped.grouping.weights_in(origin)
    kept = np.flatnonzero(inside + outside)
    weights = (inside + outside)[kept]
    member, rows = inside[kept] / weights, grouped.frame.iloc[kept]
    # Rows are dealt into the folds by group, so that each fold has its share of a small one.
    shuffled = np.random.default_rng(bound.options.seed).permutation(len(kept))
    folds = np.argsort(np.lexsort([shuffled, member])) % _FOLDS
    aucs = np.full(len(bound.players), np.nan)
    for variable in variables_of(bound):
        cells = _Cells.of(variable.values(rows), variable.is_label)
        area = _held_out_auc(cells, member, normalised(weights), folds)
        aucs[variable.feature] = np.fmax(aucs[variable.feature], area)
    return aucs


class _Cells(NamedTuple):
    """Each row's distinct value, and if those are numbers, its place on the grid of ranks."""

    levels: Ints
    places: Ints | None

    @classmethod
    def of(cls, values: "pd.Series[Any]", is_label: bool) -> "_Cells":
        """Missing values are a level of their own, and have the place after the grid."""
        levels = pd.factorize(columns.distinct(values)[0])[0]
        if is_label or columns.kind_of(values) == "label":
            return cls(levels, None)
        numbers = pd.Series(columns.numbers(values))
        ranks = (numbers.rank() - 0.5) / max(numbers.count(), 1)
        return cls(levels, (ranks.fillna(1).to_numpy() * _PLACES).astype(np.int64))


def _held_out_auc(cells: _Cells, member: Floats, weights: Floats, folds: Ints) -> float:
    """Score each fold by what the other folds show, and average the folds' AUCs.

    Of the ways to smooth, a fold gets the one that best predicts the other folds' rows, each left
    out in turn.
    """
    areas = []
    for fold in range(_FOLDS):
        held = folds == fold
        training = weights * ~held
        if not ((training * member).any() and (training * (1 - member)).any()):
            continue
        errors = (
            (training @ (rates - member) ** 2, rates) for rates in _rates(cells, member, training)
        )
        _, best = min(errors, key=lambda pair: pair[0])
        areas.append(metrics.auc(best[held], member[held], weights[held]))
    known = [area for area in areas if not np.isnan(area)]
    return float(np.mean(known)) if known else np.nan


def _rates(cells: _Cells, member: Floats, weights: Floats) -> Iterator[Floats]:
    """Yield the group's share among the other rows like each row, for each way to smooth.

    Each is drawn towards the overall share, as if it had a few more rows of that.
    """
    overall, row = weights @ member / weights.sum(), weights @ weights / weights.sum()
    prior = row / (2 * min(overall, 1 - overall))
    ways = [] if cells.places is None else [(cells.places, width) for width in _BANDWIDTHS]
    for codes, width in [*ways, (cells.levels, 0)]:
        sums = [_others(codes, amounts, width) for amounts in (weights * member, weights)]
        yield (sums[0] + prior * overall) / (sums[1] + prior)


def _others(codes: Ints, amounts: Floats, width: float) -> Floats:
    """Return for each row the sum over the other rows of its cell, and less of nearby ones."""
    sums = np.bincount(codes, amounts, _PLACES + 1)
    if width:
        kernel = np.exp(-0.5 * (np.arange(1 - _PLACES, _PLACES) / width) ** 2)
        sums[:_PLACES] = np.convolve(sums[:_PLACES], kernel, "valid")
    return np.asarray(sums[codes] - amounts)
