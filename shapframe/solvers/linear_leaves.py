"""Exact values of trees with linear leaves (after Zern, Broelemann and Kasneci, AAAI 2023).

A term is a feature's value times a tree of slopes. Where that feature's player is present, the
value is the row's, and multiplies the tree's Shapley values. Where it is absent, the value is
the reference's, and weighs the background. One more split, which every row passes and every
reference fails, tells the two apart.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.models.expressions import LinearLeaves
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.solver import Solver, UnsupportedError
from shapframe.trees import LEAF, Ensemble


class LinearLeafSolver(Solver):
    algorithm, exact, uses_replica = "tree", True, True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        output = problem.model_output
        leaves = output.model.replica and output.model.replica.expression
        if (
            not isinstance(leaves, LinearLeaves)
            or output.linked
            or problem.options.method != "interventional"
        ):
            raise UnsupportedError("Linear leaves are exact on scale='raw', against a background.")
        self.leaves, self.references = leaves, problem.encode(problem.background)
        self.weights = problem.weights
        self.base = (self.weights @ leaves.predict(self.references))[output.positions, None]
        self.chunk = max(4096, CHUNK_VALUES // (len(self.references) * len(output.labels)))

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        matrix, by_feature = self.problem.encode(frame), self.leaves.by_feature
        values = self._values(self.leaves.constants, matrix, 0, self.weights)
        for feature, slopes in by_feature.items():
            present, absent = (
                _behind_presence(slopes, len(matrix), side) for side in (True, False)
            )
            values += self._values(present, matrix, feature, self.weights) * np.nan_to_num(
                matrix[feature]
            )
            for sign in (1, -1):  # The engine's weights are shares.
                sizes = self.weights * np.maximum(sign * np.nan_to_num(self.references[feature]), 0)
                if total := sizes.sum():
                    values += sign * total * self._values(absent, matrix, feature, sizes / total)
            advance(1 / len(by_feature))
        prediction = self.leaves.predict(matrix).T[self.problem.model_output.positions]
        return self.problem.mirror(Attribution(values, self.base, prediction))

    def _values(self, trees: Ensemble, matrix: Floats, feature: int, weights: Floats) -> Floats:
        """With a last feature that belongs to this one's player: 1 in rows, and 0 in references."""
        from shapframe.algorithms.tree import Background, TreeEngine

        problem, kept = self.problem, weights > 0
        engine = TreeEngine(
            trees,
            Background(np.vstack([self.references[:, kept], np.zeros(kept.sum())]), weights[kept]),
            np.append(problem.feature_players, problem.feature_players[feature]),
            len(problem.players),
            problem.model_output.positions,
            n_jobs=problem.options.n_jobs,
        )
        return np.array(engine(np.vstack([matrix, np.ones(matrix.shape[1])]))[0])


def _behind_presence(trees: Ensemble, feature: int, present: bool) -> Ensemble:
    """Each tree under a new root, which lets through only a feature of 1, or only one of 0."""
    n_trees, n_nodes = len(trees.roots), len(trees.left)
    place = np.arange(n_nodes) + 2 * np.searchsorted(trees.roots, np.arange(n_nodes), "right")
    roots, at = place[trees.roots] - 2, np.repeat(trees.roots, 2)

    def grown(array: np.ndarray, at_root: ArrayLike, at_leaf: ArrayLike) -> np.ndarray:
        pairs = np.column_stack([np.broadcast_to(v, n_trees) for v in (at_root, at_leaf)])
        return np.insert(array, at, pairs.reshape(-1, *array.shape[1:]), axis=0)

    children = (roots + 1, roots + 2) if present else (roots + 2, roots + 1)
    left, right = (
        grown(np.where(child < 0, LEAF, place[child]).astype(np.int32), new, LEAF)
        for child, new in zip((trees.left, trees.right), children, strict=True)
    )
    return replace(
        trees,
        roots=roots.astype(np.int32),
        left=left,
        right=right,
        feature=grown(trees.feature, feature, LEAF),
        threshold=grown(trees.threshold, 0.5, 0),
        missing_left=grown(trees.missing_left, False, False),
        value=grown(trees.value, 0, 0),
        cover=grown(trees.cover, 1, 1),
        category_set=grown(trees.category_set, -1, -1),
    )
