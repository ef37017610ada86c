"""Predictions of any model, and how good they are."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.boundary import takes_any_frame
from shapframe.errors import listing, require_choice, require_count
from shapframe.inspection.checks import warn_of_doubtful_predictions
from shapframe.models import describe
from shapframe.models.offsets import Offset, with_inputs
from shapframe.models.output import ModelOutput, Scale
from shapframe.result.rows import label_index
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
) -> "pd.Series[float] | pd.DataFrame":
    """The model's own prediction on the frame's index: for a classifier, a probability.

    Parameters
    ----------
    df
        Rows with the model's inputs.
    model
        Any model or function that `explain` takes.
    scale
        "response" is the prediction after the link, and "raw" the margin before it. "probability"
        is the response of a classifier.
    output
        An output, such as a class, or a list of them, as in `explain`.
    offset
        A column that adds to the margin, as in `explain`.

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
    columns.require_frame(df)
    model_output = ModelOutput(*with_inputs(describe(model), df, offset), scale, output, df)
    warn_of_doubtful_predictions(model_output, df)
    if model_output.has_output_axis:
        return pd.DataFrame(model_output.predict(df), df.index, label_index(model_output.labels))
    return pd.Series(model_output.predict(df)[:, 0], df.index, name="prediction")


class _Scorer:
    """Scores a model's predictions against one frame's target."""

    def __init__(
        self, df: pd.DataFrame, model: object, target: NameOrSeries, offset: Offset
    ) -> None:
        truth = column_or_series(df, target, "target")
        self.name = truth.name
        if not len(df) or truth.isna().any():
            raise ValueError(
                f"The target {self.name!r} is missing in {truth.isna().sum()} of {len(df)} rows. "
                "Pass at least one row, and drop those without a target."
            )
        described = describe(model)
        # A Series that only shares its name with a column leaves that column an input.
        inputs = df.iloc[
            :, [name != self.name or not values.equals(truth) for name, values in df.items()]
        ]
        classes = None if described.classes is None else list(described.classes)
        self.model_output = ModelOutput(
            *with_inputs(described, inputs, offset), "response", classes, inputs
        )
        if classes is None and self.model_output.has_output_axis:
            raise ValueError(f"{described.kind} has several outputs. Score a function of one.")
        warn_of_doubtful_predictions(self.model_output, df)
        if described.columns is None and truth.nunique() == 2:
            # A function is a classifier if it acts like one.
            predicted = self.model_output.predict(df)
            if ((predicted >= 0) & (predicted <= 1)).all():
                classes = columns.sorted_labels(truth.unique().tolist())
        self.classifies = classes is not None
        self.truth = columns.codes(truth, classes) if classes else columns.numbers(truth)
        if np.isnan(self.truth).any():
            raise ValueError(
                f"The target holds {listing(truth[np.isnan(self.truth)].unique()[:5])}, but the "
                f"model's classes are {listing(classes or [])}."
            )

    def __call__(self, df: pd.DataFrame) -> dict[str, float]:
        predicted, truth = self.model_output.predict(df), self.truth
        if not self.classifies:
            mse, variance = np.mean((predicted[:, 0] - truth) ** 2), np.var(truth)
            return {"rmse": np.sqrt(mse), "r2": 1 - mse / variance if variance else np.nan}
        if predicted.shape[1] == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        true_class_probability = predicted[np.arange(len(truth)), truth.astype(int)]
        present = np.unique(truth).astype(int)
        return {
            "accuracy": np.mean(predicted.argmax(axis=1) == truth),
            "auc": float(np.mean([_auc(predicted[:, k], truth == k) for k in present])),
            "log_loss": -np.mean(np.log(np.maximum(true_class_probability, 1e-15))),
        }


def _auc(scores: Floats, positive: Bools) -> float:
    """The chance that a positive outscores a negative, with ties as a half."""
    n_positive, n_negative = int(positive.sum()), int((~positive).sum())
    rank_sum = pd.Series(scores).rank().to_numpy()[positive].sum()
    return (
        float(rank_sum - n_positive * (n_positive + 1) / 2) / (n_positive * n_negative)
        if n_negative
        else np.nan
    )


@takes_any_frame
def evaluate(
    df: pd.DataFrame, model: object, target: NameOrSeries, *, offset: Offset = None
) -> "pd.Series[float]":
    """Score a model's predictions against a target.

    Parameters
    ----------
    df
        Rows with the model's inputs and the target.
    model
        Any model or function that `explain` takes.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
    offset
        A column that adds to the margin, as in `explain`.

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
    scorer = _Scorer(df, model, target, offset)
    return pd.Series(scorer(df), name=scorer.name)


@takes_any_frame
def permutation_importance(
    df: pd.DataFrame,
    model: object,
    target: NameOrSeries,
    *,
    offset: Offset = None,
    score: Score | None = None,
    n_repeats: int = 5,
    seed: int = 0,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Measure how much worse a model scores when each column is shuffled.

    Parameters
    ----------
    df
        Rows with the model's inputs and the target.
    model
        Any model or function that `explain` takes.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
    offset
        A column that adds to the margin, as in `explain`.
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
    scorer, rng = _Scorer(df, model, target, offset), np.random.default_rng(seed)
    inputs, baseline = scorer.model_output.select(df), scorer(df)
    score = score or ("auc" if scorer.classifies else "r2")
    require_choice("score", score, baseline)
    losses: Any = np.empty((inputs.shape[1], n_repeats))
    with progress_bar(losses.size, "Shuffling", progress) as advance:
        for position, repeat in np.ndindex(losses.shape):
            shuffled = inputs.copy(deep=False)
            # As a Series, because pandas would infer another dtype for an array of objects.
            values: Any = inputs.iloc[rng.permutation(len(df)), position].set_axis(inputs.index)
            shuffled.isetitem(position, values)
            before, after = baseline[score], scorer(shuffled)[score]
            losses[position, repeat] = (
                after - before if score in _LOWER_IS_BETTER else before - after
            )
            advance(1)
    summary = {"mean": losses.mean(axis=1), "std": losses.std(axis=1, ddof=min(1, n_repeats - 1))}
    table = pd.DataFrame(summary, label_index(scorer.model_output.inputs).rename("feature"))
    return table.sort_values("mean", ascending=False, kind="stable")
