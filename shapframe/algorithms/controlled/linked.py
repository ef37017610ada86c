"""Walks of outputs that are a function of known scores."""

from collections.abc import Callable, Sequence

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.draws import Draws, Strata
from shapframe.algorithms.controlled.sampler import BLOCK, Walks, in_eights
from shapframe.algorithms.controlled.scores import Walker

Link = Callable[[Floats, bool], Floats]
"""From scores to outputs, along the last axis. The flag allows a faster, rounder way."""

_PATH_VALUES = 1 << 17
"""A path of about this many numbers stays in the cache."""
_SHARES = np.array([1, 3, 5]) / 6
"""Of the way from a reference to a row."""


class Scores:
    """The scores of several walkers, one after another, for the rows of their matrices."""

    def __init__(self, walkers: Sequence[Walker], matrices: Sequence[Floats]) -> None:
        self.walkers = walkers
        self.solved = [w.solve(matrix) for w, matrix in zip(walkers, matrices, strict=True)]
        self.exact = np.concatenate([part.values for part in self.solved])
        self.of_rows = np.concatenate([part.scores for part in self.solved])
        self.is_exact = np.array([w.exact for w in walkers for _ in w.of_references])

    def path(self, draws: Draws, rows: Ints, with_exact: bool = True) -> Floats:
        lanes, (n_draws, n_players) = in_eights(rows), draws.ranks.shape
        n_scores = np.count_nonzero(with_exact | ~self.is_exact)
        path, first = np.empty((n_scores, n_draws, 2, n_players + 1, len(lanes))), 0
        for walker, part in zip(self.walkers, self.solved, strict=True):
            if walker.exact and not with_exact:
                continue
            encoded = np.ascontiguousarray(part.encoded[..., lanes])
            walker.walk(encoded, draws, path[first : first + len(part.scores)])
            first += len(part.scores)
        return path


class LinkedWalks(Walks):
    follows_control = True

    def __init__(self, scores: Scores, link: Link, strata: Strata, base: Floats) -> None:
        self.scores, self.link, self.base = scores, link, base
        self.prediction = link(scores.of_rows.T, False).T
        self.slopes = self._slopes(strata) * scores.is_exact[:, None]
        masses, first = strata.masses[:, None, None, None], 0
        mean_slopes = (masses * self.slopes).sum(axis=0)
        self.control = np.einsum("osr,spr->opr", mean_slopes, scores.exact)
        for walker in scores.walkers:
            span = slice(first, first := first + len(walker.of_references))
            if (shifts := walker.band_shifts(strata)) is None:
                self.slopes[:, :, span] = mean_slopes[:, span]
            else:
                weighted = masses * self.slopes[:, :, span]
                self.control += np.einsum("bosr,bsp->opr", weighted, shifts, optimize=True)
        n_scores, n_players, _ = scores.exact.shape
        fitting = _PATH_VALUES // (n_scores * (n_players + 1) * 2 * BLOCK)
        cheap = all(walker.cheap_to_start for walker in scores.walkers)
        self.batch = int(np.clip(fitting if cheap else 32 * fitting, 2, BLOCK)) // 2 * 2

    def _slopes(self, strata: Strata) -> Floats:
        """Between each band and each row, by differences wide enough to cross a flat stretch."""
        references = np.concatenate([walker.of_references for walker in self.scores.walkers])
        starts, ends = strata.band_means(references)[:, None], self.scores.of_rows.T
        points = starts + _SHARES[:, None, None, None] * (ends - starts)
        widths = references.std(axis=1) / 4 + 1e-4 * np.abs(references).max(axis=1) + 1e-6
        with np.errstate(all="ignore"):
            slopes = [
                (self.link(points + step, True) - self.link(points - step, True)).mean(axis=0)
                / (2 * width)
                for step, width in zip(np.diag(widths), widths, strict=True)
            ]
        return np.nan_to_num(np.transpose(slopes, (1, 3, 0, 2)), posinf=0, neginf=0)

    def __call__(self, draws: Draws, rows: Ints) -> tuple[Floats, Floats]:
        path = self.scores.path(draws, rows)
        return self.link(path.transpose(1, 2, 3, 4, 0), True).transpose(4, 0, 1, 2, 3), path
