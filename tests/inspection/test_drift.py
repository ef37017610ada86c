import brute
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import shapframe as sf

HOMES = {"own": 1.0, "rent": -1.0, "with parents": 0.0}


def score(rows):
    return np.log(rows.income) * rows.home.map(HOMES).astype(float) - rows.debt


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    homes = rng.choice(list(HOMES), n_rows, p=[0.5, 0.4, 0.1])
    numbers = {"income": rng.lognormal(size=n_rows), "debt": rng.normal(size=n_rows)}
    return pd.DataFrame(numbers).assign(home=homes)


PAST, NEW = table(300, 0), table(120, 1)


def strict_pipeline():
    """It refuses missing values and unknown labels."""
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    return make_pipeline(encoder, LinearRegression()).fit(PAST, score(PAST))


def psi(actual, expected):
    if expected.dtype.kind == "f":
        edges = [-np.inf, *expected.quantile(np.arange(1, 10) / 10), np.inf]
        actual, expected = pd.cut(actual, edges), pd.cut(expected, edges)
    shares = [
        rows.astype(str).fillna("nan").value_counts(normalize=True) for rows in (actual, expected)
    ]
    now, before = pd.concat(shares, axis=1).fillna(1e-4).to_numpy().T
    return ((now - before) * np.log(now / before)).sum()


def test_each_figure_equals_a_computation_by_hand():
    def tolerant(rows):
        return score(rows.fillna({"debt": 0})).fillna(2)

    new = NEW.assign(income=NEW.income * 2, month=["May", "April"] * 60)
    new.loc[:9, "debt"], new.loc[10:15, "home"] = np.nan, "boat"
    lines = sf.drift(new, tolerant, PAST, "month")
    assert lines.index.names == ["month", "feature"]
    assert lines.psi.unstack().index.tolist() == ["April", "May"]
    for month, rows in new.groupby("month"):
        line, rows = lines.loc[month], rows[PAST.columns]
        forth = brute.interventional(tolerant, rows, PAST)
        back = brute.interventional(tolerant, PAST, rows)
        variance = forth.var(axis=0, ddof=1) / 60 + back.var(axis=0, ddof=1) / 300
        assert_allclose(line.psi, [psi(rows[name], PAST[name]) for name in PAST])
        assert_allclose(line.score_psi, psi(tolerant(rows), tolerant(PAST)))
        assert_allclose(line[["missing", "unseen"]].T, [[0, 5 / 60, 0], [0, 0, 3 / 60]])
        assert_allclose(line["shift"], forth.mean(axis=0))
        assert_allclose(line["shift"].sum(), tolerant(rows).mean() - tolerant(PAST).mean())
        assert_allclose(line.stderr, np.sqrt(variance))
        assert (line[["rows", "scored"]] == 60).all(axis=None)


FAULTS = [
    ("income", np.nan, "all missing"),
    ("income", None, "all missing"),
    ("income", 0.0, "constant"),
    ("debt", 0.1, "constant"),
    ("home", np.nan, "all missing"),
    ("home", None, "all missing"),
    ("home", "rent", "constant"),
    ("home", NEW.home.str.upper(), "unseen label"),
    ("home", NEW.home.replace("with parents", "family"), "unseen label 'family'"),
    ("home", NEW.home.mask(NEW.index == 0, "With-parents"), "unseen label 'With-parents'"),
    ("debt", NEW.debt.astype(object).mask(NEW.index == 0, "n/a"), "unseen label 'n/a'"),
    ("debt", NEW.debt.mask(NEW.index < 20), "missing values"),
    ("debt", NEW.debt.mask(NEW.index < 15, -999), "distribution"),
    ("debt", NEW.debt + 0.6, "distribution"),
    ("debt", NEW.debt * 2.5, "distribution"),
]


@pytest.mark.parametrize("kind", ["function", "pipeline", "built-in", "lightgbm"])
def test_a_planted_fault_has_an_alert_whatever_the_model_makes_of_it(kind):
    past = PAST.astype({"home": "category"}) if kind == "lightgbm" else PAST
    model = {
        "function": lambda: score,
        "pipeline": strict_pipeline,
        "built-in": lambda: sf.fit(past, score(past), n_trees=5),
        "lightgbm": lambda: LGBMRegressor(n_estimators=5, verbose=-1).fit(past, score(past)),
    }[kind]()
    for name, values, cause in FAULTS:
        with np.errstate(divide="ignore"):
            lines = sf.drift(NEW.assign(**{name: values}), model, past)
        assert lines.index[lines.alert].tolist() == [name], cause
        assert lines.cause[name].startswith(cause)


