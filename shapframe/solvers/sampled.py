"""The samplers on frames."""

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.algorithms.designs import Design, Permutations, Regressions
from shapframe.algorithms.sampling import Sampler
from shapframe.algorithms.schedule import ReferenceSchedule
from shapframe.algorithms.value_function import Attribution
from shapframe.games.game import Game
from shapframe.games.keys import player_keys
from shapframe.games.problem import Problem
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.solver import GameSolver, Solver, game_of, widen

BUDGET_FOR_A_PLAYER = 32_768


class SampledSolver(GameSolver):
    """Draws coalitions by a design, and calls the game's value function on them."""

    exact = False
    design: type[Design]

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        return cls(game_of(problem))

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        options, design = game.problem.options, self.design(len(game.active))
        outputs = game.outputs(game.references)
        schedule = ReferenceSchedule(outputs, _unusual(game), options.seed, game.is_sample)
        budget = int(options.budget or BUDGET_FOR_A_PLAYER * design.n_players)
        if budget <= (least := schedule.fewest * design.size):
            raise ValueError(
                f"A budget of {budget:,} model rows is too small to sample {design.n_players} "
                f"players with standard errors. It takes at least {least + 1:,}."
            )
        n_draws = (budget - 1) // design.size if design.size else schedule.fewest  # 1 for the row.
        self.sampler = Sampler(
            design, schedule, n_draws, options.tol, options.seed, game.batch, game.threads
        )
        self.chunk = self.sampler.chunk

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        game = self.game
        attribution = self.sampler(game.value_function(frame), game.outputs(frame), advance)
        assert attribution.stderr is not None
        values, stderr = (
            widen(part, game.active, len(self.problem.players))
            for part in (attribution.values, attribution.stderr)
        )
        return attribution._replace(values=values, stderr=stderr)


class PermutationSolver(SampledSolver):
    algorithm, design = "permutation", Permutations


class KernelSolver(SampledSolver):
    algorithm, design = "kernel", Regressions


def _unusual(game: Game) -> Ints:
    """For each player that nearly always has the same value, a reference where it differs."""
    references = []
    for keys in player_keys(game, game.references):
        usual = keys == np.sort(keys)[len(keys) // 2]
        if 0.9 < usual.mean() < 1:
            references.append(usual.argmin())
    return np.array(references, dtype=np.int64)
