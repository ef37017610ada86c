import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import shapframe as sf

NAMES = ["a", "b", "c"]


def function(rows):
    assert list(rows.columns) == NAMES
    return rows.a * rows.b + np.sin(rows.c) * rows.a * rows.b


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)) + rng.normal(size=(120, 1)), columns=NAMES)
    return frame.assign(w=rng.integers(0, 3, 120) + 6 * (frame.a > 1))


@pytest.fixture(scope="module")
def repeated(df):
    return df.loc[df.index.repeat(df.w), NAMES]


@pytest.fixture(scope="module")
def models(df):
    y = (df.a + df.b * df.c > 0.5).astype(int)
    trees = sf.fit(df.assign(y=y), "y", features=NAMES, n_trees=8, depth=3, min_leaf=3)
    return {"trees": trees, "linear": LogisticRegression().fit(df[NAMES].values, y), "f": function}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("trees", {}),
        ("trees", {"method": "joint_marginal"}),
        ("trees", {"method": "uniform"}),
        ("linear", {}),
        ("f", {"algorithm": "exact"}),
        *[
            ("f", {"method": sf.Method("conditional", conditioner=conditioner)})
            for conditioner in ("gaussian", "copula", "tree")
        ],
    ],
)
def test_exact_values_equal_those_of_repeated_rows(df, repeated, models, name, options):
    weighted = sf.explain(df[:3], models[name], background=df, weights="w", **options)
    expected = sf.explain(df[:3], models[name], background=repeated, **options)
    np.testing.assert_allclose(weighted, expected, atol=1e-10)
    np.testing.assert_allclose(weighted.base, expected.base, atol=1e-10)


@pytest.mark.parametrize("method", ["conditional", "joint_marginal"])
def test_fractional_weights_are_exact_on_discrete_data(df, repeated, method):
    signs, options = np.sign(df[NAMES]), {"method": method}
    rows = np.sign(repeated[::60])
    weighted = sf.explain(rows, function, background=signs, weights=df.w / 7, **options)
    expected = sf.explain(rows, function, background=np.sign(repeated), **options)
    np.testing.assert_allclose(weighted, expected, atol=1e-12)


def test_fractional_weights_shape_a_fitted_conditioner(df, repeated):
    options = {"method": sf.Method("conditional", conditioner="gaussian"), "algorithm": "exact"}
    weighted = sf.explain(df[:3], function, background=df[NAMES], weights=df.w / 7, **options)
    expected = sf.explain(df[:3], function, background=repeated, **options)
    np.testing.assert_allclose(weighted.base, expected.base)
    np.testing.assert_allclose(weighted, expected, atol=0.02)


@pytest.mark.parametrize(
    ("name", "algorithm", "budget"),
    [
        ("f", "permutation", 400),
        ("f", "permutation", 4000),
        ("f", "kernel", 4000),
        ("linear", "permutation", 2000),
    ],
)
def test_sampled_values_lie_within_their_errors(df, repeated, models, name, algorithm, budget):
    options = {"scale": "response", "model": models[name]}
    expected = sf.explain(df[:3], background=repeated, algorithm="exact", **options)
    options |= {"algorithm": algorithm, "tol": 0, "budget": budget}
    scores = []
    for seed in range(12):
        phi = sf.explain(df[:3], background=df, weights="w", seed=seed, **options)
        np.testing.assert_allclose(phi.base + phi.sum("feature"), phi.prediction, atol=1e-9)
        scores.append((phi.values - expected.values) / (phi.stderr.values + 1e-9))
    assert np.sqrt(np.mean(np.square(scores))) < 1.5