def test_a_dead_feed_shows_in_a_period_of_three_rows():
    new = NEW[:9].assign(day=np.arange(9) // 3, debt=[0.0] * 3 + [np.nan] * 3 + [0.5, -1, 0])
    lines = sf.drift(new, strict_pipeline(), PAST, "day")
    assert lines.cause[lines.alert].to_dict() == {
        (0, "debt"): "constant",
        (1, "debt"): "all missing",
    }


def test_one_of_many_labels_that_gets_another_name_has_an_alert():
    rng = np.random.default_rng(0)
    past, new = (awkward(n_rows, rng, "none")[["a", "town"]] for n_rows in (1000, 400))
    lines = sf.drift(
        new.replace("town 6", "Springfield"), sf.fit(past, past.a * 1, n_trees=1), past
    )
    assert lines.cause["town"] == "unseen label 'Springfield'"


def test_rows_that_the_model_refuses_are_counted_and_left_out_of_the_shift():
    model, past = strict_pipeline(), PAST[PAST.home != "with parents"]
    new = NEW.assign(debt=NEW.debt.mask(NEW.index < 4), home=NEW.home.mask(NEW.index > 117, "boat"))
    lines = sf.drift(new, model, past)
    assert (
        lines.scored == 114
    ).all()  # The model knows "with parents", which the background lacks.
    assert_allclose(
        lines["shift"].sum(), model.predict(new[4:118]).mean() - model.predict(past).mean()
    )
    dead = sf.drift(NEW.assign(debt=np.nan), model, PAST)
    assert dead[["shift", "stderr", "score_psi"]].isna().all(axis=None)


def test_a_failure_that_no_new_value_explains_is_raised():
    def fragile(rows):
        if ((rows.home == "own") & (rows.debt == 0.5)).any():
            raise ArithmeticError("a bug")
        return score(rows)

    with pytest.raises(ArithmeticError, match="a bug"):
        sf.drift(NEW.assign(debt=0.5, income=NEW.income * 3), fragile, PAST)


def test_a_forest_that_is_surer_of_its_training_rows_raises_no_alert():
    numbers, noise = ["income", "debt"], np.random.default_rng(0).random(300) < 0.5
    model = RandomForestClassifier(20, random_state=0).fit(PAST[numbers], noise)
    lines = sf.drift(NEW, model, PAST)
    assert lines.score_psi.min() > 0.25
    assert not lines.alert.any()


def test_a_dead_feed_whose_logarithm_is_infinite_has_an_alert():
    past = PAST.assign(owns=1 * (PAST.home == "own"))
    model = smf.logit("owns ~ np.log(income) + debt", past).fit(disp=False)
    with np.errstate(divide="ignore"):
        lines = sf.drift(NEW.assign(income=0.0), model, past, scale="probability")
        once = table(3000, 2).assign(income=lambda rows: rows.income.mask(rows.index == 1, 0))
        assert (sf.drift(once, model, past[:20], scale="probability").scored == 2999).all()
    assert lines.cause[lines.alert].to_dict() == {"income": "constant"}
    assert not lines.scored.any()


def test_a_common_code_has_a_bin_of_its_own():
    rng = np.random.default_rng(0)
    past, new = (
        pd.DataFrame({"x": np.where(rng.random(900) < p, 999, rng.random(900))})
        for p in (0.95, 0.5)
    )
    lines = sf.drift(new[:200], lambda rows: rows.x, past)
    assert_allclose(lines.psi, psi(new.x[:200] == 999, past.x == 999))


def test_weights_undo_a_background_that_was_sampled_unevenly():
    population, model = table(6000, 2), strict_pipeline()
    past = population[(population.home == "own") | (population.index % 5 == 0)]
    past, new = past.assign(w=np.where(past.home == "own", 1, 5)), table(600, 3)
    assert sf.drift(new, model, past).alert["home"]
    lines = sf.drift(new, model, past, weights="w")
    assert not lines.alert.any()
    assert_frame_equal(sf.drift(new, model, past.assign(w=past.w * 1e300), weights="w"), lines)


def test_several_outputs_each_have_their_lines():
    numbers = ["income", "debt"]
    model = LogisticRegression().fit(PAST[numbers], PAST.home)
    lines = sf.drift(NEW, model, PAST, scale="probability")
    moves = model.predict_proba(NEW[numbers]).mean(0) - model.predict_proba(PAST[numbers]).mean(0)
    assert_allclose(lines["shift"].unstack().sum(axis=1)[model.classes_], moves)


def test_an_untidy_frame_gives_what_a_clean_one_gives():
    model = sf.fit(PAST, score(PAST), n_trees=5)
    untidy = NEW.convert_dtypes().astype({"home": "category"}).set_axis([0] * 120)
    assert_frame_equal(sf.drift(untidy, model), sf.drift(NEW, model))


@pytest.mark.parametrize(
    "by", ["day", "month", "index", "series", "weeks", "months", "probabilities", None]
)
def test_partitions_of_any_shape_give_what_pandas_gives(by):
    days = pd.Timestamp("2024-01-03") + pd.to_timedelta(np.arange(120) // 20 * 13, "D")
    new = NEW.assign(day=days, month=days.strftime("%b %Y"), w=np.arange(120) // 30, p=0.3, q=0.7)
    new.loc[100:, "home"], new.loc[40:59, "debt"], new.loc[119, "day"] = "boat", np.nan, pd.NaT
    new = new.set_axis(days.rename("opened"))
    lazy = dd.from_pandas(new, npartitions=4)
    lazy, new = lazy[lazy.w != 2], new[new.w != 2]
    ways = {
        "index": lambda frame: pd.Grouper(freq="20D"),
        "series": lambda frame: frame.day.dt.to_period("M"),
        "weeks": lambda frame: pd.Grouper(key="day", freq="21D"),
        "months": lambda frame: pd.Grouper(key="day", freq="2MS"),
        "probabilities": lambda frame: ["p", "q"],
    }
    expected, actual = (
        sf.drift(frame, strict_pipeline(), PAST, ways.get(by, lambda _: by)(frame), weights="w")
        for frame in (new, lazy)
    )
    assert_frame_equal(actual, expected)


def test_faults_are_named():
    with pytest.raises(ValueError, match="needs a background"):
        sf.drift(NEW, score)
    with pytest.raises(ValueError, match="frame is empty"):
        sf.drift(NEW[:0], score, PAST)
    with pytest.raises(KeyError, match="lacks the column 'debt'"):
        sf.drift(NEW.drop(columns="debt"), score, PAST)
    with pytest.raises(KeyError, match="lacks the column 'w'"):
        sf.drift(NEW, score, PAST, weights="w")
    with pytest.raises(TypeError, match="Dask"):
        sf.drift(dd.from_pandas(NEW, npartitions=2), score, PAST, by=np.arange(120))


def awkward(n_rows, rng, weights):
    """Rare levels, many levels, ties, gaps and a mostly empty amount."""
    zipf = 1 / np.arange(1, 201)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc")).assign(
        gaps=np.where(rng.random(n_rows) < 0.01, np.nan, rng.lognormal(size=n_rows)),
        sparse=(rng.random(n_rows) < 0.04) * rng.lognormal(size=n_rows),
        count=rng.poisson(1.5, n_rows),
        flag=rng.random(n_rows) < 0.05,
        rare=rng.choice(list("vwxyz"), n_rows, p=[0.6, 0.39, 0.006, 0.003, 0.001]),
        town=[f"town {k}" for k in rng.choice(200, n_rows, p=zipf / zipf.sum())],
    )
    kinds = {"none": 1, "uneven": rng.lognormal(size=n_rows), "by flag": 1 + 15 * rows.flag}
    return rows.assign(w=kinds[weights])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_past", "n_new", "weights"),
    [
        (30, 1000, "none"),
        (1000, 5, "none"),
        (200, 50, "none"),
        (1000, 1000, "none"),
        (300, 300, "uneven"),
        (300, 20, "by flag"),
    ],
)
def test_few_calm_periods_have_an_alert(n_past, n_new, weights):
    rng = np.random.default_rng(0)
    training = awkward(500, rng, "none").drop(columns="w")
    model, alerts = sf.fit(training, training.a + training["count"], n_trees=3), []
    for _ in range(20):
        past, new = awkward(n_past, rng, weights), awkward(3 * n_new, rng, weights)
        lines = sf.drift(new, model, past, np.arange(3 * n_new) % 3, weights="w")
        alerts += lines.alert.groupby("period").any().tolist()
    assert np.mean(alerts) <= 0.05


@pytest.mark.slow
def test_the_intervals_of_shifts_cover_the_truth():
    def draw(n_rows, mean):
        rows = pd.DataFrame(rng.normal(mean, 1, (n_rows, 2)), columns=["a", "b"])
        return rows.assign(w=rng.uniform(0.3, 3, n_rows))

    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        lines = sf.drift(draw(120, [1, 2]), lambda X: X.a * X.b, draw(60, [0, 1]), weights="w")
        covered += (abs(lines["shift"] - [1.5, 0.5]) < 1.96 * lines.stderr).tolist()
    assert 0.91 < np.mean(covered) < 0.98


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:by= holds many numbers")
def test_the_background_and_a_column_of_probabilities_may_be_dask():
    new = NEW.assign(p=np.linspace(0, 1, len(NEW)))
    lazy_new, lazy_past = dd.from_pandas(new, npartitions=3), dd.from_pandas(PAST, npartitions=2)
    expected = sf.drift(new, score, PAST, ["p"])
    assert_allclose(sf.drift(lazy_new, score, lazy_past, "p")["shift"], expected["shift"])
    assert_allclose(sf.gaps(lazy_new, score, "p", lazy_past).values.ravel(), expected["shift"])
