"""The audit's section on which features make the gaps between groups, and which tell the groups."""

from typing import Any

import numpy as np
import pandas as pd

from shapframe import plot
from shapframe._types import Floats
from shapframe.analysis.bins import MISSING
from shapframe.auditing.groups import ComparedGroups, compared
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import (
    POINTS,
    Block,
    Finding,
    Section,
    amounts,
    in_points,
    points,
    score,
    with_margin,
)
from shapframe.inspection import metrics
from shapframe.inspection.gaps import gaps as gaps_between
from shapframe.inspection.proxies import proxies
from shapframe.reports.page import Exhibit, Table, picture, short_table
from shapframe.result.schema import ShapValues

_LEAST_ROWS = 200
"""So many of a group's rows are explained, or all that it has, however few the sample holds."""
_MOST_DETAILED = 3
_SHARED = ("algorithm", "scale", "output", "higher_is_worse", "groups", "tol", "budget", "seed")


def _sample(groups: ComparedGroups, chosen: list[int]) -> tuple[pd.DataFrame, pd.DataFrame, Floats]:
    """Draw rows of some groups. Return their features, memberships by position, and weights."""
    scope, grouping, weights = groups.scope, groups.grouping, groups.scope.scorer.weights
    drawn = []
    for members in (grouping.members[group] for group in chosen):
        # One sample serves all groups that share rows, since drawing from one would skew another.
        least = 0 if grouping.overlaps else min(_LEAST_ROWS, len(scope.positions))
        ordered = scope.shuffled[np.isin(scope.shuffled, members)]
        drawn.append(ordered[: max(np.isin(members, scope.positions).sum(), least, 1)])
    positions = np.unique(np.concatenate(drawn))
    shares = {group: grouping.weights_in(group)[positions] / weights[positions] for group in chosen}
    rows = scope.audited.rows.iloc[positions]
    return rows, pd.DataFrame(shares, rows.index), weights[positions]


def gaps(scope: Scope, given: ComparedGroups | None, cutoff: float | None) -> Section:
    groups, level = compared(given), scope.level
    names, origin = groups.names, groups.origin
    options = {name: getattr(scope.options, name) for name in (*_SHARED, "n_jobs")}
    options["progress"] = False
    rows, by, weights = _sample(groups, list(range(len(names))))
    by = by.set_axis(names, axis=1)
    phi = gaps_between(rows, scope.bound, by, names[origin], weights=weights, **options)
    phi = scope.with_unit(phi)
    result, means = ShapValues.of(phi), groups.mean_of(scope.predicted)
    differences = result.prediction - result.base
    leaders = (np.sign(differences)[:, None] * result.values).argmax(axis=1)
    # A gap counts by the part of it that is sure, so that a group of one row does not lead.
    doubts = metrics.Z * np.sqrt(np.nan_to_num(result.stderr**2, nan=np.inf).sum(axis=1))
    order = np.lexsort([-np.abs(differences), -np.maximum(np.abs(differences) - doubts, 0)])
    others = [int(group) for group in order if group != origin]
    widest = others[0]
    amount, unit = amounts(result, np.abs(differences).max())
    lines = []
    for i, (gap, leader) in enumerate(zip(differences, leaders, strict=True)):
        part = with_margin(amount, result.values[i, leader], metrics.Z * result.stderr[i, leader])
        cells = [amount(gap, True), result.features[leader], part] if gap else ["–"] * 3
        lines.append([names[i], f"{float(phi['n_rows'][i]):,.0f}", level(means[i]), *cells])
    head = ["Rows explained", "Mean prediction", f"Gap ({unit})", "Largest part", "Its size (95%)"]
    shown = in_points(phi)
    steps = picture(plot.waterfall, shown.isel(sample=[widest]))
    exhibits = [Exhibit(f"From “{names[origin]}” to “{names[widest]}”", steps)]
    if len(others) > 1:
        bars = picture(plot.gaps, shown.isel(sample=sorted(others)))
        exhibits.insert(0, Exhibit("The gaps by feature", bars))
    blocks: list[Block] = [
        f"Each group's mean score is compared with that of “{names[origin]}”, and the gap is split "
        "among the features. That tells what in the model makes the gap, and not whether it is "
        "justified.",
        Table([groups.heading, *head], lines),
        exhibits,
    ]
    gap, leader = differences[widest], leaders[widest]
    size = result.values[widest, leader]
    is_clear = abs(size) > metrics.Z * result.stderr[widest, leader]
    text = (
        f"By {groups.heading}, the mean prediction is {level(means[origin])} for “{names[origin]}” "
        f"and {level(means[widest])} for “{names[widest]}”, the group that differs most clearly. "
        f"{result.features[leader]} makes the largest part of that gap: {amount(size, True)} of "
        f"{amount(gap, True)} in the model's score ({unit})"
        f"{' in the explained rows' * scope.is_sampled}"
        f"{', which is within sampling error' * (not is_clear)}."
    )
    text = text if differences.any() else "Every group has the same mean score."
    findings = [Finding("Gaps", text)]
    if labelled := [group for group in others if names[group] != MISSING][:_MOST_DETAILED]:
        finding, of_proxies = _proxies(groups, labelled, options, cutoff)
        findings, blocks = findings + finding, blocks + of_proxies
    return Section("gaps", findings, blocks)


