"""Scores that can be followed along walks, most of them with exact Shapley values."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.draws import Draws, Strata
from shapframe.runtime.jit import kernel
from shapframe.runtime.simd import broadcast, load, store


class Solved(NamedTuple):
    """Some rows, ready to walk."""

    values: Floats
    """(scores, players, rows): exact, or 0 from a walker that is not."""
    scores: Floats
    """(scores, rows)"""
    encoded: Any
    """What `Walker.walk` reads of them. The rows are its last axis."""


class Walker(ABC):
    """One part of a model, against a weighted background."""

    of_references: Floats
    """(scores, references)"""
    exact = True
    """Whether its Shapley values are known, so that it can be a control."""
    cheap_to_start = False
    """Whether a walk of a few draws costs no more, for each, than one of many."""

    def band_shifts(self, strata: Strata) -> Floats | None:
        """If it is known, how the values against each band differ from those against all.

        It is (bands, scores, players), the same for every row.
        """
        return None

    @abstractmethod
    def solve(self, matrix: Floats) -> Solved:
        """Prepare the rows of a (features, rows) matrix."""

    @abstractmethod
    def walk(self, encoded: Any, draws: Draws, path: Floats) -> None:
        """Fill the path of at most 64 rows, which come in eights, and at most 64 draws."""


class AdditiveWalker(Walker):
    """A sum of terms that each read one player. A walk is a running sum."""

    cheap_to_start = True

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
            terms[:, player] = self.coefficients[features].T @ matrix[features]
        return terms

    def band_shifts(self, strata: Strata) -> Floats:
        return self.mean - strata.band_means(self.references)

    def solve(self, matrix: Floats) -> Solved:
        terms = self._terms(matrix)
        return Solved(terms - self.mean[..., None], terms.sum(axis=1) + self.intercept, terms)

    def walk(self, encoded: Floats, draws: Draws, path: Floats) -> None:
        starts = np.ascontiguousarray(self.of_references[:, draws.references])
        _run_sums(encoded, self.references, starts, draws, path)


@kernel
def _run_sums(
    terms: Floats, references: Floats, starts: Floats, draws: Draws, path: Floats
) -> None:
    n_players = terms.shape[1]
    order = np.empty(n_players, dtype=np.int64)
    for draw in range(len(draws.ranks)):
        reference = draws.references[draw]
        for player in range(n_players):
            order[draws.ranks[draw, player]] = player
        for score in range(len(terms)):
            for row in range(0, terms.shape[2], 8):
                for backward in range(2):
                    total = broadcast(starts[score, draw])
                    store(path, (score, draw, backward, 0, row), total)
                    for step in range(n_players):
                        player = order[n_players - 1 - step if backward else step]
                        total += (
                            load(terms, (score, player, row)) - references[score, player, reference]
                        )
                        store(path, (score, draw, backward, step + 1, row), total)
