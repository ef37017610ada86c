"""The samplers with a control variate: one for links over our copy of a model, one for any model.

Their kernels are imported on first use, since that loads Numba.
"""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.algorithms.dense import Dense
from shapframe.algorithms.radial import RadialBasis
from shapframe.algorithms.schedule import tail_distances
from shapframe.algorithms.value_function import Attribution
from shapframe.core import heads
from shapframe.games.game import Game, numeric_columns, rare_values
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.games.surrogate import Surrogate
from shapframe.models.expressions import Composite, Expression, Linear
from shapframe.runtime.progress import ProgressCallback
from shapframe.runtime.threads import thread_count
from shapframe.solvers.mixed import deriver, mixed_walker, split
from shapframe.solvers.sampled import SamplingSolver
from shapframe.solvers.solver import Batch, Solver, UnsupportedError, game_of
from shapframe.trees import Ensemble

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.sampler import Integrand
    from shapframe.algorithms.controlled.walkers import Scores, Walker

FEWEST_DRAWS = 32
"""With fewer, the control's slope and the standard error are guesses."""
_BANDS = 24
_SMALLEST_CENSUS, _LARGEST_CENSUS = 768, 2048
"""In strata. With fewer, a few references' errors would be judged by a few draws."""


class ControlledSolver(SamplingSolver):
    def __init__(self, game: Game) -> None:
        super().__init__(game, max(2 * (len(game.active) - 1), 1), FEWEST_DRAWS)

    def start(self, of_references: Floats, n_scores: int, n_bands: int = 1) -> None:
        """Plan the draws, given the references' outputs."""
        from shapframe.algorithms.controlled.draws import Census, Strata
        from shapframe.algorithms.controlled.sampler import ControlledSampler

        game, options = self.game, self.problem.options
        rarity = sum((rare / rare.mean() for rare in rare_values(game)), 0 * game.weights)
        parts = self.problem.replica.expression.parts if game.compiled else []
        if any(isinstance(leaf, Dense) for leaf, _ in parts):  # It extrapolates, unlike a tree.
            rarity = rarity + tail_distances(numeric_columns(game), game.weights)
        # Features of several players have no control. A census takes up to 4 draws a stratum.
        n_strata = max(len(game.weights), _SMALLEST_CENSUS)
        is_short = n_strata <= min(_LARGEST_CENSUS, self.n_draws // 4) and not game.is_sample
        if is_short and game.compiled and game.problem.mixed.any():
            self.strata: Strata = Census(of_references, game.weights, rarity, n_bands, n_strata)
        else:
            self.strata = Strata(of_references, game.weights, rarity, n_bands)
        sample_size = len(game.references) if game.is_sample else np.inf
        self.sampler = ControlledSampler(
            self.strata, self.n_draws, options.tol, options.seed, self.threads, sample_size
        )
        self.base = (game.weights @ of_references)[:, None]
        width = max(game.n_outputs, n_scores) * max(8 * len(game.active), n_bands * n_scores)
        self.chunk = int(np.clip(CHUNK_VALUES // width, 256, 16_384))

    @property
    def threads(self) -> int:
        return self.game.threads

    def walker(self, leaf: Expression, players: Ints, matrix: Floats, weights: Floats) -> "Walker":
        """`players` has each feature's active player, and `matrix` is (features, references)."""
        from shapframe.algorithms.controlled import combinations, networks, radial, trees, walkers
        from shapframe.algorithms.tree import Background

        n_players, n_jobs = len(self.game.active), self.problem.options.n_jobs
        if isinstance(leaf, Linear):
            terms = leaf.coefficients, leaf.intercept
            return walkers.AdditiveWalker(*terms, players, n_players, matrix, weights)
        if isinstance(leaf, Ensemble):
            return trees.TreeWalker(leaf, players, n_players, Background(matrix, weights), n_jobs)
        if isinstance(leaf, CombinedTrees):
            return combinations.CombinationWalker(leaf, players, n_players, matrix, n_jobs)
        if isinstance(leaf, Dense):
            return networks.NetworkWalker(leaf, players, n_players, matrix, n_jobs)
        if isinstance(leaf, RadialBasis):
            return radial.RadialWalker(leaf, players, n_players, matrix, weights, n_jobs)
        raise UnsupportedError(f"The compiled sampler cannot walk through {type(leaf).__name__}.")

    @abstractmethod
    def integrand(self, batch: Batch) -> "Integrand": ...

    def sample(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        return self.sampler(self.integrand(batch), advance)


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
            is_plain = (expression.has_paths or expression.is_additive) and not problem.mixed.any()
            if problem.model_output.linked or not is_plain:
                game = game_of(problem)
                if isinstance(game, InterventionalGame):
                    return cls(game)
        raise UnsupportedError("It takes a known link over a model that we have a copy of.")

    def __init__(self, game: InterventionalGame) -> None:
        super().__init__(game)
        self.expression = self.problem.replica.expression
        self.parts, self.mixed = self.expression.parts, None
        """The leaves whose features each read one player, and the walker of any others."""
        if self.problem.mixed.any():
            self.expression, n_plain = split(self.expression, self.problem.mixed)
            self.parts = self.expression.parts[:n_plain]
            self.mixed = mixed_walker(game, self.expression.parts[n_plain:])
        self.is_affine = self.expression.has_affine_head and not self.problem.model_output.linked
        self.walkers = self.walkers_against(game.weights)
        every = filter(None, [*self.walkers, self.mixed])
        scores = np.concatenate([walker.of_references for walker in every])
        self.of_references = self.link(scores.T)
        self.start(self.stratified(), len(scores), max(_BANDS // len(scores), 4))
        self.chunk = min([self.chunk, *(walker.chunk for walker in self.walkers)])

    @property
    def threads(self) -> int:
        return thread_count(self.problem.options.n_jobs)

    def stratified(self) -> Floats:
        """What the references are sorted by, (references, outputs)."""
        return self.of_references

    def walkers_against(self, weights: Floats) -> list["Walker"]:
        """A walker for each of `parts`, against the references with these weights."""
        slots, encoded, parts = self.game.slots, self.game.encoded, self.parts
        return [self.walker(leaf, slots[span], encoded[span], weights) for leaf, span in parts]

    def link(self, scores: Floats, fast: bool = False) -> Floats:
        """From the leaves' scores to the explained outputs."""
        if self._explained_head:
            return self._explained_head(scores, fast)
        return self.problem.model_output.of_margins(self.expression.apply_head(scores, fast), fast)

    @cached_property
    def _explained_head(self) -> heads.Head | None:
        """The head without the outputs that are not explained, such as the other class's."""
        output, expression = self.problem.model_output, self.expression
        if output.linked or output.mirrored.any() or not isinstance(expression, Composite):
            return None
        return heads.selected(expression.head, output.positions)

    @cached_property
    def slopes(self) -> Floats:
        """(outputs, scores), where the outputs are affine in the scores."""
        units = np.eye(sum(leaf.n_outputs for leaf, _ in self.expression.parts))
        return (self.link(units) - self.link(0 * units)).T

    def scores(self, walkers: list["Walker"], batch: Batch) -> "Scores":
        if (key := (self, *walkers)) not in batch.kept:
            batch.kept[key] = self._scores(walkers, batch)
        scores: Scores = batch.kept[key]
        return scores

    def _scores(self, walkers: list["Walker"], batch: Batch) -> "Scores":
        from shapframe.algorithms.controlled.walkers import Scores

        matrix = batch.matrix
        matrices = [matrix[span] for _, span in self.parts]
        if self.mixed is None:
            return Scores(walkers, matrices)
        mixed = self.mixed.for_rows(matrix, deriver(self.game, batch.frame))
        return Scores([*walkers, mixed], [*matrices, matrix])

    def integrand(self, batch: Batch) -> "Integrand":
        from shapframe.algorithms.controlled.integrands import Affine, Linked

        scores = self.scores(self.walkers, batch)
        # References that are a sample leave an error in the exact scores too, which draws measure.
        has_controls = scores.is_exact.all() or any(w.has_control for w in self.walkers)
        if self.is_affine and not (has_controls or self.game.is_sample):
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

    def integrand(self, batch: Batch) -> "Integrand":
        from shapframe.algorithms.controlled.integrands import Opaque
        from shapframe.algorithms.controlled.walkers import Scores

        game, frame = self.game, batch.frame
        scores = Scores(self.walkers, [self.surrogate.encode(frame)] * len(self.walkers))
        ends = self.of_references.T, game.outputs(frame).T
        return Opaque(game.value_function(frame), scores, *ends, self.base, game.batch)
