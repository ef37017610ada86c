"""Shapley values against each reference by itself."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shapframe.algorithms.value_function import Values
from shapframe.games.problem import CHUNK_VALUES, Problem, Solver
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.runtime.threads import spans
from shapframe.solvers.registry import choose_solver


class ContrastSolver(Solver):
    """Its values are (outputs, references, players, rows).

    A row against a reference gets the negative of that reference against the row. So one row as
    the background explains all the references in one call.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.references = problem, problem.background
        example = self._against(self.references.iloc[:1])
        self.algorithm, self.uses_replica = example.algorithm, example.uses_replica
        self.shape = (len(problem.model_output.labels), len(self.references), len(problem.players))
        self.chunk = max(1, 4 * CHUNK_VALUES // int(np.prod(self.shape)))

    def _against(self, row: pd.DataFrame) -> Solver:
        return choose_solver(replace(self.problem, background=row))

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Values:
        exact = self.algorithm not in ("permutation", "kernel")
        # Exact values are the same either way round, so the shorter side becomes the background.
        swap = not exact or len(frame) < len(self.references)
        outer, inner = (frame, self.references) if swap else (self.references, frame)
        n_outputs, _, n_players = self.shape
        values, stderr = np.zeros((2, n_outputs, len(outer), n_players, len(inner)))
        of_outer, of_inner = np.empty((n_outputs, len(outer))), np.empty((n_outputs, len(inner)))
        converged = np.ones(len(frame), dtype=bool)
        for i in range(len(outer)):
            solver = self._against(outer.iloc[[i]])
            for rows in spans(len(inner), solver.chunk):
                share = (rows.stop - rows.start) / len(inner) / len(outer)
                found = solver(inner.iloc[rows], part_of(advance, share))
                values[:, i, :, rows] = found.values
                of_outer[:, i], of_inner[:, rows] = found.base[:, 0], found.prediction
                if found.stderr is not None and found.converged is not None:
                    stderr[:, i, :, rows] = found.stderr
                    converged[i] &= found.converged.all()
        if not swap:
            return Values(values, of_outer[..., None], of_inner)
        errors = None if exact else stderr.swapaxes(1, 3)
        return Values(0.0 - values.swapaxes(1, 3), of_inner[..., None], of_outer, errors, converged)
