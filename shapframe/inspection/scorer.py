"""A target as a model's predictions can be scored against it, and the scores that suit them."""

from collections.abc import Hashable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.binding import BoundModel, partitions
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.errors import OptionTypeError, listing, require_type, shown
from shapframe.games.losses import log_loss
from shapframe.games.options import Options
from shapframe.inspection import metrics
from shapframe.inspection.curves import require_rows
from shapframe.inspection.grouped_rows import concatenated
from shapframe.inspection.groups import Membership, bind_for_groups, by_columns, is_lazy


def bind_for_scoring(
    model: object,
    df: pd.DataFrame,
    options: Options,
    outcomes: Sequence[NameOrSeries],
    weights: Weights,
    by: Membership = None,
) -> BoundModel:
    """Bind the model. A function is not given the columns of the outcomes, weights or groups."""
    if any(map(is_lazy, [*outcomes, weights])):
        raise OptionTypeError(
            "The target and the weights cannot be Dask Series or Spark Columns. Add them to the "
            "frame, and pass their names."
        )
    for target in outcomes:
        if library := columns.partitioned_by(df):
            takes = f"a column's name, if the frame is a {library} one"
            require_type("target", target, Hashable, takes)
        else:
            column_or_series(df, target, "target")  # A wrong name is refused before any work.
    return bind_for_groups(model, df, options, by, weights, outcomes)


def named_columns(
    df: pd.DataFrame, outcomes: Sequence[NameOrSeries], weights: Weights, by: Membership
) -> list[Hashable]:
    """Return the columns, beside the model's own, that scoring reads of each partition."""
    names = [target for target in outcomes if not isinstance(target, pd.Series)]
    return list(dict.fromkeys([*by_columns(df, by), *names, *weight_columns(df, weights)]))


def gather_predictions(
    df: pd.DataFrame,
    bound: BoundModel,
    outcomes: Sequence[NameOrSeries],
    weights: Weights,
    by: Membership = None,
    also: Sequence[Hashable] = (),
) -> tuple[pd.DataFrame, Floats]:
    """Return the rows in memory, with at least the columns that are named, and every output."""
    names = list(dict.fromkeys([*named_columns(df, outcomes, weights, by), *also]))
    gather = partial(_with_predictions, bound.on("response"), names)
    rows, predicted = partitions.summary(df, gather, _joined, bound.schema, names)
    return df if isinstance(df, pd.DataFrame) else rows, predicted


def _with_predictions(
    bound: BoundModel, names: list[Hashable], rows: pd.DataFrame
) -> tuple[pd.DataFrame, Floats]:
    predicted = bound.predict(rows)
    return columns.select(bound.schema.completed(rows), names), predicted


def _joined(parts: list[tuple[pd.DataFrame, Floats]]) -> tuple[pd.DataFrame, Floats]:
    frames, predicted = zip(*parts, strict=True)
    return concatenated(list(frames)), np.concatenate(predicted)


def complete(df: pd.DataFrame, given: NameOrSeries, role: str) -> "pd.Series[Any]":
    """Return the named column or the Series, in which no value may be missing."""
    values = column_or_series(df, given, role)
    require_rows(df)
    if values.isna().any():
        raise ValueError(
            f"The {role} {values.name!r} is missing in {values.isna().sum()} of {len(values)} "
            "rows. Drop those."
        )
    return values


def _require_one_output(bound: BoundModel) -> None:
    if len(labels := bound.output.labels) > 1:
        raise ValueError(
            f"{bound.model.kind} predicts {listing(labels)}. Choose the target's with output=."
        )


