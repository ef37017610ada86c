"""Weighted metrics of predictions, and their 95% intervals. Arrays go in, and numbers come out.

Weights are sampling weights: their scale does not matter, and each row is one observation. A
metric that the rows do not define, such as the AUC of one class, is NaN.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtri, stdtrit, xlogy

from shapframe._types import Bools, Floats, Ints
from shapframe.core.weights import effective_size, normalised

Z = float(ndtri(0.975))
_FEW_OF_A_CLASS, _FEW_MISRANKED = 50, 5
"""With fewer rows of a class, or fewer of them out of order, DeLong's variance is too noisy."""


class Estimate(NamedTuple):
    """A figure with its standard error and its 95% interval."""

    value: float
    stderr: float
    low: float
    high: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan, np.nan)


def variance_of_mean(values: Floats, weights: Floats) -> Floats:
    """Estimate the variance of a weighted mean along the last axis. It is NaN for one row."""
    shares = normalised(weights)
    deviations = values - (values @ shares)[..., None]
    correction = len(shares) / (len(shares) - 1) if len(shares) > 1 else np.nan
    return np.asarray(deviations**2 @ shares**2 * correction)


def z_of_products(values: Floats, errors: Floats, weights: Floats, units: Ints) -> float:
    """Return how clearly values go with errors, both (rows, outputs), in standard errors.

    Rows that share a unit are one observation. The rows of a rare flag may all miss the rare large
    errors, and their products then hardly spread. So the variance is at least what it would be if
    the errors were shuffled.
    """
    terms = np.bincount(units, weights * (values * errors).sum(axis=1))
    left, right = (
        np.array([np.bincount(units, np.sqrt(weights) * column) for column in part.T])
        for part in (values, errors)
    )
    sizes = np.bincount(units, weights > 0)
    shuffled = np.vdot(left @ left.T, right @ right.T) / (sizes @ sizes or 1)
    return float(terms.sum() / np.sqrt(max(terms @ terms, shuffled) or 1))


def ratio_of_means(values: Floats, weights: Floats, inside: Bools, level: float = 0.95) -> Estimate:
    """Return the mean of positive values inside over that outside, with an interval of its log.

    A few skewed values tend to understate their spread. So the smaller side's squared coefficient
    of variation is drawn up towards the other's, as if it had twenty more values of that side.
    """
    if min(inside.sum(), (~inside).sum()) < 2 or not values[inside].any():
        return UNDEFINED
    sides = [(values[side], weights[side]) for side in (inside, ~inside)]
    means = np.array([np.average(x, weights=w) for x, w in sides])
    if not means[1]:
        return Estimate(np.inf, np.nan, np.inf, np.inf)
    sizes = np.array([effective_size(w) for _, w in sides])
    spreads = sizes * np.array([variance_of_mean(x, w) for x, w in sides]) / means**2
    drawn = (sizes * spreads + 20 * spreads[::-1]) / (sizes + 20)
    stderr = float(np.sqrt((np.maximum(spreads, drawn) / sizes).sum()))
    reach = np.exp(stdtrit(max(sizes.min() - 1, 1), (1 + level) / 2) * stderr)
    ratio = float(means[0] / means[1])
    return Estimate(ratio, ratio * stderr, float(ratio / reach), float(ratio * reach))


def rate_interval(
    hits: Bools, weights: Floats, counts: Floats | float = 1.0, level: float = 0.95
) -> Estimate:
    """Return the weighted share of hits, with Clopper and Pearson's exact interval.

    Under unequal weights it is that of as many equal rows as are equally precise, as Korn and
    Graubard propose. An entry may stand for several rows, whose number is in `counts`.
    """
    if not weights.any():
        return UNDEFINED
    weights = weights / weights.max()
    totals = weights * counts
    hit, missed, total = totals[hits].sum(), totals[~hits].sum(), totals.sum()
    rate, n_rows = hit / (hit + missed), ((weights > 0) * counts).sum()
    # An average row joins each side, since a side of few rows or none shows little of its weights.
    of_hits, of_misses = (
        (totals[side] @ weights[side] + totals @ weights / n_rows) / (part + total / n_rows)
        for side, part in ((hits, hit), (~hits, missed))
    )
    size = total / ((1 - rate) * of_hits + rate * of_misses)
    n_hits, n_misses, tail = rate * size, (1 - rate) * size, (1 - level) / 2
    low = betaincinv(n_hits, n_misses + 1, tail) if n_hits else 0.0
    high = betaincinv(n_hits + 1, n_misses, 1 - tail) if n_misses else 1.0
    return Estimate(float(rate), float(np.sqrt(rate * (1 - rate) / size)), float(low), float(high))


