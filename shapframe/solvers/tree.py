"""Exact values of trees: by the tree engine, or else by their library's own algorithm."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.errors import ModelMismatchError
from shapframe.games.marginals import MARGINAL, encoded_samples
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.models.expressions import LinearLeaves
from shapframe.models.model import Model
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.solver import LeafSolver, Solver, UnsupportedError, widen
from shapframe.trees import LEAF, Ensemble

if TYPE_CHECKING:
    from shapframe.algorithms.tree import Background, Independent


def tree_game(problem: Problem, ensemble: Ensemble) -> "Background | Independent":
    """Set up the problem's method as the engine plays it."""
    from shapframe.algorithms.tree import Background, cover_game, marginal_game

    if problem.options.method == "path_dependent":
        return cover_game(ensemble)
    if problem.options.method in MARGINAL:
        return marginal_game(ensemble, *encoded_samples(problem))
    weights = problem.weights if problem.weighted else None
    return Background(problem.encode(problem.background), weights)


class TreeSolver(LeafSolver[Ensemble]):
    algorithm, leaf_kind = "tree", Ensemble
    methods = ("interventional", "path_dependent", *MARGINAL)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        ensemble, model_output = self.leaf, problem.model_output
        from shapframe.algorithms.tree import TreeEngine

        self.engine = TreeEngine(
            ensemble,
            tree_game(problem, ensemble),
            problem.feature_players,
            len(problem.players),
            model_output.positions,
            n_jobs=problem.options.n_jobs,
        )
        width = max(len(problem.feature_players), len(problem.players) * len(model_output.labels))
        self.chunk = max(4096, CHUNK_VALUES // width)

    def refusal(self) -> str:
        output, method = self.problem.model_output, self.problem.options.method
        if method == "conditional":
            return "Conditional values do not run on the tree engine. Use algorithm='auto'."
        if output.linked:
            cause = f"It explains a tree model on scale='raw', not {output.scale!r}."
        elif obstacle := _obstacle(output.model):
            cause = f"It cannot represent this {output.model.kind}, which has {obstacle}."
        else:
            cause = f"It needs a tree model, and {output.model.kind} is not one."
        need = (
            "Path-dependent values come from the tree engine."
            if method == "path_dependent"
            else "algorithm='tree' does not apply."
        )
        return (
            f"{need} {cause} Use method='interventional' and algorithm='auto', with a background."
        )

    def of_matrix(self, matrix: Floats, advance: ProgressCallback) -> Attribution:
        values, margins = self.engine(matrix, advance)
        return self.problem.mirror(Attribution(values, self.engine.base[:, None], margins))


class LinearLeafSolver(LeafSolver[LinearLeaves]):
    """Trees with linear leaves (after Zern, Broelemann and Kasneci, AAAI 2023).

    A term is a feature's value times a tree of slopes. Where that feature's player is present, the
    value is the row's, and multiplies the tree's Shapley values. Where it is absent, the value is
    the reference's, and weighs the background. One more split, which every row passes and every
    reference fails, tells the two apart.
    """

    algorithm, leaf_kind, methods = "tree", LinearLeaves, ("interventional",)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        output = problem.model_output
        self.references, self.weights = problem.encode(problem.background), problem.weights
        self.base = (self.weights @ self.leaf.predict(self.references))[output.positions, None]
        self.chunk = max(4096, CHUNK_VALUES // (len(self.references) * len(output.labels)))

    def refusal(self) -> str:
        return "Linear leaves are exact on scale='raw', against a background."

    def of_matrix(self, matrix: Floats, advance: ProgressCallback) -> Attribution:
        by_feature = self.leaf.by_feature
        values = self._values(self.leaf.constants, matrix, 0, self.weights)
        for feature, slopes in by_feature.items():
            present, absent = (
                _under_presence_split(slopes, len(matrix), side) for side in (True, False)
            )
            values += self._values(present, matrix, feature, self.weights) * np.nan_to_num(
                matrix[feature]
            )
            for sign in (1, -1):  # The engine's weights are shares.
                sizes = self.weights * np.maximum(sign * np.nan_to_num(self.references[feature]), 0)
                if total := sizes.sum():
                    values += sign * total * self._values(absent, matrix, feature, sizes / total)
            advance(1 / len(by_feature))
        prediction = self.leaf.predict(matrix).T[self.problem.model_output.positions]
        return self.problem.mirror(Attribution(values, self.base, prediction))

    def _values(self, trees: Ensemble, matrix: Floats, feature: int, weights: Floats) -> Floats:
        """Run the engine with one more feature of this one's player: 1 in rows, 0 in references."""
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


def _under_presence_split(trees: Ensemble, feature: int, present: bool) -> Ensemble:
    """Put each tree under a new root, which lets through only a feature of 1, or only of 0."""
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


class NativeSolver(Solver):
    """A library's own path-dependent values, for trees that the engine cannot represent."""

    algorithm, exact, uses_replica, chunk = "native", True, False, 16_384

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        model, linked = problem.model_output.model, problem.model_output.linked
        if problem.options.method != "path_dependent" or linked or not model.calls.path_dependent:
            raise UnsupportedError("The library has only path-dependent values of a margin.")
        self.reason = _obstacle(model)
        self.contributions = model.calls.path_dependent
        self.players = problem.players.positions(problem.model_output.inputs)
        if len(set(self.players)) < len(self.players):
            raise ValueError(
                f"This {model.kind} has {self.reason}, so its path-dependent "
                "values cannot treat a group as one player. Pass background=, or sum them "
                "with collapse()."
            )

    def warning(self, frame: pd.DataFrame) -> str:
        model = self.problem.model_output.model
        if model.replica is None or self.problem.options.algorithm != "auto":
            return ""  # Of a black box, `fallback_warning` tells.
        return (
            f"This {model.kind} has {self.reason}. It is explained by the library's own "
            "algorithm, 'native', which shares a combination's credit equally. Pass background= "
            "for the Shapley values of the columns."
        )

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        model_output = self.problem.model_output
        terms = self.contributions(model_output.select(frame)).T[model_output.positions]
        margins = model_output.call(model_output.model.calls.raw, frame).T[model_output.positions]
        gap = np.abs(terms.sum(axis=1) - margins)
        if not (gap <= 1e-7 * np.abs(terms).sum(axis=1)).all():
            raise ModelMismatchError(
                f"The library's path-dependent values miss this {model_output.model.kind}'s "
                f"prediction by up to {gap.max():.3g}. Pass background= for interventional "
                "values."
            )
        advance(1)
        values = widen(terms[:, :-1], self.players, len(self.problem.players))
        return self.problem.mirror(Attribution(values, terms[:, -1], margins))


def _obstacle(model: Model) -> str:
    """Name what keeps a model of trees off the engine, if anything does."""
    if (opaque := model.structure.opaque) and opaque.reason:
        return opaque.reason
    # A replica has no paths of its own only where it combines categories.
    return "splits on combined categories" if model.calls.path_dependent else ""