class Scorer:
    """Scores predictions against one target. They are those of `bound.on("response")`.

    The bound model's `output` chooses one class to score against the rest, or one of its targets.
    """

    def __init__(
        self,
        bound: BoundModel,
        df: pd.DataFrame,
        target: NameOrSeries,
        weights: Weights,
        power: float | None = None,
    ) -> None:
        truth, model, output = complete(df, target, "target"), bound.model, bound.output
        model.require_predicted_target()
        self.target, self.classes = truth.name, bound.options.classes or bound.classes(truth)
        self.truth = truth
        given = row_weights(df, weights, "frame")
        self.weights = given / given.max()
        self.column: int | None = None
        """The position of the chosen output from the end, or None if all classes are scored."""
        if bound.options.output is not None or self.classes is None:
            _require_one_output(bound)
            outputs = list(model.classes or output.all_outputs)
            self.column = outputs.index(output.labels[0]) - len(outputs)
        labels = self.classes or ((0, 1) if model.multilabel else None)
        if power is not None and not model.classifies:  # Its rates only look like probabilities.
            labels = self.classes = None
        self.classifies = labels is not None
        self.observed = columns.codes(truth, labels) if labels else columns.numbers(truth)
        """The target as numbers, or as the positions of its classes. A chosen class is 1."""
        if np.isnan(self.observed).any():
            unknown = truth[np.isnan(self.observed)].unique().tolist()
            raise ValueError(
                f"The target holds {listing(unknown, 5)}, but "
                f"the model's classes are {listing(labels or [])}."
            )
        if np.isinf(self.observed).any():
            raise ValueError(f"The target {truth.name!r} must be finite. Drop the other rows.")
        if self.classes and self.column is not None:
            self.observed = 1.0 * (self.observed == self.column % len(self.classes))
        self.names = ["accuracy", "auc", "log_loss"] if self.classifies else ["rmse", "r2"]
        self.power = model.power if power is None else self._checked(power)

    def _checked(self, power: float) -> float:
        if self.classifies:
            raise ValueError("power= is for a regressor. A classifier has its log loss.")
        if not (isinstance(power, Real) and 1 <= power < np.inf):
            raise ValueError(
                f"power must be 1 or more, such as 1 for counts and 2 for amounts, not "
                f"{shown(power)}."
            )
        return float(power)

    def chosen(self, predicted: Floats) -> Floats:
        """Return the predictions that are scored: one column, or one for each class."""
        if self.classes and predicted.shape[1] == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        return predicted if self.column is None else predicted[:, [self.column]]

    def score(self, name: str, predicted: Floats) -> float:
        """Compute one of the scores in `names`."""
        return _score(name, self.of_each_class(self.chosen(predicted)), self.observed, self.weights)

    def scores(
        self, predicted: Floats, members: Ints | slice = slice(None), weights: Floats | None = None
    ) -> dict[str, float]:
        """Score `chosen` predictions in every way that suits them, in all rows or in some."""
        weights = self.weights[members] if weights is None else weights
        predicted, observed = self.of_each_class(predicted[members]), self.observed[members]
        scores = {name: _score(name, predicted, observed, weights) for name in self.names}
        if self.classifies:
            return scores | _further_scores(predicted, observed, weights)
        if self.power is not None:
            scores["deviance"] = metrics.deviance(predicted[:, 0], observed, weights, self.power)
            scores["gini"] = metrics.gini(predicted[:, 0], observed, weights)
        return scores

    def losses(self, predicted: Floats) -> Floats:
        """Return each row's log loss or squared error."""
        return _losses(self.of_each_class(self.chosen(predicted)), self.observed)

    def deviances(self, predicted: Floats) -> Floats:
        """Return each row's Tweedie deviance if there is a power, and otherwise its loss."""
        if self.classifies or self.power is None:
            return self.losses(predicted)
        deviances = metrics.unit_deviances(self.chosen(predicted)[:, 0], self.observed, self.power)
        if (undefined := np.isnan(deviances) & (self.weights > 0)).any():
            raise ValueError(
                f"The deviance of power {self.power:g} is undefined in {undefined.sum():,} rows, "
                "whose prediction or target is too low for it. Drop those, or change power=."
            )
        return np.maximum(np.nan_to_num(deviances), 0)

    @property
    def outcomes(self) -> Floats:
        """The target as one column, or as a column of 0 and 1 for each of more than two classes."""
        n_classes = len(self.classes or ()) if self.column is None else 0
        observed = self.observed[:, None]
        return 1.0 * (observed == np.arange(n_classes)) if n_classes > 2 else observed

    def of_each_class(self, predicted: Floats) -> Floats:
        """Give a lone `chosen` probability its complement as a first column."""
        is_lone = self.classifies and predicted.shape[1] == 1
        return np.column_stack([1 - predicted, predicted]) if is_lone else predicted