def ratio_interval(
    above: Estimate, below: Estimate, correlation: float = 0.0
) -> tuple[float, float, float]:
    """Return the ratio of two rates, and the ends of an interval that is built from their own.

    It is Donner and Zou's method of variance estimates recovery (MOVER).
    """
    low, inverse = (_least_ratio(*pair, correlation) for pair in ((above, below), (below, above)))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio, high = np.divide([above.value, 1], [below.value, inverse])
    return float(ratio), low, float(high)


def _least_ratio(above: Estimate, below: Estimate, correlation: float) -> float:
    """Solve for the ratio at which `above` less that multiple of `below` has 0 as its low end."""
    fall, rise = above.value - above.low, below.high - below.value
    constant, quadratic = above.value**2 - fall**2, below.value**2 - rise**2
    linear = above.value * below.value - correlation * fall * rise
    root = np.sqrt(max(linear**2 - constant * quadratic, 0))
    return float(constant / (linear + root)) if constant else 0.0


def auc(scores: Floats, positive: Bools | Floats, weights: Floats) -> float:
    """Return the chance that a positive outscores a negative, with ties as a half.

    `positive` marks the rows of one class, or holds each row's probability of belonging to it.
    """
    positives, negatives = weights * positive, weights * (1 - positive)
    if not (positives.any() and negatives.any()):
        return np.nan
    ranks = _ranks(scores)
    wins = normalised(positives) @ _share_below(ranks, negatives)
    losses = normalised(negatives) @ _share_below(ranks, positives)
    return float(wins / (wins + losses))  # A perfect ranking thus gives exactly 1.


def auc_interval(scores: Floats, positive: Bools | Floats, weights: Floats) -> Estimate:
    """Return the AUC with DeLong's standard error, and an interval on the scale of its logit.

    If a class is small or the classes hardly overlap, the interval also spans Newcombe's score
    interval, which needs no estimate of the variance. Given matrices of (classes, rows), it is
    that of the mean of their AUCs.
    """
    classes = list(zip(np.atleast_2d(scores), np.atleast_2d(positive), strict=True))
    areas = [auc(*pair, weights) for pair in classes]
    if np.isnan(area := float(np.mean(areas))):
        return UNDEFINED
    influence = np.mean([auc_influence(*pair, weights) for pair in classes], axis=0)
    stderr, ends = float(np.linalg.norm(influence)), [area]
    sizes = [
        [effective_size(weights * side) for side in (members, 1 - members)]
        for _, members in classes
    ]
    is_degenerate = min(stderr, area, 1 - area) < 1e-12
    if not is_degenerate:
        margin = Z * stderr / (area * (1 - area))
        ends += [expit(logit(area) - margin), expit(logit(area) + margin)]
    fewest = np.min(sizes)
    if is_degenerate or fewest < _FEW_OF_A_CLASS or fewest * min(area, 1 - area) < _FEW_MISRANKED:
        scored = [
            (_newcombe_low(one, *counts), 1 - _newcombe_low(1 - one, *counts))
            for one, counts in zip(areas, sizes, strict=True)
        ]
        ends += np.mean(scored, axis=0).tolist()
    return Estimate(area, stderr, float(min(ends)), float(max(ends)))


def auc_influence(scores: Floats, positive: Bools | Floats, weights: Floats) -> Floats:
    """Return each row's part of the AUC's error. Their norm is DeLong's standard error.

    The norm of the difference between two models' is the standard error of a paired comparison.
    """
    ranks, positives, negatives = _ranks(scores), weights * positive, weights * (1 - positive)
    return _influence(ranks, positives, negatives) - _influence(ranks, negatives, positives)


def _influence(ranks: Ints, side: Floats, other: Floats) -> Floats:
    """Return what each row adds to the error in the chance that its side outscores the other."""
    shares, outscored, count = normalised(side), _share_below(ranks, other), int((side > 0).sum())
    correction = np.sqrt(count / max(count - 1, 1))
    return np.asarray(correction * shares * (outscored - shares @ outscored))


