"""The samplers with a control variate, against enumeration of the model's own prediction."""

import time
import warnings
from functools import cache, partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import shapframe as sf
from shapframe.algorithms.controlled.draws import Strata
from shapframe.algorithms.controlled.integrands import Linked
from shapframe.algorithms.controlled.sampler import ControlledSampler
from shapframe.algorithms.controlled.trees import TreeWalker
from shapframe.algorithms.controlled.walkers import Scores
from shapframe.algorithms.tree import Background
from shapframe.games import surrogate
from shapframe.models import describe
from shapframe.runtime.progress import silent
from shapframe.solvers.controlled import CompiledSolver
from shapframe.testing import assert_dummy, assert_efficiency

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(4000, 6)), columns=list("abcdef"))
SCORE = 1.5 * X.a + X.b * X.c - X.d + (X.e > 1) + RNG.logistic(size=len(X))
TOWNS = X.assign(f=np.where(X.f > 0.5, "york", np.where(X.a > 0, "ely", "bath")))
BOOSTED = {"n_estimators": 30, "learning_rate": 0.2, "verbose": -1}
MODELS = {
    "logistic": lambda: LGBMClassifier(**BOOSTED).fit(X, SCORE > 0),
    "rare": lambda: LGBMClassifier(**BOOSTED, num_leaves=8, reg_lambda=1).fit(X, SCORE > 7),
    "softmax": lambda: LGBMClassifier(**BOOSTED, num_leaves=8).fit(X, np.digitize(SCORE, [0, 5])),
    "additive": lambda: LogisticRegression().fit(X, SCORE > 0),
    "additive, rare": lambda: LogisticRegression().fit(X, SCORE > 7),
    "additive softmax": lambda: LogisticRegression().fit(X, np.digitize(SCORE, [0, 5])),
    "exp": lambda: PoissonRegressor(alpha=0).fit(X, np.exp(SCORE / 3)),
}
SAMPLED = {"scale": "response", "algorithm": "permutation"}


@cache
def fitted(name):
    return MODELS[name]()


def enumerated(model, rows, background, **options):
    """Of the library's own response, as a black box."""
    predict = getattr(model, "predict_proba", None) or model.predict
    options |= {"background": background, "algorithm": "exact"}
    values = rows.xai.explain(partial(predict), **options).values
    return values[..., 1] if values.shape[3:] == (2,) else values


def coverage(runs, truth):
    errors, stderr = np.array(runs) - truth, np.array([phi.stderr for phi in runs])
    return np.mean(abs(errors) <= 1.96 * stderr)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_references", [3, 600])
def test_intervals_cover_enumeration_and_values_add_up(name, n_references):
    model, rows, background = fitted(name), X[:12], X[-n_references:]
    runs = [rows.xai.explain(model, background=background, seed=s, **SAMPLED) for s in range(15)]
    assert 0.90 <= coverage(runs, enumerated(model, rows, background)) <= 0.98
    assert_efficiency(runs[0], sf.predict(rows, model), atol=1e-12)


def test_a_fitted_link_with_flat_stretches_is_covered():
    model, rows, background = fitted("logistic"), X[:12], X[-300:]
    link = sf.fit_link([-4, -2, -1, 0, 1, 3], [0.0, 0.2, 0.2, 0.6, 0.6, 0.95])

    def calibrated(frame):
        return link(model.predict(frame, raw_score=True))

    def on_scores(scores, rows, fast):
        return link(scores)

    truth = rows.xai.explain(calibrated, background=background, algorithm="exact")[..., 0].values
    trees, weights = describe(model).replica.expression, np.full(300, 1 / 300)
    walker = TreeWalker(trees, np.arange(6), 6, Background(background.T.values), 1)
    outputs = link(walker.of_references.T)
    strata = Strata(outputs, weights, 0 * weights, 8)
    scores = Scores([walker], [rows.T.values])
    walks = Linked(scores, on_scores, strata, outputs.mean(keepdims=True))
    runs = [ControlledSampler(strata, 10**5, 0.01, seed, 1)(walks, silent) for seed in range(20)]
    hits = [abs(run.values[0].T - truth) <= 1.96 * run.stderr[0].T for run in runs]
    assert 0.90 <= np.mean(hits) <= 0.98


@pytest.mark.parametrize("name", ["logistic", "additive softmax"])
def test_auto_takes_it_and_neither_batches_nor_threads_matter(name):
    options = {"background": X, "scale": "probability", "tol": 0.03}
    explainer = sf.Explainer(fitted(name), n_jobs=1, **options)
    assert isinstance(explainer.setup(X).solvers["interventional"], CompiledSolver)
    phi = explainer(X[:150])
    assert_array_equal(X[:150].xai.explain(fitted(name), n_jobs=3, **options), phi)
    few = explainer(X.iloc[[140, 3]])
    assert_allclose(few, phi[[140, 3]], atol=1e-12)
    assert_allclose(few.stderr, phi.stderr[[140, 3]], atol=1e-12)
    assert_allclose(explainer(dd.from_pandas(X[:150], 2)).compute(), phi, atol=1e-12)


def test_groups_of_a_pipeline_and_the_other_class():
    encoder = make_column_transformer((OneHotEncoder(), ["f"]), ("passthrough", list("abcd")))
    model = make_pipeline(encoder, LGBMClassifier(**BOOSTED)).fit(TOWNS, SCORE > 0)
    options = {"background": TOWNS[-200:], "groups": {"pair": ["b", "c"]}}
    phi = TOWNS[:5].xai.explain(model, output=False, tol=0.002, **options, **SAMPLED)
    assert (abs(phi + enumerated(model, TOWNS[:5], **options)) <= 4 * phi.stderr).all()
    assert_dummy(phi, "e")
    assert not phi.stderr.sel(feature="e").any()


