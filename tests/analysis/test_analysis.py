"""Tables made from a result, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import spearmanr

import shapframe as sf
from shapframe.testing import assert_efficiency


@pytest.fixture(scope="module")
def phi(real_credit):
    model = real_credit.xai.fit("Status", n_trees=30)
    return real_credit.xai.explain(model, method=["interventional", "path_dependent"])


@pytest.fixture(scope="module")
def interventional(phi):
    return phi.sel(explainer=["interventional"])


def additive(frame, weights):
    return frame.xai.explain(lambda X: X[list(weights)] @ pd.Series(weights), background=frame)


def test_effect_by_level_is_a_groupby_with_a_row_for_missing(real_credit, interventional):
    delta = interventional.xai.delta_probability()
    expected = delta.xai.to_frame().Home.groupby(real_credit.Home.fillna("missing"))
    table = delta.xai.effect("Home")
    assert table.index[-1] == "missing"
    assert_allclose(table, expected.agg(["count", "mean", "std"]).loc[table.index])


def test_edges_lose_no_row(real_credit, interventional):
    table, income = interventional.xai.effect("Income", bins=[50, 100, 200]), real_credit.Income
    bins = [pd.Interval(50, 100, "both"), pd.Interval(100, 200)]
    assert table.index.tolist() == ["< 50", *bins, "> 200", "missing"]
    rows = [income < 50, income.between(50, 100), income.between(100, 200, "right"), income > 200]
    assert_allclose(
        table["mean"][:4], [interventional.xai.to_frame().Income[mask].mean() for mask in rows]
    )
    assert table["count"].sum() == len(real_credit)


def test_quantile_bins_by_a_second_feature(real_credit, interventional):
    table = interventional.xai.effect("Age", bins=4, by="Records")
    expected = interventional.xai.to_frame().Age.groupby(
        [pd.qcut(real_credit.Age, 4), real_credit.Records]
    )
    assert table.index.names == ["Age", "Records"]
    assert_allclose(table, expected.agg(["count", "mean", "std"]))
    assert len(interventional.xai.effect("Records", by="Price")) == 2 * 3


def test_ties_single_rows_times_and_no_rows():
    when = pd.date_range("2020-01-01", periods=20, tz="Asia/Tokyo")
    frame = pd.DataFrame({"a": [0.0] * 18 + [1.5, 2.5], "b": 7.0, "when": when})
    phi = additive(frame, {"a": 1, "b": 1})
    assert phi.xai.effect("a")["std"].tolist() == pytest.approx([0, 0, 0])
    assert phi.xai.effect("a", bins=4)["count"].tolist() == [18, 2]
    assert phi.xai.effect("b", bins=3)["count"].tolist() == [20]
    assert phi.xai.effect("when", bins=2)["count"].tolist() == [10, 10]
    assert phi.xai.effect("when", bins=["2020-01-01", "2020-01-05"])["count"].tolist() == [5, 15]
    assert phi[:0].xai.effect("a", by="b").shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feature": "Wage"}, "Unknown feature 'Wage'"),
        ({"feature": "Age", "by": "Wage"}, "Unknown feature 'Wage'"),
        ({"feature": "Age", "bins": [30, 20]}, "increasing edges"),
        ({"feature": "Age", "bins": 0}, "1 or more"),
        ({"feature": "Home", "bins": 3}, "holds labels"),
        ({"feature": "Age", "method": None}, "'interventional', 'path_dependent'"),
    ],
)
def test_effect_refuses_bad_input(phi, arguments, message):
    with pytest.raises(ValueError, match=message):
        phi.xai.effect(**{"method": "interventional"} | arguments)


def test_collapse_sums_dummies_and_knows_each_rows_level(real_credit):
    wide = pd.get_dummies(real_credit.dropna(), columns=["Home", "Job"])
    groups = sf.dummy_groups(wide)
    assert {name: len(members) for name, members in groups.items()} == {"Home": 6, "Job": 4}
    model = wide.xai.fit("Status", n_trees=20)
    phi = wide.xai.explain(model)
    before, collapsed = phi.copy(), phi.xai.collapse(groups)
    assert_allclose(collapsed.xai.to_frame().Job, phi.xai.to_frame()[groups["Job"]].sum(axis=1))
    assert_efficiency(collapsed, model.logit(wide))
    values = collapsed.xai.feature_values()
    assert values[["Home", "Marital"]].eq(real_credit.dropna()[["Home", "Marital"]]).all(axis=None)
    xr.testing.assert_identical(phi, before)
    with pytest.raises(ValueError, match="Collapse first"):
        phi.xai.delta_probability().xai.collapse(groups)


def test_dummy_groups_part_names_that_contain_the_separator():
    frame = pd.DataFrame(
        {
            "has_car": [1, 1, 0],
            "has_dog": [1, 0, 1],
            "net_pay": [0.5, 1.0, 0.0],
            "home_type": ["own_flat", "own_house", "rent"],
            "home_city": ["york", "bath", "york"],
        }
    )
    assert sf.dummy_groups(pd.get_dummies(frame)) == {
        "home_type": ["home_type_own_flat", "home_type_own_house", "home_type_rent"],
        "home_city": ["home_city_bath", "home_city_york"],
    }


def test_style_shows_signed_percentages_and_says_what_it_leaves_out(interventional):
    delta = interventional.xai.delta_probability()
    html = delta.xai.style(max_rows=3).to_html()
    assert f">{delta[2, 0].item():+.1%}<" in html
    assert "The first 3 of 4,454 rows" in html


@pytest.mark.parametrize("labels", [["<i>", "<i>"], ["<i>", "<u>"]])
def test_style_keeps_names_as_text(labels):
    frame = pd.DataFrame({"<script>": [1.0, 2.0]}, pd.Index(labels, name="<b>"))
    html = additive(frame, {"<script>": 1}).xai.style().to_html()
    assert not any(tag in html for tag in ("<script>", "<i>", "<b>"))
    assert "&lt;script&gt;" in html
    assert "&lt;i&gt;" in html
    assert "213, 94, 0" in html


def test_compare_equals_plain_pandas(phi):
    phi = phi[:300]
    a, b = (phi.xai.to_frame(method=name) for name in ("interventional", "path_dependent"))
    agreement = phi.xai.compare().loc["interventional", "path_dependent"]
    rho = np.mean([spearmanr(x, y).statistic for x, y in zip(a.values, b.values, strict=True)])
    differs = a.idxmin(axis=1) != b.idxmin(axis=1)
    assert agreement.rank_correlation == pytest.approx(rho)
    assert agreement.sign_agreement == pytest.approx((np.sign(a) == np.sign(b)).mean(axis=None))
    assert agreement.top_reason_differs == pytest.approx(differs.mean())
    counts = pd.concat([a[differs].idxmin(axis=1), b[differs].idxmin(axis=1)]).value_counts()
    assert counts[agreement.features].tolist() == counts.tolist()[:3]
    with pytest.raises(ValueError, match="at least two methods"):
        phi.xai.compare(method="interventional")


def test_compare_plot_puts_one_method_on_each_axis(phi):
    ax = phi[:50].xai.plot.compare(ax=Figure().add_subplot())
    drawn = np.concatenate([points.get_offsets() for points in ax.collections])
    assert sorted(map(tuple, drawn)) == sorted(map(tuple, phi[:50].values.reshape(-1, 2)))


def test_levels_keep_their_order_when_unstacked():
    frame = pd.DataFrame({"a": [1.0, 2, 2, 2], "b": list("zyxy")})
    table = additive(frame, {"a": 1}).xai.effect("a", by="b")
    assert table["count"].unstack().columns.tolist() == ["x", "y", "z"]


def test_summed_interactions_give_the_effects_of_the_values(applicants, credit_model):
    summed = applicants[:5].xai.interactions(credit_model).sum("partner")
    expected = applicants[:5].xai.explain(credit_model).xai.delta_probability()
    assert_allclose(summed.xai.delta_probability(), expected, atol=1e-12)


def test_compare_refuses_masked_values_and_subtracts_no_different_units(
    phi, applicants, credit_model
):
    with pytest.raises(ValueError, match="holds NaN"):
        phi.where(phi > 0).xai.compare()
    scales = {name: sf.Method("interventional", scale=name) for name in ("raw", "probability")}
    mixed = applicants[:3].xai.explain(credit_model, method=scales, background=applicants[-9:])
    assert mixed.xai.compare().mean_difference.isna().all()


def test_style_shows_small_values_and_durations_take_edges():
    frame = pd.DataFrame({"a": [0.0, 2e-5], "wait": pd.to_timedelta([1, 15], unit="D")})
    phi = additive(frame, {"a": 1})
    assert ">+0.0000100<" in phi.xai.style().to_html()
    edges = pd.to_timedelta([0, 10, 20], unit="D")
    assert phi.xai.effect("wait", bins=edges)["count"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("verb", "option"),
    [
        (sf.collapse, "groups"),
        (sf.compare, "adverse"),
        (sf.contrast_summary, "quantiles"),
        (sf.contrast_clusters, "seed"),
        (sf.to_frame, "long"),
        (sf.check, "tol"),
        (sf.style, "max_rows"),
        (sf.importance, "by"),
    ],
)
def test_an_option_of_the_wrong_type_is_named_and_not_printed(interventional, verb, option):
    with pytest.raises((TypeError, ValueError), match=f"{option} (takes|must)") as raised:
        verb(interventional[:3], **{option: pd.DataFrame({"name": ["private"]})})
    assert "private" not in str(raised.value)
