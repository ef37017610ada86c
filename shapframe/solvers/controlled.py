"""The samplers with a control variate: one for links over our copy of a model, one for any model.

Their kernels are imported on first use, since that loads Numba.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.algorithms.value_function import Attribution
from shapframe.games.game import Game, rare_values
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.games.surrogate import Surrogate
from shapframe.models.expressions import Expression, Linear
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.sampled import SamplingSolver
from shapframe.solvers.solver import Solver, UnsupportedError, game_of
from shapframe.trees import Ensemble

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.sampler import Integrand
    from shapframe.algorithms.controlled.walkers import Scores, Walker

FEWEST_DRAWS = 32
"""With fewer, the control's slope and the standard error are guesses."""
_BANDS = 24


class ControlledSolver(SamplingSolver):
    def __init__(self, game: Game) -> None:
        super().__init__(game, max(2 * (len(game.active) - 1), 1), FEWEST_DRAWS)

    def start(self, of_references: Floats, n_scores: int, n_bands: int = 1) -> None:
        """Plan the draws, given the references' outputs."""
        from shapframe.algorithms.controlled.draws import Strata
        from shapframe.algorithms.controlled.sampler import ControlledSampler

        game, options = self.game, self.problem.options
        rarity = sum((rare / rare.mean() for rare in rare_values(game)), 0 * game.weights)
        self.strata = strata = Strata(of_references, game.weights, rarity, n_bands)
        sample_size = len(game.references) if game.is_sample else np.inf
        self.sampler = ControlledSampler(
            strata, self.n_draws, options.tol, options.seed, game.threads, sample_size
        )
        self.base = (game.weights @ of_references)[:, None]
        width = max(game.n_outputs, n_scores) * max(8 * len(game.active), n_bands * n_scores)
        self.chunk = int(np.clip(CHUNK_VALUES // width, 256, 16_384))

    def walker(self, leaf: Expression, players: Ints, matrix: Floats, weights: Floats) -> "Walker":
        """`players` has each feature's active player, and `matrix` is (features, references)."""
        from shapframe.algorithms.controlled import combinations, trees, walkers
        from shapframe.algorithms.tree import Background

        n_players, n_jobs = len(self.game.active), self.problem.options.n_jobs
        if isinstance(leaf, Linear):
            terms = leaf.coefficients, leaf.intercept
            return walkers.AdditiveWalker(*terms, players, n_players, matrix, weights)
        if isinstance(leaf, Ensemble):
            return trees.TreeWalker(leaf, players, n_players, Background(matrix, weights), n_jobs)
        if isinstance(leaf, CombinedTrees):
            return combinations.CombinationWalker(leaf, players, n_players, matrix, n_jobs)
        raise UnsupportedError(f"The compiled sampler cannot walk through {type(leaf).__name__}.")

    @abstractmethod
    def integrand(self, frame: pd.DataFrame) -> "Integrand": ...

    def sample(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        return self.sampler(self.integrand(frame), advance)


class CompiledSolver(ControlledSolver):
    """The margins' exact Shapley values are the control for those of the output."""

    algorithm = "permutation"
    default_budget = 4 * ControlledSolver.default_budget
    game: InterventionalGame

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        if problem.runs_compiled and problem.options.method != "conditional":
            # The margin of plain trees or terms is sampled only to check the exact algorithms.
            expression = problem.replica.expression
            if problem.model_output.linked or not (expression.has_paths or expression.is_additive):
                game = game_of(problem)
                if isinstance(game, InterventionalGame):
                    return cls(game)
        raise UnsupportedError("It takes a known link over a model that we have a copy of.")

    def __init__(self, game: InterventionalGame) -> None:
        super().__init__(game)
        self.expression = self.problem.replica.expression
        self.is_affine = self.expression.has_affine_head and not self.problem.model_output.linked
        self.walkers = self.walkers_against(game.weights)
        scores = np.concatenate([walker.of_references for walker in self.walkers])
        self.of_references = self.link(scores.T)
        self.start(self.stratified(), len(scores), max(_BANDS // len(scores), 4))

    def stratified(self) -> Floats:
        """What the references are sorted by, (references, outputs)."""
        return self.of_references

    def walkers_against(self, weights: Floats) -> list["Walker"]:
        """A walker for each leaf, against the references with these weights."""
        slots, encoded = self.game.slots, self.game.encoded
        parts = self.expression.parts
        return [self.walker(leaf, slots[span], encoded[span], weights) for leaf, span in parts]

    def link(self, scores: Floats, fast: bool = False) -> Floats:
        """From the leaves' scores to the explained outputs."""
        return self.problem.model_output.of_margins(self.expression.apply_head(scores, fast), fast)

    @property
    def slopes(self) -> Floats:
        """(outputs, scores), where the outputs are affine in the scores."""
        units = np.eye(sum(len(walker.of_references) for walker in self.walkers))
        return (self.link(units) - self.link(0 * units)).T

    def scores(self, walkers: list["Walker"], matrix: Floats) -> "Scores":
        from shapframe.algorithms.controlled.walkers import Scores

        return Scores(walkers, [matrix[span] for _, span in self.expression.parts])

    def integrand(self, frame: pd.DataFrame) -> "Integrand":
        from shapframe.algorithms.controlled.integrands import Affine, Linked

        scores = self.scores(self.walkers, self.problem.encode(frame))
        # References that are a sample leave an error in the exact scores too, which draws measure.
        if self.is_affine and not (scores.is_exact.all() or self.game.is_sample):
            return Affine(scores, self.slopes, self.link(scores.of_rows.T).T, self.base)
        return Linked(scores, lambda path, _, fast: self.link(path, fast), self.strata, self.base)


class SurrogateSolver(ControlledSolver):
    """The surrogate's values are exact, and what it misses is sampled. So it adds no bias."""

    algorithm = "surrogate"

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        game = game_of(problem)
        if not isinstance(game, InterventionalGame):
            raise UnsupportedError(
                "algorithm='surrogate' does not apply to conditional values. Use algorithm='auto'."
            )
        return cls(game)

    def __init__(self, game: InterventionalGame, surrogate: Surrogate | None = None) -> None:
        super().__init__(game)
        self.surrogate = surrogate = surrogate or Surrogate(game)
        against = surrogate.players, surrogate.encode(game.references), game.weights
        self.walkers = [self.walker(trees, *against) for trees in surrogate.trees]
        self.of_references = game.outputs(game.references)
        self.start(self.of_references, game.n_outputs)

    def integrand(self, frame: pd.DataFrame) -> "Integrand":
        from shapframe.algorithms.controlled.integrands import Opaque
        from shapframe.algorithms.controlled.walkers import Scores

        game = self.game
        scores = Scores(self.walkers, [self.surrogate.encode(frame)] * len(self.walkers))
        ends = self.of_references.T, game.outputs(frame).T
        return Opaque(game.value_function(frame), scores, *ends, self.base, game.batch)
