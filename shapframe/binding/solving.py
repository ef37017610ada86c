"""Solve prepared problems on a frame's rows, and assemble the result."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.binding.validation import Encoded, Validator
from shapframe.core import columns, links
from shapframe.core.players import Players
from shapframe.core.records import RecordReader, Records
from shapframe.errors import listing, warn
from shapframe.games.problem import Problem
from shapframe.result.assembly import Assembly, Axis, MethodRecord, Outputs, label_axes
from shapframe.runtime.progress import Progress, ProgressCallback, part_of, progress_bar
from shapframe.solvers import Solver, choose_solver, fallback_notice
from shapframe.solvers.linear import LinearSolver
from shapframe.solvers.loss import LossSolver
from shapframe.solvers.solver import widen
from shapframe.solvers.tree import TreeSolver


class Setup:
    """A solver for each method's problem, and the checks of their input.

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
        first = next(iter(problems.values()))
        self.players, self.axis = players or first.players, axis
        read = (name for problem in problems.values() for name in problem.columns)
        self.columns = list(dict.fromkeys([*self.players.columns, *read]))
        if shown is not None:
            self.players = Players({name: first.players.members[name] for name in shown})
        with progress_bar(None, "Preparing", first.options.progress and "auto"):
            self.solvers = {label: solver_for(problem) for label, problem in problems.items()}
            solvers = list(self.solvers.values())
            by_model = [solvers] if players is None else [[solver] for solver in solvers]
            self.validators = [Validator(of_model) for of_model in by_model]
        for notice in dict.fromkeys(filter(None, map(fallback_notice, by_model))):
            warn(notice)
        self.outputs = _shared_outputs(self.solvers)

    def frame_of(self, given: Records) -> pd.DataFrame:
        """A frame as it is, or records as a frame of `columns` in the background's dtypes."""
        return given if isinstance(given, pd.DataFrame) else self.reader(given)

    @cached_property
    def reader(self) -> RecordReader:
        problems = [solver.problem for solver in self.solvers.values()]
        backgrounds = (problem.background for problem in problems if len(problem.background))
        outputs = [validator.output for validator in self.validators]
        optional = {output.inputs[i] for output in outputs for i in output.model.optional}
        for output in outputs:
            optional -= {n for i, n in enumerate(output.inputs) if i not in output.model.optional}
        return RecordReader(self.columns, next(backgrounds, None), optional)

    def validate(self, frame: pd.DataFrame, encoded: Encoded | None = None) -> pd.DataFrame:
        """The columns that the solvers read, once every model's checks have passed these rows."""
        for validator in self.validators:
            frame = validator(frame, encoded)
        return columns.select(frame, self.columns)

    @cached_property
    def _labels(self) -> tuple[list[MethodRecord], xr.Coordinates]:
        records = [_record(label, solver) for label, solver in self.solvers.items()]
        return records, label_axes(self.players, records, self.outputs)

    def assembly(self, frame: pd.DataFrame) -> Assembly:
        """An empty result for these rows."""
        records, labels = self._labels
        assembly = Assembly(frame, self.players, records, self.outputs, self.axis, labels)
        outputs = [solver.problem.model_output for solver in self.solvers.values()]
        assembly.attrs["model"] = ", ".join(dict.fromkeys(output.model.kind for output in outputs))
        for output in outputs:
            if not output.model.link.elementwise and output.model.link != links.UNKNOWN:
                assembly.attrs["n_classes"] = len(output.all_outputs)
        targets = {output.model.target for output in outputs}
        if len(targets) == 1 and (target := targets.pop()) is not None:
            assembly.attrs["target"] = str(target)
        # Only conditional values can credit a player that the model never reads.
        conditional = [solver.problem for solver in self.solvers.values() if solver.conditioner]
        if conditional and (unread := set.intersection(*({*p.unread} for p in conditional))):
            assembly.attrs["unread"] = json.dumps(sorted(map(str, unread)))
        return assembly

    def explain(self, frame: pd.DataFrame, progress: Progress) -> xr.DataArray:
        encoded: Encoded = {}
        frame, solvers = self.validate(frame, encoded), list(self.solvers.values())
        assembly = self.assembly(frame)
        for notice in dict.fromkeys(filter(None, (solver.notice(frame) for solver in solvers))):
            warn(notice)
        with progress_bar(len(frame) * len(solvers), "Explaining", progress) as advance:
            for position, solver in enumerate(solvers):
                for rows, attribution in _solved(solver, frame, encoded.get(solver), advance):
                    attribution = self._widened(attribution, solver.problem.players)
                    assembly.put(position, rows, attribution, not isinstance(solver, TreeSolver))
        late = ~assembly.converged[[solver.problem.options.tol > 0 for solver in solvers]]
        if late.any():
            warn(
                f"The budget ran out before the standard errors reached tol for "
                f"{np.count_nonzero(late.any(axis=0))} of {len(frame)} rows. See the result's "
                "`converged` and `stderr`, or raise budget= or tol=."
            )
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


def _solved(
    solver: Solver, frame: pd.DataFrame, matrix: Floats | None, advance: ProgressCallback
) -> Iterable[tuple[slice, Attribution]]:
    """Each chunk's values, from the guard's matrix if there is one and it is all that is needed."""
    if matrix is not None and isinstance(solver, TreeSolver | LinearSolver):
        return [(slice(None), solver.of_matrix(matrix, part_of(advance, len(frame))))]
    return solver.in_chunks(frame, advance)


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
        output.link.name if loss is None else links.IDENTITY.name,
        output.unit if loss is None else loss.unit,
        solver.algorithm,
        solver.conditioner,
        len(problem.background),
        problem.fingerprint,
        problem.options.seed,
        bool(problem.options.higher_is_worse or loss),
    )
