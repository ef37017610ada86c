import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import shapframe as sf


def test_predict_is_on_the_frames_index(credit_model, applicants):
    rows = applicants[::-7]
    assert rows.xai.predict(credit_model).index.equals(rows.index)
    assert_allclose(rows.xai.predict(credit_model), credit_model.proba(rows))
    assert_allclose(rows.xai.predict(credit_model, scale="raw"), credit_model.logit(rows))


@pytest.mark.parametrize("target", ["Status", "Job"])
def test_classifier_scores_are_scikit_learns(real_credit, target):
    frame = real_credit.dropna(subset=target)
    model = frame.xai.fit(target, n_trees=10)
    truth, proba = frame[target].to_numpy(object), model.proba(frame).to_numpy()
    expected = [
        metrics.accuracy_score(truth, model.predict(frame).to_numpy(object)),
        metrics.roc_auc_score(truth, proba, multi_class="ovr"),
        metrics.log_loss(truth, proba),
    ]
    assert_allclose(frame.xai.evaluate(model, target)[["accuracy", "auc", "log_loss"]], expected)


def test_regressor_scores_are_scikit_learns(real_credit):
    model = real_credit.xai.fit("Price", n_trees=10)
    pair = real_credit.Price, model.predict(real_credit)
    expected = [np.sqrt(metrics.mean_squared_error(*pair)), metrics.r2_score(*pair)]
    assert_allclose(real_credit.xai.evaluate(model, "Price")[["rmse", "r2"]], expected)


def test_foreign_or_missing_target_is_refused(credit_model, applicants):
    with pytest.raises(ValueError, match="holds 'yes'.*classes are 0, 1"):
        applicants.assign(repaid="yes").xai.evaluate(credit_model, "repaid")
    with pytest.raises(ValueError, match="missing in 3000"):
        applicants.assign(repaid=np.nan).xai.evaluate(credit_model, "repaid")


def test_permutation_importance_has_its_closed_form(applicants):
    frame = applicants[["debt_ratio", "history"]].assign(y=3 * applicants.debt_ratio)
    loss = frame.xai.permutation_importance(lambda x: 3 * x.debt_ratio, "y", n_repeats=20)
    assert loss.loc["debt_ratio", "mean"] == pytest.approx(2, abs=0.03)  # R² falls from 1 to −1.
    assert loss.loc["history"].tolist() == [0, 0]


def test_true_probability_is_scored_as_a_classifier(applicants):
    score = applicants.xai.evaluate(lambda x: 1 / (1 + np.exp(-sf.true_logit(x))), "repaid")
    assert score.auc == pytest.approx(metrics.roc_auc_score(applicants.repaid, applicants.p_true))
