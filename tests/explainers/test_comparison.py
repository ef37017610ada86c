"""Several models side by side, and out of fold."""

import dask.dataframe as dd
import numpy as np
import pytest
from libraries import table, three_classes
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_validate

import shapframe as sf
from shapframe.testing import assert_dummy, assert_efficiency

X, y = table()


@pytest.fixture(scope="module")
def models(applicants, credit_model):
    plain = ["group", "history", "income"]
    challenger = LogisticRegression(max_iter=999).fit(applicants[plain], applicants.repaid)
    return {"champion": credit_model, "challenger": challenger}


def test_each_model_has_its_own_values_and_zero_for_the_others_features(applicants, models):
    rows, options = applicants[:20], {"background": applicants[:50]}
    phi = rows.xai.explain(models, groups={"past": ["history", "late_payments"]}, **options)
    assert phi.method.values.tolist() == ["champion", "challenger"]
    champion = rows.xai.explain(
        models["champion"], groups={"past": ["history", "late_payments"]}, **options
    )
    assert_allclose(phi.sel(feature=champion.feature)[..., :1], champion)
    challenger = rows.xai.explain(models["challenger"], **options)
    assert_allclose(phi.sel(feature=["group", "past", "income"])[..., 1:], challenger)
    assert_dummy(phi.sel(explainer="champion"), "group")
    assert_efficiency(phi)
    assert phi.xai.compare().index.tolist() == [("champion", "challenger")]
    assert len(phi.xai.plot.importance().get_legend().get_texts()) == 2


def test_several_methods_dask_and_saving(applicants, models, tmp_path):
    options = {"background": applicants[:50], "method": ["interventional", "joint_marginal"]}
    phi = applicants[:6].xai.explain(models, **options)
    assert phi.method.values[-1] == "challenger/joint_marginal"
    dd.from_pandas(applicants[:6], 2).xai.explain(models, **options).xai.save(tmp_path / "phi.zarr")
    assert_allclose(sf.load(tmp_path / "phi.zarr"), phi, atol=1e-12)


def test_models_with_other_outputs_are_refused():
    pair = {
        n: LogisticRegression().fit(X, t) for n, t in (("two", y > 0), ("three", three_classes(y)))
    }
    with pytest.raises(ValueError, match="same outputs"):
        X.xai.explain(pair, background=X)


def validated(splitter):
    model = RandomForestClassifier(3, max_depth=3, random_state=0)
    return cross_validate(model, X, y > 0, cv=splitter, return_estimator=True, return_indices=True)


@pytest.mark.parametrize(
    "splitter",
    [
        KFold(3, shuffle=True, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        TimeSeriesSplit(2),
    ],
)
def test_each_row_is_explained_by_the_model_that_held_it_out(splitter, tmp_path):
    cv, frame = validated(splitter), X.set_axis(X.index[::-1])
    phi = frame.xai.explain_folds(cv)
    held_out = np.sort(np.concatenate(cv["indices"]["test"]))
    assert phi.get_index("sample").equals(frame.index[held_out].rename("sample"))
    for fold, model in enumerate(cv["estimator"]):
        train, test = (frame.iloc[np.sort(cv["indices"][part][fold])] for part in ("train", "test"))
        of_fold = phi[phi.fold.values == fold]
        assert_allclose(of_fold, test.xai.explain(model, background=train), atol=1e-12)
        assert_efficiency(of_fold, model.predict_proba(test)[:, 1])
    phi.xai.save(tmp_path / "phi.nc")
    assert_allclose(sf.load(tmp_path / "phi.nc").xai.importance(), phi.xai.importance())
    assert phi.xai.report(tmp_path / "phi.html", n_effects=1, n_rows=1).exists()


def test_folds_of_other_rows_or_without_their_models_are_refused():
    cv = validated(3)
    with pytest.raises(ValueError, match="made of 300 rows, but the frame has 299"):
        X[1:].xai.explain_folds(cv)
    with pytest.raises(ValueError, match="return_estimator=True"):
        X.xai.explain_folds({"test_score": cv["test_score"]})
