"""The audit's section on monotonicity: whether a prediction ever moves the wrong way."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import (
    POINTS,
    Finding,
    NotApplicableError,
    Section,
    series,
    share,
)
from shapframe.core import columns
from shapframe.core.kinds import Domain
from shapframe.inspection.monotonicity import monotonicity as monotonicity_table
from shapframe.inspection.monotonicity import unordered_codes
from shapframe.models.offsets import offset_columns
from shapframe.plot.wording import level_names, number, row_name
from shapframe.reports.page import Table

_CLEAR_TREND = 0.5
"""The least rank correlation of a feature with its contribution that counts as a direction."""


def monotonicity(scope: Scope, directions: dict[Hashable, int] | None) -> Section:
    tested, (explained, _, weights) = directions or _trends(scope), scope.explained
    if not tested:
        raise NotApplicableError(
            "No directions were given, and no numeric feature has a clear trend to test."
        )
    table = monotonicity_table(
        explained,
        scope.bound,
        tested,
        scale="response",
        output=scope.options.output,
        weights=weights,
        n_jobs=scope.options.n_jobs,
        progress=scope.options.progress,
    )
    table = table.sort_values(["worst_step", "violations"], ascending=False, kind="stable")
    size, unit = table["worst_step"].max(), f" ({POINTS})" * scope.scorer.classifies
    factor = 100 if scope.scorer.classifies else 1
    steps = [number(factor * step, False, size=factor * size) for step in table["worst_step"]]
    rows = [
        [
            name,
            "rises" if row["direction"] > 0 else "falls",
            step if row["violations"] else "–",
            share(row["violations"]),
            _step(row) if row["violations"] else "–",
            "exact" if row["exact"] else "on a grid",
        ]
        for name, step, row in zip(table.index, steps, table.to_dict("records"), strict=True)
    ]
    predicted = f"probability of {scope.outcome}" if scope.scorer.classifies else "prediction"
    text = (
        "In each row one feature is raised through its range while the others stay. The row is a "
        f"violation if its {predicted} ever steps the wrong way, by however little. The largest "
        "steps come first. An exact search tries both sides of every split of the trees. "
    )
    for name, values in columns.select(explained, list(tested)).items():
        if len(codes := unordered_codes(Domain.of(values))):
            listed = series(f"{code:.0f}" for code in codes)
            text += f"In {name}, {listed} is taken as a special code, and is not tried. "
    head = ["Expected" if directions else "Trend", f"Worst step{unit}", "Violations", "Where"]
    table_of_steps = Table(["Feature", *head, "Search"], rows)

    direction = "the expected direction" if directions else "its overall trend"
    broken = table["violations"][table["violations"] > 0]
    verdict = f"The prediction never moved against {direction} in {series(table.index)}."
    if len(broken):
        names = series(f"{name} ({share(part)} of rows)" for name, part in broken.items())
        verdict = (
            f"As one feature rises, the prediction sometimes moves against {direction}: {names}. "
            f"The worst step is {steps[0]}{f' {POINTS}' * scope.scorer.classifies}, in "
            f"{table.index[0]}."
        )
    if directions:
        finding = Finding("Monotonicity", verdict, len(broken) > 0)
        return Section("monotonicity", [finding], [text, table_of_steps])
    text += (
        "No directions were given, so numeric features are tested against their own trends, and a "
        "break is no finding."
    )
    return Section("monotonicity", [], [text, verdict, table_of_steps])


def _trends(scope: Scope) -> dict[Hashable, int]:
    """Find the direction of each numeric feature whose contribution clearly follows its value."""
    trends, offsets = {}, offset_columns(scope.options.offset)
    for name, members in scope.bound.players.members.items():
        values = columns.select(scope.explained.rows, members).iloc[:, 0]
        if members == [name] and name not in offsets and columns.kind_of(values) == "number":
            pairs = pd.DataFrame({"x": columns.numbers(values), "phi": scope.values.column(name)})
            domain = Domain.of(values)
            pairs = pairs[~pairs["x"].isin(unordered_codes(domain))]
            if domain.kind == "sparse":  # The many rows at one value would drown the others.
                pairs = pairs.groupby("x", as_index=False).mean()
            correlation = pairs.corr("spearman").to_numpy()[0, 1]
            if abs(correlation) >= _CLEAR_TREND:
                trends[name] = int(np.sign(correlation))
    return trends


def _step(violation: dict[Hashable, Any]) -> str:
    start, end = level_names([violation["from_value"], violation["to_value"]])
    return f"row {row_name(violation['row'])}, from {start} to {end}"
