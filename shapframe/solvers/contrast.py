"""Shapley values against each reference by itself."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shapframe.algorithms.value_function import Attribution
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.solvers.registry import choose_solver, with_background
from shapframe.solvers.solver import Solver


class ContrastSolver(Solver):
    """Its values are (outputs, references, players, rows).

    A row against a reference gets the negative of that reference against the row. So one row as
    the background explains all the references in one call.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.references = problem.background
        # A surrogate learns from the whole background. Other solvers are chosen for one row.
        learns = problem.options.algorithm == "surrogate"
        first = problem.with_options(weights=None)
        first = first if learns else replace(first, background=self.references.iloc[:1])
        self.example = example = choose_solver(first)
        self.algorithm, self.uses_replica = example.algorithm, example.uses_replica
        self.exact = example.exact
        self.shape = (len(problem.model_output.labels), len(self.references), len(problem.players))
        self.chunk = max(1, 4 * CHUNK_VALUES // int(np.prod(self.shape)))

    @property
    def model_rows(self) -> float:
        return self.example.model_rows * len(self.references)

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        # Exact values are the same either way round, so the shorter side becomes the background.
        swap = not self.exact or len(frame) < len(self.references)
        outer, inner = (frame, self.references) if swap else (self.references, frame)
        n_outputs, _, n_players = self.shape
        values, stderr = np.zeros((2, n_outputs, len(outer), n_players, len(inner)))
        of_outer, of_inner = np.empty((n_outputs, len(outer))), np.empty((n_outputs, len(inner)))
        converged = np.ones(len(frame), dtype=bool)
        advance = part_of(advance, 1 / len(inner) / len(outer))
        for i in range(len(outer)):
            solver = with_background(self.example, outer.iloc[[i]])
            for rows, part in solver.in_chunks(inner, advance):
                values[:, i, :, rows] = part.values
                of_outer[:, i], of_inner[:, rows] = part.base[:, 0], part.prediction
                if part.stderr is not None and part.converged is not None:
                    stderr[:, i, :, rows] = part.stderr
                    converged[i] &= part.converged.all()
        if not swap:
            return Attribution(values, of_outer[..., None], of_inner)
        errors = None if self.exact else stderr.swapaxes(1, 3)
        return Attribution(
            0.0 - values.swapaxes(1, 3), of_inner[..., None], of_outer, errors, converged
        )
