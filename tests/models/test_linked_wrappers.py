"""Calibrators, transformed targets and isolation forests, against their own predictions."""

import brute
import numpy as np
import pytest
import sklearn.calibration
from catboost import CatBoostClassifier
from libraries import assert_explained, table, three_classes
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import shapframe as sf
from shapframe.models import describe
from shapframe.testing import assert_efficiency

X, y = table()
ROWS, BACKGROUND = X[:4], X[::15]
METHODS = ["sigmoid", "isotonic"]
if hasattr(sklearn.calibration, "_TemperatureScaling"):
    METHODS.append("temperature")
MEMBERS = {
    "lightgbm": lambda: LGBMClassifier(n_estimators=5, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=4, max_depth=3),
    "forest": lambda: RandomForestClassifier(3, max_depth=4, random_state=0),
    "pipeline": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
}


def assert_sampled(model, predict, atol=1e-6):
    """The compiled sampler lies within its errors of brute force."""
    options = {"algorithm": "permutation", "tol": 0, "budget": 12_000}
    explainer = sf.Explainer(model, background=BACKGROUND, **options)
    assert explainer.setup(X).solvers["interventional"].uses_replica
    phi = explainer(ROWS)
    assert_efficiency(phi, predict(ROWS), atol=atol)
    error = phi[:, :, 0] - brute.interventional(predict, ROWS, BACKGROUND)
    assert (abs(error) <= 5 * phi.stderr[:, :, 0] + atol).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("member", MEMBERS)
def test_a_calibrated_model_is_sampled_in_compiled_code(member, method, n_classes):
    model = CalibratedClassifierCV(MEMBERS[member](), method=method, cv=2)
    model.fit(X, y > 0 if n_classes == 2 else three_classes(y))
    classes = 1 if n_classes == 2 else slice(None)
    assert_sampled(model, lambda frame: model.predict_proba(frame)[:, classes], atol=1e-5)


def test_the_link_scale_of_a_calibrated_model_is_its_mean_margin():
    model = CalibratedClassifierCV(MEMBERS["lightgbm"](), cv=3).fit(X, y > 0)

    def mean_margin(frame):
        parts = model.calibrated_classifiers_
        return np.mean([part.estimator.predict(frame, raw_score=True) for part in parts], axis=0)

    phi = assert_explained(model, X, mean_margin, 1e-9, scale="link")
    calibrators = [part.calibrators[0] for part in model.calibrated_classifiers_]
    # A sigmoid is fed the log-odds, except by an old scikit-learn from an old LightGBM.
    first = model.calibrated_classifiers_[0]
    margins = first.estimator.predict(X, raw_score=True)
    fed_margins = np.allclose(calibrators[0].predict(margins), first.predict_proba(X)[:, 1])
    given = mean_margin(X) if fed_margins else expit(mean_margin(X))
    expected = np.mean([calibrator.predict(given) for calibrator in calibrators], axis=0)
    assert_allclose(phi.xai.delta_probability().prediction[:, 0], expected, atol=1e-3)
    paths = ROWS.xai.interactions(model, scale="link")
    assert paths.method.item() == "path_dependent"
    assert_efficiency(paths, mean_margin(ROWS))


@pytest.mark.parametrize("output", [False, True])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("member", ["xgboost", "forest", "pipeline"])
def test_effects_go_through_the_calibrator_also_after_saving(member, method, output, tmp_path):
    model = CalibratedClassifierCV(MEMBERS[member](), method=method, cv=2, ensemble=False)
    phi = X.xai.explain(model.fit(X, y > 0), background=BACKGROUND, scale="link", output=output)
    phi.xai.save(tmp_path / "phi.nc")
    delta = sf.load(tmp_path / "phi.nc").xai.delta_probability()
    assert delta.unit.item() == "probability"
    assert_allclose(delta.prediction[:, 0], model.predict_proba(X)[:, int(output)], atol=2e-5)


