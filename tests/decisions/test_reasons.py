"""Reasons, against plain loops and a plain bootstrap, and each trap on real credit data."""

import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression

import shapframe as sf

CUTOFF = 0.6


@pytest.fixture(scope="module")
def past(real_credit):
    return real_credit[:3500]


@pytest.fixture(scope="module")
def new(real_credit):
    return real_credit[3500:]


@pytest.fixture(scope="module")
def model(past):
    return past.xai.fit("Status", n_trees=60, learning_rate=0.15)


@pytest.fixture(scope="module")
def declined(new, model):
    return new[new.xai.predict(model) < CUTOFF]


@pytest.fixture(scope="module")
def near(past, model):
    return past[past.xai.predict(model).between(CUTOFF, CUTOFF + 0.05)]


@pytest.fixture(scope="module")
def table(new, model):
    return new.xai.denial_reasons(model, CUTOFF, protected=["Age", "Marital"])


@pytest.fixture
def small():
    values = pd.DataFrame({"a": [-1, 2, -1], "b": [-3, 0, -1], "c": [5, 1, -2]}, ["x", "y", "x"])
    features = {"a": [0.12345, 1, np.nan], "b": [12345.6, 2, 3], "c": ["own", "own", "rent"]}
    return sf.from_values(values, pd.DataFrame(features, values.index), base=0)


def top_reason(table):
    return table.query("rank == 1").set_index("sample")["feature"]


def plain_bootstrap(rows, model, group, resamples, top=4):
    """Each feature's stability in each row, by explaining against every resample anew."""
    rng, hits = np.random.default_rng(1), 0
    for _ in range(resamples):
        background = group.iloc[rng.integers(len(group), size=len(group))]
        phi = rows.xai.explain(model, background=background).xai.to_frame()
        hits += (phi.rank(axis=1, method="first") <= top) & (phi < -1e-12)
    return hits / resamples


def cited(wide, table):
    """The cell of each line's sample and feature."""
    return np.array([wide.at[line] for line in zip(table["sample"], table["feature"], strict=True)])


def test_a_small_table_by_hand(small):
    table = small.xai.reasons(top=2)
    assert table[["sample", "row", "rank", "feature", "reason"]].values.tolist() == [
        ["x", 0, 1, "b", "b: 12346"],
        ["x", 0, 2, "a", "a: 0.1234"],
        ["y", 1, 1, None, "no adverse contribution"],
        ["x", 2, 1, "c", "c: rent"],
        ["x", 2, 2, "a", "a: missing"],
    ]
    assert_allclose(table["contribution"], [-3, -1, np.nan, -2, -1])
    assert table["value"][[0, 1, 3]].tolist() == [12345.6, 0.12345, "rent"]
    assert small[2].xai.reasons(top=None)["feature"].tolist() == ["c", "a", "b"]
    assert small.xai.reasons(higher_is_worse=True)["feature"].tolist() == ["c", "a", "c", None]


def test_wording_takes_templates_and_functions(small):
    wording = {"a": "{feature} of {value:.2%}", "b": "Too little", "c": str.upper}
    table = small[[0, 2]].xai.reasons(wording=wording, missing={"a": "No {feature}"})
    assert table["reason"].tolist() == ["Too little", "a of 12.35%", "RENT", "No a", "Too little"]


def test_a_rounded_zero_is_no_reason():
    table = sf.from_values([[1.0, -1e-17]], base=0).xai.reasons()
    assert table["feature"].tolist() == [None]


def test_values_that_differ_by_rounding_tie_and_go_to_the_earlier_feature():
    phi = sf.from_values([[-0.1, -0.3, -0.1 - 0.2, 1.0]], ["a", "b", "c", "d"], base=0)
    assert sf.reasons(phi)["feature"].tolist() == ["b", "c", "a"]


def test_a_million_rows_take_seconds():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1_000_000, 9))
    phi = sf.from_values(values, rng.lognormal(size=values.shape), base=0)
    start = time.process_time()
    table = phi.xai.reasons()
    assert time.process_time() - start < 15
    assert len(table) == (values < 0).sum(axis=1).clip(1, 4).sum()


