"""Predictions of any model, and how good they are."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.errors import listing, require_choice
from shapframe.models import describe
from shapframe.models.output import ModelOutput, Scale, input_names
from shapframe.result.rows import label_index
from shapframe.runtime.progress import Progress, progress_bar


def predict(
    df: pd.DataFrame,
    model: object,
    *,
    scale: Scale = "response",
    output: Hashable | Sequence[Hashable] | None = None,
) -> "pd.Series[float] | pd.DataFrame":
    """The model's own prediction on the frame's index: for a classifier, a probability.

    One output, such as a binary model's positive class, gives a Series. Several give a DataFrame.
    """
    columns.require_frame(df)
    described = describe(model)
    model_output = ModelOutput(described, input_names(described, df), scale, output, df)
    if model_output.has_output_axis:
        return pd.DataFrame(model_output.predict(df), df.index, label_index(model_output.labels))
    return pd.Series(model_output.predict(df)[:, 0], df.index, name="prediction")


class _Scorer:
    """Scores a model's predictions against one frame's target."""

    def __init__(self, df: pd.DataFrame, model: object, target: Hashable) -> None:
        truth = columns.select(df, [target]).iloc[:, 0]
        if not len(df) or truth.isna().any():
            raise ValueError(
                f"The target {target!r} is missing in {truth.isna().sum()} of {len(df)} rows. "
                "Pass at least one row, and drop those without a target."
            )
        described = describe(model)
        rest = df.iloc[:, [name != target for name in df.columns]]
        classes = None if described.classes is None else list(described.classes)
        self.model_output = ModelOutput(
            described, input_names(described, rest), "response", classes, rest
        )
        if classes is None and self.model_output.has_output_axis:
            raise ValueError(f"{described.kind} has several outputs. Score a function of one.")
        if described.columns is None and truth.nunique() == 2:
            predicted = self.model_output.predict(
                df
            )  # A function is a classifier if it acts like one.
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
            error, spread = np.mean((predicted[:, 0] - truth) ** 2), np.var(truth)
            return {"rmse": np.sqrt(error), "r2": 1 - error / spread if spread else np.nan}
        if predicted.shape[1] == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        own = predicted[np.arange(len(truth)), truth.astype(int)]
        present = np.unique(truth).astype(int)
        return {
            "accuracy": np.mean(predicted.argmax(axis=1) == truth),
            "auc": float(np.mean([_auc(predicted[:, k], truth == k) for k in present])),
            "log_loss": -np.mean(np.log(np.maximum(own, 1e-15))),
        }


def _auc(scores: Floats, positive: Bools) -> float:
    """The chance that a positive outscores a negative, with ties as a half."""
    hits, misses = int(positive.sum()), int((~positive).sum())
    ranks = pd.Series(scores).rank().to_numpy()[positive].sum()
    return float(ranks - hits * (hits + 1) / 2) / (hits * misses) if misses else np.nan


def evaluate(df: pd.DataFrame, model: object, target: Hashable) -> "pd.Series[float]":
    """`accuracy`, `auc` and `log_loss` of a classifier, or `rmse` and `r2` of a regressor.

    With more than two classes, `auc` is the mean of each class against the rest.
    """
    return pd.Series(_Scorer(df, model, target)(df), name=target)


def permutation_importance(
    df: pd.DataFrame,
    model: object,
    target: Hashable,
    *,
    score: str | None = None,
    n_repeats: int = 5,
    seed: int = 0,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """The `mean` and `std` of the loss in score when each column is shuffled, largest first.

    `score` is one of `evaluate`'s, by default "auc" or "r2". A positive loss always means worse.
    """
    if n_repeats < 1:
        raise ValueError(f"n_repeats must be at least 1, not {n_repeats}.")
    scorer, rng = _Scorer(df, model, target), np.random.default_rng(seed)
    inputs, intact = scorer.model_output.select(df), scorer(df)
    score = score or ("auc" if scorer.classifies else "r2")
    require_choice("score", score, intact)
    losses: Any = np.empty((inputs.shape[1], n_repeats))
    with progress_bar(losses.size, "Shuffling", progress) as advance:
        for position, repeat in np.ndindex(losses.shape):
            shuffled = inputs.copy(deep=False)
            shuffled.isetitem(position, inputs.iloc[rng.permutation(len(df)), position].array)
            before, after = intact[score], scorer(shuffled)[score]
            losses[position, repeat] = after - before if score in _LOSSES else before - after
            advance(1)
    summary = {"mean": losses.mean(axis=1), "std": losses.std(axis=1, ddof=min(1, n_repeats - 1))}
    table = pd.DataFrame(summary, label_index(scorer.model_output.inputs).rename("feature"))
    return table.sort_values("mean", ascending=False, kind="stable")


_LOSSES = ("log_loss", "rmse")