def _proxies(
    groups: ComparedGroups, detailed: list[int], options: dict[str, Any], cutoff: float | None
) -> tuple[list[Finding], list[Block]]:
    scope, names = groups.scope, groups.names
    cutoff = cutoff if scope.scorer.classifies else None
    if cutoff is not None:
        options = options | {"algorithm": "auto"}  # One for the score may not follow a cutoff.
    rows, by, weights = _sample(groups, [groups.origin, *detailed])
    table = proxies(rows, scope.bound, by, groups.origin, cutoff=cutoff, weights=weights, **options)
    amount, unit = amounts(scope.values, table["gap"].abs().max())
    gap = f"the gap in mean score ({unit})"
    if cutoff is not None:
        amount, unit, gap = points, POINTS, f"the gap in approval rates ({POINTS})"
    exhibits = []
    for group in detailed:
        lines = table[table["group"] == group]
        ordered = lines.iloc[np.argsort(-lines["gap"].abs().to_numpy(), kind="stable")]
        cells = [
            [name, score(auc), with_margin(amount, part, metrics.Z * stderr)]
            for name, auc, part, stderr in ordered[["auc", "gap", "stderr"]].itertuples(name=None)
        ]
        caption = f"“{names[group]}”: a gap of {amount(lines['gap'].sum(), True)} ({unit})"
        caption += " in the explained rows" * scope.is_sampled
        head = ["Feature", "Tells the group (AUC)", "Part of the gap (95%)"]
        exhibits.append(Exhibit(caption, table=short_table(head, cells)))
    text = (
        f"A proxy is a feature that tells a group from “{names[groups.origin]}”. Below, each "
        "feature's AUC for that, on rows held out, stands beside its part of "
        f"{gap}. An AUC near 0.5 or under it tells nothing. A feature that is large in both is "
        "where a search for another model would start."
    )
    if len(detailed) < len(names) - 1:
        text += " Only the named groups that differ most clearly are shown."
    first = table[table["group"] == detailed[0]]["gap"]
    leader = int(np.argmax(np.sign(first.sum()) * first.to_numpy()))
    sentences = []
    if cutoff is not None and first.any():
        rates = groups.mean_of(np.where(scope.policy(cutoff).declined(scope.predicted), 0.0, 1.0))
        sampled = f". In the explained rows the gap is {points(first.sum())}" * scope.is_sampled
        sentences.append(
            f"The approval rate of “{names[detailed[0]]}” differs from that of "
            f"“{names[groups.origin]}” by {points(rates[detailed[0]] - rates[groups.origin])} "
            f"{POINTS}{sampled}, of which {first.index[leader]} makes {points(first.iloc[leader])}."
        )
    if table["auc"].notna().any():
        best = int(np.nanargmax(table["auc"]))
        sentences.append(
            f"The strongest proxy is {table.index[best]}, which tells "
            f"“{names[table['group'].iloc[best]]}” from “{names[groups.origin]}” with an AUC of "
            f"{score(table['auc'].iloc[best])}."
        )
    return [Finding("Proxies", " ".join(sentences))] * bool(sentences), [text, exhibits]
