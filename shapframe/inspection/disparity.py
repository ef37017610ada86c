"""Whom a cutoff approves, group by group."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.binding import BoundModel, partitions
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights, row_weights
from shapframe.games.options import Options
from shapframe.inspection import metrics
from shapframe.inspection.curves import require_rows
from shapframe.inspection.grouped_rows import concatenated, require_groupable
from shapframe.inspection.groups import Grouping, Membership, by_columns, with_columns_for
from shapframe.inspection.policy import Policy
from shapframe.inspection.scorer import Scorer, bind_for_scoring, named_columns
from shapframe.models.offsets import Offset
from shapframe.runtime.progress import Progress, progress_bar

FOUR_FIFTHS = 0.8
"""By a rule of thumb, an impact ratio below it is worth a look."""


@takes_any_frame
def disparity(
    df: pd.DataFrame,
    model: object,
    by: Membership,
    cutoff: float,
    baseline: Hashable = None,
    *,
    target: NameOrSeries = None,
    weights: Weights = None,
    higher_is_worse: bool = False,
    output: Hashable = None,
    offset: Offset = None,
    features: Sequence[Hashable] | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Compare each group's approval rate with a baseline group's, and its errors too.

    Parameters
    ----------
    df
        The applicants of all groups, approved or not. A Dask or Spark DataFrame is summarised, and
        its `target` and `weights` must be its columns.
    model
        A fitted classifier, or a function of a DataFrame that returns a probability.
    by
        Each row's group, as in `gaps`. Or its probability of being in each group, as BISG gives:
        a list of columns, or a frame on the rows' index. A row then counts in each by that much.
    cutoff, higher_is_worse
        As in `denial_reasons`. An applicant exactly at the cutoff is approved.
    baseline
        The label of the group that the others are compared with. By default, the largest.
    target
        The true outcomes, which add the error rates. Those leave out rows where it is missing.
    weights
        How much each row counts: a column's name, a Series or an array. Intervals take them as
        sampling weights, so that each row is one observation.
    output, offset, features, progress
        See `explain`.

    Returns
    -------
    pandas.DataFrame
        For each group, its `rows`; its `approval_rate`; the `impact_ratio` of that to the
        baseline's, with a 95% interval from `low` to `high`; and `smd`, the standardised mean
        difference of the probabilities, which is negative where the group is further from approval.
        A target adds the `false_positive_rate`, the share of bad outcomes that are approved, and
        the `false_negative_rate`, the share of good ones that are declined. Each rate has its
        interval, as in `approval_low` and `approval_high`.

    See Also
    --------
    gaps : With `cutoff=`, each feature's part of the gap in approval rates.
    evaluate : With `by=`, how well the model scores in each group.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"area": ["east"] * 60 + ["west"] * 40, "income": range(100, 0, -1)})
    >>> table = sf.disparity(df, lambda rows: rows.income / 100, "area", cutoff=0.21)
    >>> table[["rows", "approval_rate", "impact_ratio", "low", "high"]].round(2).values.tolist()
    [[60.0, 1.0, 1.0, 1.0, 1.0], [40.0, 0.5, 0.5, 0.34, 0.67]]
    """
    if by is None:
        raise ValueError("by= must say which group each row is in, as a column's name does.")
    require_groupable(df, weights)
    options = Options(
        scale="response",
        higher_is_worse=higher_is_worse,
        output=output,
        offset=offset,
        features=features,
    )
    df, by = with_columns_for(df, by)
    outcomes = [] if target is None else [target]
    with progress_bar(None, "Predicting", progress):
        bound = bind_for_scoring(model, df, options, outcomes, weights, by)
        policy = Policy.of(bound, cutoff, higher_is_worse)
        if columns.is_partitioned(df):
            names = named_columns(df, outcomes, weights, by)
            summarise = partial(_of_partition, bound, policy, names, bool(by_columns(df, by)))
            df, cells = partitions.summary(df, summarise, _joined, bound.schema, names)
        else:
            cells = _cells(bound, policy, df)
        require_rows(df)
        given = row_weights(df, weights, "frame")
        decisions = Decisions.of(df, by, given, cells)
        if not decisions.groups.is_labelled.any():
            raise ValueError("by= is missing in every row, so there are no groups to compare.")
        good = None if target is None else _good(bound, policy, df, target)
        return decisions.table(decisions.groups.baseline(baseline), good)


def baseline_of(table: pd.DataFrame) -> "pd.Index[Any]":
    """Find the baseline's label, if the table still has its line. Only its ratio is certain."""
    return table.index[((table["low"] == 1) & (table["high"] == 1)).to_numpy()][:1]


def _cells(bound: BoundModel, policy: Policy, rows: pd.DataFrame) -> pd.DataFrame:
    """Return a cell for each row."""
    return cells_of(policy.margin(policy.checked(bound.predict(rows)[:, 0])))


def cells_of(margins: Floats) -> pd.DataFrame:
    """Return the cells of single rows. A cell has a count of rows, and their margins' moments."""
    moments = {"mean": margins, "square": margins**2}
    return pd.DataFrame({"approved": margins >= 0, "count": 1, **moments})


