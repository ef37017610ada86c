"""A bound model with a solver for each method, which turns rows into a result."""

import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Bools, Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.binding.bound import BoundModel, bind, description
from shapframe.binding.guard import Guard, HybridGuard, guard_of
from shapframe.binding.input_schema import InputSchema, warn_of_values
from shapframe.binding.methods import Methods, first_background, options_by_method
from shapframe.core import columns, links
from shapframe.core.players import Players
from shapframe.core.records import Records
from shapframe.core.weights import weight_columns
from shapframe.errors import ModelMismatchError, listing, warn
from shapframe.games.options import Options
from shapframe.games.problem import Problem
from shapframe.games.tracing import require_row_wise, traced
from shapframe.models.model import Model
from shapframe.result.assembly import Assembly, Axis, MethodRecord, Outputs, label_axes
from shapframe.runtime.progress import Progress, progress_bar
from shapframe.solvers import Solver, choose_solver, fallback_warning
from shapframe.solvers.loss import LossSolver
from shapframe.solvers.solver import Batch, widen
from shapframe.solvers.tree import TreeSolver

PATIENCE = 120
"""Seconds of calling a black box that are worth a warning."""


def prepare(
    model: object, frame: Records | None, options: Options, method: Methods | None = None
) -> "PreparedExplainer":
    """Bind a model, and choose and check a solver for each method."""
    return PreparedExplainer(problems_of(model, frame, options, method))


def problems_of(
    model: object, frame: Records | None, options: Options, method: Methods | None = None
) -> dict[str, Problem]:
    """A problem for each method. `frame` names the columns if no method has a background."""
    if isinstance(model, BoundModel):
        options = model.inherited(options)
    else:
        model = description(model, options.progress)
        if depends_on_rows(model, options, method):
            model = bind(model, frame, options)
    by_method = options_by_method(description(model), options, method)
    background, reserved = first_background(by_method), []
    for entry in by_method.values():
        if entry.background is not None:
            reserved += weight_columns(entry.background, entry.weights)
    bound = bind(model, frame, replace(options, background=background, weights=None), reserved)
    problems = {}
    for label, entry in by_method.items():
        of_method = replace(bound, options=entry)
        if entry.background is None:  # Path-dependent values leave out the model's own, too.
            problem = of_method.problem_against(None, np.empty(0))
            problems[label] = traced(problem, bound.example)
        else:
            problems[label] = of_method.problem
    return problems


def depends_on_rows(model: Model, options: Options, method: Methods | None) -> bool:
    """Whether the default method is known only once the explained rows have shown the model."""
    return model.refine is not None and options.background is None and method is None


def prepare_each(
    models: Mapping[str, tuple[object, Options]], frame: Records | None, method: Methods | None
) -> "PreparedExplainer":
    """Several models side by side, labelled "model" or "model/method", with shared players."""
    problems = {}
    for name, (model, options) in models.items():
        by_method = problems_of(model, frame, replace(options, groups=None), method)
        for label, problem in by_method.items():
            problems[name if len(by_method) == 1 else f"{name}/{label}"] = problem
    names = dict.fromkeys(name for problem in problems.values() for name in problem.players.columns)
    players = Players.of(list(names), options.groups)
    grouped = {label: _grouped(problem, players) for label, problem in problems.items()}
    return PreparedExplainer(grouped, players=players)


def _grouped(problem: Problem, every: Players) -> Problem:
    """The problem with those parts of the players that its model has."""
    has = set(problem.players.columns)
    members = {player: [n for n in names if n in has] for player, names in every.members.items()}
    players = Players({player: names for player, names in members.items() if names})
    background = columns.select(problem.background, players.columns)
    return replace(problem, players=players, background=background)


