"""Planted faults are flagged and sound models are not. The figures are computed here again."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss, roc_auc_score

import shapframe as sf
from shapframe.auditing.contributions import loss_tables
from shapframe.auditing.leaks import leak_table
from shapframe.auditing.population import drift_table
from shapframe.auditing.scope import Scope
from shapframe.games.options import Options

pytestmark = pytest.mark.slow

NAMES = ["a", "b", "c"]


def world(n_rows, seed, slopes=(1.2, 0.8, 0.5), intercept=0.5):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=NAMES)
    df["y"] = 1 * (rng.random(n_rows) < expit(df @ slopes + intercept))
    return df.assign(g=rng.choice(["east", "west"], n_rows, p=[0.3, 0.7]))


def fitted(rows, names=NAMES):
    return LogisticRegression(C=100).fit(rows[names], rows.y)


PAST, RECENT = world(1000, seed=0), world(1500, seed=1)
MODEL = fitted(PAST)
CHANCE = pd.Series(MODEL.predict_proba(RECENT[NAMES])[:, 1])


class Page:
    def __init__(self, source):
        self.source, self.text = source, self.plain(source)
        items = re.findall(r"<li>(.*)</li>", source[: source.index("<nav>")])
        self.findings = [self.plain(item) for item in items]
        self.flags = [item for item in self.findings if item.startswith("Look into this")]

    @staticmethod
    def plain(source):
        return " ".join(html.unescape(re.sub(r"(?s)<style.*</style>|<[^>]*>", " ", source)).split())

    def section(self, anchor):
        return self.plain(self.source.split(f'<h2 id="{anchor}"')[1].split("<h2")[0])


@pytest.fixture
def audited(tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda figure, file, **options: file.write(b"picture"))

    def page(df=RECENT, model=MODEL, **options):
        defaults = {"target": "y", "background": PAST, "n_effects": 0, "max_rows": 300, "tol": 0.05}
        path = sf.audit(df, model, tmp_path / "audit.html", **defaults | options)
        return Page(path.read_text("utf-8"))

    return page


def test_a_sound_model_has_no_flag_and_its_figures_are_of_all_rows(audited):
    df = RECENT.assign(g=RECENT.g.mask(RECENT.index.isin(CHANCE.nsmallest(2).index), "north"))
    other = fitted(PAST, ["a"])
    page = audited(df, cutoff=0.5, by="g", challenger=other)
    assert page.flags == []
    assert "checks, none is flagged" in page.text
    area, good = roc_auc_score(df.y, CHANCE), df.y == 1
    distance = stats.ks_2samp(CHANCE[good], CHANCE[~good]).statistic
    for figure in (area, 2 * area - 1, distance, brier_score_loss(df.y, CHANCE)):
        assert f" {figure:.3f} " in page.section("performance")
    assert f"{(CHANCE < 0.5).sum()} of 1,500 rows are declined" in page.text

    rates = (CHANCE >= 0.5).groupby(df.g).mean()
    assert f"{rates.east:.1%}" in page.section("groups")
    assert f" {rates.east / rates.west:.2f} " in page.section("groups")
    assert "north 2 0.0% (0.0% to 84.2%)" in page.section("groups")
    assert "too few to rule out chance" in " ".join(page.findings)
    assert "north 2 " in page.section("gaps")

    theirs, challenger = other.predict_proba(df[["a"]])[:, 1], page.section("challenger")
    assert f"difference is −{area - roc_auc_score(df.y, theirs):.3f}" in challenger
    assert "so the model is clearly better" in challenger
    best = df.y.to_numpy()[np.argsort(-theirs)[: (CHANCE >= 0.5).sum()]]
    assert f"{1 - best.mean():.1%} of those whom it approves" in page.text
    assert f"Cutoff 0.5 0.5 {np.sort(theirs)[-len(best)]:.4g} " in challenger
    assert "The challenger leaves out b and c." in challenger
    pairs = (np.subtract.outer(p[good], p[~good]) > 0 for p in (CHANCE.to_numpy(), theirs))
    gains = 1.0 * next(pairs) - next(pairs)
    margin = 1.96 * np.hypot(stats.sem(gains.mean(0)), stats.sem(gains.mean(1)))
    assert f"interval −{gains.mean() + margin:.3f} to −{gains.mean() - margin:.3f}" in challenger


def test_a_low_impact_ratio_is_flagged_against_the_baseline(audited):
    df = RECENT.assign(g=np.where(RECENT.a + RECENT.index % 3 < 0.3, "east", "west"))
    rates = (CHANCE >= 0.5).groupby(df.g).mean()
    page = audited(df, cutoff=0.5, by="g")
    (flag,) = page.flags
    assert f"impact ratio is under four fifths: {rates.east / rates.west:.2f} for “east”" in flag
    assert "The strongest proxy is a," in page.text
    assert "1 is flagged: impact ratios." in page.text
    gap = f"{100 * (rates.west - rates.east):.1f}"
    assert f"by −{gap} percentage points. In the explained rows" in page.text
    mirrored = audited(df, cutoff=0.5, by="g", baseline="east", output=0, higher_is_worse=True)
    assert mirrored.flags == []
    assert f"impact ratio is {rates.west / rates.east:.2f} for “west”" in mirrored.text


def test_groups_may_be_probabilities_that_a_function_is_not_given(audited):
    past, df = (rows.assign(p=expit(-4 * rows.a), q=expit(4 * rows.a)) for rows in (PAST, RECENT))
    rows = {"df": df.drop(columns="g"), "background": past.drop(columns="g")[:100]}
    page = audited(
        **rows,
        model=lambda X: MODEL.predict_proba(X)[:, 1],
        by=["p", "q"],
        baseline="q",
        cutoff=0.5,
    )
    low, high = (np.average(CHANCE >= 0.5, weights=df[name]) for name in "pq")
    assert any(f"{low / high:.2f} for “p”" in flag for flag in page.flags)


@pytest.mark.parametrize(("slope", "shift"), [(2.2, -0.3), (0.4, 0.2), (1, 0.5)])
def test_miscalibration_is_flagged_even_if_the_mean_is_right(audited, slope, shift):
    model = fitted(PAST)
    model.coef_, model.intercept_ = slope * model.coef_, slope * model.intercept_ + shift
    assert any("miscalibrated" in flag for flag in audited(model=model).flags)


def test_weights_that_are_no_name_weigh_the_table_that_they_fit():
    def weighted(weights, background=PAST):
        scope = Scope(RECENT, MODEL, "y", Options(background=background, weights=weights))
        return scope.audited.weights.tolist(), scope.bound.weights.tolist()

    of_recent, of_past = RECENT.a.abs(), PAST.a.abs()
    for form in (pd.Series, np.array):
        assert weighted(form(of_recent)) == (of_recent.tolist(), [1] * len(PAST))
        assert weighted(form(of_past)) == ([1] * len(RECENT), of_past.tolist())
    assert weighted(of_recent, RECENT[:50]) == ([1] * len(RECENT), of_recent[:50].tolist())


def test_drift_is_flagged_and_its_table_is_that_of_the_verb(audited):
    moved = RECENT.assign(c=RECENT.c * 2 + 0.5)
    scope = Scope(moved, MODEL, "y", Options(background=PAST), max_rows=100)
    table, expected = drift_table(scope), sf.drift(moved, MODEL, PAST)
    assert_allclose(table[["psi", "score_psi"]], expected[["psi", "score_psi"]])
    means = scope.explained.rows.mean() - PAST[NAMES].mean()
    assert_allclose(table["shift"], means * MODEL.coef_[0])
    flagged = f"drifted from the background in c (PSI {expected.psi['c']:.3f})"
    assert any(flagged in flag for flag in audited(moved).flags)


LEAKS = {
    "copy": lambda y, rng: 1 - y,
    "noisy": lambda y, rng: y + rng.normal(0, 0.35, len(y)),
    "flipped": lambda y, rng: y ^ (rng.random(len(y)) < 0.1),
    "amount": lambda y, rng: (1 - y) * (rng.random(len(y)) < 0.8) * rng.gamma(2, size=len(y)),
    "missing": lambda y, rng: np.where(y ^ (rng.random(len(y)) < 0.05), rng.random(len(y)), np.nan),
    "label": lambda y, rng: np.where(y, rng.choice(["closed", "open"], len(y)), "written off"),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_that_is_in_the_audited_rows_too_is_found(kind):
    rng = np.random.default_rng(0)
    past, df = (rows.assign(z=LEAKS[kind](rows.y, rng)) for rows in (PAST, RECENT))
    model = past.xai.fit("y", features=[*NAMES, "z"], n_trees=60)
    table = leak_table(Scope(df, model, "y", Options(background=past), max_rows=600))
    assert list(table.index[table.leak]) == ["z"]


def test_the_page_names_a_leak_with_its_own_auc(audited):
    past, df = sf.make_credit(1000, seed=0), sf.make_credit(600, seed=1)
    model = past.xai.fit("repaid", features=[*sf.LEGIT, "officer_flag"], n_trees=60)
    page = audited(df, model, target="repaid", background=past, max_rows=None)
    area = roc_auc_score(df.repaid, -df.officer_flag)
    assert f"leaked into the features: officer_flag (AUC {area:.3f}" in page.flags[0]


@pytest.mark.parametrize("leaks", [False, True])
def test_a_regressors_leak_is_told_from_a_strong_cause(leaks):
    noise = np.random.default_rng(0).normal(size=len(RECENT))
    df = RECENT.assign(y=RECENT[NAMES] @ [2, 1, 1] + noise)
    df = df.assign(z=df.y + 0.5 * noise[::-1]) if leaks else df.assign(y=df.y + 8 * df.a, z=0)
    model = LinearRegression().fit(df[[*NAMES, "z"]], df.y)
    table = leak_table(Scope(df, model, "y", Options(background=df[:100])))
    assert table["R²"].iloc[0] == pytest.approx(df.y.corr(df[table.index[0]]) ** 2)
    assert table["R²"].iloc[0] > 0.9
    assert table.leak.sum() == leaks


def test_a_leak_is_found_in_a_model_that_reads_nothing_else():
    df = RECENT.assign(z=RECENT.y + np.random.default_rng(0).normal(0, 0.35, len(RECENT)))
    options = Options(background=df[:100], features=[*NAMES, "z"])
    table = leak_table(Scope(df, lambda rows: expit(8 * rows.z - 4), "y", options))
    assert table.KS["z"] < 0.9
    assert list(table.index[table.leak]) == ["z"]


def test_a_score_through_which_the_other_features_act_is_no_leak():
    rng = np.random.default_rng(0)
    df = RECENT.assign(a=0.6 * (RECENT.a + RECENT.b + RECENT.c))
    df["y"] = 1 * (rng.random(len(df)) < expit(3.5 * df.a + 0.5 * df.b))
    table = leak_table(Scope(df, fitted(df), "y", Options(background=df[:100])))
    assert table.KS["a"] > 0.7
    assert not table.leak.any()


@pytest.mark.parametrize(
    ("n_rows", "slopes", "intercept"),
    [
        (40, (1.2, 0.8, 0.5), 0),
        (100, (4, 1, 0.5), 0),
        (800, (5, 1, 0.5), 0),
        (800, (4, 3, 3), 1),
        (2000, (1, 1, 0.5), -4.5),
    ],
)
def test_small_strong_and_rare_sound_models_have_no_flag(audited, n_rows, slopes, intercept):
    for seed in range(2):
        past, df = (world(n, [seed, n], slopes, intercept) for n in (3 * n_rows, n_rows))
        assert audited(df, fitted(past), background=past, by="g").flags == []


def test_a_feature_that_offsets_a_correlated_one_is_no_harm(audited):
    past, df = (rows.assign(b=rows.a + 0.3 * rows.b) for rows in (PAST, RECENT))
    df = df.assign(y=3 * df.a - 2 * df.b + 0.3 * df.c)
    model = LinearRegression().fit(df[["a", "b"]], df.y)
    scope = Scope(df, model, "y", Options(background=past[:100]), max_rows=300)
    assert loss_tables(scope)["all rows"].low["b"] > 0
    assert audited(df, model, background=past[NAMES][:100]).flags == []


def test_a_feature_that_was_learned_the_wrong_way_round_is_a_harm(audited):
    model = fitted(PAST.assign(b=-PAST.b))
    assert any(re.search(r"this. b \(.*raises the held", f) for f in audited(model=model).flags)


def test_what_the_rows_or_the_model_do_not_define_is_said_in_words(audited):
    assert not re.search(r"\bnan\b", audited(RECENT[:1]).text)
    assert "No row of any group is approved" in audited(RECENT[:60], by="g", cutoff=0.99999).text
    model = RidgeClassifier().fit(PAST[NAMES], PAST.y)
    assert "those of its 0/1 decisions" in audited(RECENT[:60], model).text


def test_many_features_that_each_tell_the_outcome_are_no_leak():
    df = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
    table = leak_table(Scope(df[350:], df[:350].xai.fit("target"), "target", Options()))
    assert table.KS.iloc[0] > 0.75
    assert not table.leak.any()


def test_breaks_are_ranked_by_size_in_points_and_are_a_finding_only_if_expected(audited):
    def model(rows):
        small = 0.1 * rows.a.clip(-2, 2) - 0.02 * (rows.a > 2.2)
        return 0.5 + small + 0.1 * rows.b.clip(-1, 1) - 0.07 * ((rows.b > 1.5) & (rows.a > 1))

    rows = {"df": RECENT[:300], "model": model, "background": PAST[:40], "features": ["a", "b"]}
    given = audited(**rows, directions={"a": 1, "b": 1})
    assert re.search(r"Search b rises 7\.00 .* a rises ", given.section("monotonicity"))
    assert any("The worst step is 7.00 percentage points, in b" in flag for flag in given.flags)
    assert re.search(r"mean has moved by \S+ \(percentage points\)", given.text)
    unset = audited(**rows)
    assert "sometimes moves against its overall trend" in unset.section("monotonicity")
    assert not any("against its" in finding for finding in unset.findings)


def test_the_served_reasons_bring_their_policy_codes_and_words(audited, tmp_path):
    settings = {"codes": {"R1": ["a", "b"]}, "wording": {"R1": "<Too low>"}, "protected": ["c"]}
    policy = {"output": 0, "higher_is_worse": True, "reference": "all", "background": PAST[:200]}
    sf.DenialReasons(MODEL, 0.3, top=1, **policy, **settings).save(tmp_path / "reasons.json")
    served = sf.load_explainer(tmp_path / "reasons.json")
    page, lines = audited(RECENT[:250], reasons=served), served(RECENT[:250])
    assert f"y = 0 is above 0.3. By that rule, {len(lines)} of 250 rows" in page.text
    assert f"R1 {(lines.feature == 'R1').mean():.1%}" in page.section("reasons")
    assert "&lt;Too low&gt;" in page.source
    (flag,) = page.flags
    assert f"{lines.protected.sum()} declined rows cite what is marked as protected: c" in flag
    with pytest.raises(ValueError, match="cutoff is 0.5, but the reasons are served with 0.3"):
        audited(reasons=served, cutoff=0.5)


def test_the_expressions_of_a_derived_model_are_on_record(audited):
    model = sf.derive(fitted(PAST.assign(gap=PAST.a - PAST.b), ["gap", "c"]), gap="a - b")
    assert "Derived from them gap = a - b" in audited(RECENT[:200], model).section("provenance")


def test_reasons_of_another_model_are_flagged(audited):
    older = PAST.xai.fit("y", features=["a", "g"], n_trees=20)
    served = sf.DenialReasons(older, 0.6, reference="all", method="path_dependent")
    page = audited(RECENT[:200], reasons=served)
    assert any("served by another model" in flag for flag in page.flags)
    assert "their stability is not known" in page.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reasons": pd.DataFrame()}, "reasons takes a DenialReasons"),
        ({"baseline": "east"}, "Pass by= too"),
        ({"by": "g", "baseline": "south"}, "names no single group"),
        ({"challenger": lambda rows: rows.a}, "challenger must predict a probability"),
        ({"challenger": fitted(PAST.assign(y=PAST.g))}, "the classes 'east', 'west'"),
    ],
)
def test_what_does_not_fit_the_model_is_refused(audited, options, message):
    with pytest.raises(ValueError, match=message):
        audited(RECENT[:50], **options)


def test_a_segment_is_flagged_where_the_model_is_wrong_and_not_where_it_is_hard(audited):
    assert "own probabilities foresee most of that" in " ".join(audited().findings)
    is_turned = RECENT.c > 1
    page = audited(RECENT.assign(y=RECENT.y.where(~is_turned, 1 - RECENT.y)))
    (flag,) = [flag for flag in page.flags if "noise does not explain" in flag]
    count, rule = re.search(r"In the (\d+) rows where (.*), the log loss", flag).groups()
    assert len(RECENT.query(rule)) == int(count)
    assert is_turned[RECENT.eval(rule)].mean() > 0.9


@pytest.mark.parametrize(("shift", "spread", "is_flagged"), [(4, 1, True), (0, 4, False)])
def test_a_regressors_segment_is_flagged_for_a_bias_and_not_for_noise(
    audited, shift, spread, is_flagged
):
    noise = np.random.default_rng(0).normal(size=len(RECENT))
    df = RECENT.assign(y=RECENT.a + np.where(RECENT.b > 1, shift + spread * noise, noise))
    page = audited(df, lambda rows: rows.a, features=NAMES, background=df[:100].drop(columns="y"))
    (finding,) = [finding for finding in page.findings if "rows where b > " in finding]
    assert (finding in page.flags) == is_flagged
