"""What every sampler shares, and the two that call the game's value function alone."""

from abc import abstractmethod
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from shapframe.algorithms.designs import Design, Permutations, Regressions
from shapframe.algorithms.sampling import Sampler
from shapframe.algorithms.schedule import ReferenceSchedule
from shapframe.algorithms.value_function import Attribution
from shapframe.games.game import Game, numeric_columns, rare_values
from shapframe.games.problem import Problem
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.solvers.exact import Enumerator
from shapframe.solvers.solver import Batch, GameSolver, Solver, UnsupportedError, game_of, widen

BUDGET_FOR_A_PLAYER = 32_768
_ENUMERATED_BUDGETS = 8
"""Rows that the default budget leaves unconverged are enumerated, if it costs no more budgets."""
_TYPICAL_DRAWS = 0.08
"""A row takes about this many draws over the square of `tol`."""


class SamplingSolver(GameSolver):
    """A draw takes `draw_size` model rows, and a standard error takes `fewest_draws`."""

    exact = False
    default_budget = BUDGET_FOR_A_PLAYER
    """For each player."""

    def __init__(self, game: Game, draw_size: int, fewest_draws: int) -> None:
        budget = int(game.problem.options.budget or self.default_budget * len(game.active))
        if budget <= (least := fewest_draws * draw_size):
            raise UnsupportedError(
                f"A budget of {budget:,} model rows is too small to sample {len(game.active)} "
                f"players with standard errors. It takes at least {least + 1:,}."
            )
        super().__init__(game)
        self.draw_size, self.fewest_draws = draw_size, fewest_draws
        self.n_draws = (budget - 1) // draw_size if draw_size else fewest_draws  # 1 for the row.

    @property
    def model_rows(self) -> float:
        tol = self.problem.options.tol
        return self.draw_size * min(self.n_draws, _TYPICAL_DRAWS / tol**2 if tol else np.inf)

    @abstractmethod
    def sample(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        """The values of the active players."""

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        return self.of_batch(Batch.of(self.problem, frame), advance)

    def of_batch(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        sampled = self.sample(batch, advance)
        assert sampled.stderr is not None
        assert sampled.converged is not None
        values, stderr = (
            widen(part, self.game.active, len(self.problem.players))
            for part in (sampled.values, sampled.stderr)
        )
        if len(late := np.flatnonzero(~sampled.converged)) and self._enumerator:
            unsettled = batch.frame.iloc[late]
            for rows, exact in self._enumerator.in_chunks(unsettled, part_of(advance, 0)):
                values[..., late[rows]], stderr[..., late[rows]] = exact.values, 0
            sampled.converged[late] = True
        return sampled._replace(values=values, stderr=stderr)

    @cached_property
    def _enumerator(self) -> Solver | None:
        options = self.problem.options
        by_default = options.algorithm == "auto" and options.budget is None and options.tol > 0
        if by_default and not self.game.is_sample:
            budget = _ENUMERATED_BUDGETS * BUDGET_FOR_A_PLAYER * len(self.game.active)
            with suppress(UnsupportedError):
                return self.enumerator(budget)
        return None

    def enumerator(self, budget: int) -> Solver:
        """The solver of the same problem that enumerates it within this budget."""
        return Enumerator.create(self.problem.with_options(budget=budget))


class DesignSolver(SamplingSolver):
    """Draws coalitions by a design."""

    design: type[Design]

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        return cls(game_of(problem))

    def __init__(self, game: Game) -> None:
        options, design = game.problem.options, self.design(len(game.active))
        unusual = np.array([rare.argmax() for rare in rare_values(game)], dtype=np.int64)
        outputs = game.outputs(game.references)
        schedule = ReferenceSchedule(
            outputs, numeric_columns(game), game.weights, unusual, options.seed, game.is_sample
        )
        try:
            super().__init__(game, design.size, schedule.fewest)
        except UnsupportedError as error:  # No other algorithm needs less.
            raise ValueError(str(error)) from None
        self.sampler = Sampler(
            design, schedule, self.n_draws, options.tol, options.seed, game.batch, game.threads
        )
        self.chunk = self.sampler.chunk

    def sample(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        frame = batch.frame
        return self.sampler(self.game.value_function(frame), self.game.outputs(frame), advance)


class PermutationSolver(DesignSolver):
    algorithm, design = "permutation", Permutations


class KernelSolver(DesignSolver):
    algorithm, design = "kernel", Regressions
