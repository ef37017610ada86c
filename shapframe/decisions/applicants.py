"""From applicants to their table of reasons, once everything is prepared.

Frames and records pass the same schema. After it, a loaded model explains records without a
frame or a result in between, since building those takes five times as long as one applicant does.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import BoundModel, PreparedExplainer
from shapframe.binding.input_schema import InputSchema
from shapframe.binding.prepared import warn_of_budget
from shapframe.core import columns
from shapframe.core.files.locations import Location, StorageOptions
from shapframe.core.kinds import FEW_ROWS
from shapframe.core.records import Records
from shapframe.decisions.extents import Extents
from shapframe.decisions.ranking import Contributions, Ranking, as_table
from shapframe.decisions.reasons import contributions_of
from shapframe.decisions.stability import Bootstrap
from shapframe.decisions.wording import Cells
from shapframe.errors import require_count
from shapframe.inspection.policy import Policy
from shapframe.models.output import ModelOutput
from shapframe.result.features import DURATION, NUMBER, number_kind
from shapframe.result.schema import ShapValues
from shapframe.runtime.progress import silent
from shapframe.solvers.solver import Batch
from shapframe.storage import explainers as files

FILE_KIND = "DenialReasons"
_POLICY = "(policy)"
"""The label of a file's second problem, which keeps the whole model if a score is explained."""


