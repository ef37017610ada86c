"""What is checked of the explained rows before a solver sees them."""

from collections.abc import Hashable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.labels import warn_of_untidy_labels
from shapframe.errors import listing, warn
from shapframe.games.guard import HybridGuard
from shapframe.games.problem import Problem
from shapframe.models.guard import Guard, ReplicaGuard, evenly_spaced
from shapframe.models.inputs import is_positional
from shapframe.models.offsets import offset_columns
from shapframe.solvers import Solver

Encoded = dict[Solver, Floats]
"""A frame as each solver's replica reads it."""

PATIENCE = 120
"""Seconds of calling a black box that are worth a warning."""


class Validator:
    """Checks each method's background at once, and then the frames that it is called with."""

    def __init__(self, solvers: Iterable[Solver]) -> None:
        self.guards: dict[tuple[bool, bool], Guard] = {}
        self.solvers = list(solvers)
        for solver in self.solvers:
            self.problem = problem = solver.problem
            guard = _guard(problem, solver.uses_replica)
            self._warn(problem.background)
            guard(problem.background, "background")
            self.guards[solver.uses_replica, problem.model_output.linked] = guard
        self.output = self.problem.model_output

    def __call__(self, frame: pd.DataFrame, encoded: Encoded | None = None) -> pd.DataFrame:
        """The frame, completed, once the guards have passed its rows.

        `encoded` receives the matrices that the guards have made of all of them.
        """
        columns.require_frame(frame)
        completed = self.completed(frame)
        rows = columns.select(completed, self.problem.columns)
        self.check_order(frame)
        self._warn(rows)
        inputs = self.output.inputs
        known = {inputs[i]: labels for i, labels in self.output.model.levels.items()}
        warn_of_untidy_labels(self.output.select(rows), known)
        for guard in self.guards.values():
            matrix = guard(rows, "explained")
            if encoded is not None and matrix is not None:
                replica = guard.model_output.model.replica
                for solver in self.solvers:
                    if solver.problem.model_output.model.replica is replica:
                        encoded[solver] = matrix
        self._warn_of_a_long_run(len(rows))
        return completed

    def _warn_of_a_long_run(self, n_rows: int) -> None:
        for solver in self.solvers:
            guard = self.guards[solver.uses_replica, solver.problem.model_output.linked]
            options = solver.problem.options
            if not isinstance(guard, HybridGuard) or options.algorithm == "surrogate":
                continue
            seconds = guard.seconds_for(n_rows * solver.model_rows, PATIENCE)
            if seconds > PATIENCE and options.method != "conditional":
                warn(
                    f"This {self.output.model.kind} is explained as a black box, which may take "
                    f"about {seconds / 60:,.0f} minutes. algorithm='surrogate' may need "
                    "half as many model rows. A larger tol=, groups= or fewer rows also help."
                )

    def completed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame, with missing values for absent columns that the model drops unread."""
        optional = (self.output.inputs[i] for i in self.output.model.optional)
        absent = {str(name): np.nan for name in optional if name not in frame.columns}
        return frame.assign(**absent) if absent else frame

    def _warn(self, frame: pd.DataFrame) -> None:
        model = self.problem.model_output.model
        notice = None if model.is_replica else model.notice
        if notice and len(frame) and (text := notice(self.problem.model_output.select(frame))):
            warn(text)

    def check_order(self, frame: pd.DataFrame) -> None:
        """Warn if the order of the columns matters, and the frame has another than we use."""
        output, model = self.output, self.output.model
        if self.problem.options.features is not None:
            return
        if model.columns is not None and not is_positional(model, output.inputs):
            return
        offsets = list(dict.fromkeys(offset_columns(self.problem.options.offset)))
        wanted = set(output.inputs) - set(offsets)
        order: list[Hashable] = [name for name in frame.columns if name in wanted] + offsets
        if order != output.inputs and (model.columns is not None or self._minds(frame, order)):
            warn(
                f"This {model.kind} matches columns by position, and is given them in the order "
                f"of the background: {listing(output.inputs[:8])}. The explained rows have "
                f"{listing(order[:8])}. Name the order of training with features=."
            )

    def _minds(self, frame: pd.DataFrame, order: list[Hashable]) -> bool:
        """Whether a function predicts otherwise from the columns in the frame's own order."""
        rows = evenly_spaced(frame, 32)
        with suppress(Exception):  # If it refuses that order, it goes by name.
            theirs = np.asarray(self.output.model.raw(columns.select(rows, order).copy()), float)
            ours = self.output.call(self.output.model.raw, rows)
            return not np.allclose(theirs.reshape(ours.shape), ours, rtol=1e-4, atol=1e-9)
        return False


def _guard(problem: Problem, uses_replica: bool) -> Guard:
    if uses_replica:
        return ReplicaGuard(problem.model_output, problem.replica, len(problem.background) > 0)
    return HybridGuard(problem)
