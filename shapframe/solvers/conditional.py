"""Conditional values from every coalition."""

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms import enumeration
from shapframe.games.conditional import matching
from shapframe.games.conditional.game import ConditionalGame
from shapframe.games.interventional import InterventionalGame, value_keys
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.threads import run, spans
from shapframe.solvers.exact import Enumerator, ExactSolver


class ConditionalEnumerator(Enumerator):
    """Plays each coalition against each reference. That is exact, given the conditioner."""

    def __init__(self, game: ConditionalGame) -> None:
        super().__init__(game, len(game.references))
        self.base = game.outputs(game.references).mean(axis=0)

    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        game, n, n_players = self.game, self.n_references, len(self.active)
        play, sums = game.play(frame), np.zeros((1 << n_players, len(frame), game.n_outputs))
        total = (len(sums) - 2) * n
        for block in spans(total, game.batch):
            coalition, references = np.divmod(np.arange(block.start, block.stop) + n, n)
            worths = play(enumeration.members(coalition, n_players), references)
            played, starts = np.unique(coalition, return_index=True)
            parts = spans(len(frame), max(1, game.batch // len(references)))
            found = run(worths, [np.arange(len(frame))[rows] for rows in parts], game.threads)
            for rows, own in zip(parts, found, strict=True):
                sums[played, rows] += np.add.reduceat(own, starts) / n
                advance(len(references) / total * own.shape[1] / len(frame))
        advance(total == 0)
        sums[0], sums[-1] = self.base, game.outputs(frame)
        return sums.T


class MatchingEnumerator(Enumerator):
    """A matching reference is its own hybrid, so the model is called only where none matches."""

    def __init__(self, game: ConditionalGame) -> None:
        references = game.references
        self.fallback = ExactSolver(InterventionalGame(game.problem, references, game.compiled))
        super().__init__(game, self.fallback.n_references)
        self.conditioned, self.outputs = game, game.outputs(references)

    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        game, fallback = self.conditioned, self.fallback
        starts = np.unique(game.column_players, return_index=True)[1]
        matrix = game.encode(frame)
        _, first, which = np.unique(value_keys(frame), return_index=True, return_inverse=True)
        found = []
        for row in matrix.T[first]:
            agrees = np.logical_and.reduceat(matching.agreement(row, game.table.matrix), starts)
            found.append(matching.matched_worth(agrees, self.outputs))
            advance(1 / len(first))
        worth = np.stack(found, axis=1)
        if len(alone := np.flatnonzero(np.isnan(worth[0, :, -1]))):
            present = enumeration.members(np.arange(worth.shape[-1]), len(self.active))
            among_read = present[:, fallback.active] @ (1 << np.arange(len(fallback.active)))
            instead = fallback.worth(frame.iloc[first[alone]], silent)[..., among_read]
            worth[:, alone] = np.where(np.isnan(worth[:, alone]), instead, worth[:, alone])
        return worth[:, which]
