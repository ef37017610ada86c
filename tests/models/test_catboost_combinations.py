import json
import pickle
from dataclasses import replace
from functools import cache, partial

import brute
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, sum_models
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import shapframe as sf
from shapframe.algorithms.controlled.combinations import CombinationWalker
from shapframe.algorithms.controlled.draws import Strata
from shapframe.algorithms.controlled.walkers import Scores
from shapframe.models import describe
from shapframe.models.adapters.catboost.combinations import _hashes

LABELS = ["town", "shop", "flag"]
SAMPLED = {"algorithm": "permutation", "tol": 0.005, "budget": 3_000_000}


@cache
def people(n=800):
    """The target needs labels, a one-hot flag and a number with gaps, all together."""
    rng = np.random.default_rng(0)
    town, shop, flag = rng.integers(9, size=n), rng.integers(4, size=n), rng.integers(2, size=n)
    age = np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n))
    X = pd.DataFrame({"age": age, "town": [f'tö"wn {k}' for k in town], "idle": 0.0, "shop": shop})
    X = X.assign(flag=np.array(["no", "yes"])[flag], debt=rng.normal(size=n))
    y = 2.0 * ((town + shop) % 2) + 2 * ((shop + flag + (age > 0)) % 2) + X.debt.to_numpy() / 2
    return X, y + 3 * flag * (1 + town % 2) - 4


def strangers():
    X = people()[0]
    return X.assign(
        town=X.town.mask(X.index % 4 == 1, "new"), shop=X.shop.mask(X.index % 7 == 2, 9)
    )


@cache
def fitted(target="number", **options):
    X, y = people()
    y = {"number": y, "binary": y > 0, "classes": np.digitize(y, [-1, 1])}[target]
    kind = CatBoostRegressor if target == "number" else CatBoostClassifier
    defaults = {"iterations": 40, "depth": 5, "learning_rate": 0.3, "max_ctr_complexity": 4}
    quiet = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}
    if "combinations_ctr" in options:
        options["simple_ctr"] = options["combinations_ctr"] = [options["combinations_ctr"]]
    return kind(cat_features=LABELS, **defaults | quiet | options).fit(X, y)


def margin(model):
    return partial(model.predict, prediction_type="RawFormulaVal", thread_count=1)


def assert_copied(model, X):
    replica = describe(model).replica
    assert len(replica.expression.leaves) == 2
    copied = replica.expression.predict(replica.encode(X))
    assert_allclose(copied, margin(model)(X).reshape(len(X), -1), atol=1e-9)


def assert_sampled(model, predict, **options):
    rows, background = strangers()[:5], strangers()[-30:]
    phi = sf.explain(rows, model, background=background, **SAMPLED | options)
    expected = brute.interventional(predict, rows, background).reshape(phi[:, :, 0].shape)
    assert (abs(phi[:, :, 0] - expected) <= 4.5 * phi.stderr[:, :, 0] + 1e-7).all()
    assert 0 < phi.stderr.max() < 0.006 * np.ptp(expected)
    assert not phi.sel(feature="idle").any()
    assert_allclose((phi.sum("feature") + phi.base)[:, 0], np.squeeze(predict(rows)), atol=1e-7)


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_combinations_of_labels_numbers_and_flags_are_copied(nan_mode, tmp_path):
    model = fitted(nan_mode=nan_mode)
    model.save_model(tmp_path / "model.json", format="json")
    tables = " ".join(json.loads((tmp_path / "model.json").read_bytes())["ctr_data"])
    assert "cat_feature_exact_value" in tables
    assert "float_feature" in tables
    assert_copied(model, strangers())


@pytest.mark.parametrize(
    "statistic",
    [
        "Borders:TargetBorderCount=3:Prior=0.3",
        "Buckets:TargetBorderCount=2",
        "BinarizedTargetMeanValue:TargetBorderCount=7",
        "BinarizedTargetMeanValue:TargetBorderCount=3:Prior=-0.7:CtrBorderCount=200",
        "Counter:CtrBorderCount=50:Prior=20",
    ],
)
def test_every_statistic_of_a_combination_is_copied(statistic):
    assert_copied(fitted(combinations_ctr=statistic), strangers())


def test_scaled_summed_and_trimmed_models_are_copied():
    model = sum_models([fitted(), fitted(depth=9, iterations=10)], weights=[0.3, 0.7])
    model.set_scale_and_bias(-0.5, 3.0)
    assert_copied(model, strangers())
    expected = margin(model)(strangers())
    model.drop_unused_features()
    replica = describe(model).replica
    trimmed = replica.expression.predict(replica.encode(strangers().drop(columns="idle")))
    assert_allclose(trimmed[:, 0], expected, atol=1e-9)


def test_labels_with_one_hash_and_labels_of_any_bytes_are_read():
    labels = [b"%d" % k for k in range(200_000)]
    unnamed = [label.decode() for label in set(labels) - set(_hashes(labels))]
    assert unnamed
    towns = ["", " ", "a\\b\n", "年", b"\xc3\xa9", *unnamed]
    assert_copied(fitted(), people()[0][: len(towns)].assign(town=towns))


