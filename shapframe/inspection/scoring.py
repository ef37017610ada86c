"""Predictions of any model, and how good they are."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import BoundModel, bind, partitions
from shapframe.binding.tasks import Keys, key_names
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights, normalised
from shapframe.errors import listing, require_count, warn
from shapframe.games.options import Options
from shapframe.inspection.grids import encoded_categories, with_values
from shapframe.inspection.grouped_rows import require_groupable
from shapframe.inspection.groups import Grouping, Membership, with_columns_for
from shapframe.inspection.scorer import (
    Scorer,
    SurvivalScorer,
    bind_for_scoring,
    gather_predictions,
    named_columns,
)
from shapframe.inspection.sklearn_scores import sklearn_score
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import Progress, progress_bar

Score: TypeAlias = str | Callable[..., float]
"""The name of a score of ours or of scikit-learn's, or one of its scorers."""

_LOWER_IS_BETTER = ("log_loss", "rmse")


@takes_any_frame
def predict(
    df: pd.DataFrame,
    model: object,
    *,
    keys: Keys = None,
    scale: Scale = "response",
    output: Hashable | Sequence[Hashable] | None = None,
    offset: Offset = None,
    features: Sequence[Hashable] | None = None,
    progress: Progress = "auto",
) -> "pd.Series[float] | pd.DataFrame":
    """The model's own prediction on the frame's index: for a classifier, a probability.

    Parameters
    ----------
    df
        Rows with the model's inputs. A Dask or Spark DataFrame gives a lazy answer of its kind.
    model
        Any model or function that `explain` takes.
    keys
        The columns that identify a row. They become the index, or in Spark the first columns.
    scale
        "response" is the prediction after the link, and "raw" the margin before it. "probability"
        is the response of a classifier.
    output
        An output, such as a class, or a list of them, as in `explain`.
    offset
        A column that adds to the margin, as in `explain`.
    features
        The columns to give a function, or the order of training for a model that names none.
    progress
        Whether to show a progress bar. "auto" shows one for long work.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        One output, such as a binary model's positive class, gives a Series. Several give a
        DataFrame.

    See Also
    --------
    evaluate : Score the predictions.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(500, seed=0)
    >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
    >>> sf.predict(df.head(3), model).round(2).tolist()
    [0.57, 0.7, 0.58]
    >>> sf.predict(df.head(3), model, scale="raw").round(2).tolist()
    [0.28, 0.85, 0.34]
    """
    options = Options(scale=scale, output=output, offset=offset, features=features)
    with progress_bar(None, "Predicting", progress):
        bound = bind(model, df, options, key_names(keys), needs_link=False)
        table: pd.DataFrame = partitions.table(
            df, partial(_predictions, bound), bound.schema, keys=keys
        )
    return table


def _predictions(bound: BoundModel, rows: pd.DataFrame) -> "pd.Series[float] | pd.DataFrame":
    predicted = bound.predict(rows)
    index = rows.index if isinstance(rows, pd.DataFrame) else None
    if bound.output.has_output_axis:
        return pd.DataFrame(predicted, index, label_index(bound.output.labels))
    return pd.Series(predicted[:, 0], index, name="prediction")


