"""One view of an `Explainer` and of `DenialReasons`, for the service and for the command."""

from collections.abc import Hashable
from functools import cached_property
from numbers import Real
from typing import Any

import pandas as pd
import xarray as xr

from shapframe.core import columns
from shapframe.core.files.formats import compact_json
from shapframe.core.fingerprints import fingerprint
from shapframe.core.kinds import FEW_ROWS
from shapframe.core.records import Records
from shapframe.decisions.denial import DenialReasons
from shapframe.errors import require_type
from shapframe.explainers.explainer import Explainer
from shapframe.games.problem import Problem
from shapframe.inspection.policy import Policy
from shapframe.models.output import ModelOutput
from shapframe.service.fields import Field, fields_of
from shapframe.storage import expression_json

_KNOWN_ROWS = 10_000


class ServedModel:
    """What is prepared, and what is known of its fields. `rows` show more of their values."""

    def __init__(self, prepared: Explainer | DenialReasons, rows: pd.DataFrame | None = None):
        takes = "an Explainer or DenialReasons, as load_explainer returns them"
        require_type("prepared", prepared, Explainer | DenialReasons, takes)
        if rows is not None:
            columns.require_frame(rows, "rows")
        self.reasons = prepared if isinstance(prepared, DenialReasons) else None
        self.policy: Policy | None = None
        self.reference: str | None = None
        """The name of the reasons' comparison group."""
        if isinstance(prepared, DenialReasons):
            if prepared._prepare_on and rows is None:
                raise ValueError("Path-dependent reasons know no columns yet. Pass rows=.")
            if prepared._prepare_on:
                prepared._prepare_on(rows)
            assessor = prepared._assessor
            self.explainer, self.schema = assessor.explainer, assessor.schema
            self.policy, self.reference = assessor.policy, assessor.reference
        else:
            self.explainer = (
                prepared._prepared_for_saving() if rows is None else prepared.setup(rows)
            )
            self.schema = self.explainer.schema
        self.problems = {label: s.problem for label, s in self.explainer.solvers.items()}
        self.rows = None if rows is None else self.schema.frame(rows)
        """The given rows, in the model's columns."""

    def explain(self, given: Records) -> xr.DataArray:
        """The Shapley values. Those of `DenialReasons` are against its comparison group."""
        return self.explainer.solve(self.schema.frame(given), "auto")

    @cached_property
    def title(self) -> str:
        """The models' kinds, and what they predict if they say."""
        models = [problem.model_output.model for problem in self.problems.values()]
        names = (m.kind if m.target is None else f"{m.kind} of {m.target}" for m in models)
        return ", ".join(dict.fromkeys(names))

    @cached_property
    def scores(self) -> dict[str, ModelOutput]:
        """For each method, the model's output as people read it, such as a probability."""
        return {
            label: self.policy.output if self.policy else _response(problem)
            for label, problem in self.problems.items()
        }

    @cached_property
    def known_rows(self) -> pd.DataFrame:
        """Rows that show which values occur: the given ones, and the background if they are few."""
        backgrounds = [self.schema.example, *(p.background for p in self.problems.values())]
        example = max(backgrounds, key=len).reindex(columns=self.schema.columns)
        if self.rows is None or not len(self.rows):
            known = example
        elif len(self.rows) < FEW_ROWS and len(example):
            known = pd.concat([example, self.rows])
        else:
            known = self.rows
        return columns.evenly_spaced(known, _KNOWN_ROWS).reset_index(drop=True)

    @cached_property
    def fields(self) -> list[Field]:
        return fields_of(self.schema, list(self.problems.values()), self.known_rows)

    @cached_property
    def fields_with_objects(self) -> list[Field]:
        """Those with labels that are neither text nor numbers."""
        return [f for f in self.fields if not all(isinstance(k, str | Real) for k in f.levels)]

    @cached_property
    def typical(self) -> dict[Hashable, Any]:
        """A made-up record of each field's typical value."""
        return {field.name: field.typical for field in self.fields}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the predictions for the background, as in an audit, or else of the trees."""
        parts = []
        for label, problem in self.problems.items():
            if len(problem.background):
                predicted = self.scores[label].predict(problem.background)
                parts.append(pd.DataFrame(predicted.astype("f4")))
            else:
                trees = compact_json(expression_json.to_json(problem.replica.expression))
                parts.append(pd.DataFrame([trees.decode()]))
        return fingerprint(pd.concat(parts))


def _response(problem: Problem) -> ModelOutput:
    """The output after the link. A score before a calibrator has none that the model gives."""
    output = problem.model_output
    if output.linked or output.scale == "link":
        return output
    chosen, example = problem.options.output, problem.background
    return ModelOutput(output.model, output.inputs, "response", chosen, example, output.convention)
