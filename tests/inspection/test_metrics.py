"""The metrics on arrays, beside scikit-learn, SciPy and sums over all pairs."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score, roc_curve

from shapframe.inspection import metrics

RNG = np.random.default_rng(0)
N = 300
SCORES = RNG.normal(size=N).round(1)
POSITIVE = RNG.random(N) < expit(2 * SCORES)
WEIGHTS = RNG.gamma(2, size=N) * (RNG.random(N) < 0.95)
ONES = np.ones(N)
ABOVE = (1 + np.sign(SCORES[:, None] - SCORES)) / 2


@pytest.mark.parametrize("weights", [ONES, WEIGHTS, 1e300 * WEIGHTS])
def test_auc_gini_and_ks_are_those_of_scikit_learn(weights):
    scaled = weights / weights.max()
    area = roc_auc_score(POSITIVE, SCORES, sample_weight=scaled)
    false, true, _ = roc_curve(POSITIVE, SCORES, sample_weight=scaled)
    assert metrics.auc(SCORES, POSITIVE, weights) == pytest.approx(area)
    assert metrics.gini(SCORES, 1.0 * POSITIVE, weights) == pytest.approx(2 * area - 1)
    assert metrics.ks(SCORES, POSITIVE, weights) == pytest.approx(np.abs(true - false).max())


def test_ks_is_the_two_sample_statistic():
    expected = stats.ks_2samp(SCORES[POSITIVE], SCORES[~POSITIVE]).statistic
    assert metrics.ks(SCORES, POSITIVE, ONES) == pytest.approx(expected)


def test_a_probability_of_membership_counts_a_row_in_both_classes():
    chance = expit(SCORES + RNG.normal(size=N))
    both = np.concatenate([WEIGHTS * chance, WEIGHTS * (1 - chance)])
    expected = roc_auc_score(np.repeat([1, 0], N), np.tile(SCORES, 2), sample_weight=both)
    assert metrics.auc_interval(SCORES, chance, WEIGHTS).value == pytest.approx(expected)


def test_the_interval_is_delongs_on_the_logit():
    pairs = ABOVE[POSITIVE][:, ~POSITIVE]
    area, stderr = pairs.mean(), np.hypot(stats.sem(pairs.mean(0)), stats.sem(pairs.mean(1)))
    ends = expit(stats.norm.interval(0.95, logit(area), stderr / (area * (1 - area))))
    assert metrics.auc_interval(SCORES, POSITIVE, ONES) == pytest.approx((area, stderr, *ends))


def test_a_perfect_ranking_of_few_rows_is_still_uncertain():
    estimate = metrics.auc_interval(np.arange(10.0), np.arange(10) > 6, np.ones(10))
    assert estimate.value == estimate.high == pytest.approx(1)
    assert 0.5 < estimate.low < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("area", [0.5, 0.75, 0.95])
@pytest.mark.parametrize(("n_positive", "n_negative"), [(5, 20), (15, 300), (100, 400)])
def test_the_interval_covers(n_positive, n_negative, area, is_weighted):
    rng, positive = np.random.default_rng(1), np.arange(n_positive + n_negative) < n_positive
    shift, covered = np.sqrt(2) * stats.norm.ppf(area), []
    for _ in range(400):
        scores = rng.normal(shift * positive)
        weights = rng.gamma(3, size=len(scores)) if is_weighted else np.ones(len(scores))
        estimate = metrics.auc_interval(scores, positive, weights)
        covered.append(estimate.low <= area <= estimate.high)
    assert np.mean(covered) >= 0.925


def test_the_interval_covers_where_few_rows_are_out_of_order():
    rng, positive = np.random.default_rng(1), np.arange(460) < 60
    shift = np.sqrt(5) * stats.norm.ppf(0.97)
    draws = rng.normal(shift * positive, 1 + positive, (300, len(positive)))
    estimates = [metrics.auc_interval(scores, positive, np.ones(460)) for scores in draws]
    assert np.mean([low <= 0.97 <= high for _, _, low, high in estimates]) >= 0.925


def test_gini_of_amounts_sums_over_pairs():
    amounts = RNG.poisson(np.exp(SCORES)).astype(float)
    differences = np.outer(WEIGHTS, WEIGHTS) * (amounts[:, None] - amounts)
    expected = (differences * (2 * ABOVE - 1)).sum() / np.abs(differences).sum()
    assert metrics.gini(SCORES, amounts, WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("power", [1, 1.3, 2, 3])
def test_deviance_is_that_of_scikit_learn(power):
    observed = RNG.poisson(np.exp(SCORES)) + 0.5 * (power >= 2)
    expected = mean_tweedie_deviance(observed, np.exp(SCORES), sample_weight=WEIGHTS, power=power)
    assert metrics.deviance(np.exp(SCORES), observed, WEIGHTS, power) == pytest.approx(expected)


def test_concordance_sums_over_comparable_pairs():
    times, ended = np.ceil(5 * RNG.exponential(np.exp(SCORES))), RNG.random(N) < 0.7
    outlives = (times[:, None] > times) | ((times[:, None] == times) & ~ended[:, None])
    pairs = np.outer(WEIGHTS, WEIGHTS * ended) * outlives
    expected = (pairs * ABOVE).sum() / pairs.sum()
    assert metrics.concordance(SCORES, times, ended, WEIGHTS) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_what_the_rows_do_not_define_is_nan():
    nobody = np.zeros(N, dtype=bool)
    undefined = [
        *metrics.auc_interval(SCORES, nobody, ONES),
        metrics.ks(SCORES, nobody, ONES),
        metrics.gini(SCORES, ONES, ONES),
        metrics.deviance(ONES, 0 * ONES, ONES, 2),
        metrics.concordance(SCORES, SCORES, nobody, ONES),
    ]
    assert np.isnan(undefined).all()
