"""Walks of outputs that are affine in their scores, of which only some need draws."""

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.draws import Draws, Strata
from shapframe.algorithms.controlled.linked import Link, Scores
from shapframe.algorithms.controlled.sampler import BLOCK, Walks


class AffineWalks(Walks):
    """The exact scores are not walked, and so nothing is left to serve as a control."""

    follows_control, batch = False, BLOCK

    def __init__(self, scores: Scores, link: Link, strata: Strata, base: Floats) -> None:
        self.scores, self.base = scores, base
        self.prediction = link(scores.of_rows.T, False).T
        units = np.eye(len(scores.exact))
        weights = (link(units, False) - link(0 * units, False)).T
        self.known = np.tensordot(weights, scores.exact, 1)
        self.weights = weights[:, ~scores.is_exact]
        self.control = np.zeros(self.known.shape)
        self.slopes = np.zeros((len(strata.masses), len(weights), 0, scores.exact.shape[-1]))

    def __call__(self, draws: Draws, rows: Ints) -> tuple[Floats, Floats]:
        path = self.scores.path(draws, rows, with_exact=False)
        return np.einsum("os,s...->o...", self.weights, path), path[:0]
