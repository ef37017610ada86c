"""From applicants to their probabilities, and to the contributions of those who are declined.

Frames and records pass the same schema. After it, a loaded tree model explains records without a
frame or a result in between, since building those takes five times as long as one applicant does.
"""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import PreparedExplainer
from shapframe.binding.input_schema import InputSchema
from shapframe.core import columns
from shapframe.core.records import Records
from shapframe.decisions.policy import Policy
from shapframe.decisions.ranking import Contributions
from shapframe.decisions.reasons import contributions_of
from shapframe.decisions.wording import Cells
from shapframe.result.features import DURATION, NUMBER, number_kind
from shapframe.result.schema import ShapValues
from shapframe.runtime.progress import silent
from shapframe.solvers.tree import TreeSolver


class Assessment(NamedTuple):
    probability: Floats
    """Of every applicant."""
    declined: Ints
    """The positions of those who are declined."""
    contributions: Contributions
    """Of those who are declined."""
    rows: pd.DataFrame | None
    """Their features, if a frame was made."""


class Assessor:
    """Decides on applicants, and explains the declined. `needs_frame` asks for their `rows`."""

    def __init__(
        self, explainer: PreparedExplainer, schema: InputSchema, policy: Policy, needs_frame: bool
    ) -> None:
        self.explainer, self.schema, self.policy = explainer, schema, policy
        ((self.method, self.solver),) = explainer.solvers.items()
        background = self.solver.problem.background
        kinds = {name: _kind(values) for name, values in background.items()}
        self.dtypes = {name: float if kind == NUMBER else object for name, kind in kinds.items()}
        # Only a loaded model has no library's prediction that a guard would have to call.
        self.takes_records = (
            policy.output.model.is_replica
            and not needs_frame
            and len(background) > 0
            and not {"time", DURATION} & set(kinds.values())
        )

    def __call__(self, applicants: Records) -> Assessment:
        are_records = isinstance(applicants, Mapping | list | tuple) and len(applicants) > 0
        if self.takes_records and are_records and isinstance(self.solver, TreeSolver):
            return self._of_records(self.solver, applicants)
        rows = self.schema.frame(applicants)
        probability = self.policy.probability(rows)
        declined = np.flatnonzero(self.policy.declined(probability))
        rows = rows.iloc[declined]
        phi = self.explainer.solve(rows, self.solver.problem.options.progress)
        return Assessment(probability, declined, contributions_of(ShapValues.of(phi)), rows)

    def _of_records(self, solver: TreeSolver, applicants: Any) -> Assessment:
        records, output = self.schema.records(applicants), self.policy.output
        explained: Any = solver.problem.replica
        deciding: Any = output.model.replica
        attribution = solver.of_matrix(explained.encode.of_records(records), silent)
        if deciding is explained and deciding.expression.n_outputs == 1 and not output.mirrored[0]:
            margins = attribution.prediction.T
        else:
            margins = deciding.expression.predict(deciding.encode.of_records(records), 1)
        probability = self.policy.checked(output.of_margins(margins)[:, 0])
        declined = np.flatnonzero(self.policy.declined(probability))
        values = attribution.values[0].T[declined]
        fields = partial(self._fields, [records[i] for i in declined.tolist()])
        contributions = Contributions(values, np.zeros(values.shape), fields, declined, self.method)
        return Assessment(probability, declined, contributions, None)

    def _fields(self, records: list[Any], feature: Hashable, rows: Ints) -> dict[Hashable, Cells]:
        """A feature's columns in some of the records, as a result would give them back."""
        fields = {}
        for name in self.explainer.players.members[feature]:
            cells = (records[i][name] for i in rows.tolist())
            filled = (np.nan if cell is None else cell for cell in cells)
            fields[name] = np.fromiter(filled, self.dtypes[name])
        return fields


def _kind(values: "pd.Series[Any]") -> str:
    kind = columns.kind_of(values)
    return number_kind(values) if kind == "number" else kind
