import numpy as np
import pandas as pd
import pytest

import shapframe as sf
from shapframe.inspection.gaps import gaps
from shapframe.plot import drawing

DF = pd.DataFrame({"a": [0, 2, 3, 5, 9], "b": [0, 0, 1, 1, 4]})
MONTH = pd.Series(pd.PeriodIndex(["2024-01"] * 2 + ["2024-02"] * 2 + ["2024-03"], freq="M"))


def score(X):
    return X.a - X.b


def test_gaps_are_stacked_and_their_sums_joined_over_time():
    ax = sf.plot.gaps(gaps(DF, score, MONTH), ax=drawing.offscreen())
    heights = [[bar.get_height() for bar in bars] for bars in ax.containers]
    np.testing.assert_allclose(heights, [[0, 3, 8], [0, -1, -4]])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0, 2, 4])
    ax = sf.plot.gaps(gaps(DF, score, pd.Series(list("xxyyz"))), ax=drawing.offscreen())
    assert not len(ax.lines[0].get_ydata())


def test_a_waterfall_names_both_groups():
    ax = sf.plot.waterfall(gaps(DF, score, MONTH), "2024-03", ax=drawing.offscreen())
    assert ax.get_title() == "2024-03 against 2024-01"


def test_importance_has_a_bar_for_each_cohort():
    phi = sf.explain(DF, score, background=DF[:1])
    ax = sf.plot.importance(phi, by=MONTH, ax=drawing.offscreen())
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [1, 0, 4, 1, 9, 4])
    assert ax.get_legend().get_texts()[2].get_text() == "2024-03 (1)"


def test_importance_of_a_hundred_outputs_is_their_mean_for_each_method():
    rng = np.random.default_rng(0)
    frame, slopes = pd.DataFrame(rng.normal(size=(8, 3))), rng.normal(size=(3, 100))
    methods = {
        "all": sf.Method("interventional", background=frame),
        "one": sf.Method("interventional", background=frame[:1]),
    }
    ax = frame.xai.explain(lambda X: X.to_numpy() @ slopes, method=methods).xai.plot.importance()
    order = [int(label.get_text()) for label in ax.get_yticklabels()]
    for bars, centre in zip(ax.containers, [frame.mean(), frame.iloc[0]], strict=True):
        expected = (frame - centre).abs().mean() * np.abs(slopes).mean(axis=1)
        np.testing.assert_allclose([bar.get_width() for bar in bars], expected[order])
    assert ax.figure.get_figheight() < 4


def names(labels):
    return [label.get_text() for label in labels]


def test_a_gap_is_not_blamed_on_the_commonest_label():
    df = DF.assign(town=list("xxxxy"))
    gap = gaps(
        df, lambda X: X.a + 9 * (X.town == "y"), pd.Series(list("ppqqq")), features=["a", "town"]
    )
    steps = names(sf.plot.waterfall(gap, "q").get_yticklabels())[1:-1]
    assert steps == ["mean a = 5.667", "town"]


@pytest.mark.parametrize("form", ["periods", "text", "ordered"])
def test_too_many_months_are_cut_to_a_run_and_not_to_the_longest(form):
    days = pd.Series(pd.period_range("2015-01-01", periods=608).asfreq("M"), name="month")
    months = {"periods": days, "text": days.astype(str)}.get(form)
    months = (
        days.dt.strftime("m%y%m").astype(pd.CategoricalDtype(ordered=True))
        if months is None
        else months
    )
    df = pd.DataFrame({"a": np.arange(608.0), "month": months})
    plot = sf.explain(df, lambda X: X.a, background=df[:1]).xai.plot
    order = [str(month) for month in months.unique()]
    for labels in (
        plot.importance(by="month").get_legend().get_texts(),
        plot.effect("a", by="month").get_legend().get_texts(),
        plot.effect("month", max_levels=9).get_xticklabels(),
        plot.dependence("month", max_levels=9).get_xticklabels()[:-1],
    ):
        shown = [name.split()[0] for name in names(labels)]
        assert shown == order[order.index(shown[0]) :][: len(shown)]


@pytest.mark.parametrize("as_dates", [False, True])
def test_a_month_without_rows_keeps_its_place(as_dates):
    months = pd.PeriodIndex(["2024-01"] * 2 + ["2024-02"] * 2 + ["2024-04"], freq="M")
    df = DF.assign(month=months.to_timestamp() if as_dates else months)
    plot = sf.explain(df, score, background=df[:1]).xai.plot
    stacks = sf.plot.gaps(gaps(df, score, "month"))
    for ax in (stacks, plot.effect("month"), plot.dependence("month")):
        assert [name[5:7] for name in names(ax.get_xticklabels())] == ["01", "02", "03", "04"]
    np.testing.assert_allclose(stacks.lines[0].get_ydata(), [0, 2, np.nan, 4])
    assert "no rows in 2024-03" in plot.importance(by="month").texts[-1].get_text()


def test_a_gap_in_approvals_says_so():
    gap = gaps(DF, lambda X: X.a / 10, MONTH, cutoff=0.25)
    ax = sf.plot.gaps(gap, ax=drawing.offscreen())
    assert ax.get_title() == "Gap in approval rate to 2024-01"
    assert ax.containers[0].datavalues.tolist() == [0, 1, 1]


def test_drift_is_a_map_with_alerts_first_and_a_place_for_an_empty_month():
    past = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    months = pd.PeriodIndex(["2024-01", "2024-02", "2024-04"] * 20, freq="M")
    table = sf.drift(past.assign(b=past.b.mask(months.month == 4, 9)), score, past, months)
    ax = sf.plot.drift(table, measure="shift", ax=drawing.offscreen())
    drawn = ax.images[0].get_array()
    np.testing.assert_allclose(drawn[:, [0, 1, 3]], table["shift"].unstack()[["b", "a"]].T)
    assert drawn.mask[:, 2].all()
    assert ax.collections[0].get_offsets().tolist() == [[3, 0]]
    bars = sf.plot.drift(table.loc["2024-04"], ax=drawing.offscreen())
    np.testing.assert_allclose(bars.containers[0].datavalues, table.psi.loc["2024-04"][::-1])
    assert "constant" in [text.get_text() for text in bars.texts]


def test_proxies_are_bars_of_the_gap_in_order_of_auc():
    df = pd.DataFrame({"a": np.arange(40) % 7, "b": np.arange(40) % 2, "g": ["x", "$y$"] * 20})
    table = sf.proxies(df, score, "g", "x")
    ax = sf.plot.proxies(table, ax=drawing.offscreen())
    np.testing.assert_allclose(ax.containers[0].datavalues, table.gap[["b", "a"]])
    assert (ax.texts[0].get_text(), ax.get_title()) == ("AUC 1.00", r"Proxies for \$y\$")