def test_only_adverse_contributions_are_reasons(table, declined, near, model):
    phi = declined.xai.explain(model, background=near).xai.to_frame()
    assert (phi.max(axis=1) > np.sort(phi.abs(), axis=1)[:, -4]).mean() > 0.3  # abs would err.
    expected = [
        (sample, feature, value)
        for sample, row in phi.iterrows()
        for feature, value in row[row < 0].nsmallest(4).items()
    ]
    samples, features, values = zip(*expected, strict=True)
    assert (tuple(table["sample"]), tuple(table["feature"])) == (samples, features)
    assert_allclose(table["contribution"], values)
    assert_allclose(table["probability"], declined.xai.predict(model)[table["sample"]])


def test_groups_cite_the_applicants_own_level(real_credit):
    loans = real_credit.dropna(subset=["Home", "Job", "Marital"])
    wide = pd.get_dummies(loans.drop(columns="Status"))
    model = wide.assign(Status=loans.Status).xai.fit("Status", n_trees=40, learning_rate=0.2)
    groups, rows = sf.dummy_groups(wide), wide[:500]
    with pytest.warns(sf.ShapframeWarning, match="'Home'.* look one-hot"):
        apart = rows.xai.denial_reasons(model, CUTOFF, resamples=0)
    assert (apart["feature"].str.contains("_") & (apart["value"] == 0)).any()
    assert_frame_equal(apart, rows.xai.denial_reasons(model, CUTOFF, resamples=0, groups={}))
    for table in [
        rows.xai.denial_reasons(model, CUTOFF, groups=groups, protected="Home_rent"),
        rows.xai.explain(model).xai.reasons(groups=groups, protected="Home_rent"),
    ]:
        levels = table[table["feature"].isin(list(groups))]
        assert levels["feature"].nunique() >= 3
        assert levels["value"].tolist() == cited(loans, levels).tolist()
        assert table["protected"].equals(table["feature"] == "Home")


def test_the_comparison_group_matters_and_is_recorded(table, new, model, near, past):
    everyone = new.xai.denial_reasons(model, CUTOFF, reference="all", resamples=0)
    given = new.xai.denial_reasons(model, CUTOFF, reference=near, protected=["Age", "Marital"])
    assert 0.02 < (top_reason(everyone) != top_reason(table)).mean() < 0.5
    assert_frame_equal(given.drop(columns="reference"), table.drop(columns="reference"))
    recorded = pd.concat([table, everyone, given])[["reference", "reference_rows"]]
    expected = [["near_cutoff", len(near)], ["all", len(past)], ["custom", len(near)]]
    assert recorded.drop_duplicates().values.tolist() == expected


def test_protected_columns_are_flagged_and_never_hidden(table, new, model):
    assert table["protected"].any()
    assert table["protected"].equals(table["feature"].isin(["Age", "Marital"]))
    unflagged = new.xai.denial_reasons(model, CUTOFF)
    assert_frame_equal(unflagged, table.assign(protected=False))


@pytest.mark.parametrize("members", [["Age"], ["Age", "Seniority"]])
def test_a_protected_column_flags_its_group(new, model, members):
    options = {"groups": {"life": members}, "protected": "Age", "resamples": 0}
    table = new.xai.denial_reasons(model, CUTOFF, **options)
    assert table["protected"].any()
    assert table["protected"].equals(table["feature"] == "life")


def test_a_missing_value_is_worded_as_missing(new, model):
    options = {"wording": {"Income": "Income too low"}, "missing": "{feature} not given"}
    income = new.xai.denial_reasons(model, CUTOFF, **options).query("feature == 'Income'")
    absent = new.Income[income["sample"]].isna().to_numpy()
    assert (income["rank"][absent] == 1).any()
    assert set(income["reason"][absent]) == {"Income not given"}
    assert set(income["reason"][~absent]) == {"Income too low"}