class Assessor:
    """Decides on applicants, and gives the reasons of the declined.

    `reference` is the comparison group's name in the table, and `seed` is that of the resamples.
    """

    def __init__(
        self,
        explainer: PreparedExplainer,
        schema: InputSchema,
        policy: Policy,
        ranking: Ranking,
        extents: Extents,
        reference: str,
        resamples: int,
        seed: int,
    ) -> None:
        self.explainer, self.schema, self.policy, self.ranking = explainer, schema, policy, ranking
        self.reference, self.resamples, self.seed = reference, resamples, seed
        self.extents = extents
        ((self.method, self.solver),) = explainer.solvers.items()
        self.problem, self.bootstrap = self.solver.problem, None
        if resamples and self.problem.options.method == "interventional":
            self.bootstrap = Bootstrap(self.solver, ranking, resamples, seed)
        kinds = {name: _kind(values) for name, values in self.problem.background.items()}
        self.dtypes = {name: float if kind == NUMBER else object for name, kind in kinds.items()}
        # A record has no dtypes, and an expression of float32 columns rounds as they do.
        has_float32 = any("float32" in str(t).lower() for t in self.problem.background.dtypes)
        derives = bool(policy.output.model.signature.derivations)
        # Only a loaded model has no library's prediction that a guard would have to call.
        self.takes_records = (
            policy.output.model.is_replica
            and self.problem.options.method != "conditional"
            and len(self.problem.background) > 0
            and not {"time", DURATION} & set(kinds.values())
            and not (derives and has_float32)
        )

    def __call__(self, applicants: Records) -> pd.DataFrame:
        are_records = isinstance(applicants, Mapping | list | tuple) and len(applicants) > 0
        if self.takes_records and are_records:
            return self._of_records(self.schema.records(cast(Any, applicants)))
        rows = self.schema.frame(applicants)
        probability = self.policy.probability(rows)
        declined = np.flatnonzero(self.policy.declined(probability))
        rows = rows.iloc[declined]
        explainer = self.explainer.traced_for(rows)
        phi = ShapValues.of(explainer.solve_traced(rows, self.problem.options.progress))
        bootstrap, solver = self.bootstrap, explainer.solvers[self.method]
        if bootstrap and solver is not self.solver:
            bootstrap = Bootstrap(solver, self.ranking, self.resamples, self.seed)
        batch = Batch.of(solver.problem, rows)
        return self._table(probability, declined, contributions_of(phi), batch, bootstrap)

    def _of_records(self, records: list[dict[Hashable, Any]]) -> pd.DataFrame:
        output, n_players = self.policy.output, len(self.problem.players)
        explained: Any = self.problem.replica
        deciding: Any = output.model.replica
        matrix = deciding.encode.of_records(records)
        outputs = output.of_margins(deciding.expression.predict(matrix, 1))
        probability = self.policy.checked(outputs[:, 0])
        declined = np.flatnonzero(self.policy.declined(probability))
        records = [records[i] for i in declined.tolist()]
        matrix = (
            matrix[:, declined] if deciding is explained else explained.encode.of_records(records)
        )
        batch = Batch(len(records), partial(self.schema.reader, records), matrix.copy)
        (values, stderr), converged = (
            np.zeros((2, len(batch), n_players)),
            np.ones(len(batch), bool),
        )
        for rows, attribution in self.solver.in_chunks(batch, silent):
            values[rows] = attribution.values[0].T
            if attribution.stderr is not None:
                stderr[rows], converged[rows] = attribution.stderr[0].T, attribution.converged
        if self.problem.options.tol > 0:
            warn_of_budget(converged)
        fields = partial(self._fields, records)
        contributions = Contributions(values, stderr, fields, declined, self.method)
        return self._table(probability, declined, contributions, batch, self.bootstrap)

    def _table(
        self,
        probability: Floats,
        declined: Ints,
        phi: Contributions,
        batch: Batch,
        bootstrap: Bootstrap | None,
    ) -> pd.DataFrame:
        """`probability` is every applicant's. `phi` and `batch` are those of the declined."""
        lines, table = self.ranking.table(phi, self.extents)
        if bootstrap:
            table["stability"] = bootstrap(batch, phi.values, lines, self.problem.options.progress)
        table["row"] = declined[lines.row]
        table["probability"] = probability[table["row"]]
        table["reference"], table["reference_rows"] = self.reference, len(self.problem.background)
        table["good_class"] = np.full(len(lines.row), self.policy.good_class, dtype=object)
        table["unusual"] = table.pop("unusual")  # The older columns keep their positions.
        return as_table(table)

    def _fields(self, records: list[Any], feature: Hashable, rows: Ints) -> dict[Hashable, Cells]:
        """A feature's columns in some of the records, as a result would give them back."""
        fields = {}
        for name in self.explainer.players.members[feature]:
            cells = (records[i][name] for i in rows.tolist())
            filled = (np.nan if cell is None else cell for cell in cells)
            fields[name] = np.fromiter(filled, self.dtypes[name])
        return fields

    def save(self, path: Location, storage_options: StorageOptions) -> None:
        explainer, problem = self.explainer, self.problem
        settings = self.ranking.to_json() | {
            "cutoff": float(self.policy.cutoff),
            "resamples": int(self.resamples),
            "reference": self.reference,
            "extents": self.extents.to_json(),
        }
        if self.seed != problem.options.seed:
            settings["seed"] = int(self.seed)
        if problem.options.scale == "link" and self.policy.output.model.score:
            options = replace(problem.options, scale="response", algorithm="auto", budget=None)
            whole = replace(problem, options=options, model_output=self.policy.output)
            explainer = PreparedExplainer({self.method: problem, _POLICY: whole})
        files.write(path, explainer, FILE_KIND, settings, self.schema.example, storage_options)

    @classmethod
    def from_file(cls, explainer: PreparedExplainer, settings: dict[str, Any]) -> "Assessor":
        """The assessor that `save` wrote."""
        problems = {label: solver.problem for label, solver in explainer.solvers.items()}
        whole = problems.pop(_POLICY, None)
        (problem,) = problems.values()
        saved, chosen = (whole or problem).model_output, problem.options.output
        output = ModelOutput(saved.model, saved.inputs, "response", chosen, problem.background)
        explainer = explainer if whole is None else PreparedExplainer(problems)
        ranking = Ranking.from_json(explainer.players.members, settings)
        reference, resamples = settings["reference"], settings["resamples"]
        require_count("resamples", resamples, 0)
        seed = settings.get("seed", problem.options.seed)
        policy = Policy(output, settings["cutoff"], settings["higher_is_worse"])
        if "extents" in settings:
            extents = Extents.from_json(settings["extents"], explainer.players)
        else:  # Before version 3, a file knew only the comparison group.
            extents = Extents.of(problem.background, explainer.players, is_whole=reference == "all")
        return cls(
            explainer, explainer.schema, policy, ranking, extents, reference, resamples, seed
        )


def schema_of_whole_background(bound: BoundModel) -> InputSchema:
    """A schema that knows every label of the background, not only those of the comparison group.

    It keeps few of the rows, since it travels to workers.
    """
    rows = bound.example
    kept: list[Ints] = [columns.even_positions(len(rows), FEW_ROWS)]
    for _, values in rows.items():
        if columns.kind_of(values) == "label":
            kept.append(np.unique(columns.distinct(values)[0], return_index=True)[1])
    example = rows.iloc[np.unique(np.concatenate(kept))]
    return InputSchema(bound.players.columns, [(bound.output, bound.options)], example)


def _kind(values: "pd.Series[Any]") -> str:
    kind = columns.kind_of(values)
    return number_kind(values) if kind == "number" else kind
