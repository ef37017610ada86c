"""Solve prepared problems on a frame's rows, and assemble the result."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.core import links
from shapframe.core.players import Players
from shapframe.errors import warn
from shapframe.explainers.validation import Validator
from shapframe.games.problem import Problem
from shapframe.result.assembly import Assembly, Axis, MethodRecord, Outputs
from shapframe.runtime.progress import Progress, progress_bar
from shapframe.solvers import Solver, choose_solver, fallback_notice
from shapframe.solvers.tree import TreeSolver


class Setup:
    """A solver for each method's problem, and the checks of their input.

    `axis` is a further dimension of the solvers' values, and `shown` are the players that they
    have values for, by default all.
    """

    def __init__(
        self,
        problems: Mapping[str, Problem],
        solver_for: Callable[[Problem], Solver] = choose_solver,
        axis: Axis | None = None,
        shown: list[Hashable] | None = None,
    ) -> None:
        first = next(iter(problems.values()))
        self.players, self.columns, self.axis = first.players, first.columns, axis
        if shown is not None:
            self.players = Players({name: first.players.members[name] for name in shown})
        with progress_bar(None, "Preparing", first.options.progress and "auto"):
            self.solvers = {label: solver_for(problem) for label, problem in problems.items()}
            self.validate = Validator(self.solvers.values())
        if notice := fallback_notice(self.solvers.values()):
            warn(notice)

    def assembly(self, frame: pd.DataFrame) -> Assembly:
        """An empty result for these rows."""
        output = next(iter(self.solvers.values())).problem.model_output
        records = [_record(label, solver) for label, solver in self.solvers.items()]
        named = output.model.classes is not None or len(output.all_outputs) > 1
        outputs = Outputs(output.labels, output.has_output_axis, named)
        assembly = Assembly(frame, self.players, records, outputs, self.axis)
        assembly.attrs["model"] = output.model.kind
        if not output.model.link.elementwise and output.model.link != links.UNKNOWN:
            assembly.attrs["n_classes"] = len(output.all_outputs)
        return assembly

    def explain(self, frame: pd.DataFrame, progress: Progress) -> xr.DataArray:
        frame, solvers = self.validate(frame), list(self.solvers.values())
        assembly = self.assembly(frame)
        for notice in dict.fromkeys(filter(None, (solver.notice(frame) for solver in solvers))):
            warn(notice)
        with progress_bar(len(frame) * len(solvers), "Explaining", progress) as advance:
            for position, solver in enumerate(solvers):
                for rows, attribution in solver.in_chunks(frame, advance):
                    assembly.put(position, rows, attribution, not isinstance(solver, TreeSolver))
        late = ~assembly.converged[[solver.problem.options.tol > 0 for solver in solvers]]
        if late.any():
            warn(
                f"The budget ran out before the standard errors reached tol for "
                f"{np.count_nonzero(late.any(axis=0))} of {len(frame)} rows. See the result's "
                "`converged` and `stderr`, or raise budget= or tol=."
            )
        return assembly.finish()


def _record(label: str, solver: Solver) -> MethodRecord:
    problem, output = solver.problem, solver.problem.model_output
    return MethodRecord(
        label,
        output.scale,
        output.link.name,
        output.unit,
        solver.algorithm,
        solver.conditioner,
        len(problem.background),
        problem.fingerprint,
        problem.options.seed,
    )