SURE_OF_THEMSELVES = {
    "xgboost": lambda: XGBClassifier(n_estimators=3, max_depth=3, learning_rate=4),
    "linear": lambda: make_pipeline(MinMaxScaler((-500, 500)), LogisticRegression(max_iter=1000)),
    "tree": lambda: RandomForestClassifier(1, random_state=0),
    "no probabilities": lambda: LinearSVC(dual=False),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("member", SURE_OF_THEMSELVES)
def test_a_frozen_member_may_give_probabilities_of_nearly_0_and_1(member, method, n_classes):
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    clean, noisy = (z > 0 if n_classes == 2 else three_classes(z) for z in (X.a, y))
    member = frozen(SURE_OF_THEMSELVES[member]().fit(X, clean))
    model = CalibratedClassifierCV(member, method=method).fit(X, noisy)
    assert describe(model).replica is not None
    phi = sf.explain(X, model, background=X[:1], output=list(model.classes_))
    assert_allclose(phi.prediction[:, 0], model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("member", ["forest", "pipeline"])
def test_three_calibrated_classes_have_a_link_and_can_be_saved(member, method, tmp_path):
    model = CalibratedClassifierCV(MEMBERS[member](), method=method, cv=2, ensemble=False)
    expected = model.fit(X, three_classes(y)).predict_proba(ROWS)
    effects = ROWS.xai.explain(model, background=BACKGROUND, scale="link").xai.delta_probability()
    assert_allclose(effects.prediction[:, 0], expected, atol=1e-9)
    sf.Explainer(model, background=BACKGROUND).save(tmp_path / "explainer.json")
    assert_efficiency(sf.load_explainer(tmp_path / "explainer.json")(ROWS), expected)


def test_a_calibration_that_is_not_known_makes_a_black_box():
    model = CalibratedClassifierCV(MEMBERS["forest"](), cv=2, ensemble=False).fit(X, y > 0)
    (pair,) = model.calibrated_classifiers_

    class Squared(type(pair)):
        def predict_proba(self, rows):
            positive = super().predict_proba(rows)[:, 1] ** 2
            return np.column_stack([1 - positive, positive])

    pair.__class__ = Squared
    with pytest.warns(sf.ShapframeWarning, match="kind of calibration"):
        assert_explained(model, X, lambda d: model.predict_proba(d)[:, 1], 1e-9, algorithm="exact")


def test_a_calibrated_black_box_stays_one():
    model = CalibratedClassifierCV(GaussianNB(), cv=2).fit(X, y > 0)
    assert_explained(model, X, lambda d: model.predict_proba(d)[:, 1], 1e-9, algorithm="exact")


class Logarithm(TransformerMixin, BaseEstimator):
    def fit(self, target, _=None):
        return self

    def transform(self, target):
        return np.log2(target)

    def inverse_transform(self, score):
        return 2**score


def checked_exp(score):
    if np.abs(score).max() > 6:
        raise OverflowError
    return np.exp(score)


def clipped_exp(score):
    return np.minimum(np.exp(score), 1e3)


TRANSFORMS = {
    "log": {"func": np.log, "inverse_func": lambda score: np.e**score},
    "log1p": {"func": np.log1p, "inverse_func": np.expm1},
    "cube root": {"func": np.cbrt, "inverse_func": lambda score: score**3},
    "power": {"transformer": PowerTransformer()},
    "own class": {"transformer": Logarithm()},
    "overflowing": {
        "transformer": make_pipeline(
            RobustScaler(with_centering=False), FunctionTransformer(np.log, np.exp), MinMaxScaler()
        )
    },
    "refusing": {"func": np.log, "inverse_func": checked_exp, "check_inverse": False},
    "clipping": {"func": np.log, "inverse_func": clipped_exp, "check_inverse": False},
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transformed_target_on_both_scales(transform):
    inner = LGBMRegressor(n_estimators=8, verbose=-1)
    model = TransformedTargetRegressor(inner, **TRANSFORMS[transform]).fit(X, np.exp(y / 4))
    assert_sampled(model, model.predict)
    phi = assert_explained(model, X, model.regressor_.predict, 1e-9, scale="link")
    delta = phi.xai.delta_probability()
    assert delta.unit.item() == "prediction"
    assert_allclose(delta.prediction[:, 0], model.predict(X), rtol=1e-6)


def test_a_standardized_target_is_exact_for_each_of_several():
    model = TransformedTargetRegressor(Ridge(), transformer=StandardScaler())
    assert_explained(model.fit(X, 50 * y + 7), X, model.predict, 1e-9, algorithm="linear")
    assert_explained(model.fit(X, np.c_[y, 9 * X.b]), X, model.predict, 1e-9, algorithm="linear")


def test_a_target_transformer_may_change_the_number_of_columns():
    model = TransformedTargetRegressor(Ridge(), transformer=PCA(2), check_inverse=False)
    model.fit(X, np.c_[y, X.a, X.b + y])
    assert_explained(model, X, model.predict, 1e-9, algorithm="linear")
    assert_explained(model, X, model.regressor_.predict, 1e-9, algorithm="linear", scale="link")


def test_a_clip_far_from_0_is_not_taken_for_a_straight_line():
    model = TransformedTargetRegressor(
        Ridge(), func=np.copy, inverse_func=lambda s: np.minimum(s, 500), check_inverse=False
    )
    assert_efficiency(sf.explain(X, model.fit(X, 400 * y), background=ROWS), model.predict(X))


@pytest.mark.parametrize("max_features", [1.0, 2])
def test_an_isolation_forest_on_both_scales(max_features):
    model = IsolationForest(n_estimators=5, max_features=max_features, random_state=0).fit(X)
    assert_sampled(model, model.decision_function)
    phi = X.xai.explain(model, scale="link")
    assert phi.algorithm.item() == "tree"
    assert_allclose(phi.xai.delta_probability().prediction[:, 0], model.decision_function(X))


def test_the_link_scale_of_a_bare_booster_is_raw():
    model = MEMBERS["xgboost"]().fit(X, y > 0)
    assert_allclose(ROWS.xai.explain(model, scale="link"), ROWS.xai.explain(model))


def test_a_frozen_catboost_keeps_its_names_inside_a_calibrator():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    booster = CatBoostClassifier(iterations=4, verbose=0, allow_writing_files=False).fit(X, y > 0)
    model = CalibratedClassifierCV(frozen(booster)).fit(X, y > 0)
    phi = ROWS.iloc[:, ::-1].xai.explain(model, background=BACKGROUND.iloc[:, ::-1])
    assert_efficiency(phi, model.predict_proba(ROWS)[:, 1])
