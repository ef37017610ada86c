"""Predictions of any model, and how good they are."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.binding import BoundModel, bind, partitions
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights, normalised, row_weights, weight_columns
from shapframe.errors import listing, require_choice, require_count, require_type, warn
from shapframe.games.losses import LEAST_PROBABILITY
from shapframe.games.options import Options
from shapframe.inspection.curves import require_rows
from shapframe.inspection.grids import column, encoded_categories, with_values
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import Progress, progress_bar

Score = Literal["accuracy", "auc", "log_loss", "rmse", "r2"]

_LOWER_IS_BETTER = ("log_loss", "rmse")


@takes_any_frame
def predict(
    df: pd.DataFrame,
    model: object,
    *,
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
        Rows with the model's inputs. A Dask DataFrame gives a lazy Dask Series or DataFrame.
    model
        Any model or function that `explain` takes.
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
        bound = bind(model, df, options, needs_link=False)
        table: pd.DataFrame = partitions.table(df, partial(_predictions, bound), bound.schema)
    return table


def _predictions(bound: BoundModel, rows: pd.DataFrame) -> "pd.Series[float] | pd.DataFrame":
    predicted = bound.predict(rows)
    index = rows.index if isinstance(rows, pd.DataFrame) else None
    if bound.output.has_output_axis:
        return pd.DataFrame(predicted, index, label_index(bound.output.labels))
    return pd.Series(predicted[:, 0], index, name="prediction")


class Scorer:
    """Scores predictions against one target. They are those of `bound.on("response")`.

    The bound model's `output` chooses one class to score against the rest, or one of its targets.
    """

    def __init__(
        self, bound: BoundModel, df: pd.DataFrame, target: NameOrSeries, weights: Weights
    ) -> None:
        truth = column_or_series(df, target, "target")
        require_rows(df)
        if truth.isna().any():
            raise ValueError(
                f"The target {truth.name!r} is missing in {truth.isna().sum()} of {len(truth)} "
                "rows. Drop those."
            )
        model, output = bound.model, bound.output
        model.require_predicted_target()
        self.target, self.classes = truth.name, bound.options.classes or bound.classes(truth)
        given = row_weights(df, weights, "frame")
        self.weights = given / given.max()
        self.column: int | None = None
        """The position of the chosen output from the end, or None if all classes are scored."""
        if bound.options.output is not None or self.classes is None:
            if len(output.labels) > 1:
                raise ValueError(
                    f"{model.kind} predicts {listing(output.labels)}. Choose the target's with "
                    "output=."
                )
            outputs = list(model.classes or output.all_outputs)
            self.column = outputs.index(output.labels[0]) - len(outputs)
        labels = self.classes or ((0, 1) if model.multilabel else None)
        self.classifies = labels is not None
        self.observed = columns.codes(truth, labels) if labels else columns.numbers(truth)
        """The target as numbers, or as the positions of its classes. A chosen class is 1."""
        if np.isnan(self.observed).any():
            unknown = truth[np.isnan(self.observed)].unique().tolist()
            raise ValueError(
                f"The target holds {listing(unknown, 5)}, but "
                f"the model's classes are {listing(labels or [])}."
            )
        if self.classes and self.column is not None:
            self.observed = 1.0 * (self.observed == self.column % len(self.classes))
        self.names = ["accuracy", "auc", "log_loss"] if self.classifies else ["rmse", "r2"]

    def chosen(self, predicted: Floats) -> Floats:
        """Return the predictions that are scored: one column, or one for each class."""
        if self.classes and predicted.shape[1] == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        return predicted if self.column is None else predicted[:, [self.column]]

    def score(self, name: str, predicted: Floats) -> float:
        """Compute one of the scores in `names`."""
        predicted, observed, weights = self.chosen(predicted), self.observed, self.weights
        mean = partial(np.average, weights=weights)
        if not self.classifies:
            mse = mean((predicted[:, 0] - observed) ** 2)
            variance = mean((observed - mean(observed)) ** 2)
            r2 = 1 - mse / variance if np.ptp(observed[weights > 0]) else np.nan
            return float(np.sqrt(mse) if name == "rmse" else r2)
        if predicted.shape[1] == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        if name == "accuracy":
            return float(mean(predicted.argmax(axis=1) == observed))
        if name == "log_loss":
            of_true_class = predicted[np.arange(len(observed)), observed.astype(int)]
            return float(-mean(np.log(np.maximum(of_true_class, LEAST_PROBABILITY))))
        present = [1] if predicted.shape[1] == 2 else np.unique(observed[weights > 0]).astype(int)
        return float(np.mean([_auc(predicted[:, k], observed == k, weights) for k in present]))

    def scores(self, predicted: Floats) -> dict[str, float]:
        return {name: self.score(name, predicted) for name in self.names}


def _auc(scores: Floats, positive: Bools, weights: Floats) -> float:
    """Return the chance that a positive outscores a negative, with ties as a half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (np.bincount(ranks, weights * side) for side in (positive, ~positive))
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else np.nan