def _of_partition(
    bound: BoundModel, policy: Policy, names: list[Hashable], merges: bool, rows: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return some rows' named columns and their cells. Rows alike in all but margin share one."""
    keys, cells = columns.select(rows, names), _cells(bound, policy, rows)
    if not merges:  # The groups are in the index.
        return keys, cells
    codes = [columns.distinct(values)[0] for _, values in keys.items()]
    alike = cells.groupby([cells["approved"].to_numpy(), *codes], sort=False)
    merged = alike.agg({"approved": "first", "count": "sum", "mean": "mean", "square": "mean"})
    return keys.iloc[alike.head(1).index], merged


def _joined(parts: list[tuple[pd.DataFrame, pd.DataFrame]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    keys, cells = zip(*parts, strict=True)
    return concatenated(list(keys)), concatenated(list(cells))


def _good(bound: BoundModel, policy: Policy, df: pd.DataFrame, target: NameOrSeries) -> Floats:
    """Return 1 for a good outcome, 0 for a bad one, and NaN where it is not known."""
    truth = column_or_series(df, target, "target")
    good, known = np.full(len(df), np.nan), np.flatnonzero(truth.notna())
    if len(known):
        scorer = Scorer(bound, df.iloc[known], truth.iloc[known], None)
        if not scorer.classifies:
            raise ValueError(
                f"Error rates need a target of two outcomes, and a model of their probability. "
                f"{truth.name!r} has {truth.nunique():,} values for this {bound.model.kind}."
            )
        good[known] = scorer.observed != policy.higher_is_worse
    return good


@dataclass(frozen=True, eq=False)
class Decisions:
    """The decisions on some groups of rows, from which their rates and ratios follow."""

    groups: Grouping
    """Its rows are the cells, and its weights are those of a cell's rows together."""
    cells: pd.DataFrame
    weights: Floats
    """The weight of one row of each cell."""

    @classmethod
    def of(
        cls, df: pd.DataFrame, by: Membership, weights: Floats, cells: pd.DataFrame
    ) -> "Decisions":
        """Group the cells. `df` has a row for each, and `weights` are those of single rows."""
        weights = weights / weights.max()
        return cls(Grouping.of(df, by, weights * cells["count"].to_numpy()), cells, weights)

    @cached_property
    def _approved(self) -> Bools:
        return self.cells["approved"].to_numpy()

    @cached_property
    def _counts(self) -> Floats:
        return self.cells["count"].to_numpy(float)

    def table(self, origin: int, good: Floats | None = None, level: float = 0.95) -> pd.DataFrame:
        """Return the table of `disparity`, against the group at the position `origin`."""
        every = np.ones(len(self.cells), dtype=bool)
        reference, lines = self._rate(origin, self._approved, every, level), []
        for group, members in enumerate(self.groups.members):
            rate = self._rate(group, self._approved, every, level)
            ratio = (1.0, 1.0, 1.0)
            if group != origin:
                ratio = metrics.ratio_interval(rate, reference, self._correlation(group, origin))
            n_rows = (self.groups.weights[group] / self.weights[members]).sum()
            line: dict[str, float] = {"rows": n_rows, "approval_rate": rate.value}
            line |= dict(zip(("impact_ratio", "low", "high"), ratio, strict=True))
            line["smd"] = self._standardised_difference(group, origin)
            rates = {"approval": rate}
            if good is not None:
                rates["false_positive"] = self._rate(group, self._approved, good == 0, level)
                rates["false_negative"] = self._rate(group, ~self._approved, good == 1, level)
            for name, (value, _, low, high) in rates.items():
                line |= {f"{name}_rate": value, f"{name}_low": low, f"{name}_high": high}
            lines.append(line)
        table = pd.DataFrame(lines, self.groups.labels)
        if self.groups.sizes.dtype.kind == "i":
            table["rows"] = table["rows"].round().astype(np.int64)
        return table

    def _rate(self, group: int, hits: Bools, among: Bools, level: float) -> metrics.Estimate:
        members = self.groups.members[group]
        kept = members[among[members]]
        weights = self.groups.weights[group][among[members]] / self._counts[kept]
        return metrics.rate_interval(hits[kept], weights, self._counts[kept], level)

    def _correlation(self, *pair: int) -> float:
        """Return that of two approval rates' errors, which is 0 unless the groups share rows."""
        if not self.groups.overlaps:
            return 0.0
        first, second = (
            weights * (self._approved - np.average(self._approved, weights=weights))
            for weights in map(self.groups.weights_in, pair)
        )
        spread = np.sqrt((first**2 / self._counts).sum() * (second**2 / self._counts).sum())
        return float((first * second / self._counts).sum() / spread) if spread else 0.0

    def _standardised_difference(self, group: int, origin: int) -> float:
        """Return Cohen's d of the margins, with the two groups' variances pooled by weight."""
        moments, totals = [], []
        for side in (group, origin):
            weights, cells = self.groups.weights[side], self.cells.iloc[self.groups.members[side]]
            moments.append(np.average(cells[["mean", "square"]], axis=0, weights=weights))
            totals.append(weights.sum())
        means, squares = np.transpose(moments)
        variance, gap = np.average(squares - means**2, weights=totals), means[0] - means[1]
        if variance > 1e-14 * squares.max():
            return float(gap / np.sqrt(variance))
        return 0.0 if abs(gap) <= 1e-12 * abs(means[1]) else np.nan