def test_small_backgrounds_disagree_where_stability_is_low(declined, model, past):
    first, second = (
        declined.xai.denial_reasons(
            model, CUTOFF, reference=past.sample(100, random_state=k), top=1
        )
        for k in (0, 1)
    )
    differs = first["feature"] != second["feature"]
    assert differs.any()
    assert first["stability"][differs].mean() < first["stability"][~differs].mean() - 0.15
    whole = declined.xai.denial_reasons(model, CUTOFF, reference="all", top=1)
    assert whole["stability"].mean() > first["stability"].mean()


@pytest.mark.parametrize("size", [30, 120], ids=["a row a part", "uneven parts"])
def test_stability_is_a_plain_bootstrap(declined, model, near, size):
    table = declined.xai.denial_reasons(model, CUTOFF, reference=near[:size])
    expected = cited(plain_bootstrap(declined, model, near[:size], 200), table)
    doubtful = expected < 0.95
    assert doubtful.sum() > 50
    assert np.abs(table["stability"] - expected)[doubtful].mean() < 0.04
    assert np.abs(table["stability"] - expected).max() < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("size", [30, 150, 1500])
def test_stability_of_a_sampled_model_is_a_plain_bootstrap(applicants, size):
    features = ["income", "debt_ratio", "late_payments", "utilization", "savings"]
    model = applicants.xai.fit("repaid", features=features, n_trees=20)
    rows, group = applicants[:300], applicants[-size:]
    options = {"reference": group, "top": 2, "scale": "probability", "algorithm": "permutation"}
    by_seed = [rows.xai.denial_reasons(model, 0.7, seed=seed, **options) for seed in range(6)]
    table = pd.concat(by_seed).dropna(subset="feature")  # All rows share one seed's error.
    rows = rows.loc[table["sample"].unique()]
    contrasts = rows.xai.contrast(model, background=group, scale="probability", algorithm="exact")
    counts = np.random.default_rng(1).multinomial(size, np.ones(size) / size, 4000)
    values = (
        contrasts.squeeze("method").transpose("sample", "feature", "reference").values @ counts.T
    )
    stays = (values.argsort(axis=1).argsort(axis=1) < 2) & (values < -1e-9)
    expected = cited(pd.DataFrame(stays.mean(axis=2), rows.index, features), table)
    gaps = (table["stability"] - expected)[expected < 0.95]
    assert len(gaps) > 10
    assert gaps.abs().mean() < 0.04
    assert abs(gaps.mean()) < 0.02


def test_stability_of_a_black_box(applicants):
    def chance(frame):
        return expit(sf.true_logit(frame))

    rows, group = applicants[sf.LEGIT][:100], applicants[sf.LEGIT][-60:]
    expected = plain_bootstrap(rows[chance(rows) < 0.6], chance, group, 150, top=2)
    for algorithm in ["exact", "permutation", "kernel"]:
        table = rows.xai.denial_reasons(chance, 0.6, reference=group, top=2, algorithm=algorithm)
        assert (cited(expected, table) < 0.9).sum() > 5
        assert np.abs(table["stability"] - cited(expected, table)).max() < 0.15
        assert table["stderr"].any() == (algorithm != "exact")


def test_reasons_do_not_depend_on_the_other_applicants(table, new, model):
    some = new.sample(100, random_state=0)
    found = some.xai.denial_reasons(model, CUTOFF, protected=["Age", "Marital"])
    assert some.index[found["row"]].tolist() == found["sample"].tolist()
    found, whole = (one.drop(columns="row").set_index(["sample", "rank"]) for one in (found, table))
    assert_frame_equal(found, whole.loc[found.index], atol=1e-10, rtol=0)
    reseeded = new.xai.denial_reasons(model, CUTOFF, seed=1)
    assert reseeded["contribution"].equals(table["contribution"])
    assert not reseeded["stability"].equals(table["stability"])