@takes_any_frame
def evaluate(
    df: pd.DataFrame,
    model: object,
    target: NameOrSeries,
    *,
    weights: Weights = None,
    output: Hashable = None,
    offset: Offset = None,
    features: Sequence[Hashable] | None = None,
    progress: Progress = "auto",
) -> "pd.Series[float]":
    """Score a model's predictions against a target.

    Parameters
    ----------
    df
        Rows with the model's inputs and the target. Of a Dask DataFrame, only the predictions, the
        target and the weights are gathered, and the last two must be its columns.
    model
        Any model or function that `explain` takes.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
    weights
        How much each row counts: a column's name, a Series or an array.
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
    pandas.Series
        `accuracy`, `auc` and `log_loss` of a classifier, or `rmse` and `r2` of a regressor. With
        more than two classes, `auc` is the mean of each class against the rest.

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
    """
    options = Options(scale="response", output=output, offset=offset, features=features)
    with progress_bar(None, "Predicting", progress):
        bound = _bound(df, model, target, weights, options)
        names = weight_columns(df, weights) + ([] if isinstance(target, pd.Series) else [target])
        gather = partial(_with_predictions, bound.on("response"), list(dict.fromkeys(names)))
        rows, predicted = partitions.summary(df, gather, _joined, bound.schema, names)
        scorer = Scorer(bound, rows, target, weights)
        return pd.Series(scorer.scores(predicted), name=scorer.target)


def _bound(
    df: pd.DataFrame, model: object, target: NameOrSeries, weights: Weights, options: Options
) -> BoundModel:
    """Bind the model. A function is given neither the target's column nor that of the weights."""
    if columns.is_dask_frame(df):
        require_type("target", target, Hashable, "a column's name, if the frame is a Dask one")
    else:
        column_or_series(df, target, "target")  # A wrong name is refused before the model is met.
    return bind(model, df, options, [target, *weight_columns(df, weights)])


def _with_predictions(
    bound: BoundModel, names: list[Hashable], rows: pd.DataFrame
) -> tuple[pd.DataFrame, Floats]:
    return columns.select(rows, names), bound.predict(rows)


def _joined(parts: list[tuple[pd.DataFrame, Floats]]) -> tuple[pd.DataFrame, Floats]:
    frames, predicted = zip(*parts, strict=True)
    return pd.concat(frames), np.concatenate(predicted)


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
        Rows with the model's inputs and the target.
    model
        Any model or function that `explain` takes.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
    weights, output, offset, features
        See `evaluate`. With weights, a shuffled column's values are drawn in proportion to them.
    score
        One of the scores of `evaluate`. By default "auc" for a classifier and "r2" for a regressor.
    n_repeats
        How many times each column is shuffled.
    seed
        The same seed gives the same shuffles.
    progress
        Whether to show a progress bar. "auto" shows one for long work.

    Returns
    -------
    pandas.DataFrame
        For each column, the `mean` and `std` of the loss in score, largest first. A positive loss
        always means worse.

    See Also
    --------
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
    columns.require_frame(df)
    options = Options(scale="response", output=output, offset=offset, features=features, seed=seed)
    with progress_bar(None, "Preparing", progress):
        bound = _bound(df, model, target, weights, options)
    response, rng = bound.on("response"), np.random.default_rng(options.seed)
    losses = np.empty((len(bound.inputs), n_repeats))
    with progress_bar(losses.size, "Shuffling", progress) as advance:
        scorer, rows = Scorer(bound, df, target, weights), response.output.select(df)
        name = score or ("auc" if scorer.classifies else "r2")
        require_choice("score", name, scorer.names)
        before, sets = scorer.score(name, response.predict(df)), _one_hot_sets(rows, bound)
        n, shares, is_error = len(rows), normalised(scorer.weights), name in _LOWER_IS_BETTER
        for position, repeat in np.ndindex(losses.shape):
            feature = bound.inputs[position]
            donors = rng.choice(n, n, p=shares) if np.ptp(shares) else rng.permutation(n)
            shuffled = _shuffled(rows, feature, sets.get(feature), donors)
            after = scorer.score(name, response.output.predict(shuffled))
            losses[position, repeat] = after - before if is_error else before - after
            advance(1)
    summary = {"mean": losses.mean(axis=1), "std": losses.std(axis=1, ddof=min(1, n_repeats - 1))}
    table = pd.DataFrame(summary, label_index(bound.inputs).rename("feature"))
    return table.sort_values("mean", ascending=False, kind="stable")


def _one_hot_sets(rows: pd.DataFrame, bound: BoundModel) -> dict[Hashable, list[Hashable]]:
    """Return the whole set of each one-hot column, and warn that they are shuffled together."""
    sets = encoded_categories(rows, bound)
    if sets:
        warn(
            f"The columns of {listing(one_hot.name for one_hot in sets)} look one-hot encoded. "
            "Where shuffling changes one of them the others follow, so that a row keeps one level. "
            "A column's loss is thus that of mistaking its level for the others."
        )
    return {name: one_hot.columns for one_hot in sets for name in one_hot.columns}


def _shuffled(
    rows: pd.DataFrame, name: Hashable, one_hot: list[Hashable] | None, donors: Ints
) -> pd.DataFrame:
    """Give each row its donor's value of a column, and if that changes a level, the whole level."""
    moved = columns.select(rows, one_hot or [name])
    if one_hot:
        flag = columns.numbers(column(rows, name))
        donors = np.where(flag[donors] == flag, np.arange(len(rows)), donors)
    return with_values(rows, dict(moved.iloc[donors].items()))