def test_names_series_arrays_and_methods_agree_and_mark_the_fingerprint(df):
    plain = df[NAMES]
    given = {"series": df.w[::-1], "array": df.w.to_numpy() / 3, "list": df.w.tolist()}
    methods = {label: sf.Method("interventional", weights=w) for label, w in given.items()}
    methods["kept"] = sf.Method("interventional", background=plain[df.w > 0])
    phi = sf.explain(plain[:2], function, background=plain, method=methods)
    named = sf.Explainer(function, background=df, weights="w")(plain[:2])
    np.testing.assert_allclose(phi[..., :3], named.values.repeat(3, axis=-1))
    *weighted, unweighted = phi.background_fingerprint.values
    assert set(weighted) == {named.background_fingerprint.item()} != {unweighted}
    assert (phi.background_size == (df.w > 0).sum()).all()


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1, 1], "negative"),
        ([1, None, 1], "missing"),
        ([1, np.inf, 1], "infinite"),
        ([0, 0, 0], "all zero"),
        ([1, 2], "3 rows"),
        (["x", "y", "z"], "numeric"),
        ("weight", "lacks the column"),
        (pd.Series([1, 2, 3], [7, 8, 9]), "index lacks"),
    ],
)
def test_bad_weights_are_refused_with_their_cause(df, weights, cause):
    with pytest.raises((ValueError, KeyError), match=cause):
        sf.explain(df[:1], function, background=df[NAMES][:3], weights=weights)


def test_weights_that_would_go_unused_are_refused(df, models):
    with pytest.raises(ValueError, match="Pass background="):
        sf.explain(df, models["trees"], weights="w")
    with pytest.raises(ValueError, match="no weights"):
        sf.explain(df, models["trees"], background=df, weights="w", method="path_dependent")


def test_interactions_and_lazy_results_take_weights(df, repeated, models):
    dd = pytest.importorskip("dask.dataframe")
    expected = sf.interactions(df[:4], models["trees"], background=repeated)
    pairs = sf.interactions(df[:4], models["trees"], background=df, weights="w")
    np.testing.assert_allclose(pairs, expected, atol=1e-12)
    lazy = sf.explain(dd.from_pandas(df[:4], 2), models["trees"], background=df, weights="w")
    np.testing.assert_allclose(lazy, expected.sum("partner"), atol=1e-12)


def test_contrasts_keep_their_weights_in_a_file_and_in_summaries(df, repeated, tmp_path):
    sf.contrast(df[:2], function, background=df, weights="w").xai.save(tmp_path / "phi.nc")
    weighted = sf.load(tmp_path / "phi.nc")
    expected = sf.contrast(df[:2], function, background=repeated)
    for verb, per_row in (
        (sf.contrast_summary, ["low", "high"]),
        (sf.contrast_clusters, ["cluster_size"]),
    ):
        pd.testing.assert_frame_equal(
            verb(weighted).drop(columns=per_row), verb(expected).drop(columns=per_row)
        )


def test_conditioners_are_ranked_on_the_weighted_background(df, repeated):
    options = {"conditioners": ["gaussian", "independence"]}
    weighted = sf.rank_conditioners(df[:30], function, background=df, weights="w", **options)
    expected = sf.rank_conditioners(df[:30], function, background=repeated, **options)
    np.testing.assert_allclose(weighted.msev, expected.msev, rtol=0.15)


@pytest.mark.parametrize("by_name", [True, False])
def test_denial_reasons_compare_with_the_weighted_group(df, repeated, models, by_name):
    options = {"model": models["linear"], "cutoff": 0.5, "band": 0.45, "top": 1}
    past, weights = (df, "w") if by_name else (df[NAMES], df.w.to_numpy())
    weighted = sf.denial_reasons(df[:30], background=past, weights=weights, **options)
    expected = sf.denial_reasons(df[:30], background=repeated, **options)
    per_row = ["stability", "reference_rows"]
    pd.testing.assert_frame_equal(weighted.drop(columns=per_row), expected.drop(columns=per_row))
    assert (weighted.stability - expected.stability).abs().mean() < 0.1


def test_linear_leaves_take_weights(df, repeated):
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMRegressor(n_estimators=3, linear_tree=True, verbose=-1, n_jobs=1)
    model.fit(df[NAMES], function(df[NAMES]))
    weighted = sf.explain(df[:3], model, background=df, weights="w")
    np.testing.assert_allclose(weighted, sf.explain(df[:3], model, background=repeated), atol=1e-10)