@takes_any_frame
def evaluate(
    df: pd.DataFrame,
    model: object,
    target: NameOrSeries,
    *,
    by: Membership = None,
    weights: Weights = None,
    event: NameOrSeries = None,
    power: float | None = None,
    higher_is_worse: bool = False,
    output: Hashable = None,
    offset: Offset = None,
    features: Sequence[Hashable] | None = None,
    progress: Progress = "auto",
) -> "pd.Series[float] | pd.DataFrame":
    """Score a model's predictions against a target, in all rows or in each group.

    Parameters
    ----------
    df
        Rows with the model's inputs and the target. Of a Dask or Spark DataFrame, only the
        predictions and the columns that are named here are gathered.
    model
        Any model or function that `explain` takes.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
        For a survival model they are times, and without `event` a negative one is censored.
    by
        Each row's group, or its probability of being in each, as in `disparity`.
    weights
        How much each row counts: a column's name, a Series or an array. The interval takes them
        as sampling weights, so that each row is one observation.
    event
        1 where the target is the time of an event, and 0 where it is censored: a column's name
        or a Series. With it, any model is scored as a survival model.
    power
        That of the Tweedie deviance: 1 for Poisson's, 2 for the gamma's. By default, the one that
        the model was trained on, if any.
    higher_is_worse
        With `event`, whether a higher output means a shorter time. A library's survival model
        knows that itself.
    output
        One class to score against the rest, or one target of a model that has several.
    offset
        A column that adds to the margin, as in `explain`.
    features
        The columns to give a function, or the order of training for a model that names none.
    progress
        Whether to show a progress bar. "auto" shows one for long work.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        The scores. With `by`, a line for each group has its `rows` and then its scores.

        - A classifier has `accuracy`, `auc`, `log_loss`, a 95% interval from `auc_low` to
          `auc_high`, `gini`, `ks` and `brier`. With more than two classes, `auc`, `gini` and `ks`
          are means of each class against the rest, and `brier` is a sum over the classes.
        - A regressor has `rmse` and `r2`. With a `power` it also has its mean `deviance`, and the
          normalised `gini` of its ranking.
        - A survival model has Harrell's `concordance`, and the share of rows that are `censored`.

    See Also
    --------
    permutation_importance : How much a score depends on each column.

    Examples
    --------
    >>> import shapframe as sf
    >>> import pandas as pd
    >>> df = pd.DataFrame({"x": [1, 2, 3, 4], "y": [2, 4, 6, 10]})
    >>> sf.evaluate(df, lambda rows: 2 * rows.x, "y").round(2).to_dict()
    {'rmse': 1.0, 'r2': 0.89}
    >>> sf.evaluate(df, lambda rows: 2 * rows.x, "y", by=df.x > 2)["rmse"].round(2).to_dict()
    {False: 0.0, True: 1.41}
    """
    options = Options(
        scale="response",
        higher_is_worse=higher_is_worse,
        output=output,
        offset=offset,
        features=features,
    )
    df, by = with_columns_for(df, by)
    outcomes = [target] if event is None else [target, event]
    with progress_bar(None, "Predicting", progress):
        bound = bind_for_scoring(model, df, options, outcomes, weights, by)
        rows, predicted = gather_predictions(df, bound, outcomes, weights, by)
        scorer: Scorer | SurvivalScorer
        if event is not None or bound.model.task == "survival":
            scorer = SurvivalScorer(bound, rows, target, weights, event)
        else:
            scorer = Scorer(bound, rows, target, weights, power)
            if bound.model.classifies and not bound.gives_probabilities:
                warn(
                    f"This {bound.model.kind} gives no probabilities, so the scores are those of "
                    "its 0/1 decisions. For the AUC of its ranking, wrap it in a "
                    "CalibratedClassifierCV."
                )
        predicted = scorer.chosen(predicted)
        if by is None:
            return pd.Series(scorer.scores(predicted), name=scorer.target)
        return scores_by_group(scorer, predicted, Grouping.of(rows, by, scorer.weights))


def scores_by_group(
    scorer: Scorer | SurvivalScorer, predicted: Floats, groups: Grouping
) -> pd.DataFrame:
    """Return the table of `evaluate(by=)`, given the predictions that the scorer has chosen."""
    lines = [
        {"rows": size, **scorer.scores(predicted, members, weights)}
        for size, members, weights in zip(groups.sizes, groups.members, groups.weights, strict=True)
    ]
    return pd.DataFrame(lines, groups.labels)