def test_a_flag_that_no_draw_may_meet_is_not_lost():
    frame = X.assign(f=X.index % 1000 == 0)
    model = LogisticRegression().fit(frame, SCORE > 0)
    model.coef_[0, -1] = 6.0
    rows, truth = frame[1:5], enumerated(model, frame[1:5], frame)
    runs = [rows.xai.explain(model, background=frame, seed=s, **SAMPLED) for s in range(20)]
    assert coverage([phi[:, -1] for phi in runs], truth[:, -1]) >= 0.85


@pytest.mark.parametrize("algorithm", ["permutation", "surrogate"])
def test_contrasts_and_denial_reasons(algorithm, small_surrogate):
    model, options = fitted("logistic"), {"algorithm": algorithm, "scale": "probability"}
    phi = X[:2].xai.contrast(model, background=X[-20:], **options)
    exact = X[:2].xai.contrast(partial(model.predict_proba), background=X[-20:], output=1)
    assert (abs(phi - exact.values) <= 5 * phi.stderr + 1e-6).all()
    options |= {"reference": X[-8:], "top": 1, "resamples": 20}
    reasons = X[:20].xai.denial_reasons(model, 0.3, **options)
    expected = X[:20].xai.denial_reasons(model, 0.3, **options | {"algorithm": "exact"})
    assert (abs(reasons.contribution - expected.contribution) <= 4 * reasons.stderr).all()
    assert_allclose(reasons.stability, expected.stability, atol=0.3)


@pytest.mark.parametrize("as_function", [False, True])
def test_seven_features_of_several_classes_converge_by_default(as_function):
    frame = X.assign(g=X.a * X.b)
    model = LogisticRegression().fit(frame, np.digitize(SCORE, [-6, 0, 6]))
    black_box = partial(model.predict_proba)
    explained, scale = (black_box, "raw") if as_function else (model, "probability")
    phi = frame[:10].xai.explain(explained, background=frame[-1000:], scale=scale)
    assert phi.converged.all()
    assert (abs(phi - enumerated(model, frame[:10], frame[-1000:])) <= 5 * phi.stderr + 1e-12).all()


def test_rows_that_the_default_budget_leaves_unconverged_are_enumerated():
    model = fitted("additive")
    phi = X[:2].xai.explain(model, background=X[-1500:], scale="probability", tol=1e-6)
    assert phi.converged.all()
    assert not phi.stderr.any()
    assert_allclose(phi, enumerated(model, X[:2], X[-1500:]), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_a_surrogate_is_unbiased_and_spares_model_rows(small_surrogate, monkeypatch):
    network = MLPRegressor(hidden_layer_sizes=16, max_iter=30, learning_rate_init=0.02)
    network.set_params(random_state=0)
    network.fit(X.to_numpy()[:, :5], SCORE)
    calls = []

    def model(frame):
        calls.append(len(frame))
        return np.tanh(network.predict(frame.to_numpy()[:, :5]) / 4)

    rows, options = X[:40], {"background": X[-2000:]}
    truth = rows.xai.explain(model, algorithm="exact", **options).values
    runs = [rows.xai.explain(model, algorithm="surrogate", seed=s, **options) for s in range(8)]
    assert 0.90 <= coverage([phi[:, :5] for phi in runs], truth[:, :5]) <= 0.98
    assert_dummy(runs[0], "f")
    assert_efficiency(runs[0], model(rows), atol=1e-12)
    spent = {}
    monkeypatch.setattr(surrogate, "TRAINING_ROWS", 20_000)
    monkeypatch.setitem(surrogate._SETTINGS, "n_trees", 200)
    for algorithm in ("surrogate", "permutation"):
        calls.clear()
        rows.xai.explain(model, algorithm=algorithm, **options)
        spent[algorithm] = sum(calls)
    assert spent["surrogate"] < spent["permutation"] / 2


def test_a_surrogate_takes_labels_gaps_and_several_outputs(small_surrogate):
    frame = TOWNS[:60].assign(a=X.a.mask(X.b > 1), e=[[i] for i in range(60)])

    def model(d):
        first = d.a.fillna(0) * (d.f == "york") + d.b * d.c
        return pd.DataFrame({"first": first, "second": np.sin(first), "constant": 1.0})

    rows = frame[:3].assign(f=["york", "ripon", None])
    phi = rows.xai.explain(model, background=frame, algorithm="surrogate", tol=0.03)
    exact = rows.xai.explain(model, background=frame, algorithm="exact")
    assert (abs(phi - exact) <= 5 * phi.stderr + 1e-12).all()


def test_a_black_box_that_will_take_minutes_says_so_before_it_starts():
    def slow(frame):
        time.sleep(len(frame) * 1e-4)
        return frame.prod(axis=1)

    with warnings.catch_warnings():
        warnings.simplefilter("error", sf.ShapframeWarning)
        with pytest.raises(sf.ShapframeWarning, match="minutes.*algorithm='surrogate'"):
            X.xai.explain(slow, background=X)


def test_one_player_gets_the_whole_gap_without_error():
    model = LogisticRegression().fit(X[["a"]], SCORE > 0)
    phi = X[:3].xai.explain(model, background=X, **SAMPLED)
    probabilities = model.predict_proba(X[["a"]])[:, 1]
    assert_allclose(phi[:, 0, 0], probabilities[:3] - probabilities.mean(), atol=1e-12)
    assert not phi.stderr.any()