class PreparedExplainer:
    """A solver for each method's problem, the schema of their rows, and their guards.

    `axis` is a further dimension of the solvers' values. `shown` are the players that they have
    values for, by default all. With several models, `players` are those of all together.
    """

    def __init__(
        self,
        problems: Mapping[str, Problem],
        solver_for: Callable[[Problem], Solver] = choose_solver,
        axis: Axis | None = None,
        shown: list[Hashable] | None = None,
        players: Players | None = None,
    ) -> None:
        every = list(problems.values())
        self.players, self.axis, self.several = players or every[0].players, axis, bool(players)
        read = (name for problem in every for name in problem.columns)
        self.columns = list(dict.fromkeys([*self.players.columns, *read]))
        if shown is not None:
            self.players = Players({name: self.players.members[name] for name in shown})
        models = [(p.model_output, p.options) for p in (every if self.several else every[:1])]
        self.schema = InputSchema(self.columns, models, _example(every))

        self._again = partial(
            type(self), solver_for=solver_for, axis=axis, shown=shown, players=players
        )
        self._guards: dict[Solver, Guard] = {}
        shared: dict[object, Guard] = {}
        with progress_bar(None, "Preparing", every[0].options.progress and "auto"):
            self.solvers = {
                label: solver_for(traced(problem, problem.background))
                for label, problem in problems.items()
            }
            for solver in self.solvers.values():
                problem, output = solver.problem, solver.problem.model_output
                warn_of_values(output, problem.background)
                # Solvers that are alike have rows, and each background, checked once for all.
                encode = output.model.replica and output.model.replica.encode
                alike = (id(output.model.calls.raw), id(encode), solver.uses_replica, output.linked)
                guard = shared.get(alike)
                if guard is None or not guard.problem.background.equals(problem.background):
                    guard = guard_of(problem, solver.uses_replica)
                    require_row_wise(problem, problem.background)
                self._guards[solver] = shared.setdefault(alike, guard)
        solvers = list(self.solvers.values())
        by_model = [[solver] for solver in solvers] if self.several else [solvers]
        for text in dict.fromkeys(filter(None, map(fallback_warning, by_model))):
            warn(text)
        self.outputs = _shared_outputs(self.solvers)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_labels"}

    def explain(self, given: Records, progress: Progress) -> xr.DataArray:
        """The result for a frame, a record or a list of records."""
        return self.solve(self.schema.frame(given), progress)

    def check(self, rows: pd.DataFrame) -> dict[Solver, Floats | None]:
        """Run the guards, and give each solver the rows' matrix if its guard has made one."""
        matrices = {}
        for guard in dict.fromkeys(self._guards.values()):
            matrices[guard] = guard(rows, "explained")
            require_row_wise(guard.problem, rows)
        return {solver: matrices[guard] for solver, guard in self._guards.items()}

    def _warn_of_a_long_run(self, n_rows: int) -> None:
        for solver, guard in self._guards.items():
            options = solver.problem.options
            if not isinstance(guard, HybridGuard) or options.algorithm == "surrogate":
                continue
            seconds = guard.seconds_for(n_rows * solver.model_rows, PATIENCE)
            if seconds > PATIENCE and options.method != "conditional":
                warn(
                    f"This {guard.output.model.kind} is explained as a black box, which may take "
                    f"about {seconds / 60:,.0f} minutes. algorithm='surrogate' may need "
                    "half as many model rows. A larger tol=, groups= or fewer rows also help."
                )

    @cached_property
    def _labels(self) -> tuple[list[MethodRecord], xr.Coordinates]:
        records = [_record(label, solver) for label, solver in self.solvers.items()]
        return records, label_axes(self.players, records, self.outputs)

    def assembly(self, frame: pd.DataFrame) -> Assembly:
        """An empty result for these rows."""
        records, labels = self._labels
        assembly = Assembly(frame, self.players, records, self.outputs, self.axis, labels)
        assembly.attrs.update(self._attrs)
        return assembly

    @cached_property
    def _attrs(self) -> dict[str, Any]:
        outputs = [solver.problem.model_output for solver in self.solvers.values()]
        attrs: dict[str, Any] = {"model": ", ".join(dict.fromkeys(o.model.kind for o in outputs))}
        for output in outputs:
            if not output.model.link.elementwise and output.model.link != links.UNKNOWN:
                attrs["n_classes"] = len(output.all_outputs)
        targets = {output.model.target for output in outputs}
        if len(targets) == 1 and (target := targets.pop()) is not None:
            attrs["target"] = str(target)
        # Only conditional values can credit a player that the model never reads.
        conditional = [solver.problem for solver in self.solvers.values() if solver.conditioner]
        if conditional and (unread := set.intersection(*({*p.unread} for p in conditional))):
            attrs["unread"] = json.dumps(sorted(map(str, unread)))
        return attrs

    def traced_for(self, frame: pd.DataFrame, may_fall_back: bool = True) -> "PreparedExplainer":
        """This explainer, or another if these rows show that a feature reads more players."""
        problems = {label: traced(solver.problem, frame) for label, solver in self.solvers.items()}
        if all(problems[label] is solver.problem for label, solver in self.solvers.items()):
            return self
        cause = (
            f"For some of these rows, a step of this {self._attrs['model']} reads columns together "
            "that it did not for the rows that the explainer was prepared on"
        )
        remedy = "Put such rows in the background."
        try:
            retraced = self._again(problems)
        except ValueError as error:
            raise ModelMismatchError(f"{cause}. {error}") from None
        retraced.check(frame)  # A step that minds its batch looks as if it read every column.
        algorithms = [[s.algorithm for s in each.solvers.values()] for each in (self, retraced)]
        if algorithms[0] != algorithms[1]:
            if not may_fall_back:
                raise ModelMismatchError(f"{cause}. {remedy}")
            warn(f"{cause}. So all are explained by {listing(algorithms[1])}. {remedy}")
        return retraced

    def solve(
        self, frame: pd.DataFrame, progress: Progress, may_fall_back: bool = True
    ) -> xr.DataArray:
        """The result for rows that have passed the schema."""
        return self.traced_for(frame, may_fall_back).solve_traced(frame, progress)

    def solve_traced(self, frame: pd.DataFrame, progress: Progress) -> xr.DataArray:
        """The result for rows for which `traced_for` gave this explainer."""
        encoded, solvers = self.check(frame), list(self.solvers.values())
        self._warn_of_a_long_run(len(frame))
        assembly = self.assembly(frame)
        for text in dict.fromkeys(filter(None, (solver.warning(frame) for solver in solvers))):
            warn(text)
        with progress_bar(len(frame) * len(solvers), "Explaining", progress) as advance:
            for position, solver in enumerate(solvers):
                batch = Batch.of(solver.problem, frame, encoded[solver])
                for rows, attribution in solver.in_chunks(batch, advance):
                    attribution = self._widened(attribution, solver.problem.players)
                    assembly.put(position, rows, attribution, not isinstance(solver, TreeSolver))
        has_tol = [not solver.exact and solver.problem.options.tol > 0 for solver in solvers]
        warn_of_budget(np.asarray(assembly.converged[has_tol].all(axis=0)))
        return assembly.finish()

    def _widened(self, attribution: Attribution, players: Players) -> Attribution:
        """With 0 for the players that only other models have."""
        if len(players) >= len(self.players):
            return attribution
        positions = np.array([self.players.names.index(name) for name in players.names])
        values, stderr = attribution.values, attribution.stderr
        return attribution._replace(
            values=widen(values, positions, len(self.players)),
            stderr=None if stderr is None else widen(stderr, positions, len(self.players)),
        )


