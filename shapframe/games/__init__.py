"""What removing a feature means: the value of each coalition, for a model and a background."""

from collections.abc import Callable

from shapframe.games import marginals
from shapframe.games.conditional import conditional_game
from shapframe.games.game import Game
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem


def _interventional(problem: Problem) -> Game:
    return InterventionalGame(problem, problem.background, problem.runs_compiled)


def _marginal(problem: Problem) -> Game:
    references = marginals.synthetic(problem, marginals.independent_factors(problem))
    game = InterventionalGame(problem, references, problem.runs_compiled)
    game.is_sample = len(game.active) > 1
    return game


GAMES: dict[str, Callable[[Problem], Game]] = {
    "interventional": _interventional,
    "conditional": conditional_game,
    **dict.fromkeys(marginals.MARGINAL, _marginal),
}
"""Path-dependent values are not here: their game is in the trees' own weights."""
