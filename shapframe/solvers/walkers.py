"""The compiled sampler's walker for each kind of leaf. Importing this loads Numba."""

from shapframe._types import Floats, Ints
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.algorithms.controlled.combinations import CombinationWalker
from shapframe.algorithms.controlled.scores import AdditiveWalker, Walker
from shapframe.algorithms.controlled.trees import TreeWalker
from shapframe.algorithms.tree import Background
from shapframe.models.expressions import Expression, Linear
from shapframe.solvers.solver import UnsupportedError
from shapframe.trees import Ensemble


def walker_for(
    leaf: Expression,
    players: Ints,
    n_players: int,
    references: Floats,
    weights: Floats,
    n_jobs: int | None,
) -> Walker:
    """`players` has each feature's active player, and `references` is (features, references)."""
    if isinstance(leaf, Linear):
        return AdditiveWalker(
            leaf.coefficients, leaf.intercept, players, n_players, references, weights
        )
    if isinstance(leaf, Ensemble):
        return TreeWalker(leaf, players, n_players, Background(references, weights), n_jobs)
    if isinstance(leaf, CombinedTrees):
        return CombinationWalker(leaf, players, n_players, references, n_jobs)
    raise UnsupportedError(f"The compiled sampler cannot walk through {type(leaf).__name__}.")