def _losses(predicted: Floats, observed: Floats) -> Floats:
    if predicted.shape[1] == 1:
        return (predicted[:, 0] - observed) ** 2
    return log_loss(predicted[np.arange(len(observed)), observed.astype(int)])


def _score(name: str, predicted: Floats, observed: Floats, weights: Floats) -> float:
    mean = partial(np.average, weights=weights)
    if name in ("rmse", "r2"):
        mse = mean(_losses(predicted, observed))
        variance = mean((observed - mean(observed)) ** 2)
        r2 = 1 - mse / variance if np.ptp(observed[weights > 0]) else np.nan
        return float(np.sqrt(mse) if name == "rmse" else r2)
    if name == "accuracy":
        return float(mean(predicted.argmax(axis=1) == observed))
    if name == "log_loss":
        return float(mean(_losses(predicted, observed)))
    pairs = zip(*_against_the_rest(predicted, observed, weights), strict=True)
    return float(np.mean([metrics.auc(*pair, weights) for pair in pairs]))


def _further_scores(predicted: Floats, observed: Floats, weights: Floats) -> dict[str, float]:
    scores, positive = _against_the_rest(predicted, observed, weights)
    area = metrics.auc_interval(scores, positive, weights)
    distances = [metrics.ks(*pair, weights) for pair in zip(scores, positive, strict=True)]
    squares = (predicted - (observed[:, None] == np.arange(predicted.shape[1]))) ** 2
    errors = squares[:, 1] if predicted.shape[1] == 2 else squares.sum(axis=1)
    return {
        "auc_low": area.low,
        "auc_high": area.high,
        "gini": 2 * area.value - 1,
        "ks": float(np.mean(distances)),
        "brier": float(np.average(errors, weights=weights)),
    }


def _against_the_rest(predicted: Floats, observed: Floats, weights: Floats) -> tuple[Floats, Bools]:
    """Return the scores and the members, (classes, rows), of the positive class or of each one."""
    classes = np.array([1]) if predicted.shape[1] == 2 else np.unique(observed[weights > 0])
    return predicted.T[classes.astype(int)], classes[:, None] == observed


class SurvivalScorer:
    """Scores how well predictions order times to an event, of which some are censored."""

    def __init__(
        self,
        bound: BoundModel,
        df: pd.DataFrame,
        target: NameOrSeries,
        weights: Weights,
        event: NameOrSeries,
    ) -> None:
        truth, model = complete(df, target, "target"), bound.model
        if model.task == "ranking" or (event is None and not model.lifetime_sign):
            model.require_predicted_target()
        _require_one_output(bound)
        self.columns = bound.output.positions
        self.target, times = truth.name, columns.numbers(truth)
        self.sign = model.lifetime_sign or (-1 if bound.options.higher_is_worse else 1)
        self.times, self.ended = np.abs(times), times >= 0
        if event is not None:
            flags = complete(df, event, "event")
            if not flags.isin([0, 1]).all():
                raise ValueError(
                    "The event must be 1 or True where it happened, and 0 or False where the time "
                    f"is censored, but {flags.name!r} holds {listing(flags.unique().tolist(), 5)}."
                )
            ended = columns.numbers(flags) == 1
            if not np.array_equal(ended, self.ended):  # The sign is then part of the time.
                self.times, self.ended = times, ended
        given = row_weights(df, weights, "frame")
        self.weights = given / given.max()

    def chosen(self, predicted: Floats) -> Floats:
        """Return the one output, as a score that rises with the time."""
        return self.sign * predicted[:, self.columns]

    def scores(
        self, predicted: Floats, members: Ints | slice = slice(None), weights: Floats | None = None
    ) -> dict[str, float]:
        """Compute the scores as `Scorer.scores` does."""
        weights = self.weights[members] if weights is None else weights
        lifetimes, ended = predicted[members, 0], self.ended[members]
        return {
            "concordance": metrics.concordance(lifetimes, self.times[members], ended, weights),
            "censored": float(np.average(~ended, weights=weights)),
        }