@takes_any_frame
def permutation_importance(
    df: pd.DataFrame,
    model: object,
    target: NameOrSeries,
    *,
    weights: Weights = None,
    output: Hashable = None,
    offset: Offset = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    score: Score | None = None,
    n_repeats: int = 5,
    seed: int = 0,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Measure how much worse a model scores when each column is shuffled.

    Where shuffling changes a one-hot column, the others of its set follow, so that each row keeps
    one level.

    Parameters
    ----------
    df
        Rows with the model's inputs and the target. Of a Dask or Spark DataFrame those columns are
        gathered, since a shuffle moves values between all the rows.
    model
        Any model or function that `explain` takes.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
    weights, output, offset, features
        See `evaluate`. With weights, a shuffled column's values are drawn in proportion to them.
    groups
        `{name: [columns]}`: columns that are shuffled together, and have one line.
    score
        "accuracy", "auc" or "log_loss" for a classifier, and "rmse" or "r2" for a regressor. By
        default "auc" or "r2". It also takes any scikit-learn scorer: a name such as "f1" or
        "neg_mean_absolute_error", or a function of the model, the rows and the target, such as
        `make_scorer` returns.
    n_repeats
        How many times each column is shuffled.
    seed
        The same seed gives the same shuffles.
    progress
        Whether to show a progress bar. "auto" shows one for long work.

    Returns
    -------
    pandas.DataFrame
        For each column or group, the `mean` and `std` of the loss in score, largest first. A
        positive loss always means worse.

    See Also
    --------
    correlated_groups : Groups of columns that would hide behind one another.
    importance : Importance by Shapley values, which needs no target.

    Examples
    --------
    >>> import shapframe as sf
    >>> import pandas as pd
    >>> df = pd.DataFrame({"x": range(20), "unused": range(20), "y": range(0, 40, 2)})
    >>> sf.permutation_importance(df, lambda rows: 2 * rows.x, "y")["mean"].round(2).to_dict()
    {'x': 1.98, 'unused': 0.0}
    """
    require_count("n_repeats", n_repeats, 1)
    require_groupable(df, weights)
    options = Options(
        scale="response", output=output, offset=offset, features=features, groups=groups, seed=seed
    )
    with progress_bar(None, "Preparing", progress):
        bound = bind_for_scoring(model, df, options, [target], weights)
        df = partitions.gathered(df, bound.schema, named_columns(df, [target], weights, None))
    rng, rows = np.random.default_rng(options.seed), bound.schema.frame(df)
    read = {
        player: [name for name in members if name in bound.inputs]
        for player, members in bound.players.members.items()
    }
    players = {player: members for player, members in read.items() if members}
    losses = np.empty((len(players), n_repeats))
    with progress_bar(losses.size, "Shuffling", progress) as advance:
        scorer = Scorer(bound, df, target, weights)
        merit = _merit(score, model, bound, scorer, weights is not None)
        bound.on("response").predict(rows)  # It warns of a model that depends on its batch.
        before, sets = merit(rows), _one_hot_sets(rows, bound)
        n, shares = len(rows), normalised(scorer.weights)
        for position, members in enumerate(players.values()):
            for repeat in range(n_repeats):
                donors = rng.choice(n, n, p=shares) if np.ptp(shares) else rng.permutation(n)
                losses[position, repeat] = before - merit(_shuffled(rows, members, sets, donors))
                advance(1)
    summary = {"mean": losses.mean(axis=1), "std": losses.std(axis=1, ddof=min(1, n_repeats - 1))}
    table = pd.DataFrame(summary, label_index(players).rename("feature"))
    return table.sort_values("mean", ascending=False, kind="stable")


def _merit(
    score: Score | None, model: object, bound: BoundModel, scorer: Scorer, is_weighted: bool
) -> Callable[[pd.DataFrame], float]:
    """Return the model's score on some rows as a function of them, in which higher is better."""
    name = score or ("auc" if scorer.classifies else "r2")
    if not (isinstance(name, str) and name in scorer.names):
        return sklearn_score(name, model, bound, scorer, is_weighted)
    sign, output = -1 if name in _LOWER_IS_BETTER else 1, bound.on("response").output
    return lambda rows: sign * scorer.score(name, output.predict(rows))


def _one_hot_sets(rows: pd.DataFrame, bound: BoundModel) -> dict[Hashable, list[Hashable]]:
    """Return the whole set of each one-hot column, unless one group holds it, with a warning."""
    sets = [
        one_hot
        for one_hot in encoded_categories(rows, bound)
        if np.ptp(bound.players.positions(one_hot.columns))
    ]
    if sets:
        warn(
            f"The columns of {listing(one_hot.name for one_hot in sets)} look one-hot encoded. "
            "Where shuffling changes one of them the others follow, so that a row keeps one level. "
            "A column's loss is thus that of mistaking its level for the others."
        )
    return {name: one_hot.columns for one_hot in sets for name in one_hot.columns}


def _shuffled(
    rows: pd.DataFrame, names: list[Hashable], sets: dict[Hashable, list[Hashable]], donors: Ints
) -> pd.DataFrame:
    """Give each row its donor's values of some columns, and the whole of a level that changes."""
    replacements: dict[Hashable, pd.Series[Any]] = {}
    for name in names:
        moved, chosen = sets.get(name, [name]), donors
        if name in sets:
            flags = columns.number_matrix(columns.select(rows, [n for n in moved if n in names]))
            chosen = np.where((flags[:, donors] == flags).all(axis=0), np.arange(len(rows)), donors)
        replacements |= dict(columns.select(rows, moved).iloc[chosen].items())
    return with_values(rows, replacements)
