"""Running estimates over a background: their means, and their standard errors."""

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.schedule import ReferenceSchedule
from shapframe.runtime.sums import contracted, sum_of_products, weighted_sum


class RunningMoments:
    """For each reference visited, the mean of its draws' estimates: (players, rows, outputs)."""

    def __init__(self, schedule: ReferenceSchedule, shape: tuple[int, ...]) -> None:
        self.schedule = schedule
        self.counts, self.means = np.zeros(0), np.zeros((0, *shape))
        self.squares = np.zeros(shape)
        """Of the estimates' distances from their own reference's mean, times its weight."""

    def reserve(self, draws: slice) -> None:
        """Make room for the references that these draws will visit."""
        if (more := self.schedule.positions(draws).max() + 1 - len(self.counts)) > 0:
            self.counts = np.append(self.counts, np.zeros(more))
            self.means = np.concatenate([self.means, np.zeros((more, *self.squares.shape))])

    def add(self, positions: Ints, estimates: Floats) -> None:
        """Merge in (draws, players, rows, outputs), by Chan's update, which does not cancel."""
        visited, first, which, counts = np.unique(
            positions, return_index=True, return_inverse=True, return_counts=True
        )
        means, emphasis = estimates[first], self.schedule.weights[visited] ** 2
        if len(visited) < len(positions):
            ordered = estimates[np.argsort(which, kind="stable")]
            means = np.add.reduceat(ordered, np.cumsum(counts) - counts)
            means /= counts[:, None, None, None]
            self.squares += weighted_sum(emphasis[which], (estimates - means[which]) ** 2)
        if (before := self.counts[visited]).any():
            shift, share = means - self.means[visited], counts / (before + counts)
            self.squares += weighted_sum(emphasis * before * share, shift**2)
            means -= shift * (1 - share)[:, None, None, None]
        self.means[visited] = means
        self.counts[visited] += counts

    def keep(self, rows: Bools) -> None:
        self.means, self.squares = self.means[:, :, rows], self.squares[:, rows]

    def summary(self) -> tuple[Floats, Floats]:
        """The values and their standard errors, as in a two-stage sample."""
        k, n, certain = len(self.counts), len(self.schedule.order), self.schedule.n_extremes
        masses = self.schedule.weights[:k]
        within = self.squares / (masses**2 @ (self.counts - 1))
        error = within * (masses**2 / self.counts).sum() / k / n
        if self.schedule.is_sample:
            error += self.means[certain:].var(axis=0) / n
        if k == n:
            return weighted_sum(masses / n, self.means), np.sqrt(error)

        # Each reference that was sampled stands for others, in proportion to its weight.
        rest = self.schedule.weights[certain:].sum() / n
        relative = masses[certain:] / masses[certain:].mean()
        weights = np.append(masses[:certain] / n, relative * rest / (k - certain))
        values = weighted_sum(weights, self.means)
        # The mean output is known for the whole background. Regressing on it lowers the error,
        # and as the slopes sum to -1, the values then add up exactly.
        sample_mean = weights @ self.schedule.outputs[:k]
        centred = self.schedule.outputs[:k] - sample_mean
        variance = weights @ centred**2
        scaled = weights[:, None] * centred / np.where(variance > 0, variance, 1)
        residuals = self.means - values
        slopes = contracted("ko,kpro->pro", scaled, residuals)
        residuals -= centred[:, None, None] * slopes
        residuals[certain:] *= relative[:, None, None, None]
        between = sum_of_products(residuals[certain:], residuals[certain:]) / (k - certain - 2)
        # If only a reference of its own kind stands out, a sample this small may miss its like.
        between = np.maximum(between, (residuals[:certain] ** 2).max(axis=0) / k)
        error += between * rest**2 * (n - k) / (n - certain) / (k - certain)
        return values + slopes * (self.schedule.base - sample_mean), np.sqrt(error)
