"""A saved `Explainer` or `DenialReasons` as a command's model, and a table read for it."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from shapframe.binding.methods import Method
from shapframe.cli.cells import folded
from shapframe.cli.inputs import read_known, require_well_read
from shapframe.cli.reading import find
from shapframe.decisions.denial import DenialReasons
from shapframe.decisions.loading import load_explainer
from shapframe.errors import listing
from shapframe.inspection.scoring import evaluate
from shapframe.result import schema
from shapframe.service.served import ServedModel


def read_rows(served: ServedModel, path: Path, options: Namespace) -> pd.DataFrame:
    """A table, with names and labels spelled as the saved model knows them."""
    names = served.schema.columns
    levels = {folded(field.name): field.levels for field in served.fields if field.kind == "label"}
    # An id that the model reads must keep its type, and its column.
    is_field = options.id is not None and folded(options.id) in map(folded, names)
    reading = Namespace(**vars(options) | {"id": None}) if is_field else options
    rows = read_known(path, reading, levels)
    spellings = {folded(name): name for name in names if name not in rows}
    rows = rows.rename(columns=lambda n: n if n in names else spellings.get(folded(n), n))
    if is_field:
        rows = rows.set_index(find(options.id, rows.columns), drop=False)
    rows = rows.drop(columns=[find(name, rows.columns) for name in options.ignore])
    require_well_read(rows, names, options.labels)
    return rows


def require_cutoff(options: Namespace) -> None:
    if options.cutoff is None:
        raise ValueError("Name the probability below which rows are declined, with --cutoff.")


class SavedInputs:
    """The file of `--model`, and the table. A flag may repeat the file, but not differ from it."""

    def __init__(self, options: Namespace) -> None:
        self.options, self.served = options, ServedModel(load_explainer(options.model))
        self.problems = list(self.served.problems.values())
        self._require_settled(background=[], features=[], derive=[])
        self.rows = read_rows(self.served, options.table, options)
        self.target = options.target and find(options.target, self.rows.columns)
        self.summary = (
            f"{len(self.rows):,} rows, {len(self.served.explainer.players):,} features. "
            f"{self.served.title}, as saved in {options.model}."
        )

    def explained(self) -> xr.DataArray:
        """The rows' values. `--method` and `--class` choose among those that the file has."""
        self._require_settled(
            scale=[problem.options.scale for problem in self.problems],
            higher_is_worse=[problem.options.higher_is_worse for problem in self.problems],
        )
        phi = self.served.explain(self.rows)
        method, output = self.options.method, self.options.output
        method = method and find(method, schema.labels(phi, "method"), "saved method")
        output = output and find(output, schema.labels(phi, "output"), "saved class")
        return schema.select(phi, method, output)

    def scores(self) -> "pd.Series[float] | pd.DataFrame | None":
        """The scores of the file's one model, if every row has a target that it estimates."""
        output = self.problems[0].model_output
        if self.target is None or self.served.explainer.several or output.scale == "link":
            return None
        if self.rows[self.target].hasnans or output.model.task in ("survival", "ranking"):
            return None
        return evaluate(self.rows, output.model, self.target)

    def reasons(self, keywords: dict[str, Any]) -> DenialReasons:
        """The saved reasons, or new ones from a saved `Explainer` and these keywords."""
        (problem, *others), options = self.problems, self.options
        saved, output = problem.options, problem.model_output
        if reasons := self.served.reasons:
            self._require_settled(
                cutoff=[reasons.policy.cutoff],
                top=[reasons.ranking.top],
                min_contribution=[reasons.ranking.min_contribution],
                reference=[self.served.reference],
                output=list(map(str, output.labels)),
                higher_is_worse=[saved.higher_is_worse],
            )
            return reasons
        require_cutoff(options)
        if others or saved.scale in ("link", "loss") or not len(problem.background):
            raise ValueError(
                "Reasons need one method, a background and the model's probability, which the "
                f"Explainer in {options.model} does not hold. Save DenialReasons in its place."
            )
        classes, members = output.model.classes or output.all_outputs, problem.players.members
        conditioner = saved.conditioner if saved.method == "conditional" else None
        return DenialReasons(
            output.model,
            background=problem.background,
            weights=saved.weights,
            features=problem.players.columns,
            groups={name: group for name, group in members.items() if group != [name]} or None,
            method=Method(saved.method, conditioner=conditioner),
            scale=None if saved.scale == "raw" else saved.scale,
            output=find(options.output, classes, "class") if options.output else saved.output,
            higher_is_worse=options.higher_is_worse or saved.higher_is_worse,
            **keywords,
        )

    def _require_settled(self, **held: list[Any]) -> None:
        """Refuse a flag whose value is not the file's. The keywords are the flags' destinations."""
        flags = {action.dest: action.option_strings for action in self.options.command._actions}
        for name, values in held.items():
            given = getattr(self.options, name)
            if not (given is None or given is False or given == [] or given in values):
                value = f", as {listing(dict.fromkeys(values))}" if values else ""
                raise ValueError(
                    f"{flags[name][0]} is settled in {self.options.model}{value}. Leave the flag "
                    "out, or save the file again."
                )
