"""The credit world has the documented structure."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from shapframe.datasets.credit import FORM, LEGIT, extend_credit, make_credit, true_logit

EXTENSIONS = ["savings", "utilization", "accounts", "app_minute"]


@pytest.fixture(scope="module")
def world():
    return make_credit(100_000, seed=0)


def test_the_form_is_the_causes_and_the_extensions(world):
    assert LEGIT == ["income", "debt_ratio", "history", "late_payments", "employment"]
    assert [*LEGIT, *EXTENSIONS] == FORM
    assert list(world) == [*LEGIT, "officer_flag", "group", "p_true", "repaid", *EXTENSIONS]
    assert np.isfinite(world.to_numpy()).all()


def test_a_seed_fixes_the_applicants():
    assert make_credit(50, seed=1).equals(make_credit(50, seed=1))
    assert not make_credit(50, seed=1).equals(make_credit(50, seed=2))
    assert not make_credit(50).equals(make_credit(50))


def test_extending_leaves_the_base_world_bit_identical():
    base, full = make_credit(500, seed=3, extended=False), make_credit(500, seed=3)
    assert full.drop(columns=EXTENSIONS).equals(base)
    assert extend_credit(base, seed=3).equals(full)
    assert "savings" not in base


def test_deployment_clears_the_flag_and_nothing_else():
    deployed = make_credit(500, seed=3, deployment=True)
    assert deployed.equals(make_credit(500, seed=3).assign(officer_flag=np.int64(0)))


def test_the_flag_predicts_better_than_the_truth(world):
    leak = roc_auc_score(world.repaid, -world.officer_flag)
    assert leak > roc_auc_score(world.repaid, world.p_true) > 0.75


def test_spreads_and_correlations_are_as_documented(world):
    assert np.log(world.income).std() == pytest.approx(0.40, abs=0.01)
    assert world.debt_ratio.mean() == pytest.approx(0.35, abs=0.005)
    assert world.debt_ratio.std() == pytest.approx(0.12, abs=0.005)
    assert np.log(world.income).corr(np.log(world.savings)) == pytest.approx(0.80, abs=0.01)
    assert world.debt_ratio.corr(world.utilization) == pytest.approx(0.84, abs=0.01)
    assert np.polyfit(world.history, world.accounts, 1) == pytest.approx([0.5, 1], abs=0.05)
    assert world.utilization.between(0, 1).all()
    assert 0.6 < world.repaid.mean() < 0.8


def test_the_extensions_noise_is_unrelated_to_the_base_world(world):
    assert set(world.app_minute) == set(range(60))
    for noise in (world.app_minute, np.log(world.savings / world.income)):
        assert world.drop(columns=EXTENSIONS).corrwith(noise).abs().max() < 0.015


def test_repayment_is_drawn_from_the_true_logit_of_the_causes(world):
    np.testing.assert_allclose(expit(true_logit(world[LEGIT])), world.p_true, rtol=1e-12)
    surprise = world.repaid - world.p_true
    assert surprise.groupby(pd.qcut(world.p_true, 5), observed=True).mean().abs().max() < 0.015


def test_the_group_shifts_causes_but_is_not_one(world):
    means = world.groupby("group").mean()
    assert means.income[1] < 0.9 * means.income[0]
    assert means.history[1] < 0.9 * means.history[0]
    np.testing.assert_allclose(means.repaid, means.p_true, atol=0.01)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_minority_frac_is_the_groups_share(share):
    drawn = make_credit(20_000, seed=0, minority_frac=share)
    assert drawn.group.mean() == pytest.approx(share, abs=0.01)


def test_high_income_and_no_late_payments_interact():
    corners = pd.DataFrame(
        {"income": [50, 50, 80, 80], "late_payments": [1, 0, 1, 0]}, index=list("abcd")
    ).assign(debt_ratio=0.35, history=8, employment=5)
    logit = true_logit(corners)
    assert logit["b"] == pytest.approx(1.3)
    assert (logit["d"] - logit["c"]) - (logit["b"] - logit["a"]) == pytest.approx(0.8)


def test_no_applicants_is_an_empty_frame(world):
    assert make_credit(0).dtypes.equals(world.dtypes)


def test_bad_input_is_named(world):
    for n in (-1, 2.5):
        with pytest.raises(ValueError, match="n must be a whole number, 0 or more"):
            make_credit(n)
    with pytest.raises(ValueError, match="minority_frac"):
        make_credit(5, minority_frac=30)
    with pytest.raises(KeyError, match="'debt_ratio', 'history'"):
        extend_credit(world[["income"]])
    with pytest.raises(ValueError, match="'history' must hold years"):
        extend_credit(world.head().assign(history=np.nan))
