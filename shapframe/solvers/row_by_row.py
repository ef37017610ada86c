"""The outputs of every hybrid of a few rows. What the references alone decide is prepared once."""

from collections.abc import Callable

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms import enumeration
from shapframe.core.leaves import Leaf
from shapframe.games.interventional import InterventionalGame, leaf_hybrids
from shapframe.runtime.threads import spans
from shapframe.solvers.solver import Batch
from shapframe.trees import Ensemble


class RowByRow:
    def __init__(self, game: InterventionalGame, references: enumeration.References) -> None:
        self.game, self.positions = game, references.positions
        self.hybrids = hybrids = enumeration.Hybrids(references)
        self.present = enumeration.members(hybrids.coalitions, len(game.active)).T
        parts = game.problem.replica.expression.parts if game.mixes_features else []
        self.parts = [(self._scorer(leaf, span), span) for leaf, span in parts]

    def outputs(self, batch: Batch) -> Floats:
        """(rows, hybrids, outputs)"""
        if self not in batch.kept:
            of_rows = self._of_matrix if self.game.mixes_features else self._of_frame
            batch.kept[self] = np.array(of_rows(batch))
        outputs: Floats = batch.kept[self]
        return outputs

    def _of_matrix(self, batch: Batch) -> list[Floats]:
        rows = (batch.matrix[:, [row]] for row in range(len(batch)))
        return [self.game.of_scores([of(row[span]) for of, span in self.parts]) for row in rows]

    def _of_frame(self, batch: Batch) -> list[Floats]:
        predict, references = self.game.value_function(batch.frame).predict, self.positions
        first = len(self.game.references)
        return [self._in_calls(predict, references, first + row) for row in range(len(batch))]

    def _scorer(self, leaf: Leaf, span: slice) -> Callable[[Floats], Floats]:
        """From a row's features, (features, 1), to the leaf's scores, (hybrids, scores)."""
        game, hybrids, n_players = self.game, self.hybrids, len(self.game.active)
        references, slots = game.encoded[span][:, self.positions], game.slots[span]
        if isinstance(leaf, Ensemble):
            from shapframe.algorithms.tree.coalitions import CoalitionMargins

            trees, listed = leaf.predictor.summable, (hybrids.coalitions, hybrids.references)
            if CoalitionMargins.pays(trees, n_players, len(self.positions)):
                return CoalitionMargins(trees, slots, n_players, references, *listed)
        every = np.arange(len(self.positions))
        return lambda row: self._in_calls(
            leaf_hybrids(leaf, np.hstack([references, row]), slots), every, len(every)
        )

    def _in_calls(
        self, predict: Callable[[Ints, int | None], Floats], references: Ints, row: int
    ) -> Floats:
        """Predict the hybrids, given the picks of the distinct references and of the row."""
        picked, n_jobs = references[self.hybrids.references], self.game.problem.options.n_jobs
        calls = spans(len(picked), self.game.batch)
        return np.concatenate(
            [predict(np.where(self.present[:, call], row, picked[call]), n_jobs) for call in calls]
        )
