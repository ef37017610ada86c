"""Which orders and references are drawn."""

from typing import NamedTuple

import numpy as np

from shapframe._types import Floats, Ints


class Draws(NamedTuple):
    """Each two neighbours are independent draws from one stratum of the references."""

    ranks: Ints
    """(draws, players): each player's place in the order."""
    references: Ints
    bands: Ints
    weights: Floats
    """Each reference's weight in the background, over its chance of being drawn."""

    def part(self, span: slice) -> "Draws":
        return Draws._make(field[span] for field in self)


class Strata:
    """The references, sorted by their outputs, (references, outputs), and cut into equal parts.

    Those far from the mean output, and those of high `rarity`, are drawn more often and weigh less,
    so that a rare outcome or a rare flag is not missed.
    """

    period = 2
    """A round's length is a multiple of this."""

    def __init__(self, outputs: Floats, weights: Floats, rarity: Floats, n_bands: int) -> None:
        distances = np.abs(outputs - weights @ outputs)
        distances = _relative(distances, weights).mean(axis=1)
        emphasis = 4 + 2 * distances + _relative(rarity, weights)
        emphasis /= weights @ emphasis
        leading = outputs.argmax(axis=1)
        self.order = np.lexsort([outputs.max(axis=1), leading, rarity > 0])
        self.weights = 1 / emphasis
        self.ends = np.cumsum((weights * emphasis)[self.order])
        self.bands = np.empty(len(weights), dtype=np.int64)
        """Each reference's band: a run of the order, within which a link has about one slope."""
        middles = self.ends - (weights * emphasis)[self.order] / 2
        runs = np.unique((middles * n_bands).astype(np.int64), return_inverse=True)[1]
        self.bands[self.order] = runs
        self.masses = np.bincount(self.bands, weights)
        self.shares = weights / self.masses[self.bands]
        """Each reference's weight within its band."""

    def band_means(self, values: Floats) -> Floats:
        """From (..., references) to (bands, ...)."""
        members = self.bands == np.arange(len(self.masses))[:, None]
        return np.tensordot(members * self.shares, values, (1, -1))

    def draw(self, rng: np.random.Generator, n_draws: int, n_players: int) -> Draws:
        shares = (np.arange(n_draws) // 2 + rng.random(n_draws)) / (n_draws // 2)
        references = self.order[np.searchsorted(self.ends[:-1], shares * self.ends[-1], "right")]
        return self.against(references, rng, n_players)

    def against(self, references: Ints, rng: np.random.Generator, n_players: int) -> Draws:
        """A random order for each of these references."""
        ranks = rng.permuted(np.tile(np.arange(n_players), (len(references), 1)), axis=1)
        return Draws(ranks, references, self.bands[references], self.weights[references])


class Census(Strata):
    """Each reference is a stratum of its own, so that only the orders leave an error.

    That pays where no control removes the differences between references. There are about
    `n_strata` in all, and the references that `Strata` would draw more often get more of them.
    """

    def __init__(
        self, outputs: Floats, weights: Floats, rarity: Floats, n_bands: int, n_strata: int
    ) -> None:
        super().__init__(outputs, weights, rarity, n_bands)
        self.copies = np.maximum(np.round(n_strata * weights / self.weights), 1).astype(np.int64)
        self.weights = weights * self.copies.sum() / self.copies
        self.period = 2 * int(self.copies.sum())

    def draw(self, rng: np.random.Generator, n_draws: int, n_players: int) -> Draws:
        visits = self.copies * 2 * (n_draws // self.period)
        return self.against(np.arange(len(visits)).repeat(visits), rng, n_players)


def _relative(values: Floats, weights: Floats) -> Floats:
    """Each value over the mean of its column, or 1 where all are 0."""
    mean = weights @ values
    return np.divide(values, mean, out=np.ones(values.shape), where=mean > 0)
