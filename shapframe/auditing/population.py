"""The audit's section on drift: how the audited rows differ from the background."""

import numpy as np
import pandas as pd

from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import (
    Block,
    Finding,
    Section,
    amounts,
    score,
    series,
    share,
    with_margin,
)
from shapframe.core.weights import effective_size
from shapframe.inspection import metrics
from shapframe.inspection.drift import Monitor
from shapframe.inspection.grouped_rows import Rows
from shapframe.reports.page import short_table
from shapframe.result.coordinates import label_index

_PSI = 0.1
"""By a rule of thumb, a smaller change in a distribution does not matter."""
_NOISE = 36
"""Four times the mean PSI of calm deciles, in units of the sum of the two sizes' reciprocals."""
_GRADUAL = ("distribution", "missing values")
"""The causes of an alert that are a matter of degree."""


def drift_table(scope: Scope) -> pd.DataFrame:
    """Return the table of `drift`. Only `shift` and `stderr` are those of the explained rows."""
    every = scope.audited.take(np.flatnonzero(scope.audited.weights))
    scale = every.weights.max()
    rows, explained = (Rows(part.rows, part.weights / scale) for part in (every, scope.explained))
    monitor = Monitor(scope.bound)
    table = monitor.lines([monitor.summary(rows, explained)])
    return table.set_axis(label_index(scope.bound.players.names))


def drift(scope: Scope) -> Section:
    table = drift_table(scope).sort_values(["alert", "psi"], ascending=False, kind="stable")
    sizes = [effective_size(weights) for weights in (scope.audited.weights, scope.bound.weights)]
    limit = max(_PSI, _NOISE * sum(1 / size for size in sizes))
    score_psi, move = table["score_psi"].iloc[0], table["shift"].sum()
    is_large = (table["psi"] >= limit) | ~table["cause"].isin(_GRADUAL) | (score_psi >= limit)
    amount, unit = amounts(scope.values, max(table["shift"].abs().max(), abs(move)))
    rows = [
        [
            name,
            score(line["psi"]),
            share(line["missing"]),
            share(line["unseen"]),
            with_margin(amount, line["shift"], metrics.Z * line["stderr"]),
            line["cause"] or "–",
        ]
        for name, line in zip(table.index, table.to_dict("records"), strict=True)
    ]
    summary = (
        f"The score's PSI is {score(score_psi)}, and its mean has moved by "
        f"{amount(move, True)} ({unit}){' in the explained rows' * scope.is_sampled}."
    )
    blocks: list[Block] = [
        "The population stability index (PSI) compares the audited rows with the background, over "
        "the background's deciles or levels. An alert is a change that chance does not explain. "
        f"It is flagged if the PSI of the feature or of the score is {limit:.2g} or more"
        f"{', which allows for the small tables' * (limit > _PSI)}, or if a feature has stopped "
        "varying or has new labels. Missing and unseen are the shares of audited rows with no "
        "value, or with a label that the background lacks. Each shift is a feature's part of the "
        "mean score's move.",
        summary,
        short_table(["Feature", "PSI", "Missing", "Unseen", f"Shift ({unit}, 95%)", "Alert"], rows),
    ]

    def listed(lines: pd.DataFrame) -> str:
        return series(
            f"{name} (PSI {score(psi)}{f', {cause}' * (cause != 'distribution')})"
            for name, psi, cause in lines[["psi", "cause"]].itertuples(name=None)
        )

    drifted = table[table["alert"] & is_large]
    text = "No feature has changed since the background by more than chance."
    if len(drifted):
        text = f"The rows have drifted from the background in {listed(drifted)}."
    elif table["alert"].any():
        text = f"The rows differ a little from the background in {listed(table[table['alert']])}."
    return Section("drift", [Finding("Drift", f"{text} {summary}", bool(len(drifted)))], blocks)
