"""Every table of an audit, and why any is missing."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.auditing import statistics
from shapframe.auditing.denials import Denials, denials
from shapframe.auditing.subject import NotApplicableError, Subject
from shapframe.core import columns, links
from shapframe.core.arguments import aligned
from shapframe.core.fingerprints import row_digests
from shapframe.explainers.explainer import explain
from shapframe.inspection.cohorts import By, split
from shapframe.inspection.gaps import gaps
from shapframe.inspection.monotonicity import monotonicity
from shapframe.result.schema import Slice

BACKGROUND, AUDITED = "Background", "Audited rows"
_FEW_ROWS = 20
"""A class with fewer gets no means of its own."""
_TARGET = "(target)"
_CLEAR_TREND = 0.5
"""The least rank correlation of a feature with its contribution that counts as a direction."""

Part = TypeVar("Part")


class Performance(NamedTuple):
    scores: pd.DataFrame
    """A row for the audited rows and, if it holds the target, one for the background."""
    calibration: dict[str, pd.DataFrame]
    overlap: float
    """The share of audited rows whose feature values all recur in a background row."""


class Loss(NamedTuple):
    """Each feature's mean contribution to the loss, with its interval."""

    overall: pd.DataFrame
    by_outcome: dict[Hashable, pd.DataFrame]
    """Among the rows of each class. A leak that has become constant harms only one class: over all
    rows, a constant still beats a value drawn at random from the background."""


@dataclass(frozen=True, eq=False)
class Evidence:
    subject: Subject
    performance: Performance
    importance: pd.DataFrame
    monotonicity: pd.DataFrame | None
    loss: Loss | None
    gaps: xr.DataArray | None
    denials: Denials | None
    left_out: dict[str, str]


def gather(
    subject: Subject,
    df: pd.DataFrame,
    *,
    cutoff: float | None = None,
    higher_is_worse: bool = False,
    by: By = None,
    directions: Mapping[Any, int] | None = None,
) -> Evidence:
    left_out: dict[str, str] = {}

    def attempt(name: str, compute: Callable[..., Part], *arguments: Any) -> Part | None:
        try:
            return compute(subject, *arguments)
        except NotApplicableError as reason:
            left_out[name] = str(reason)
            return None

    if subject.background_truth is None or subject.background_truth.isna().all():
        left_out["Performance on the background"] = "The background does not hold the target."
    if len(subject.classes) > 2:
        whole = (
            "The loss covers"
            if subject.described.classes is None
            else "Accuracy, AUC and loss cover"
        )
        left_out["The other classes"] = (
            f"{whole} all {len(subject.classes)} classes. The other measurements are those of the "
            f"class {subject.positive_class}."
        )
    return Evidence(
        subject,
        _performance(subject),
        statistics.importance_stability(Slice.of(subject.phi), subject.seed),
        monotonicity=attempt("Monotonicity", _monotonicity, directions),
        gaps=attempt("Gaps between groups", _gaps, df, by),
        denials=attempt("Reasons for denial", denials, cutoff, higher_is_worse),
        loss=attempt("Features that raise the loss", _loss),
        left_out=left_out,
    )


def _performance(subject: Subject) -> Performance:
    samples = {AUDITED: (subject.rows, subject.truth)}
    if (past := subject.background_truth) is not None and (known := past.notna().to_numpy()).any():
        samples = {BACKGROUND: (subject.background[known], past[known])} | samples
    scores: dict[str, dict[Any, float]] = {}
    calibration = {}
    for name, (rows, truth) in samples.items():
        predicted, observed = subject.predict(rows), subject.outcomes(truth)
        calibration[name] = statistics.calibration(predicted, observed)
        metrics = subject.evaluate(rows, truth)
        scores[name] = {"rows": len(rows)} | statistics.calibration_summary(predicted, observed)
        scores[name].update(metrics.items())
    overlap = row_digests(subject.rows).isin(row_digests(subject.background)).mean()
    return Performance(pd.DataFrame(scores).T, calibration, float(overlap))


def _monotonicity(subject: Subject, directions: Mapping[Any, int] | None) -> pd.DataFrame:
    """The table of `monotonicity`, with whether the directions were `expected` or observed."""
    tested = dict(directions or _trends(subject))
    if not tested:
        raise NotApplicableError(
            "No directions were given, and no numeric feature has a clear trend to test."
        )
    names = ("output", "offset", "features", "n_jobs", "progress")
    shared = {name: value for name, value in subject.options.items() if name in names}
    rows = subject.rows.iloc[subject.sample]
    table = monotonicity(rows, subject.model, tested, scale="response", **shared)
    return table.assign(expected=bool(directions))


def _trends(subject: Subject) -> dict[Hashable, int]:
    """The direction of each numeric feature whose contribution clearly follows its value."""
    result, rows, trends = Slice.of(subject.phi), subject.rows.iloc[subject.sample], {}
    offsets = columns.name_list(subject.options.get("offset"))
    for name, members in subject.players.members.items():
        values = columns.select(rows, members).iloc[:, 0]
        if members == [name] and name not in offsets and columns.kind_of(values) == "number":
            pairs = pd.DataFrame({"x": columns.numbers(values), "phi": result.column(name)})
            correlation = pairs.corr("spearman").to_numpy()[0, 1]
            if abs(correlation) >= _CLEAR_TREND:
                trends[name] = int(np.sign(correlation))
    return trends


def _loss(subject: Subject) -> Loss:
    options: dict[str, Any] = subject.options | {
        "scale": "loss",
        "algorithm": "auto",
        "output": None if subject.classes else subject.options.get("output"),
    }
    if subject.classes and subject.described.link == links.STEP:
        raise NotApplicableError("The model gives no probabilities, and so has no log loss.")
    # A function's classes are read from the background's target, which is otherwise unused.
    labels = pd.Series(subject.classes or subject.truth.array)
    labels = labels.iloc[np.arange(len(subject.background)) % len(labels)]
    phi = explain(
        subject.rows.assign(**{_TARGET: subject.truth.array}).iloc[subject.sample],
        subject.model,
        background=subject.background.assign(**{_TARGET: labels.array}),
        weights=subject.weights,
        target=_TARGET,
        **options,
    )
    result, n_tables, by_outcome = Slice.of(phi), len(subject.classes) + 1, {}
    for code, label in enumerate(subject.classes):
        codes = columns.codes(subject.truth.iloc[subject.sample], subject.classes)
        if len(rows := np.flatnonzero(codes == code)) >= _FEW_ROWS:
            by_outcome[label] = statistics.mean_contributions(result.rows(rows), n_tables)
    return Loss(statistics.mean_contributions(result, n_tables), by_outcome)


def _gaps(subject: Subject, df: pd.DataFrame, by: By) -> xr.DataArray:
    """The result of `gaps`, with each group's mean prediction after the link as `response`."""
    if by is None:
        raise NotApplicableError("No groups were named (by=).")
    if isinstance(by, pd.Series):
        by = aligned(by, df.index, "by").iloc[subject.sample]
    options: dict[str, Any] = subject.options | {"features": subject.players.columns}
    df = df.iloc[subject.sample]
    result = gaps(df, subject.model, by, **options)
    if result.sizes["sample"] < 2:
        raise NotApplicableError("All the explained rows are in one group.")
    predicted = subject.predict(subject.rows.iloc[subject.sample])
    _, members = split(df, by, np.arange(len(df)))
    return result.assign_coords(response=("sample", [predicted[rows].mean() for rows in members]))
