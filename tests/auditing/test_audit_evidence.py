"""An audit's tables, against scikit-learn and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from shapframe.auditing.denials import denials
from shapframe.auditing.evidence import AUDITED, BACKGROUND, gather
from shapframe.auditing.subject import Subject

NAMES = list("abcd")


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(900, 4)), columns=NAMES)
    df["y"] = np.where(rng.random(900) < expit(df @ [2, -1, 0.5, 0]), "good", "bad")
    past, recent = df[:400], df[400:]
    return past, recent, LogisticRegression().fit(past[NAMES], past.y)


@pytest.fixture(scope="module")
def evidence(world):
    past, recent, model = world
    return gather(Subject.of(recent, model, "y", past, None, {}), recent, cutoff=0.5)


def test_performance_is_scikit_learns(world, evidence):
    past, recent, model = world
    for name, rows in {BACKGROUND: past, AUDITED: recent}.items():
        predicted, good = model.predict_proba(rows[NAMES])[:, 1], rows.y == "good"
        scores, bins = evidence.performance.scores.loc[name], evidence.performance.calibration[name]
        assert scores.auc == pytest.approx(roc_auc_score(good, predicted))
        assert scores.log_loss == pytest.approx(log_loss(good, predicted))
        curve = calibration_curve(good, predicted, n_bins=10, strategy="quantile")
        assert_allclose(bins[["observed", "predicted"]].T, curve)


def test_importance_intervals_are_those_of_a_mean(world, evidence):
    past, recent, model = world
    sizes = ((recent[NAMES] - past[NAMES].mean()) * model.coef_[0]).abs()
    table = evidence.importance.loc[NAMES]
    assert_allclose(table.importance, sizes.mean())
    assert_allclose(table.high - table.low, 2 * 1.96 * sizes.sem(), rtol=0.2)


def test_loss_contributions_add_up_to_the_gain_over_the_background(world, evidence):
    past, recent, model = world
    blind = -np.log(model.predict_proba(past[NAMES])).mean(axis=0)[(recent.y == "good") * 1].mean()
    gain = log_loss(recent.y, model.predict_proba(recent[NAMES])) - blind
    assert evidence.loss.overall["mean"].sum() == pytest.approx(gain)


def test_reasons_and_moves_of_a_linear_model(world, evidence):
    past, recent, model = world
    past_chance, chance = (model.predict_proba(rows[NAMES])[:, 1] for rows in (past, recent))
    group = past[NAMES][past_chance >= 0.5]
    if (near := (past_chance >= 0.5) & (past_chance <= 0.55)).sum() >= 20:
        group = past[NAMES][near]
    declined = recent[NAMES][chance < 0.5]
    phi = (declined - group.mean()) * model.coef_[0]
    assert_allclose(evidence.denials.citations.cited[NAMES], (phi < 0).mean())

    n_cited = (phi < 0).sum(axis=1)
    moved = phi.rank(axis=1).le(np.minimum(n_cited, 4 - n_cited), axis=0).to_numpy()
    hybrids = np.where(moved[:, None], group.to_numpy(), declined.to_numpy()[:, None])
    gains = expit(hybrids @ model.coef_[0] + model.intercept_).mean(axis=1) - chance[chance < 0.5]
    moves = evidence.denials.moves
    assert moves.cited_gain.mean() == pytest.approx(gains[moved.any(axis=1)].mean(), abs=0.02)
    assert moves.cited_gain.mean() > moves.other_gain.mean()


def test_the_bad_outcome_gives_the_same_reasons(world, evidence):
    past, recent, model = world
    mirrored = denials(Subject.of(recent, model, "y", past, None, {"output": "bad"}), 0.5, True)
    assert_allclose(mirrored.citations, evidence.denials.citations)
    assert_allclose(mirrored.moves, evidence.denials.moves, atol=1e-12)
