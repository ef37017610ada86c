import brute
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import ndtr
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import shapframe as sf
from shapframe.inspection.gaps import gaps


def score(X):
    return X.a * X.b + np.sin(X.c) + 0.5 * X.a


def table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    df["g"] = rng.choice(list("xyz"), n, p=[0.2, 0.4, 0.4])
    df["a"] += df.g == "y"
    return df.set_axis(rng.integers(0, 9, n))


def test_gaps_are_mean_shapley_values_against_the_baseline():
    df = table()
    gap = gaps(df, score, "g", "y").isel(method=0)
    assert gap["sample"].values.tolist() == ["x", "y", "z"]
    baseline = df.loc[df.g == "y", list("abc")]
    for label, rows in df.groupby("g"):
        row = gap.sel(sample=label)
        expected = brute.interventional(score, rows[list("abc")], baseline).mean(axis=0)
        np.testing.assert_allclose(row, expected, atol=1e-12)
        np.testing.assert_allclose(row.base, score(baseline).mean())
        np.testing.assert_allclose(row.prediction, score(rows).mean())
        np.testing.assert_allclose(row.value, rows[list("abc")].mean())
        assert row.n_rows == len(rows)
    assert not gap.sel(sample="y").values.any()


@pytest.mark.parametrize(
    ("scale", "weighted"), [("raw", False), ("raw", True), ("probability", False)]
)
def test_errors_are_those_of_a_bootstrap_of_both_groups(scale, weighted):
    df, rng = sf.make_credit(500, seed=0), np.random.default_rng(0)
    model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    df["late"], df["w"] = np.arange(500) >= 120, rng.uniform(0.2, 3, 500) if weighted else 1.0
    gap = gaps(df, model, "late", scale=scale, weights="w" if weighted else None)
    group, baseline = df[df.late], df[~df.late]
    pairs = sf.contrast(group, model, background=baseline, scale=scale).values[:, :, 0]

    def mean(group_weights, baseline_weights):
        total = group_weights.sum() * baseline_weights.sum()
        return group_weights @ (pairs @ baseline_weights) / total

    def resampled(rows):
        return rows.w.to_numpy() * rng.multinomial(len(rows), np.full(len(rows), 1 / len(rows)))

    draws = [mean(resampled(group), resampled(baseline)) for _ in range(500)]
    expected = mean(group.w.to_numpy(), baseline.w.to_numpy())
    np.testing.assert_allclose(gap.values[1, :, 0], expected, atol=1e-3)
    np.testing.assert_allclose(gap.stderr.values[1, :, 0], np.std(draws, axis=0), rtol=0.15)


def test_a_weight_repeats_a_row():
    df = table()
    counts = np.arange(len(df)) % 3
    weighted = gaps(df.assign(w=counts), score, "g", weights="w")
    repeated = gaps(df.iloc[np.repeat(np.arange(len(df)), counts)], score, "g")
    np.testing.assert_allclose(weighted, repeated, atol=1e-12)
    np.testing.assert_allclose(weighted.value, repeated.value)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("kind", ["grouper", "index", "period", "categorical"])
def test_months_are_in_order_and_survive_saving(kind, missing, tmp_path):
    df = table().drop(columns="g")
    when = pd.Series(pd.to_datetime(["2024-04-09", "2024-01-31", "2024-02-01"] * 20), df.index)
    when.iloc[:4] = pd.NaT if missing else when.iloc[:4].to_numpy()
    names = pd.CategoricalDtype(["January", "February", "March", "April"])
    frame, by, baseline = {
        "grouper": (df.assign(when=when), pd.Grouper(key="when", freq="MS"), "2024-02"),
        "index": (df.set_axis(pd.Index(when)), pd.Grouper(freq="MS"), "2024-02-01"),
        "period": (df, when.dt.to_period("M"), "2024-02"),
        "categorical": (df, when.dt.month_name().astype(names), "February"),
    }[kind]
    gap = gaps(frame, score, by, baseline)
    means = score(df).groupby(when.dt.month.to_numpy(), dropna=False).mean()
    np.testing.assert_allclose(gap.prediction.values[:, 0], means)
    np.testing.assert_allclose(gap.base, means[2])
    gap.xai.save(tmp_path / "gap.nc")
    xr.testing.assert_equal(sf.load(tmp_path / "gap.nc"), gap)


def test_by_is_a_feature_only_of_a_model_that_reads_it():
    df = table().assign(g=lambda df: (df.g == "x") * 1)
    y = score(df) + df.g
    named, wide = LinearRegression().fit(df, y), LinearRegression().fit(df.to_numpy(), y)
    narrow = LinearRegression().fit(df[list("abc")].to_numpy(), y)
    shift = df.groupby("g").mean().diff().iloc[1].tolist()
    for model, difference in ((named, [*shift, 1]), (wide, [*shift, 1]), (narrow, shift)):
        np.testing.assert_allclose(gaps(df, model, "g").values[1, :, 0], model.coef_ * difference)


