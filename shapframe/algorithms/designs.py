"""Which coalitions to play against one reference, and how their values give Shapley values.

Every design is unbiased, and its estimates add up to the full coalition's worth less the empty's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Floats
from shapframe.runtime.sums import contracted


class Draws(NamedTuple):
    coalitions: Bools
    """(draws, size, players), neither empty nor full."""
    estimate: Callable[[Floats, Floats], Floats]
    """From their values, (draws, size, games), and the full's, (draws, 1, games), both less the
    empty's, to (draws, players, games)."""


class Design(ABC):
    size: int
    """The coalitions in one draw."""

    def __init__(self, n_players: int) -> None:
        self.n_players = n_players

    @abstractmethod
    def draw(self, rng: np.random.Generator, n_draws: int) -> Draws:
        """Independent draws."""


class Permutations(Design):
    """An order of the players, and its reverse. That is exact up to pairwise interactions."""

    def __init__(self, n_players: int) -> None:
        super().__init__(n_players)
        self.size = 2 * (n_players - 1)

    def draw(self, rng: np.random.Generator, n_draws: int) -> Draws:
        n = self.n_players
        ranks = rng.random((n_draws, n)).argsort(axis=1)
        heads = ranks[:, None, :] < np.arange(1, n)[:, None]

        def estimate(worth: Floats, full: Floats) -> Floats:
            lead = worth[:, : n - 1] - worth[:, n - 1 :]
            gains = np.diff(lead, axis=1, prepend=-full, append=full) / 2
            return gains[np.arange(n_draws)[:, None], ranks]

        return Draws(np.concatenate([heads, ~heads], axis=1), estimate)


class Regressions(Design):
    """KernelSHAP's least squares, on coalitions and their complements drawn by leverage.

    Leverage makes every size equally likely (Musco and Witter). Least squares on so few
    coalitions would be biased, however many draws were averaged. Drawing a basis by its volume
    removes the bias (Dereziński, Warmuth and Hsu).
    """

    def __init__(self, n_players: int) -> None:
        super().__init__(n_players)
        self.size = 4 * (n_players - 1)

    def _by_leverage(self, rng: np.random.Generator, *shape: int) -> Bools:
        ranks = rng.random((*shape, self.n_players)).argsort(axis=-1)
        return ranks < rng.integers(1, max(2, self.n_players), (*shape, 1))

    def _by_volume(self, rng: np.random.Generator, n_draws: int) -> Bools:
        """Keep each candidate with the share of it that lies outside the span of those kept."""
        n = self.n_players
        chosen, basis = np.zeros((n_draws, n - 1, n), dtype=bool), np.zeros((n_draws, n - 1, n))
        n_kept = np.zeros(n_draws, dtype=np.int64)
        while len(draws := np.flatnonzero(n_kept < n - 1)):
            candidates = self._by_leverage(rng, len(draws))
            rest, spanned = _directions(candidates)[0], basis[draws]
            rest -= np.einsum("uk,ukp->up", np.einsum("ukp,up->uk", spanned, rest), spanned)
            outside = (rest**2).sum(axis=1)
            kept = rng.random(len(draws)) < outside
            at = draws[kept], n_kept[draws[kept]]
            chosen[at], basis[at] = candidates[kept], rest[kept] / np.sqrt(outside[kept, None])
            n_kept[draws[kept]] += 1
        return chosen

    def draw(self, rng: np.random.Generator, n_draws: int) -> Draws:
        n, pairs = self.n_players, self.size // 2
        parts = [self._by_volume(rng, n_draws), self._by_leverage(rng, n_draws, n - 1)]
        coalitions = np.concatenate(parts, axis=1)
        directions, lengths = _directions(coalitions)
        # The directions sum to 0 over the players. Adding 1/n makes their Gram matrix invertible.
        fit: Any = np.linalg.solve(
            directions.swapaxes(1, 2) @ directions + 1 / n, (directions / lengths).swapaxes(1, 2)
        )
        even = coalitions.mean(axis=-1, keepdims=True) - 0.5

        def estimate(worth: Floats, full: Floats) -> Floats:
            odd: Floats = (worth[:, :pairs] - worth[:, pairs:]) / 2 - even * full
            return contracted("dpk,dkg->dpg", fit, odd) + full / n

        return Draws(np.concatenate([coalitions, ~coalitions], axis=1), estimate)


def _directions(coalitions: Bools) -> tuple[Floats, Floats]:
    """Centred coalitions as unit vectors, and their lengths."""
    centred = coalitions - coalitions.mean(axis=-1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    return centred / lengths, lengths
