"""Attributions against each reference, and the score that ranks conditioners."""

import brute
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import shapframe as sf
from shapframe.testing import assert_efficiency


@pytest.mark.parametrize("n_rows", [2, 9])
@pytest.mark.parametrize("scale", ["raw", "probability"])
def test_each_contrast_is_a_single_reference_game(applicants, credit_model, n_rows, scale):
    rows, background = applicants[sf.FORM][:n_rows], applicants[sf.FORM][50:55]
    found = rows.xai.contrast(credit_model, background=background, scale=scale)
    f = credit_model.logit if scale == "raw" else credit_model.proba
    assert found.dims == ("sample", "feature", "method", "reference")
    expected = brute.interventional(f, rows[:2], background.loc[[53]])
    assert_allclose(found.sel(reference=53)[:2, :, 0], expected, atol=1e-12)
    phi = rows.xai.explain(credit_model, background=background, scale=scale)
    assert_allclose(found.mean("reference"), phi, atol=1e-12)
    assert_allclose(found.base[0, 0], f(background), atol=1e-12)
    assert_efficiency(found, f(rows))


def test_sampled_contrasts_of_several_outputs_have_errors():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 5)), index=list("aabcdefg"))

    def f(X):
        return np.c_[X[0] * X[1] * X[2], X[3] + X[0] * X[2] * X[4]]

    exact = frame[:2].xai.contrast(f, background=frame)
    sampled = frame[:2].xai.contrast(f, background=frame, algorithm="permutation", tol=0.02)
    assert sampled.dims[-2:] == ("reference", "output")
    assert sampled.stderr.max() > 0
    assert (abs(sampled.values - exact.values) <= 4.5 * sampled.stderr.values + 1e-12).all()


@pytest.fixture(scope="module")
def two_crowds():
    rng = np.random.default_rng(0)
    centres = np.repeat([[-5.0, 0.0], [5.0, 1.0]], [70, 30], axis=0)
    background = pd.DataFrame(rng.normal(centres, 0.3), np.arange(100) + 500, ["a", "b"])
    row = pd.DataFrame({"a": [0.0], "b": [0.5]}, ["me"])
    return background, row.xai.contrast(lambda X: X.a + 2 * X.b, background=background)


def test_summary_equals_plain_statistics(two_crowds):
    background, contrasts = two_crowds
    found, gains = contrasts.xai.contrast_summary().loc["me", "a"], -background.a
    assert found["mean"] == pytest.approx(gains.mean())
    assert_allclose(found[["low", "high"]], stats.ttest_1samp(gains, 0).confidence_interval())
    assert found["25%"] == pytest.approx(gains.quantile(0.25))
    assert found[["positive", "negative"]].tolist() == [0.7, 0.3]


def test_clusters_find_the_crowds_and_a_member_of_each(two_crowds):
    background, contrasts = two_crowds
    found = contrasts.xai.contrast_clusters(k=2).loc["me"]
    assert found.cluster_size.tolist() == [70, 30]
    assert_allclose(found["a"], [-background.a[:70].mean(), -background.a[70:].mean()])
    assert_allclose(background.a[found.typical_reference], [-5, 5], atol=0.2)
    assert len(contrasts[..., :2].xai.contrast_clusters(k=5)) == 2
    with pytest.raises(ValueError, match="result of `contrast`"):
        contrasts.mean("reference").xai.contrast_clusters()


def test_msev_meets_its_closed_form():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000))
    found = frame[3000:].xai.rank_conditioners(lambda X: X[0] + X[1], background=frame[:3000])
    # Either column leaves the other's variance: 1 − 0.8² if it is used, and 1 if not.
    assert found.msev["gaussian"] == pytest.approx(0.36, abs=3 * found.stderr["gaussian"])
    assert found.msev["independence"] == pytest.approx(1, abs=3 * found.stderr["independence"])
    assert set(found.index[:2]) == {"gaussian", "copula"}


def test_a_seed_of_none_ranks_conditioners_as_the_default_does():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)))
    options = {"model": lambda X: X[0] * X[1], "background": frame, "conditioners": "gaussian"}
    found = sf.rank_conditioners(frame[:5], seed=None, **options)
    pd.testing.assert_frame_equal(found, sf.rank_conditioners(frame[:5], **options))


def test_msev_prefers_trees_for_a_bend_and_skips_what_cannot_take_text():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2200)
    frame = pd.DataFrame({"x": x, "square": x**2 + rng.normal(0, 0.2, 2200)})
    found = frame[:200].xai.rank_conditioners(lambda X: X.square, background=frame[200:])
    assert found.index[0] == "tree"
    assert (found.gap[1:] > 2 * found.gap_stderr[1:]).all()
    frame["word"] = "w"
    found = frame[:20].xai.rank_conditioners(lambda X: X.square, background=frame[200:])
    assert set(found.index) == {"tree", "matching", "independence"}


def test_contrast_plot_draws_the_quantiles_and_the_mean(two_crowds):
    background, contrasts = two_crowds
    ax = contrasts.xai.plot.contrast(ax=Figure().add_subplot())
    widest = ax.containers[0][0]
    assert ax.get_yticklabels()[0].get_text() == "a"
    assert_allclose(widest.get_bbox().intervalx, (-background.a).quantile([0.05, 0.95]))
    assert ax.collections[0].get_offsets()[0, 0] == pytest.approx(-background.a.mean())