def test_outputs_groups_and_offsets():
    df = table()
    model = LogisticRegression().fit(df[list("abc")], np.arange(60) % 3)
    gap = gaps(df, model, "g", scale="probability", groups={"ab": ["a", "b"]})
    means = pd.DataFrame(model.predict_proba(df[list("abc")])).groupby(df.g.to_numpy()).mean()
    np.testing.assert_allclose(gap.sum("feature").values[:, 0], means - means.iloc[0], atol=1e-9)
    gap = gaps(df.assign(exposure=df.c**2), score, "g", offset="exposure")
    means = (df.c**2).groupby(df.g).mean()
    np.testing.assert_allclose(gap.sel(feature="exposure")[:, 0], means - means["x"], atol=1e-12)


def test_a_group_shows_its_commonest_label_and_mean_time():
    df = pd.DataFrame({"g": [0, 0, 0, 1, 1], "city": list("abbcc"), "x": [1, 2, np.nan, 3, 5]})
    df["day"] = pd.date_range("2024-01-01", periods=5, tz="Asia/Tokyo")
    df[["k_a", "k_b"]] = [[1, 0], [0, 1], [0, 1], [1, 0], [1, 0]]
    gap = gaps(df, lambda X: X.x.fillna(0) * (X.city == "b"), "g", groups={"k": ["k_a", "k_b"]})
    result = sf.result.schema.ShapValues.of(gap)
    shown = {name: result.feature_values(name).tolist() for name in result.features}
    assert shown["city"] == ["b", "c"]
    assert shown["k"] == ["b", "a"]
    assert shown["x"] == [1.5, 4]
    assert shown["day"][0] == df.day[1]


def test_a_group_of_one_row_has_an_unknown_error_and_the_verbs_still_work():
    df = table()
    df.iloc[0, 3] = "zz"
    gap = gaps(df, score, "g")
    assert np.isnan(gap.stderr.values[:, :, 0]).all(axis=1).tolist() == [False] * 3 + [True]
    gap.xai.check()
    assert len(gap.xai.to_frame()) >= 4
    assert len(gap.xai.reasons()) >= 1


def test_faults_are_named():
    df = table()
    with pytest.raises(KeyError, match="names no single group"):
        gaps(df, score, "g", "w")
    with pytest.raises(KeyError, match="lacks the column 'month'"):
        gaps(df, score, "month")
    with pytest.raises(ValueError, match="1,001 groups"):
        gaps(table(1001), score, "a")
    with pytest.raises(ValueError, match="only method='interventional'"):
        gaps(df, score, "g", method="conditional")


def test_a_sampler_adds_little_to_the_errors_of_large_groups():
    df = sf.make_credit(4000, seed=0)
    model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    df["late"] = np.arange(4000) >= 1000
    exact, sampled = gaps(df, model, "late"), gaps(df, model, "late", algorithm="permutation")
    assert (abs(sampled.values - exact.values) <= exact.stderr.values).all()
    np.testing.assert_allclose(sampled.stderr, exact.stderr, rtol=0.15)


def test_two_frames_are_compared_by_joining_them():
    old, new = (table(seed=seed).drop(columns="g") for seed in (0, 1))
    gap = gaps(pd.concat({"old": old, "new": new}, names=["table"]), score, "table", "old")
    assert gap.sel(sample="new").sum() == pytest.approx(score(new).mean() - score(old).mean())
    by_frame = gaps(new, score, baseline=old)
    assert by_frame["sample"].values.tolist() == ["all"]
    np.testing.assert_allclose(by_frame, gap[:1])
    np.testing.assert_allclose(by_frame.stderr, gap[:1].stderr)


def test_a_named_weight_weighs_the_baseline_frame_too():
    old, new = (table(seed=seed).assign(w=np.arange(60) % 3) for seed in (0, 1))
    gap = gaps(new, score, "g", old, weights="w")
    means = [np.average(score(rows), weights=rows.w) for _, rows in new.groupby("g")]
    np.testing.assert_allclose(
        gap.sum("feature")[:, 0], means - np.average(score(old), weights=old.w)
    )


def test_previous_compares_each_group_with_the_one_before():
    df = table().assign(g=["Mar", "Jan", "Feb"] * 20)
    gap = gaps(df, score, "g", "previous")
    assert not gap.sel(sample="Jan").values.any()
    for before, month in (("Jan", "Feb"), ("Feb", "Mar")):
        xr.testing.assert_allclose(
            gap.sel(sample=month).reset_coords()[["phi", "base", "stderr", "value"]],
            gaps(df, score, "g", before)
            .sel(sample=month)
            .reset_coords()[["phi", "base", "stderr", "value"]],
        )
    named = gaps(df.assign(g=["previous", "current"] * 30), score, "g", "previous")
    assert named.sel(sample="current").values.any()


