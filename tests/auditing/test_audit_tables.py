"""An audit's tables, against scikit-learn and closed forms."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import shapframe as sf
from shapframe.auditing.contributions import importance_table, loss_tables
from shapframe.auditing.performance import measured
from shapframe.auditing.scope import Scope
from shapframe.auditing.sensitivity import reason_tables, served_reasons
from shapframe.games.options import Options

NAMES = list("abcd")


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(900, 4)), columns=NAMES)
    df["y"] = np.where(rng.random(900) < expit(df @ [2, -1, 0.5, 0]), "good", "bad")
    past, recent = df[:400], df[400:]
    return past, recent, LogisticRegression().fit(past[NAMES], past.y)


@pytest.fixture(scope="module")
def scope(world):
    past, recent, model = world
    return Scope(recent, model, "y", Options(background=past))


def reasons_of(scope):
    return reason_tables(scope, served_reasons(scope, 0.5))[:2]


def test_performance_is_scikit_learns(world, scope):
    past, recent, model = world
    for sample, rows in ((scope.past, past), (scope.audited, recent)):
        predicted, good = model.predict_proba(rows[NAMES])[:, 1], rows.y == "good"
        scores, bins = measured(scope, sample)
        assert scores["auc"] == pytest.approx(roc_auc_score(good, predicted))
        assert scores["log_loss"] == pytest.approx(log_loss(good, predicted))
        curve = calibration_curve(good, predicted, n_bins=10, strategy="quantile")
        assert_allclose(bins[["observed", "predicted"]].T, curve)


def test_importance_intervals_are_those_of_a_mean(world, scope):
    past, recent, model = world
    sizes = ((recent[NAMES] - past[NAMES].mean()) * model.coef_[0]).abs()
    table = importance_table(scope).loc[NAMES]
    assert_allclose(table.importance, sizes.mean())
    assert_allclose(table.high - table.low, 2 * 1.96 * sizes.sem(), rtol=0.2)


def test_loss_contributions_add_up_to_the_gain_over_the_background(world, scope):
    past, recent, model = world
    blind = -np.log(model.predict_proba(past[NAMES])).mean(axis=0)[(recent.y == "good") * 1].mean()
    gain = log_loss(recent.y, model.predict_proba(recent[NAMES])) - blind
    assert loss_tables(scope)["all rows"]["mean"].sum() == pytest.approx(gain)


def test_reasons_and_moves_of_a_linear_model(world, scope):
    past, recent, model = world
    past_chance, chance = (model.predict_proba(rows[NAMES])[:, 1] for rows in (past, recent))
    group = past[NAMES][(past_chance >= 0.5) & (past_chance <= 0.55)]
    citations, moves = reasons_of(scope)
    declined = recent[NAMES][chance < 0.5]
    phi = (declined - group.mean()) * model.coef_[0]
    assert_allclose(citations.cited[NAMES], (phi < 0).mean())

    n_cited = (phi < 0).sum(axis=1)
    moved = phi.rank(axis=1).le(np.minimum(n_cited, 4 - n_cited), axis=0).to_numpy()
    hybrids = np.where(moved[:, None], group.to_numpy(), declined.to_numpy()[:, None])
    gains = expit(hybrids @ model.coef_[0] + model.intercept_).mean(axis=1) - chance[chance < 0.5]
    assert moves.cited_gain.mean() == pytest.approx(gains[moved.any(axis=1)].mean(), abs=0.02)
    assert moves.cited_gain.mean() > moves.other_gain.mean()


def test_the_bad_outcome_gives_the_same_reasons(world, scope):
    past, recent, model = world
    options = Options(background=past, output="bad", higher_is_worse=True)
    mirrored = reasons_of(Scope(recent, model, "y", options))
    for ours, theirs in zip(mirrored, reasons_of(scope), strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


def test_the_reasons_of_a_calibrated_model_are_those_served():
    past, recent = sf.make_credit(600, seed=0), sf.make_credit(80, seed=1)
    booster = LGBMClassifier(n_estimators=20, num_leaves=4, verbose=-1)
    model = CalibratedClassifierCV(booster, cv=2).fit(past[sf.LEGIT], past.repaid)
    scope = Scope(recent, model, "repaid", Options(background=past, scale="link"))
    citations = reason_tables(scope, served_reasons(scope, 0.6))[0]
    served = sf.denial_reasons(recent, model, 0.6, background=past)
    by_feature = served.groupby("feature", observed=True).stability
    assert_allclose(citations.cited, by_feature.size()[citations.index] / served.row.nunique())
    assert_allclose(citations.stability, by_feature.mean()[citations.index])


def test_a_weight_counts_as_so_many_copies_of_its_row(world):
    *frames, model = world
    past, recent = (df[:200].assign(w=np.arange(200) % 4 * (1 + (df.a[:200] > 0))) for df in frames)
    weighted = Scope(recent, model, "y", Options(background=past, weights="w"))
    past, recent = (df.loc[df.index.repeat(df.w)] for df in (past, recent))
    repeated = Scope(recent, model, "y", Options(background=past))

    def figures(scope):
        for sample in (scope.past, scope.audited):
            scores, bins = measured(scope, sample)
            yield [scores[name] for name in ("auc", "log_loss", "accuracy", "calibration_error")]
            yield bins[["predicted", "observed"]]
        yield importance_table(scope).importance
        yield from (table["mean"] for table in loss_tables(scope).values())
        yield reasons_of(scope)[0][["cited", "first"]].sort_index()

    for ours, theirs in zip(figures(weighted), figures(repeated), strict=True):
        assert_allclose(ours, theirs, atol=1e-9)


def test_weights_may_be_a_column_of_the_audited_rows_alone(world):
    past, recent, model = world
    recent = recent.assign(w=1 + 4 * (recent.y == "bad"))
    scope = Scope(recent, model, "y", Options(background=past, weights="w"))
    observed = measured(scope, scope.audited)[0]["observed"]
    assert observed == pytest.approx(np.average(recent.y == "good", weights=recent.w))
    with pytest.raises(KeyError, match="lacks the column 'v'"):
        Scope(recent, model, "y", Options(background=past, weights="v"))


def test_a_function_that_predicts_a_share_has_a_squared_error(world):
    past, recent = (df[:30].assign(y=lambda df: expit(df.a + df.b)) for df in world[:2])
    scope = Scope(recent, lambda rows: expit(rows.a), "y", Options(background=past[NAMES]))
    errors = [(expit(a) - recent.y.values) ** 2 for a in (recent.a.values, past.a.values[:, None])]
    assert loss_tables(scope)["all rows"]["mean"]["a"] == pytest.approx(
        errors[0].mean() - errors[1].mean()
    )
