"""A link interpolated from scores and their probabilities."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shapframe._types import Floats
from shapframe.errors import require_choice, warn
from shapframe.result.importing import finite_numbers

Kind = Literal["linear", "nearest", "pchip"]

_SCATTER = 0.01
"""A probability further than this from the monotone curve is no mere rounding."""


@dataclass(frozen=True, eq=False)
class FittedLink:
    """A monotone function from scores into [0, 1], through increasing points."""

    scores: Floats
    probabilities: Floats
    kind: Kind

    def __call__(self, scores: ArrayLike) -> Floats:
        query = np.asarray(scores, dtype=np.float64)
        inside = np.clip(query, self.scores[0], self.scores[-1])
        with np.errstate(all="ignore"):
            probabilities = np.where(
                query == inside, self._between(inside), self._beyond(query, inside)
            )
        return np.where(np.isnan(query), np.nan, probabilities)

    def _between(self, query: Floats) -> Floats:
        x, y = self.scores, self.probabilities
        left = np.clip(np.searchsorted(x, query, side="right") - 1, 0, len(x) - 2)
        low, high = y[left], y[left + 1]
        u = (query - x[left]) / (x[left + 1] - x[left])
        if self.kind == "nearest":
            return np.where(u > 0.5, high, low)
        if self.kind == "pchip":
            start, end = (slopes[left] for slopes in self._relative_slopes())
            u = u * u * (3 - 2 * u) + u * (1 - u) * (start * (1 - u) - end * u)
        return np.clip(low + u * (high - low), low, high)

    def _relative_slopes(self) -> tuple[Floats, Floats]:
        """Each piece's slope at its two ends, over its mean slope (Fritsch and Butland's rule).

        They lie in [0, 3], which keeps a cubic monotone however close the points are.
        """
        width, rise = np.diff(self.scores), np.diff(self.probabilities)
        share = (1 + width[1:] / (width[:-1] + width[1:])) / 3
        steepening = (rise[1:] / rise[:-1]) * (width[:-1] / width[1:])
        start = np.nan_to_num(1 / (share * steepening + 1 - share))
        end = np.nan_to_num(1 / (share + (1 - share) / steepening))
        return np.append(1.0, start), np.append(end, 1.0)

    def _beyond(self, query: Floats, edge: Floats) -> Floats:
        """Go on from the nearer end at the data's overall slope in log-odds."""
        interior = (self.probabilities > 0) & (self.probabilities < 1)
        x, log_odds = self.scores[interior], special.logit(self.probabilities[interior])
        slope = (log_odds[-1] - log_odds[0]) / (x[-1] - x[0]) if len(x) > 1 else 0.0
        last = np.where(query > edge, self.probabilities[-1], self.probabilities[0])
        extrapolated = special.expit(special.logit(last) + np.nan_to_num(slope * (query - edge)))
        return np.where(query > edge, np.fmax(extrapolated, last), np.fmin(extrapolated, last))


def fit_link(scores: ArrayLike, probabilities: ArrayLike, kind: Kind = "linear") -> FittedLink:
    """Interpolate a link where the model's is unknown, for `delta_probability(link=...)`.

    The link is monotone and inside [0, 1] for any input: tied scores are averaged, noise is removed
    by isotonic regression, and beyond the data it goes on in a straight line in log-odds.

    Parameters
    ----------
    scores : array-like
        The model's raw scores, such as `phi.prediction`. At least two must differ.
    probabilities : array-like
        The probability that goes with each score.
    kind : {"linear", "nearest", "pchip"}, default "linear"
        How to interpolate between the scores. "pchip" is a monotone cubic.

    Returns
    -------
    callable
        A function from scores to probabilities.

    See Also
    --------
    delta_probability : Apply the link.

    Examples
    --------
    >>> import shapframe as sf
    >>> link = sf.fit_link([-2, 0, 2], [0.1, 0.5, 0.9])
    >>> link([-1, 1, 4]).round(3).tolist()
    [0.3, 0.7, 0.988]
    """
    from scipy.optimize import isotonic_regression

    require_choice("kind", kind, get_args(Kind))
    x = finite_numbers(scores, "scores").ravel()
    y = finite_numbers(probabilities, "probabilities").ravel()
    if len(x) != len(y):
        raise ValueError(f"There are {len(x)} scores but {len(y)} probabilities. Pass one of each.")
    if not ((y >= 0) & (y <= 1)).all():
        raise ValueError("probabilities must be between 0 and 1.")
    knots, knot, counts = np.unique(x, return_inverse=True, return_counts=True)
    if len(knots) < 2:
        raise ValueError("A link needs at least two distinct scores. Pass more rows.")
    fitted = isotonic_regression(np.bincount(knot, y) / counts, weights=counts).x
    fitted = np.maximum.accumulate(np.clip(fitted, 0, 1))
    if (scatter := np.abs(fitted[knot] - y).max()) > _SCATTER:
        warn(
            "The probability is not an increasing function of the score: it is up to "
            f"{scatter:.1%} from the fitted link. Are both for the same model, class and rows?"
        )
    return FittedLink(knots, fitted, kind)
