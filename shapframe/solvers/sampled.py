"""The samplers on frames."""

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.algorithms.designs import Permutations, Regressions
from shapframe.algorithms.moments import ReferenceSchedule
from shapframe.algorithms.sampling import Sampler
from shapframe.algorithms.value_function import Values
from shapframe.games.game import Game, GameSolver
from shapframe.games.interventional import player_keys, widen
from shapframe.runtime.progress import ProgressCallback

DESIGNS = {"permutation": Permutations, "kernel": Regressions}
BUDGET_FOR_A_PLAYER = 32_768


class SampledSolver(GameSolver):
    """`drawn` says that the references are themselves a sample, whose error counts too."""

    def __init__(self, game: Game, algorithm: str, drawn: bool = False) -> None:
        super().__init__(game)
        self.algorithm, problem = algorithm, game.problem
        design = DESIGNS[algorithm](len(game.active))
        schedule = ReferenceSchedule(
            game.outputs(game.references), _unusual(game), problem.seed, drawn
        )
        budget = problem.budget or BUDGET_FOR_A_PLAYER * design.n_players
        if budget <= (least := schedule.fewest * design.size):
            raise ValueError(
                f"A budget of {budget:,} model rows is too small to sample {design.n_players} "
                f"players with standard errors. It takes at least {least + 1:,}."
            )
        n_draws = (budget - 1) // design.size if design.size else schedule.fewest  # 1 for the row.
        self.sampler = Sampler(
            design, schedule, n_draws, problem.tol, problem.seed, game.batch, game.threads
        )
        self.chunk = self.sampler.chunk

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Values:
        found = self.sampler(self.game.play(frame), self.game.outputs(frame), advance)
        assert found.stderr is not None
        active, n_players = self.game.active, len(self.game.problem.players)
        values, stderr = (widen(part, active, n_players) for part in (found.values, found.stderr))
        return found._replace(values=values, stderr=stderr)


def _unusual(game: Game) -> Ints:
    """For each player that nearly always has the same value, a reference where it differs."""
    found = []
    for keys in player_keys(game, game.references):
        usual = keys == np.sort(keys)[len(keys) // 2]
        if 0.9 < usual.mean() < 1:
            found.append(usual.argmin())
    return np.array(found, dtype=np.int64)
