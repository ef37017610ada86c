"""The audit's section on how each group fares: its scores, approvals and errors."""

from typing import Any

import numpy as np
import pandas as pd

from shapframe import plot
from shapframe._types import Floats
from shapframe.auditing.calibration import outcome_interval
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import (
    Block,
    Finding,
    NotApplicableError,
    Section,
    between,
    ratio,
    score_rows,
    series,
    share,
)
from shapframe.inspection.disparity import FOUR_FIFTHS, Decisions, cells_of
from shapframe.inspection.groups import Grouping, Membership
from shapframe.inspection.scoring import scores_by_group
from shapframe.plot.wording import level_names, number
from shapframe.reports.page import MAX_TABLE_ROWS, Exhibit, Table, picture

_RATIOS = "Impact ratios"


class ComparedGroups:
    """The groups of all the audited rows, and the one that the others are compared with."""

    def __init__(self, scope: Scope, by: Membership, baseline: object) -> None:
        self.scope, self.is_baseline_given = scope, baseline is not None
        self.grouping = Grouping.of(scope.frame, by, scope.scorer.weights)
        self.origin = self.grouping.baseline(baseline)
        self.names = level_names(self.grouping.labels.tolist())
        if len(set(self.names)) < len(self.names):  # Labels such as 1 and "1" read the same.
            self.names = [f"{name} ({i})" for i, name in enumerate(self.names, 1)]
        name = self.grouping.labels.name
        self.heading = "group" if name is None else str(name)

    def approvals(self, margins: Floats, level: float = 0.95) -> pd.DataFrame:
        """Return the table of `disparity`, given each row's margin over the cutoff."""
        scope = self.scope
        good = 1.0 * (scope.scorer.observed != scope.options.higher_is_worse)
        decisions = Decisions(self.grouping, cells_of(margins), scope.scorer.weights)
        return decisions.table(self.origin, good, level)

    def mean_of(self, values: Floats) -> list[float]:
        """Return each group's weighted mean of the rows' values."""
        pairs = zip(self.grouping.members, self.grouping.weights, strict=True)
        return [float(np.average(values[members], weights=weights)) for members, weights in pairs]


def compared(groups: ComparedGroups | None) -> ComparedGroups:
    """Return the groups, if there are any to compare."""
    if groups is None:
        raise NotApplicableError("No groups were named (by=).")
    if len(groups.grouping) < 2:
        raise NotApplicableError("All the audited rows are in one group.")
    return groups


def by_group(scope: Scope, given: ComparedGroups | None, cutoff: float | None) -> Section:
    groups, findings, blocks = compared(given), list[Finding](), list[Block]()
    if groups.grouping.overlaps:
        blocks.append(
            "Groups are given as probabilities, and a row counts in each group by that much. Gaps "
            "between such groups tend to be smaller than those between the true ones, and no "
            "interval covers that."
        )
    if cutoff is not None and scope.scorer.classifies:
        policy = scope.policy(cutoff)
        margins = policy.margin(policy.checked(scope.predicted))
        table = groups.approvals(margins)
        together = groups.approvals(margins, 1 - 0.05 / (len(table) - 1))
        findings = _findings(groups, together, table)
        blocks += _approvals(groups, table, cutoff)
    if groups.grouping.labels.name in scope.bound.inputs:
        text = f"{groups.heading} is itself one of the model's features."
        findings.append(Finding("Groups", text))
    scores = scores_by_group(scope.scorer, scope.predicted[:, None], groups.grouping)
    shown = scores.drop(columns=["accuracy", "log_loss"], errors="ignore")
    intervals = (
        outcome_interval(scope.scorer.observed[members], weights, scope.scorer.classifies)
        for members, weights in zip(groups.grouping.members, groups.grouping.weights, strict=True)
    )
    head, *rows = zip(
        [groups.heading, *groups.names],
        ["Rows", *map("{:,.0f}".format, scores["rows"])],
        *score_rows(shown),
        ["Mean prediction", *map(scope.level, groups.mean_of(scope.predicted))],
        ["Mean outcome", *map(scope.level, groups.mean_of(scope.scorer.observed))],
        ["95% interval", *(between(*ends, scope.level) for ends in intervals)],
        strict=True,
    )
    blocks += [
        "The model's scores within each group. A dash marks one that the group's rows do not "
        "define. A mean prediction outside the interval of the mean outcome suggests that the "
        "model is off for that group.",
        Table(list(head), [list(row) for row in rows]),
    ]
    return Section("groups", findings, blocks)