def warn_of_budget(converged: Bools) -> None:
    """Warn if the standard errors of some rows did not reach `tol`."""
    if not converged.all():
        warn(
            f"The budget ran out before the standard errors reached tol for "
            f"{np.count_nonzero(~converged)} of {len(converged)} rows. See the result's "
            "`converged` and `stderr`, or raise budget= or tol=."
        )


def _example(problems: list[Problem]) -> pd.DataFrame:
    """The first background that has rows, with the columns that only later ones have."""
    example, *others = [p.background for p in problems if len(p.background)] or [pd.DataFrame()]
    for background in others:
        added = [name for name in background.columns if name not in list(example.columns)]
        if added:
            rows = np.arange(len(example)) % len(background)
            part = columns.select(background, added).iloc[rows].set_axis(example.index)
            example = pd.concat([example, part], axis=1)
    return example


def _shared_outputs(solvers: Mapping[str, Solver]) -> Outputs:
    every = {label: _outputs(solver) for label, solver in solvers.items()}
    first, *others = every.values()
    if any(o.axis != first.axis or (o.axis and o.labels != first.labels) for o in others):
        listed = "; ".join(f"{label!r} has {listing(o.labels)}" for label, o in every.items())
        raise ValueError(
            f"Results side by side need the same outputs, but {listed}. Choose one with output=."
        )
    return first._replace(named=all(o.named and o.labels == first.labels for o in every.values()))


def _outputs(solver: Solver) -> Outputs:
    if isinstance(solver, LossSolver):
        return Outputs(["loss"], False, False)
    output = solver.problem.model_output
    named = output.model.classes is not None or len(output.all_outputs) > 1
    return Outputs(output.labels, output.has_output_axis, named)


def _record(label: str, solver: Solver) -> MethodRecord:
    problem, output = solver.problem, solver.problem.model_output
    loss = solver.loss if isinstance(solver, LossSolver) else None
    return MethodRecord(
        label,
        problem.options.scale,
        output.link if loss is None else links.IDENTITY,
        output.unit if loss is None else loss.unit,
        solver.algorithm,
        solver.conditioner,
        len(problem.background),
        problem.fingerprint,
        problem.options.seed,
        bool(problem.options.higher_is_worse or loss),
    )
