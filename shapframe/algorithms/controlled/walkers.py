"""Scores that can be followed along walks, most of them with exact Shapley values."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.draws import Draws, Strata
from shapframe.runtime.jit import kernel
from shapframe.runtime.sums import total, weighted_sum

_PATH_VALUES = 1 << 17
"""A path of about this many numbers stays in the cache."""
_MOST_PATH_VALUES = 1 << 22


class RowScores(NamedTuple):
    """What a walker knows of some rows before any draw."""

    values: Floats
    """(scores, players, rows): exact, or 0 from a walker that is not."""
    scores: Floats
    """(scores, rows)"""
    encoded: Any
    """What `Walker.walk` reads of them. The rows are its last axis."""


class Control(ABC):
    """Stands in for scores whose Shapley values are not known.

    Its steps are near theirs and do not depend on the order, so that their mean can be found.
    """

    @abstractmethod
    def steps(self, encoded: Any, draws: Draws) -> Floats:
        """Return each player's step, (scores, draws, players, rows)."""

    @abstractmethod
    def mean(self, encoded: Any, slopes: Floats) -> Floats:
        """Return the mean of the steps times their band's slopes, as in `Integrand.control`."""


class Walker(ABC):
    """One part of a model, against a weighted background."""

    of_references: Floats
    """(scores, references)"""
    exact = True
    """Whether its Shapley values are known, so that it can be a control."""
    has_control = False
    """Whether something else can be the control in its place."""
    rounding = 0.0
    """The most by which a score on a walk can be off."""
    fewest_draws = 2
    """A walk of fewer draws costs more for each."""
    most_rows = most_draws = 256
    chunk = 16_384
    """It shares no work among more rows than this, so more at once would only take memory."""

    def band_shifts(self, strata: Strata) -> Floats | None:
        """If it is known, how the values against each band differ from those against all.

        It is (bands, scores, players), the same for every row.
        """
        return None

    def control(self, strata: Strata) -> Control:
        """Make the control of a walker that has one."""
        raise NotImplementedError

    @abstractmethod
    def solve(self, matrix: Floats) -> RowScores:
        """Prepare the rows of a (features, rows) matrix."""

    @abstractmethod
    def walk(self, encoded: Any, draws: Draws, path: Floats) -> None:
        """Fill the path of at most `most_rows` rows and `most_draws` draws."""


class Scores:
    """The scores of several walkers, one after another, for the rows of their matrices."""

    def __init__(self, walkers: Sequence[Walker], matrices: Sequence[Floats]) -> None:
        self.walkers = walkers
        self.parts = [w.solve(matrix) for w, matrix in zip(walkers, matrices, strict=True)]
        self.exact = np.concatenate([part.values for part in self.parts])
        self.of_rows = np.concatenate([part.scores for part in self.parts])
        self.is_exact = np.array([w.exact for w in walkers for _ in w.of_references])
        self._walk_values = len(self.exact) * 2 * (self.exact.shape[1] + 1)
        self._fewest_draws = max(walker.fewest_draws for walker in walkers)
        fitting = max(_MOST_PATH_VALUES // (self._walk_values * self._fewest_draws), 64)
        self.most_rows = min(fitting, *(walker.most_rows for walker in walkers))

    def batch(self, n_rows: int) -> int:
        """How many draws so many rows should walk at once: a power of two, or the most."""
        fewest = self._fewest_draws * (2 if n_rows < 64 else 1)  # Then draws may be the lanes.
        fitting = max(_PATH_VALUES // (self._walk_values * n_rows), fewest)
        return min(2 ** (fitting.bit_length() - 1), *(w.most_draws for w in self.walkers))

    def path(self, draws: Draws, rows: Ints, with_exact: bool = True) -> Floats:
        """Every score along the walks, or only those whose Shapley values are not known."""
        n_draws, n_players = draws.ranks.shape
        n_scores = np.count_nonzero(with_exact | ~self.is_exact)
        path, first = np.empty((n_scores, n_draws, 2, n_players + 1, len(rows))), 0
        for walker, part in zip(self.walkers, self.parts, strict=True):
            if with_exact or not walker.exact:
                encoded = np.ascontiguousarray(part.encoded[..., rows])
                walker.walk(encoded, draws, path[first : first + len(part.scores)])
                first += len(part.scores)
        return path


class AdditiveWalker(Walker):
    """A sum of terms that each read one player. A walk is a running sum."""

    most_rows = 128

    def __init__(
        self,
        coefficients: Floats,
        intercept: Floats,
        players: Ints,
        n_players: int,
        references: Floats,
        weights: Floats,
    ) -> None:
        self.coefficients, self.intercept = coefficients, intercept[:, None]
        self.players, self.n_players = players, n_players
        self.references = self._terms(references)
        self.mean = self.references @ weights
        self.of_references = self.references.sum(axis=1) + self.intercept

    def _terms(self, matrix: Floats) -> Floats:
        """(scores, players, rows)"""
        terms = np.zeros((len(self.intercept), self.n_players, matrix.shape[1]))
        for player in np.unique(self.players):
            features = self.players == player
            terms[:, player] = weighted_sum(self.coefficients[features], matrix[features])
        return terms

    def band_shifts(self, strata: Strata) -> Floats:
        return self.mean - strata.band_means(self.references)

    def solve(self, matrix: Floats) -> RowScores:
        terms = self._terms(matrix)
        return RowScores(terms - self.mean[..., None], total(terms, 1) + self.intercept, terms)

    def walk(self, encoded: Floats, draws: Draws, path: Floats) -> None:
        _run_sums(encoded, self.references, self.of_references, draws.ranks, draws.references, path)


@kernel
def _run_sums(
    terms: Floats,
    of_references: Floats,
    starts: Floats,
    ranks: Ints,
    references: Ints,
    path: Floats,
) -> None:
    _, n_players, n_rows = terms.shape
    order, total = np.empty(n_players, dtype=np.int64), np.empty(n_rows)
    for draw, reference in enumerate(references):
        for player in range(n_players):
            order[ranks[draw, player]] = player
        for score in range(len(terms)):
            for backward in range(2):
                total[:] = path[score, draw, backward, 0] = starts[score, reference]
                for step in range(n_players):
                    player = order[n_players - 1 - step if backward else step]
                    of_reference = of_references[score, player, reference]
                    for row in range(n_rows):
                        total[row] += terms[score, player, row] - of_reference
                        path[score, draw, backward, step + 1, row] = total[row]
