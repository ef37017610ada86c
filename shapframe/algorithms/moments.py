"""Running estimates over a background: their means, and their standard errors."""

import numpy as np

from shapframe._types import Bools, Floats, Ints

_REPEATED = 32
"""This many of the first references are visited twice, to measure the spread within one."""


class ReferenceSchedule:
    """The order in which units visit the references: shuffled once, then round and round.

    The references with the lowest and highest outputs, and the `unusual` ones, come first and
    stand for themselves alone.
    """

    def __init__(self, outputs: Floats, unusual: Ints, seed: int, drawn: bool) -> None:
        self.drawn = drawn
        """Whether the references are a sample, and the values wanted are its population's."""
        extremes = np.unique([*outputs.argmin(axis=0), *outputs.argmax(axis=0), *unusual])
        others = np.random.default_rng(seed).permutation(len(outputs))
        self.order = np.concatenate([extremes, others[~np.isin(others, extremes)]])
        self.outputs, self.base = outputs[self.order], outputs.mean(axis=0)
        self.n_extremes = len(extremes)
        self.fewest = min(len(outputs) + 2, len(extremes) + 6 + len(extremes) // 4)
        """The units without which there is no standard error."""
        places = np.arange(len(outputs))
        twice = (places % 4 == 3) & (places < 4 * _REPEATED)
        self._opening = np.repeat(places, 1 + twice)

    def places(self, units: slice) -> Ints:
        """The position in `order` of each unit's reference."""
        unit, opening = np.arange(units.start, units.stop), self._opening
        later = (unit - len(opening)) % len(self.order)
        return np.where(unit < len(opening), opening.take(unit, mode="clip"), later)


class RunningMoments:
    """For each reference visited, the mean of its units' estimates: (players, rows, outputs)."""

    def __init__(self, schedule: ReferenceSchedule, shape: tuple[int, ...]) -> None:
        self.schedule = schedule
        self.counts, self.means = np.zeros(0), np.zeros((0, *shape))
        self.squares = np.zeros(shape)
        """Of the estimates' distances from their own reference's mean."""

    def reserve(self, units: slice) -> None:
        """Make room for the references that these units will visit."""
        if (more := self.schedule.places(units).max() + 1 - len(self.counts)) > 0:
            self.counts = np.append(self.counts, np.zeros(more))
            self.means = np.concatenate([self.means, np.zeros((more, *self.squares.shape))])

    def add(self, places: Ints, estimates: Floats) -> None:
        """Merge in (units, players, rows, outputs), by Chan's update, which does not cancel."""
        visited, first, which, counts = np.unique(
            places, return_index=True, return_inverse=True, return_counts=True
        )
        means = estimates[first]
        if len(visited) < len(places):
            ordered = estimates[np.argsort(which, kind="stable")]
            means = np.add.reduceat(ordered, np.cumsum(counts) - counts)
            means /= counts[:, None, None, None]
            self.squares += ((estimates - means[which]) ** 2).sum(axis=0)
        if (before := self.counts[visited]).any():
            shift, share = means - self.means[visited], counts / (before + counts)
            self.squares += np.tensordot(before * share, shift**2, 1)
            means -= shift * (1 - share)[:, None, None, None]
        self.means[visited] = means
        self.counts[visited] += counts

    def keep(self, rows: Bools) -> None:
        self.means, self.squares = self.means[:, :, rows], self.squares[:, rows]

    def summary(self) -> tuple[Floats, Floats]:
        """The values and their standard errors, as in a two-stage sample."""
        k, n, sure = len(self.counts), len(self.schedule.order), self.schedule.n_extremes
        within = self.squares / (self.counts.sum() - k)
        error = within * (1 / self.counts).sum() / k / n
        if self.schedule.drawn:
            error += self.means[sure:].var(axis=0) / n
        if k == n:
            return self.means.mean(axis=0), np.sqrt(error)

        weights = np.where(np.arange(k) < sure, 1, (n - sure) / (k - sure)) / n
        values = np.tensordot(weights, self.means, 1)
        # The mean output is known for the whole background. Regressing on it lowers the error,
        # and as the slopes sum to -1, the values then add up exactly.
        seen = weights @ self.schedule.outputs[:k]
        lead = self.schedule.outputs[:k] - seen
        spread = weights @ lead**2
        scaled = weights[:, None] * lead / np.where(spread > 0, spread, 1)
        rest = self.means - values
        slopes = np.einsum("ko,kpro->pro", scaled, rest)
        rest -= lead[:, None, None] * slopes
        between = np.einsum("kpro,kpro->pro", rest[sure:], rest[sure:]) / (k - sure - 2)
        # If only a reference of its own kind stands out, a sample this small may miss its like.
        between = np.maximum(between, (rest[:sure] ** 2).max(axis=0) / k)
        error += between * (n - k) * (n - sure) / n**2 / (k - sure)
        return values + slopes * (self.schedule.base - seen), np.sqrt(error)