@pytest.mark.parametrize("algorithm", ["auto", "permutation"])
@pytest.mark.parametrize("higher_is_worse", [False, True])
def test_a_cutoff_splits_the_gap_in_approval_rates(algorithm, higher_is_worse, tmp_path):
    df, names = table(), list("abc")
    model = LogisticRegression().fit(df[names], score(df) > 0)

    def approved(rows):
        return 1.0 * ((model.predict_proba(rows[names])[:, 1] >= 0.6) != higher_is_worse)

    gap = gaps(
        df, model, "g", "z", cutoff=0.6, higher_is_worse=higher_is_worse, algorithm=algorithm
    )
    row, (rows, baseline) = gap.sel(sample="y")[:, 0], (df[df.g == g][names] for g in "yz")
    forth, back = (
        brute.interventional(approved, *pair) for pair in ((rows, baseline), (baseline, rows))
    )
    stderr = np.sqrt(
        forth.var(axis=0, ddof=1) / len(rows) + back.var(axis=0, ddof=1) / len(baseline)
    )
    slack = 1e-12 if algorithm == "auto" else 0.015
    np.testing.assert_allclose([row, row.stderr], [forth.mean(axis=0), stderr], atol=slack)
    np.testing.assert_allclose(row.sum(), approved(rows).mean() - approved(baseline).mean())
    assert not gap.higher_is_worse.item()
    gap.xai.save(tmp_path / "gap.nc")
    assert sf.load(tmp_path / "gap.nc").attrs["cutoff"] == 0.6


def test_rows_exactly_at_the_cutoff_are_approved_as_the_model_itself_has_them():
    df, names = table(), list("abc")
    forest = RandomForestClassifier(10, random_state=0).fit(df[names], np.arange(60) % 2)
    for cutoff in (0.3, 0.6, 0.7, 0.8):
        rates = (forest.predict_proba(df[names])[:, 1] >= cutoff).reshape(2, 30).mean(axis=1)
        gap = gaps(df, forest, np.arange(60) // 30, cutoff=cutoff)
        np.testing.assert_allclose(gap.prediction[:, 0], rates)
    with pytest.raises(ValueError, match="applies to a probability"):
        gaps(df, score, "g", cutoff=0.5)


def test_probabilities_of_membership_weigh_each_row_in_every_group():
    df, rng = table(200).drop(columns="g"), np.random.default_rng(0)
    p = (1 / (1 + np.exp(-df.a))).to_numpy()
    gap = gaps(df.assign(p=p, q=1 - p), score, ["p", "q"])
    pairs = sf.contrast(df, score, background=df).values[:, :, 0]

    def mean(counts):
        group, baseline = counts * (1 - p), counts * p
        return group @ (pairs @ baseline) / group.sum() / baseline.sum()

    draws = [mean(rng.multinomial(200, np.full(200, 1 / 200))) for _ in range(600)]
    np.testing.assert_allclose(gap.values[1, :, 0], mean(1))
    np.testing.assert_allclose(gap.stderr.values[1, :, 0], np.std(draws, axis=0), rtol=0.1)
    np.testing.assert_allclose(gap.n_rows, [p.sum(), 200 - p.sum()])


@pytest.mark.parametrize(
    "baseline", ["y", "previous", table(seed=1)], ids=["label", "previous", "frame"]
)
def test_dask_gives_the_whole_result_that_pandas_gives(baseline):
    def extras(rows):
        days = pd.date_range("2024-01-01", periods=60, tz="Asia/Tokyo")
        rows = rows.assign(w=np.arange(60) % 4, day=days, town=["p", "q", "q"] * 20)
        return rows.reset_index(drop=True)

    df = extras(table().sort_values("a"))
    baseline = baseline if isinstance(baseline, str) else extras(baseline)
    expected, actual = (
        gaps(frame, score, "g", baseline, weights="w")
        for frame in (df, dd.from_pandas(df, npartitions=4))
    )
    for name in ("phi", "base", "prediction", "stderr", "value", "n_rows"):
        np.testing.assert_allclose(*(gap.reset_coords()[name] for gap in (actual, expected)))
    xr.testing.assert_equal(actual.label_town, expected.label_town)
    assert (
        abs(actual.label_day.values - expected.label_day.values) <= np.timedelta64(1, "s")
    ).all()


@pytest.mark.slow
def test_the_intervals_of_sampled_gaps_in_approvals_cover_the_truth():
    """Normal features and a linear score give each coalition's approval rate in closed form."""
    rng, names, shift = np.random.default_rng(0), list("abc"), np.array([0.8, -0.3, 0])
    model = LogisticRegression().fit(table()[names], score(table()) > 0)
    slopes, intercept = model.coef_[0], model.intercept_[0]

    def rate(means):
        return ndtr((means.to_numpy() @ slopes + intercept) / np.linalg.norm(slopes))

    means = pd.DataFrame([shift, 0 * shift], columns=names)
    truth, covered = brute.interventional(rate, means[:1], means[1:])[0], []
    for seed in range(80):
        late = np.arange(300) >= 180
        df = pd.DataFrame(rng.normal(size=(300, 3)) + np.outer(late, shift), columns=names)
        gap = gaps(df, model, late, cutoff=0.5, algorithm="permutation", seed=seed)[1, :, 0]
        covered += (abs(gap.values - truth) < 1.96 * gap.stderr.values).tolist()
    assert 0.91 < np.mean(covered) < 0.99
