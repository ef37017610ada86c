"""How each period's rows differ from a background, and what that does to the mean score."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.binding import BoundModel
from shapframe.binding.bound import description
from shapframe.binding.input_schema import warn_of_disagreement
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.games.options import Algorithm, Options
from shapframe.inspection import alerts
from shapframe.inspection.baselines import Baseline, PartSums
from shapframe.inspection.distributions import ROWS, Distribution, Tally
from shapframe.inspection.grids import with_values
from shapframe.inspection.grouped_rows import GroupedRows, Rows, require_groupable, with_background
from shapframe.inspection.groups import Membership, bind_for_groups
from shapframe.inspection.variables import Variable, variables_of
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import Progress, progress_bar

_MOST_REFUSED = 32
"""Values that the model refuses together are tried in halves, until it refuses more batches."""
_SCORE_ROUNDING = 1e-6
"""A library's last digits depend on its batch, so scores this close, for their range, are equal."""


@takes_any_frame
def drift(
    df: pd.DataFrame,
    model: object,
    background: pd.DataFrame | None = None,
    by: Membership = None,
    *,
    weights: Weights = None,
    offset: Offset = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Compare each period with a background, and split the mean score's move among the features.

    If the periods and the background are samples of one population, at most 5% of periods have any
    alert. Labels and missing values that the model would refuse are reported, and not raised.

    Parameters
    ----------
    df
        The rows to monitor. A Dask or Spark DataFrame is summarised partition by partition.
    model
        A fitted model, or a function of a DataFrame.
    background
        The rows to compare with, such as the training data. By default, the model's own. A Dask
        or Spark DataFrame is gathered.
    by
        Each row's period, in any form that `gaps` takes. By default, all rows are one period.
    weights
        How much each row of `df` counts: a column's name, a Series or an array. A name weighs each
        of the two tables that has the column. They are taken as sampling weights.
    offset, algorithm, scale, output, features, groups
        See `explain`. The score is the model's output on that scale.
    tol, budget, seed, n_jobs, progress
        See `explain`.

    Returns
    -------
    pandas.DataFrame
        A line for each period and feature, or without `by` for each feature. Several outputs add
        the level `output` to the index.

        - `psi`: the population stability index, over the background's deciles or levels.
        - `score_psi`: that of the period's scores.
        - `missing` and `unseen`: the shares of rows with no value, or a label that the background
          lacks.
        - `shift` and `stderr`: the feature's part of the mean score's move. The parts add up.
        - `alert` and `cause`: whether the feature changed by more than chance, and how.
        - `rows` and `scored`: the period's rows, and how many of them the model takes. `shift` and
          `score_psi` are of those alone, and NaN if there are none.

    See Also
    --------
    gaps : The same split between any groups, as a result.

    Examples
    --------
    >>> import shapframe as sf
    >>> past, new = sf.make_credit(2_000, seed=0), sf.make_credit(1_000, seed=1)
    >>> model = sf.fit(past, "repaid", features=sf.LEGIT, n_trees=20)
    >>> table = sf.drift(new.assign(income=0.7 * new.income), model, background=past)
    >>> table.cause[table.alert].to_dict()
    {'income': 'distribution'}
    """
    require_groupable(df, weights)
    options = Options(
        offset=offset,
        algorithm=algorithm,
        scale=scale,
        output=output,
        features=features,
        groups=groups,
        tol=tol,
        budget=budget,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    with progress_bar(None, "Preparing", progress):
        if background is None and isinstance(model, BoundModel) and model.background is not None:
            background, options = model.background, replace(options, weights=model.weights)
        elif background is None:
            model = description(model, progress)
            background = model.background
        if background is None:
            raise ValueError(
                "Drift needs a background: pass background=, a frame of the rows to compare with, "
                "such as the training data."
            )
        options, weights = with_background(options, model, background, df, weights, "background")
        bound = bind_for_groups(model, df, options, by, weights)
        grouped = GroupedRows(df, bound, by, weights)
        grouped.summary(partial(_check, bound), list)
        monitor = Monitor(bound)
    periods = grouped.labels
    with progress_bar(len(periods), "Comparing", progress) as advance:
        summaries = grouped.summaries(monitor.summary, range(len(periods)), advance)
        table = pd.concat([monitor.lines(parts) for parts in summaries])
    levels = {"output": bound.output.labels} if bound.output.has_output_axis else {}
    indexes = [label_index(names).rename(level) for level, names in levels.items()]
    indexes.append(label_index(bound.players.names).rename("feature"))
    if by is not None:
        is_free = periods.name not in (None, "feature", "output", *table.columns)
        indexes.insert(0, periods if is_free else periods.rename("period"))
    return table.set_axis(_product(indexes) if len(indexes) > 1 else indexes[0])


def _check(bound: BoundModel, partition: pd.DataFrame) -> None:
    """Make the schema's checks, except that of labels, whose findings the table shows."""
    bound.schema.warn_of_order(partition)
    warn_of_disagreement([bound.model], partition)


def _product(indexes: list[Any]) -> pd.MultiIndex:
    """Unlike `from_product`, this keeps each level's order, and so `unstack` keeps it too."""
    codes = np.indices([len(index) for index in indexes]).reshape(len(indexes), -1)
    return pd.MultiIndex(indexes, list(codes), names=[index.name for index in indexes])


class _Part(NamedTuple):
    """The summary of some of a period's rows. The last two are of those that the model takes."""

    variables: list[Tally]
    scores: list[Tally]
    sums: PartSums | None


class Monitor:
    """A background, as each period is compared with it."""

    def __init__(self, bound: BoundModel) -> None:
        self._output, self._n_features = bound.output, len(bound.players)
        self._replica = bound.problem.replica if bound.problem.runs_compiled else None
        self._background = background = Rows.of(bound)
        self._baseline, self._variables = Baseline(bound, background), variables_of(bound)
        self._distributions = [
            Distribution(variable.values(background.frame), background.weights, variable.is_label)
            for variable in self._variables
        ]
        self._scores = [
            Distribution(pd.Series(scores), background.weights, False, _slack(scores))
            for scores in self._output.predict(background.frame).T
        ]

    def summary(self, rows: Rows, sample: Rows | None = None) -> _Part:
        """Count some rows. The shift is that of a `sample` of them, if one is given."""
        pairs = zip(self._variables, self._distributions, strict=True)
        tallies = [
            known.tally(variable.values(rows.frame), rows.weights) for variable, known in pairs
        ]
        scored, scores = self._scored(rows)
        of_scores = [
            known.tally(pd.Series(values), scored.weights)
            for known, values in zip(self._scores, scores.T, strict=True)
        ]
        explained = scored if sample is None else sample
        return _Part(tallies, of_scores, self._baseline.sums(explained) if len(scores) else None)

    def _scored(self, rows: Rows) -> tuple[Rows, Floats]:
        """Predict the rows that the model takes. It may refuse only what the background lacks."""
        try:
            return rows, self._predict(rows.frame)
        except Exception:  # Each library refuses a value with errors of its own.
            novel = [
                np.flatnonzero(known.is_novel(variable.values(rows.frame)))
                for variable, known in zip(self._variables, self._distributions, strict=True)
            ]
            if not any(map(len, novel)):
                raise
        is_taken = np.ones(len(rows.frame), bool)
        for variable, positions in zip(self._variables, novel, strict=True):
            suspects = rows.frame.iloc[positions]
            codes = columns.distinct(variable.values(suspects))[0]
            _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
            is_taken[positions] &= self._takes(variable, suspects.iloc[firsts])[which]
        scored = rows.take(np.flatnonzero(is_taken))
        return scored, self._output.predict(scored.frame)

    def _predict(self, frame: pd.DataFrame) -> Floats:
        """A model may give a probability for a value that has no explanation, such as log(0)."""
        scores = self._output.predict(frame)
        if self._replica:
            self._replica.encode(self._output.select(frame))
        return scores

    def _takes(self, variable: Variable, suspects: pd.DataFrame) -> Bools:
        """Try each row's value of one variable in a row of the background."""
        sound = self._background.frame.iloc[np.zeros(len(suspects), int)]
        trials = with_values(sound, dict(columns.select(suspects, variable.names).items()))
        is_taken = np.zeros(len(suspects), bool)
        batches: list[Ints] = [np.arange(len(suspects))]
        while 0 < len(batches) <= 2 * _MOST_REFUSED:
            for batch in batches:
                with suppress(Exception):
                    self._predict(trials.iloc[batch].reset_index(drop=True))
                    is_taken[batch] = True
            refused = [batch for batch in batches if len(batch) > 1 and not is_taken[batch[0]]]
            batches = [half for batch in refused for half in np.array_split(batch, 2)]
        return is_taken

    def lines(self, parts: list[_Part]) -> pd.DataFrame:
        """Merge the parts of a period into a line for each output and feature."""
        variables = _merged(self._distributions, [part.variables for part in parts])
        scores = _merged(self._scores, [part.scores for part in parts])
        n_rows, n_scored = (int(pairs[0][1].sums[ROWS].sum()) for pairs in (variables, scores))
        shape = (len(scores), self._n_features)
        shift, stderr, score_psi = np.full((3, *shape), np.nan)
        if n_scored:
            gap = self._baseline.gap([part.sums for part in parts if part.sums])
            assert gap.stderr is not None
            shift, stderr = gap.values[..., 0], gap.stderr[..., 0]
            score_psi = np.array([[known.psi(tally)] for known, tally in scores])
        texts = alerts.causes(variables)
        measures, cause = np.zeros((self._n_features, 3)), [""] * self._n_features
        for (feature, *_), (known, tally), text in zip(
            self._variables, variables, texts, strict=True
        ):
            measured = [known.psi(tally), *known.shares(tally)[-2:]]
            measures[feature] = np.maximum(measures[feature], measured)
            cause[feature] = cause[feature] or text
        psi, missing, unseen = measures.T
        table = {
            "psi": psi,
            "score_psi": score_psi,
            "missing": missing,
            "unseen": unseen,
            "shift": shift,
            "stderr": stderr,
            "alert": np.array(cause) != "",
            "cause": np.array(cause, dtype=object),
            "rows": n_rows,
            "scored": n_scored,
        }
        return pd.DataFrame({k: np.broadcast_to(v, shape).ravel() for k, v in table.items()})


def _merged(distributions: list[Distribution], parts: list[list[Tally]]) -> list[alerts.Pair]:
    by_variable = zip(distributions, *parts, strict=True)
    return [(distribution, Tally.merged(tallies)) for distribution, *tallies in by_variable]


def _slack(scores: Floats) -> float:
    low, high = np.quantile(scores, [0.1, 0.9])
    return float(_SCORE_ROUNDING * ((high - low) or np.ptp(scores) or abs(high)))
