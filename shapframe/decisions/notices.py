"""Prepared denial reasons: a policy, an explainer and a ranking."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding.solving import Setup
from shapframe.core import columns
from shapframe.core.players import Groups
from shapframe.decisions.policy import Policy
from shapframe.decisions.ranking import Names, Ranking
from shapframe.decisions.reasons import as_table, ranked
from shapframe.decisions.records import MOST_RECORDS, RecordReasons
from shapframe.decisions.stability import Bootstrap
from shapframe.decisions.wording import Phrase
from shapframe.result import schema

Records = Mapping[Any, Any] | Sequence[Mapping[Any, Any]]


class Settings(NamedTuple):
    """The arguments of `denial_reasons` that the explainer does not hold."""

    cutoff: float
    higher_is_worse: bool
    top: int | None
    codes: Groups | None
    exclude: Names
    protected: Names
    wording: Mapping[Any, Phrase] | None
    missing: str | Mapping[Any, str]
    resamples: int
    reference: str


class Notices:
    def __init__(self, setup: Setup, policy: Policy, settings: Settings) -> None:
        self.setup, self.policy, self.settings = setup, policy, settings
        ((self.method, self.solver),) = setup.solvers.items()
        self.ranking = Ranking.of(
            setup.players.members,
            settings.codes,
            settings.exclude,
            settings.protected,
            settings.wording,
            settings.missing,
            settings.higher_is_worse,
            settings.top,
        )
        self.bootstrap = None
        if settings.resamples and self.solver.problem.options.method == "interventional":
            self.bootstrap = Bootstrap(self.solver, self.ranking, settings.resamples)
        self.shortcut = None
        if self.bootstrap is None:
            self.shortcut = RecordReasons.where_possible(self.solver, policy, self.ranking)

    def __call__(self, applicants: pd.DataFrame | Records) -> pd.DataFrame:
        records = [applicants] if isinstance(applicants, Mapping) else applicants
        few = isinstance(records, list) and 0 < len(records) <= MOST_RECORDS
        if self.shortcut and few and all(isinstance(record, Mapping) for record in records):
            return self._of_records(self.shortcut, list(records))
        frame, progress = self.setup.frame_of(applicants), self.solver.problem.options.progress
        probability = self.policy.probability(self.setup.validators[0].completed(frame))
        declined = np.flatnonzero(self.policy.room(probability) < 0)
        # In the frame's own order of columns, which is checked.
        rows = frame.iloc[declined, frame.columns.isin(self.setup.columns)]
        result = schema.Slice.of(self.setup.explain(rows, progress))
        lines, table = ranked(result, self.ranking)
        if self.bootstrap:
            rows = columns.select(self.setup.validators[0].completed(rows), self.setup.columns)
            table["stability"] = self.bootstrap(rows, result.values, lines, progress)
        return as_table(table | self.of_applicants(declined[lines.row], probability))

    def of_applicants(self, row: Ints, probability: Floats) -> dict[str, Any]:
        """The table's last columns, for lines of the applicants at these positions."""
        return {
            "row": row,
            "probability": probability[row],
            "reference": self.settings.reference,
            "reference_rows": len(self.solver.problem.background),
        }

    def _of_records(self, shortcut: RecordReasons, records: Sequence[Any]) -> pd.DataFrame:
        lines, table, probability = shortcut(records)
        table = {"sample": lines.row, **table, "method": self.method}
        return as_table(
            table
            | {"row": lines.row, "omitted": lines.omitted}
            | self.of_applicants(lines.row, probability)
        )