def test_a_model_of_the_bad_outcome_gives_the_same_reasons(table, new, past, model):
    of_default = past.xai.fit("Status", positive="bad", n_trees=60, learning_rate=0.15)
    for found in [
        new.xai.denial_reasons(of_default, 1 - CUTOFF, higher_is_worse=True),
        new.xai.denial_reasons(model, 1 - CUTOFF, higher_is_worse=True, output="bad"),
    ]:
        same = ["sample", "rank", "feature", "stability", "reference_rows"]
        assert_frame_equal(found[same], table[same])
        assert_allclose(found["contribution"], -table["contribution"])


@pytest.mark.parametrize("labels", ["repeated", "two levels"])
def test_any_row_labels_and_an_untouched_frame(table, new, model, labels):
    rows = new.set_index(["Records", "Job"] if labels == "two levels" else "Records", drop=False)
    before = rows.copy()
    found = rows.xai.denial_reasons(model, CUTOFF, protected=["Age", "Marital"])
    assert_frame_equal(found.drop(columns="sample"), table.drop(columns="sample"))
    assert pd.Index(found["sample"].tolist()).equals(rows.index[table["row"]])
    assert_frame_equal(rows, before)


def test_the_cutoff_itself_is_approved_and_nobody_declined_is_dropped():
    rows, lower = pd.DataFrame({"p": [0.5, 0.4]}), pd.DataFrame({"p": [0.1, 0.2]})
    table = rows.xai.denial_reasons(lambda frame: frame["p"], 0.5, reference=lower)
    assert table[["sample", "rank", "reason"]].values.tolist() == [
        [1, 1, "no adverse contribution"]
    ]
    assert table[["feature", "contribution", "stability"]].isna().all().all()


def test_nobody_declined_gives_the_usual_columns(table, new, model):
    for rows, cutoff in [(new, 1e-6), (new[:0], CUTOFF)]:
        empty = rows.xai.denial_reasons(model, cutoff)
        assert empty.empty
        assert empty.dtypes.equals(table.dtypes)


def test_explain_options_pass_through(declined, model, near):
    table = declined.xai.denial_reasons(model, CUTOFF, method="path_dependent", reference="all")
    expected = declined.xai.explain(model, method="path_dependent").xai.reasons()
    assert_frame_equal(table[expected.columns], expected)
    assert set(table["reference"]) == {"training"}
    options = {"scale": "probability", "algorithm": "kernel", "tol": 0, "budget": 2000, "seed": 3}
    table = declined[:3].xai.denial_reasons(model, CUTOFF, **options)
    expected = declined[:3].xai.explain(model, background=near, **options).xai.reasons()
    assert_frame_equal(table[expected.columns].assign(stability=np.nan), expected)
    assert table["stability"].between(0, 1).all()


def test_under_softmax_the_probability_is_explained(applicants):
    graded = applicants.assign(grade=pd.qcut(applicants.p_true, 3, labels=list("CBA")))
    model, rows = graded.xai.fit("grade", features=sf.LEGIT, n_trees=20), graded[:10]
    with pytest.raises(ValueError, match="Choose one with output="):
        rows.xai.denial_reasons(model, 0.4)
    table = rows.xai.denial_reasons(model, 0.4, output="A", reference=graded[-30:])
    phi = rows.xai.explain(model, background=graded[-30:], output="A", scale="probability")
    expected = phi[table["row"].unique()].xai.reasons()
    assert_allclose(table["contribution"], expected["contribution"])


def test_few_near_the_cutoff_are_warned_of(new, model):
    with pytest.warns(sf.ShapframeWarning, match="comparison group is small"):
        new.xai.denial_reasons(model, CUTOFF, band=0.002)