def _newcombe_low(area: float, n_positive: float, n_negative: float) -> float:
    """Find by bisection the least AUC that has `area` within Z of its standard errors."""
    low, high, others = 0.0, area, (n_positive + n_negative) / 2 - 1
    for _ in range(40):
        middle = (low + high) / 2
        spread = 1 + others * ((1 - middle) / (2 - middle) + middle / (1 + middle))
        variance = middle * (1 - middle) * spread / (n_positive * n_negative)
        low, high = (middle, high) if area - middle > Z * np.sqrt(variance) else (low, middle)
    return low


def ks(scores: Floats, positive: Bools, weights: Floats) -> float:
    """Return the widest distance between the two classes' cumulative distributions of scores."""
    positives, negatives = weights * positive, weights * ~positive
    if not (positives.any() and negatives.any()):
        return np.nan
    steps = np.bincount(_ranks(scores), normalised(positives) - normalised(negatives))
    return float(min(np.abs(steps.cumsum()).max(), 1))


def gini(scores: Floats, observed: Floats, weights: Floats) -> float:
    """Return the area of the outcomes' Lorenz curve by score, as a share of a perfect ranking's.

    For outcomes of 0 and 1, that is twice the AUC less 1.
    """
    if not np.ptp(observed[weights > 0]):
        return np.nan
    shares = normalised(weights)
    reached, best = (_net_order(_ranks(by), shares, shares * observed) for by in (scores, observed))
    return reached / best


def deviance(predicted: Floats, observed: Floats, weights: Floats, power: float) -> float:
    """Return the mean Tweedie deviance: Poisson's for the power 1, and the gamma's for 2."""
    mean, y, weights = (values[weights > 0] for values in (predicted, observed, weights))
    return float(np.average(unit_deviances(mean, y, power), weights=weights))


def unit_deviances(mean: Floats, y: Floats, power: float) -> Floats:
    """Return each row's Tweedie deviance, or NaN where its values are out of the range."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if power == 1:
            halves = xlogy(y, y / mean) - y + mean
        elif power == 2:
            halves = np.log(mean / y) + y / mean - 1
        else:
            low, high = 1 - power, 2 - power
            halves = y**high / (low * high) - y * mean**low / low + mean**high / high
    return np.where((mean > 0) & (y > 0 if power >= 2 else y >= 0), 2 * halves, np.nan)


def concordance(scores: Floats, times: Floats, ended: Bools, weights: Floats) -> float:
    """Return Harrell's C: the chance that of two rows the longer lived has the higher score.

    A pair counts if the shorter time `ended` in the event. A row that is censored at the time of
    an event outlives it. Tied scores count a half, and a pair weighs the product of its weights.
    """
    order, ranks = _ranks(2 * _ranks(times) + ~ended), _ranks(scores)
    shares = normalised(weights)
    pairs = (shares * ended) @ np.append(np.bincount(order, shares)[:0:-1].cumsum()[::-1], 0)[order]
    net = 0.0
    # Each pair is counted at the highest bit in which its places in the order of times differ.
    for bit in range(int(order.max()).bit_length()):
        block, is_later = order >> (bit + 1), (order >> bit) & 1
        earlier, later = shares * ended * (1 - is_later), shares * is_later
        net += _net_order(_ranks(block * len(ranks) + ranks), earlier, later)
        net -= _net_order(block, earlier, later)
    return float(0.5 + net / (2 * pairs)) if pairs else np.nan


def _ranks(values: Floats | Ints) -> Ints:
    """Number the distinct values from 0, in rising order."""
    return np.unique(values, return_inverse=True)[1].astype(np.int64)


def _share_below(ranks: Ints, weights: Floats) -> Floats:
    """Return for each row the share of the weight that ranks below it, with ties as a half."""
    shares = np.bincount(ranks, normalised(weights))
    return np.asarray((shares.cumsum() - shares / 2)[ranks])


def _net_order(ranks: Ints, first: Floats, second: Floats) -> float:
    """Return the weight of the pairs whose second row ranks higher, less that of the reverse."""
    firsts, seconds = np.bincount(ranks, first), np.bincount(ranks, second)
    return float(seconds @ (2 * firsts.cumsum() - firsts - firsts.sum()))