def _approvals(groups: ComparedGroups, table: pd.DataFrame, cutoff: float) -> list[Block]:
    scope, baseline = groups.scope, groups.names[groups.origin]
    lines = list(zip(groups.names, table.to_dict("records"), strict=True))

    def rate(line: dict[Any, float], name: str) -> str:
        value, low, high = (line[f"{name}_{part}"] for part in ("rate", "low", "high"))
        return "–" if np.isnan(value) else f"{share(value)} ({between(low, high, share)})"

    rates = [
        [
            name,
            f"{line['rows']:,.0f}",
            rate(line, "approval"),
            ratio(line["impact_ratio"]),
            "baseline" if position == groups.origin else between(line["low"], line["high"], ratio),
            "–" if np.isnan(line["smd"]) else number(line["smd"], False, signed=True, size=1),
        ]
        for position, (name, line) in enumerate(lines)
    ]
    errors = [
        [name, rate(line, "false_negative"), rate(line, "false_positive")] for name, line in lines
    ]
    lowest = np.argsort(table["impact_ratio"].to_numpy(), kind="stable")[:MAX_TABLE_ROWS]
    chart = picture(plot.disparity, table.iloc[np.union1d(lowest, [groups.origin])])
    head = [groups.heading, "Rows", "Approved (95%)", "Impact ratio", "95% interval", "SMD"]
    of_errors = [groups.heading, "Good rows declined (95%)", "Bad rows approved (95%)"]
    return [
        f"{scope.rule(cutoff)}. A group's impact ratio is its approval rate over that of "
        f"“{baseline}”{', the largest group' * (not groups.is_baseline_given)}. It is flagged if "
        "it is under four fifths and chance does not explain the shortfall, at 95% for all groups "
        "together. That is a rule of thumb, and no legal test. The standardised mean difference "
        "(SMD) is the gap in mean prediction in standard deviations, and is negative for a group "
        "that is further from approval.",
        Table(head, rates),
        [
            Exhibit("Impact ratios", chart),
            Exhibit("Error rates", table=Table(of_errors, errors)),
        ],
    ]


def _findings(groups: ComparedGroups, together: pd.DataFrame, table: pd.DataFrame) -> list[Finding]:
    """Judge the ratios. The intervals of `together` hold for all groups at once."""
    ratios, baseline = table["impact_ratio"].to_numpy(), groups.names[groups.origin]
    order = [i for i in np.argsort(ratios, kind="stable") if i != groups.origin]
    of_baseline = share(table["approval_rate"].iloc[groups.origin])

    def listed(positions: list[Any]) -> str:
        lines = zip(positions, table.iloc[positions].to_dict("records"), strict=True)
        return series(
            f"{ratio(line['impact_ratio'])} for “{groups.names[i]}” (95% interval "
            f"{between(line['low'], line['high'], ratio)}; {share(line['approval_rate'])} of "
            f"{line['rows']:,.0f} approved)"
            for i, line in lines
        )

    if np.isnan(ratios[order]).all():
        return [Finding(_RATIOS, "No row of any group is approved, so they are undefined.")]
    opening = f"By {groups.heading}, against the {of_baseline} of “{baseline}” who are approved,"
    short = [i for i in order if ratios[i] < FOUR_FIFTHS]
    clear = [i for i in short if together["high"].iloc[i] < 1]
    findings = []
    if clear:
        text = f"{opening} the impact ratio is under four fifths: {listed(clear)}."
        findings.append(Finding(_RATIOS, text, True))
    if unclear := [i for i in short if i not in clear]:
        text = f"{opening} the impact ratio is {listed(unclear)}. That is under four fifths, but "
        findings.append(Finding(_RATIOS, f"{text}the rows are too few to rule out chance.", False))
    if not short:
        text = f"{opening} the lowest impact ratio is {listed(order[:1])}."
        findings.append(Finding(_RATIOS, text, False))
    ahead = [i for i in order if ratios[i] > 1 / FOUR_FIFTHS and together["low"].iloc[i] > 1]
    if ahead:
        text = (
            f"The baseline “{baseline}” is itself approved under four fifths as often as another "
            f"group. The impact ratio is {listed(ahead[::-1])}."
        )
        findings.append(Finding(_RATIOS, text, not groups.is_baseline_given))
    return findings + _of_errors(groups, together)


def _of_errors(groups: ComparedGroups, together: pd.DataFrame) -> list[Finding]:
    """Name the groups whose good rows are clearly declined more often than the baseline's."""
    rates, origin = together["false_negative_rate"].to_numpy(), groups.origin
    is_worse = together["false_negative_low"] > together["false_negative_high"].iloc[origin]
    if not is_worse.any():
        return []
    names = series(f"{share(rates[i])} in “{groups.names[i]}”" for i in np.flatnonzero(is_worse))
    text = (
        f"Of the rows with a good outcome, {names} are declined, which is clearly more than the "
        f"{share(rates[origin])} in “{groups.names[origin]}”."
    )
    return [Finding("Error rates", text)]
