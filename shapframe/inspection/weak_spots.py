"""Segments of the rows in which a model does badly."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, ndtri

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.segments import worst_segments
from shapframe.binding import BoundModel, prepare
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.core.fingerprints import row_digests
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.errors import require_count
from shapframe.games.options import Options
from shapframe.inspection import metrics
from shapframe.inspection.rules import Rule, rule_columns
from shapframe.inspection.scorer import Scorer, bind_for_scoring, gather_predictions
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.runtime.progress import Progress, progress_bar

MIN_ROWS, MAX_SEGMENTS = 40, 5
_MOST_SEARCHED = 50_000
"""Of a longer table, all the other rows confirm."""
_EXPLAINED, _REFERENCES = 400, 100
"""Drivers are found on so many of a segment's rows, against so many of all the rows."""
_MOST_DRIVERS = 3


@takes_any_frame
def weak_spots(
    df: pd.DataFrame,
    model: object,
    target: NameOrSeries,
    *,
    max_segments: int = MAX_SEGMENTS,
    min_rows: int = MIN_ROWS,
    weights: Weights = None,
    power: float | None = None,
    scale: Scale = "link",
    output: Hashable = None,
    offset: Offset = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Find the segments of the rows in which a model's loss is highest.

    Segments are found on a random half of the rows and confirmed on the other. If the loss is the
    same everywhere, the table is empty at least 19 times in 20.

    Parameters
    ----------
    df
        Independent rows that the model was not trained on, with the target. Of a Dask DataFrame,
        the features, the predictions and the columns that are named here are gathered.
    model
        Any model or function that `explain` takes.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
    max_segments
        The most segments to look for.
    min_rows
        The fewest rows of a segment, and of the rest.
    weights, power, output, offset
        See `evaluate`. The loss is the log loss of a classifier, the Tweedie deviance of a model
        that has a `power`, and otherwise the squared error.
    features
        The columns that rules may use. By default they are the model's, and this can add others.
    scale, groups
        As in `explain`, for the contributions behind the `drivers`.
    seed
        The same seed gives the same halves.
    n_jobs, progress
        See `explain`.

    Returns
    -------
    pandas.DataFrame
        A line for each segment, with the highest ratio first. Segments may overlap.

        - `rule` is text that `df.query` takes, and `rows` counts the rows that it selects.
        - `loss` is their mean loss, and `ratio` is that over the mean loss of all other rows.
        - `low` and `high` are the ratio's 95% interval, from the confirming rows alone.
        - `bias` is the mean of prediction less outcome. It is left out for several classes.
        - `expected_loss`, for a classifier, is the loss that its own probabilities foresee. Where
          the two losses agree, the rows are hard to predict, and the model knows that.
        - `drivers` names up to three features whose contributions go with the errors there, so that
          the model has their effect wrong. It is empty where the outcome is only noisier.

    See Also
    --------
    evaluate : Scores in groups that you name.
    plot.weak_spots : The picture of this table.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> rng = np.random.default_rng(0)
    >>> df = pd.DataFrame({"area": rng.normal(size=2000), "shop type": ["mall", "kiosk"] * 1000})
    >>> slope = np.where(df["shop type"] == "kiosk", 4, 1)
    >>> df["sales"] = slope * df.area + rng.normal(size=2000)
    >>> spots = sf.weak_spots(df, lambda rows: rows.area, "sales", max_segments=1)
    >>> spots.rule[0].endswith("`shop type` == 'kiosk'"), spots.drivers[0]
    (True, 'area')
    """
    require_count("max_segments", max_segments, 1)
    require_count("min_rows", min_rows, 4)
    options = Options(
        scale=scale,
        output=output,
        offset=offset,
        features=features,
        groups=groups,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    with progress_bar(None, "Searching", progress):
        bound = bind_for_scoring(model, df, options, [target], weights)
        names = bound.players.columns
        rows, predicted = gather_predictions(df, bound, [target], weights, also=names)
        scorer = Scorer(bound, rows, target, weights, power)
        return segment_table(bound, rows, scorer, predicted, max_segments, min_rows)


def segment_table(
    bound: BoundModel,
    df: pd.DataFrame,
    scorer: Scorer,
    predicted: Floats,
    max_segments: int = MAX_SEGMENTS,
    min_rows: int = MIN_ROWS,
) -> pd.DataFrame:
    """Return the table of `weak_spots`, given every output's prediction."""
    rows, weights = bound.schema.frame(df), scorer.weights
    losses, chosen = scorer.deviances(predicted), scorer.chosen(predicted)
    outcomes = scorer.outcomes
    errors = chosen[:, -outcomes.shape[1] :] - outcomes
    means = {"loss": losses} | ({"bias": errors[:, 0]} if errors.shape[1] == 1 else {})
    if scorer.classifies:
        means["expected_loss"] = entr(scorer.of_each_class(chosen).clip(0, 1)).sum(axis=1)

    among = rule_columns(rows, bound)
    binned = [column.binned() for column in among]
    # Sorted first, so that the halves do not depend on the order of the rows.
    digests = row_digests(pd.DataFrame(dict(enumerate(column.bins for column in binned))))
    order = np.lexsort([digests, weights, scorer.observed, *chosen.round(9).T])
    shuffled = np.random.default_rng(bound.options.seed).permutation(order[weights[order] > 0])
    searched, confirming = np.split(shuffled, [min(len(shuffled) // 2, _MOST_SEARCHED)])
    binned = [column._replace(bins=column.bins[searched]) for column in binned]
    search = worst_segments(binned, losses[searched], weights[searched], min_rows // 2)
    rules = [Rule.of(conditions, among) for conditions in islice(search, max_segments)]

    def ratio(inside: Bools, at: Ints, level: float = 0.95) -> metrics.Estimate:
        return metrics.ratio_of_means(losses[at], weights[at], inside[at], level)

    lines: list[dict[str, Any]] = []
    is_claimed, members = np.zeros(len(rows), bool), []
    for rule in rules:
        inside = rule.members()
        whole, honest = ratio(inside, shuffled), ratio(inside, confirming)
        # A segment must not owe its loss to the rows that it shares with an earlier one.
        unclaimed = confirming[~is_claimed[confirming]]
        is_clear = ratio(inside, unclaimed, 1 - 0.05 / len(rules)).low > 1
        if is_clear and min(honest.low, whole.value) > 1 and inside[shuffled].sum() >= min_rows:
            members.append(shuffled[(inside & ~is_claimed)[shuffled]][:_EXPLAINED])
            is_claimed |= inside
            lines.append(
                {"rule": rule.text(), "rows": inside.sum(), "ratio": whole.value}
                | {"low": min(honest.low, whole.value), "high": max(honest.high, whole.value)}
                | {key: np.average(x, weights=weights * inside) for key, x in means.items()}
            )
    figures = ["loss", "ratio", "low", "high", *list(means)[1:]]
    dtypes: dict[str, Any] = {"rule": str, "rows": "int64"} | dict.fromkeys(figures, float)
    table = pd.DataFrame(lines, columns=list(dtypes)).astype(dtypes)
    drivers = _drivers(bound, rows, errors, weights, shuffled[:_REFERENCES], members)
    table["drivers"] = pd.Series(drivers, dtype=str)
    return table.sort_values("ratio", ascending=False, kind="stable", ignore_index=True)


def _drivers(
    bound: BoundModel,
    rows: pd.DataFrame,
    errors: Floats,
    weights: Floats,
    references: Ints,
    segments: list[Ints],
) -> list[str]:
    """Name for each segment the features whose contributions account for most of its errors."""
    if not segments:
        return []
    options = replace(
        bound.options,
        background=rows.iloc[references],
        weights=weights[references],
        tol=0.05,
        budget=None,
    )
    explainer, names, drivers = prepare(bound, None, options), bound.players.names, []
    for at in segments:
        phi = explainer.solve(rows.iloc[at], False).values.reshape(len(at), len(names), -1)
        products = weights[at, None] * (phi * errors[at, None]).sum(axis=2)
        sizes = weights[at] @ (phi**2).sum(axis=2) * (weights[at] @ (errors[at] ** 2).sum(axis=1))
        shares = products.sum(axis=0) ** 2 / np.where(sizes > 0, sizes, 1)
        rest = errors[at], weights[at], np.arange(len(at))
        z = [metrics.z_of_products(part, *rest) for part in phi.transpose(1, 0, 2)]
        is_clear = np.abs(z) > ndtri(1 - 0.025 / len(names))
        ranked = [j for j in np.argsort(-shares, kind="stable") if is_clear[j]][:_MOST_DRIVERS]
        drivers.append(", ".join(str(names[j]) for j in ranked if shares[j] > shares.max() / 4))
    return drivers