@pytest.mark.parametrize("target", ["number", "binary", "classes"])
def test_margins_lie_within_their_errors_of_brute_force(target):
    assert_sampled(fitted(target), margin(fitted(target)))


def test_the_negative_class_gets_the_mirror_image():
    model = fitted("binary")
    assert_sampled(model, lambda X: -margin(model)(X), output=model.classes_[0])


@pytest.mark.parametrize(("target", "outputs"), [("binary", [1]), ("classes", [0, 1, 2])])
def test_probabilities_lie_within_their_errors_of_brute_force(target, outputs):
    model = fitted(target)
    assert_sampled(model, lambda X: model.predict_proba(X)[:, outputs], scale="probability")


@pytest.mark.parametrize("policy", ["Depthwise", "Lossguide"])
def test_other_grow_policies_equal_brute_force(policy):
    model, X = fitted(grow_policy=policy), strangers()
    phi = sf.explain(X[:3], model, background=X[-9:])
    assert_allclose(phi[:, :, 0], brute.interventional(margin(model), X[:3], X[-9:]), atol=1e-9)


def test_wrappers_keep_the_copy():
    (X, y), model = people(), fitted("binary")
    pipeline = make_pipeline(FunctionTransformer().fit(X), model)
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    calibrated = CalibratedClassifierCV(frozen(pipeline)).fit(X, y > 0)
    assert describe(pipeline).replica
    assert_sampled(pipeline, margin(model))
    assert_sampled(calibrated, lambda X: calibrated.predict_proba(X)[:, 1], scale="probability")


def test_a_group_is_one_player():
    X, groups = strangers(), {"place": ["town", "shop"]}
    explain = partial(sf.explain, X[:5], fitted(), background=X[-30:], groups=groups)
    phi, expected = explain(**SAMPLED), explain(algorithm="exact")
    assert (abs(phi.values - expected.values) <= 4.5 * phi.stderr + 1e-9).all()


@pytest.mark.parametrize("scale", ["raw", "probability"])
def test_weights_equal_repeated_rows(scale):
    X, counts = strangers(), np.arange(20) % 5
    explain = partial(sf.explain, X[:5], fitted("binary"), scale=scale)
    phi = explain(background=X[-20:], weights=counts, **SAMPLED)
    expected = explain(background=X[-20:].iloc[np.repeat(np.arange(20), counts)], algorithm="exact")
    assert (abs(phi.values - expected.values) <= 4.5 * phi.stderr + 1e-7).all()


def test_intervals_cover_and_rows_do_not_depend_on_their_batch():
    X, model = strangers(), fitted()
    explain = partial(sf.explain, model=model, background=X[-100:])
    exact = explain(X[:70]).drop_sel(feature="idle").values
    draws = [explain(X[:70], algorithm="permutation", seed=seed) for seed in range(8)]
    used = [phi.drop_sel(feature="idle") for phi in draws]
    assert 0.9 < np.mean([abs(phi.values - exact) <= 1.96 * phi.stderr for phi in used]) < 0.99
    assert_allclose(explain(X[66:69], algorithm="permutation", seed=0), draws[0][66:69], atol=1e-9)


@pytest.mark.parametrize("n_draws", [38, 64])
def test_few_rows_walk_through_their_hybrids_with_the_bits_of_many(n_draws):
    replica = describe(fitted()).replica
    trees, players = replica.expression.leaves[1], np.array(replica.sources)
    trees = replace(trees, value=np.vstack([trees.value, np.sin(trees.value + 1)]))
    rows, references = np.split(replica.encode(strangers()[:80]), 2, axis=1)
    walker, weights = CombinationWalker(trees, players, 6, references, 1), np.full(40, 1 / 40)
    strata = Strata(walker.of_references.T, weights, 0 * weights, 1)
    draws, scores = strata.draw(np.random.default_rng(0), n_draws, 6), Scores([walker], [rows])
    path = scores.path(draws, np.arange(3))
    assert_array_equal(path, scores.path(draws, np.arange(40))[..., :3])
    for row, backward, step in np.ndindex(3, 2, 7):
        present = (5 - draws.ranks if backward else draws.ranks).T[players] < step
        hybrids = np.where(present, rows[:, [row]], references[:, draws.references])
        assert_allclose(path[:, :, backward, step, row], trees.predict(hybrids).T, atol=1e-12)


def test_a_pickled_walker_and_dask_give_the_same_values():
    X, replica = strangers(), describe(fitted()).replica
    matrix, players = replica.encode(X[:9]), np.array(replica.sources)
    walker = CombinationWalker(replica.expression.leaves[1], players, 6, matrix, 1)
    copy, encode = pickle.loads(pickle.dumps((walker, replica.encode)))
    assert_array_equal(copy.solve(encode(X)).scores, walker.solve(replica.encode(X)).scores)
    explain = partial(sf.explain, model=fitted(), background=X[-30:], algorithm="permutation")
    assert_allclose(explain(dd.from_pandas(X[:20], npartitions=2)), explain(X[:20]), atol=1e-9)