BAD = [
    *(({"cutoff": cutoff}, "cutoff must be a probability") for cutoff in (0, 1, 60, np.nan, "0.5")),
    ({"cutoff": 0.9999}, "Nobody in the background is approved within 0.05"),
    ({"band": 0}, "band must be"),
    ({"top": 0}, "top must be"),
    ({"resamples": -1}, "resamples must be"),
    ({"reference": "approved"}, "Unknown reference 'approved'"),
    ({"reference": pd.DataFrame()}, "reference is empty"),
    ({"reference": [1, 2]}, "reference must be a pandas DataFrame"),
    ({"method": ["interventional", "path_dependent"]}, "need one method"),
    ({"method": "path_dependent"}, "Pass reference='all'"),
    ({"method": sf.Method("interventional", background=pd.DataFrame())}, "as reference="),
    ({"protected": ["age"]}, "protected names 'age'"),
    ({"wording": {"income": "Low"}}, "Unknown feature 'income'"),
    ({"missing": {"income": "Absent"}}, "Unknown feature 'income'"),
    ({"wording": {"Income": "{amount}"}}, "fields are {feature} and {value}"),
    ({"wording": "Low"}, "wording must be a dict"),
    ({"missing": 3}, "missing must be a text"),
    ({"codes": ["Age"]}, "codes takes a dict"),
    ({"model": lambda frame: frame.Age / 100}, "needs a background"),
    ({"model": lambda frame: frame.Age, "background": pd.DataFrame({"Age": [30]})}, "from 18 to"),
]


@pytest.mark.parametrize(("options", "message"), BAD)
def test_bad_input_is_named(new, model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sf.denial_reasons(new, **{"model": model, "cutoff": CUTOFF} | options)


def test_reasons_need_one_method(declined, model):
    phi = declined.xai.explain(model, method=["interventional", "path_dependent"])
    with pytest.raises(ValueError, match="'interventional', 'path_dependent'"):
        phi.xai.reasons()
    table = phi.xai.reasons(method="path_dependent", groups={"loan": ["Amount", "Time"]})
    assert set(table["method"]) == {"path_dependent"}


@pytest.mark.parametrize("wrapper", ["calibrated", "stacked", "function"])
def test_sampled_reasons_do_not_depend_on_the_seed(wrapper):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 16))).add_prefix("x")
    y = X.sum(axis=1) + 2 * np.sin(np.arange(300)) > 0
    model = {
        "calibrated": lambda: CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, y),
        "stacked": lambda: StackingClassifier([("inner", LogisticRegression())], cv=2).fit(X, y),
        "function": lambda: lambda rows: expit(rows.sum(axis=1)),
    }[wrapper]()
    options = {"reference": X[-40:], "resamples": 0, "tol": 0.05, "scale": "response"}
    first, second = (sf.denial_reasons(X[:10], model, 0.5, seed=k, **options) for k in (1, 2))
    assert first["stderr"].any()
    assert_frame_equal(first, second, check_exact=True)


def test_the_table_names_the_class_that_it_took_as_good(table, new, model):
    assert set(table["good_class"]) == {"good"}
    options = {"reference": "all", "resamples": 0}
    for chosen, good in [
        ({"output": "bad", "higher_is_worse": True}, "good"),
        ({"output": "bad"}, "bad"),
        ({"higher_is_worse": True}, "bad"),
    ]:
        assert set(sf.denial_reasons(new, model, 0.5, **chosen, **options).good_class) == {good}


def test_a_cutoff_on_predicted_classes_is_pointed_out():
    past = pd.DataFrame({"x": np.arange(30.0)})

    def label(rows):
        return (rows.x > 10) * 1

    with pytest.warns(sf.ShapframeWarning, match="only 0 and 1"):
        sf.denial_reasons(past, label, 0.8, background=past, reference="all")
    with pytest.raises(ValueError, match="only 0 and 1"):
        sf.denial_reasons(past, label, 0.5, background=past)


@pytest.mark.parametrize("options", [{}, {"method": "path_dependent", "reference": "all"}])
def test_a_dask_frame_gives_the_same_table_lazily(new, model, options):
    lazy = sf.denial_reasons(dd.from_pandas(new[:90], 3), model, CUTOFF, **options)
    expected = sf.denial_reasons(new[:90], model, CUTOFF, **options)
    assert lazy.dtypes.equals(expected.dtypes)
    assert_frame_equal(lazy.compute().reset_index(drop=True), expected, atol=1e-10)
