"""Which reference each draw is played against."""

import numpy as np

from shapframe._types import Floats, Ints

_REPEATED = 32
"""This many of the first references are visited twice, to measure the spread within one."""
_TAIL = 4
"""The tail starts at so many mean distances from the median: 3.2 standard deviations if normal."""


class ReferenceSchedule:
    """The order in which draws visit the references: shuffled once, then round and round.

    The references with the lowest and highest outputs, and the `unusual` ones, come first and
    stand for themselves alone. A heavy reference takes several places, which share its weight, so
    that draws go where the weight is. So does one far out in a tail of the outputs or of the
    `features`, (features, references): a few such would otherwise make most of the error unseen.
    """

    def __init__(
        self,
        outputs: Floats,
        features: Floats,
        weights: Floats,
        unusual: Ints,
        seed: int,
        is_sample: bool,
    ) -> None:
        self.is_sample = is_sample
        """Whether the references are a sample, and the values wanted are its population's."""
        extremes = np.unique([*outputs.argmin(axis=0), *outputs.argmax(axis=0), *unusual])
        copies = np.ceil(weights * len(weights) * (2 if np.ptp(weights) else 0.5)).astype(np.int64)
        if not is_sample:  # A sample's own error is found from its rows, each counted once.
            distances = np.maximum(*(tail_distances(x, weights) for x in (outputs.T, features)))
            # More places than these delay the end of a round, and gain no coverage.
            in_tail = np.round(weights * len(weights) * distances / 2).astype(np.int64)
            copies = np.maximum(copies, in_tail)
        firsts = (np.cumsum(copies) - copies)[extremes]
        others = np.random.default_rng(seed).permutation(copies.sum())
        places = np.concatenate([firsts, others[~np.isin(others, firsts)]])
        self.order = np.arange(len(outputs)).repeat(copies)[places]
        self.weights = (weights / copies)[self.order] * len(places)
        """Of each place in `order`, with a mean of 1."""
        self.outputs, self.base = outputs[self.order], weights @ outputs
        self.n_extremes = len(extremes)
        self.fewest = min(len(places) + 2, len(extremes) + 6 + len(extremes) // 4)
        """The draws without which there is no standard error."""
        positions = np.arange(len(places))
        twice = (positions % 4 == 3) & (positions < 4 * _REPEATED)
        # As the round ends, the spread within references becomes the whole of the error.
        twice |= (positions % 8 == 7) & (positions > len(places) / 2)
        self._opening = np.repeat(positions, 1 + twice)

    def positions(self, draws: slice) -> Ints:
        """The position in `order` of each draw's reference."""
        draw, opening = np.arange(draws.start, draws.stop), self._opening
        later = (draw - len(opening)) % len(self.order)
        return np.where(draw < len(opening), opening.take(draw, mode="clip"), later)


def tail_distances(variables: Floats, weights: Floats) -> Floats:
    """How many times as far out as the average each reference is, or 0 if it is not in the tail.

    `variables` is (variables, references), and a reference is as far out as its most extreme one.
    """
    largest = np.zeros(len(weights))
    for values in variables:
        if (is_finite := np.isfinite(values)).any():
            distances = np.where(is_finite, np.abs(values - np.median(values[is_finite])), 0)
            largest = np.maximum(largest, distances / (weights @ distances or 1))
    largest /= weights @ largest or 1
    return np.where(largest > _TAIL, largest, 0)
