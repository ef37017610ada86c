"""A loaded model's reasons for a few records, without a frame or a result in between.

Building those takes several times as long as explaining one applicant. The table is the same.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.core import columns
from shapframe.decisions.policy import Policy
from shapframe.decisions.ranking import Lines, Ranking
from shapframe.result.dtypes import BOOLEAN, DURATION, number_kind
from shapframe.result.text import group_text
from shapframe.solvers import Solver
from shapframe.solvers.tree import TreeSolver

MOST_RECORDS = 16


class RecordReasons:
    def __init__(self, solver: TreeSolver, policy: Policy, ranking: Ranking) -> None:
        self.solver, self.policy, self.ranking = solver, policy, ranking
        problem = solver.problem
        self.encode: Any = problem.replica.encode
        self.decider = policy.model_output.model.replica
        self.types = {name: _type_of(values) for name, values in problem.background.items()}
        members = problem.players.members
        self.columns = {
            reason: [name for player in players for name in members[player]]
            for reason, players in ranking.reasons.members.items()
        }

    @classmethod
    def where_possible(
        cls, solver: Solver, policy: Policy, ranking: Ranking
    ) -> "RecordReasons | None":
        """For loaded trees whose columns hold numbers, booleans and text."""
        problem, output = solver.problem, policy.model_output
        if not (
            isinstance(solver, TreeSolver) and output.model.is_replica and len(problem.background)
        ):
            return None
        plain = all(_type_of(values) for _, values in problem.background.items())
        complete = set(problem.players.columns) == set(output.inputs) and not output.model.optional
        return cls(solver, policy, ranking) if plain and complete else None

    def __call__(self, records: Sequence[Mapping[Any, Any]]) -> tuple[Lines, dict[str, Any], Any]:
        """The lines, whose `row` counts all the records, their columns, and the probabilities."""
        output, matrix = self.policy.model_output, self.encode.of_records(records)
        values, margins = self.solver.engine(matrix)
        decider: Any = self.decider
        if decider is not self.solver.problem.replica or decider.expression.n_outputs > 1:
            margins = decider.expression.predict(decider.encode.of_records(records), 1).T
        probability = self.policy.checked(output.of_margins(margins.T)[:, 0])
        declined = np.flatnonzero(self.policy.room(probability) < 0)
        by_feature = values[0].T[declined]
        if self.solver.problem.model_output.mirrored[0]:
            by_feature = 0.0 - by_feature
        contributions = self.ranking.summed(by_feature)
        lines = self.ranking.lines(contributions)

        def worded(reason: Hashable, rows: Ints) -> tuple[Any, Any]:
            cited = [self._value(reason, records[i]) for i in declined[rows].tolist()]
            numbers = [float(value) if isinstance(value, bool) else value for value in cited]
            return numbers, [self.ranking.wording.sentence(reason, value) for value in cited]

        table = self.ranking.columns(lines, contributions, np.zeros(contributions.shape), worded)
        return lines._replace(row=declined[lines.row]), table, probability

    def _value(self, reason: Hashable, record: Mapping[Any, Any]) -> Any:
        """As a result would give it back."""
        names = self.columns[reason]
        values = [np.nan if pd.isna(record[n]) else self.types[n](record[n]) for n in names]  # type: ignore[misc]
        if len(names) == 1:
            return values[0]
        return group_text(reason, dict(zip(map(str, names), values, strict=True)))


def _type_of(values: "pd.Series[Any]") -> type | None:
    if columns.kind_of(values) == "number":
        return {BOOLEAN: bool, DURATION: None}.get(number_kind(values), float)
    return str if all(isinstance(label, str) for label in values.dropna().unique()) else None
