"""What the plots draw, against numbers made with plain pandas."""

import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer, ErrorbarContainer
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import shapframe as sf
from shapframe.plot import beeswarm

PLOTS = {
    "effect": {"feature": "Income"},
    "waterfall": {"position": 0},
    "beeswarm": {},
    "importance": {},
    "dependence": {"feature": "Income", "color": "Home"},
    "heatmap": {},
    "link": {},
}


@pytest.fixture(scope="module")
def loans(real_credit):
    return real_credit[:600]


@pytest.fixture(scope="module")
def model(real_credit):
    return real_credit.xai.fit("Status", n_trees=30, keep_background=300)


@pytest.fixture(scope="module")
def two_methods(loans, model):
    return loans.xai.explain(model, method=["interventional", "path_dependent"])


@pytest.fixture(scope="module")
def phi(two_methods):
    return two_methods.sel(explainer=["interventional"])


@pytest.fixture(scope="module")
def values(phi):
    return phi.xai.to_frame()


@pytest.fixture(scope="module")
def sampled(applicants):
    rows = applicants[sf.LEGIT]
    options = {"algorithm": "permutation", "tol": 0, "budget": 400}
    return rows[:20].xai.explain(sf.true_logit, background=rows, **options)


def explained(frame):
    """Each column adds its values' ranks."""
    ranks = {
        name: {v: i for i, v in enumerate(column.dropna().unique())}
        for name, column in frame.items()
    }

    def score(X):
        return sum(X[name].map(rank).astype(float).fillna(-1) for name, rank in ranks.items())

    return frame.xai.explain(score, background=frame[:2])


def words(labels):
    return [label.get_text() for label in labels]


def footnote(ax):
    return ax.texts[-1].get_text()


def points(ax):
    clouds = [
        artist.get_offsets() for artist in ax.collections if isinstance(artist, PathCollection)
    ]
    return np.concatenate(clouds)


def curves(ax):
    return [line for line in ax.lines if line.get_marker() == "o"]


def bars(ax):
    return [artist for artist in ax.containers if isinstance(artist, BarContainer)]


def half_widths(ax):
    error_lines = [
        artist.lines[2][0] for artist in ax.containers if isinstance(artist, ErrorbarContainer)
    ]
    return np.array(
        [np.linalg.norm(b - a) / 2 for lines in error_lines for a, b in lines.get_segments()]
    )


def by_importance(values):
    return values.abs().mean().sort_values(ascending=False, kind="stable").index


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_draws_on_given_axes_and_changes_nothing_else(two_methods, name, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    figure, ax = plt.subplots(figsize=(5, 4))
    settings, before = dict(mpl.rcParams), two_methods.copy(deep=True)
    assert getattr(two_methods.xai.plot, name)(**PLOTS[name], ax=ax, method="path_dependent") is ax
    assert "path_dependent, output good" in footnote(ax)
    assert plt.get_fignums() == [figure.number]
    assert figure.get_size_inches().tolist() == [5, 4]
    assert dict(mpl.rcParams) == settings
    xr.testing.assert_identical(two_methods, before)


@pytest.mark.parametrize("name", PLOTS)
def test_one_row_is_drawn_and_none_is_refused(phi, name):
    ax = getattr(sf.plot, name)(phi.isel(sample=29), **PLOTS[name])
    ax.figure.draw_without_rendering()
    assert ax.has_data()
    with pytest.raises(ValueError, match="empty"):
        getattr(sf.plot, name)(phi[:0], **PLOTS[name])


@pytest.mark.parametrize("name", [name for name in PLOTS if name != "importance"])
def test_several_methods_are_named(two_methods, name):
    with pytest.raises(ValueError, match="'interventional', 'path_dependent'.*method="):
        getattr(sf.plot, name)(two_methods, **PLOTS[name])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("effect", {"feature": "income"}, "Unknown feature 'income'"),
        ("effect", {"feature": "Age", "by": "home"}, "Unknown feature 'home'"),
        ("effect", {"feature": "Age", "bins": [40, 20]}, "increasing"),
        ("dependence", {"feature": "Age", "color": "red"}, "Unknown feature 'red'"),
        ("beeswarm", {"max_features": 1}, "max_features"),
        ("heatmap", {"max_points": 0}, "max_points"),
        ("waterfall", {}, "has 600.*sample="),
        ("waterfall", {"sample": "x"}, "No row has the label 'x'"),
        ("waterfall", {"sample": [1, 2]}, "No row has the label"),
        ("waterfall", {"position": 600}, "no position 600"),
        ("waterfall", {"sample": 1, "position": 1}, "not both"),
        ("interactions", {}, "needs interaction values"),
        ("link", {"link": "cauchit"}, "Unknown link"),
    ],
)
def test_bad_input_is_explained_and_opens_no_figure(phi, name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(sf.plot, name)(phi, **options)
    assert not plt.get_fignums()


def test_effect_is_a_mean_line_in_a_band_with_missing_apart(loans, phi):
    delta, edges = phi.xai.delta_probability(), [0, 80.25, 150, 1000]
    ax, effects = delta.xai.plot.effect("Income", bins=edges), delta.xai.to_frame().Income
    expected = effects.groupby(pd.cut(loans.Income, edges), observed=True).agg(["mean", "std"])
    apart, line = curves(ax)
    assert words(ax.get_xticklabels()) == ["0–80.25", "80.25–150", "150–1000", "missing"]
    assert_allclose(line.get_ydata(), expected["mean"])
    assert_allclose(apart.get_xydata(), [[3, effects[loans.Income.isna()].mean()]])
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
    assert_allclose(band.min(), expected["mean"] - expected["std"])
    assert_allclose(band.max(), expected["mean"] + expected["std"])
    assert all(label.endswith("%") for label in words(ax.get_yticklabels()))
    assert [0, 0] in [list(line.get_ydata()) for line in ax.lines]


def test_effect_has_a_line_for_each_level_in_order(loans, phi, values):
    ax = phi.xai.plot.effect("Age", bins=2, by="Records")
    expected = values.Age.groupby([loans.Records, pd.qcut(loans.Age, 2)], observed=True).mean()
    assert words(ax.get_legend().get_texts()) == ["no", "yes"]
    assert_allclose(np.concatenate([line.get_ydata() for line in curves(ax)]), expected)
    assert "%" not in ax.get_yticklabels()[0].get_text()

    late_first = explained(pd.DataFrame({"a": [1, 2, 2, 2], "b": [None, "y", "x", "y"]}))
    legend = late_first.xai.plot.effect("a", by="b").get_legend()
    assert words(legend.get_texts()) == ["x", "y", "missing"]


def test_effect_does_not_join_labels_and_says_which_it_leaves_out(loans, phi, values):
    ax, home = phi.xai.plot.effect("Home", max_levels=3), loans.Home.fillna("missing")
    names, (dots,) = words(ax.get_xticklabels()), curves(ax)
    assert names == ["owner", "rent", "missing"]
    assert dots.get_linestyle() == "None"
    assert_allclose(dots.get_ydata(), values.Home.groupby(home).mean()[names])
    assert f"with {home.isin(names).sum()} rows" in footnote(ax)


def test_narrow_bins_have_distinct_names():
    ax = explained(pd.DataFrame({"a": 1000 + np.arange(40) / 997})).xai.plot.effect("a", bins=4)
    assert len(set(words(ax.get_xticklabels()))) == 4


def test_waterfall_runs_from_the_base_to_the_models_prediction(loans, model, phi, values):
    ax, row = phi.xai.plot.waterfall(sample=29, max_features=4), values.loc[29]
    top = row[row.abs().nlargest(3).index]
    starts, steps = np.array([(bar.get_x(), bar.get_width()) for bar in bars(ax)[0]]).T
    assert_allclose(steps, [*top, row.sum() - top.sum()])
    assert_allclose(starts[0], phi.base[29])
    assert_allclose(starts[1:], (starts + steps)[:-1])
    assert_allclose(starts[-1] + steps[-1], model.logit(loans)[29])
    assert {"Income = missing", "10 others"} < set(words(ax.get_yticklabels()))
    assert any(f"({model.proba(loans)[29]:.1%})" in text for text in words(ax.texts))


def test_waterfall_finds_rows_by_label_and_by_position():
    frame = pd.DataFrame({"a": [5, 6, 7]}, index=["x", "y", "x"])
    phi = explained(frame)
    assert "a = 6" in words(phi.xai.plot.waterfall("y").get_yticklabels())
    assert "a = 6" in words(phi.sel(sample="y").xai.plot.waterfall().get_yticklabels())
    assert "a = 7" in words(phi.xai.plot.waterfall(position=-1).get_yticklabels())
    with pytest.raises(ValueError, match="2 rows have the label 'x'.*position=.*0, 2"):
        phi.xai.plot.waterfall("x")
    nested = explained(frame.set_index([frame.index, [1, 1, 2]]))
    assert "a = 7" in words(nested.xai.plot.waterfall(("x", 2)).get_yticklabels())


def test_waterfall_refuses_values_that_do_not_add_up(phi):
    with pytest.raises(sf.EfficiencyError, match="scale='probability'"):
        phi.xai.delta_probability().xai.plot.waterfall(0)
    with pytest.raises(sf.EfficiencyError, match="left out"):
        phi.sel(feature=["Age", "Income"]).xai.plot.waterfall(0)


def test_beeswarm_has_every_value_in_its_features_row(loans, phi, values):
    ax, order = phi.xai.plot.beeswarm(max_features=6), by_importance(values)
    assert words(ax.get_yticklabels()) == [*order[:5], "8 others"]
    x, y = points(ax).T
    for row, expected in enumerate(
        [*values[order[:5]].T.to_numpy(), values[order[5:]].sum(axis=1)]
    ):
        assert_allclose(np.sort(x[y.round() == row]), np.sort(expected), atol=1e-12)
    assert {"yes", "no"} < set(words(ax.texts))
    assert "missing" in footnote(ax)


def test_beeswarm_colours_by_the_features_value():
    dots = explained(pd.DataFrame({"a": [1.0, 2, 900]})).xai.plot.beeswarm().collections[0]
    assert_allclose(dots.get_array()[np.argsort(dots.get_offsets()[:, 0])], [0, 0.5, 1])


def test_importance_has_methods_side_by_side(two_methods):
    ax = two_methods.xai.plot.bar(max_features=5)
    *names, others = words(ax.get_yticklabels())
    assert others == "9 others"
    for method, container in zip(words(ax.get_legend().get_texts()), bars(ax), strict=True):
        means = two_methods.xai.to_frame(method=method).abs().mean()
        assert_allclose(container.datavalues, [*means[names], means.drop(names).sum()])


def test_importance_names_units_that_differ(loans, model):
    methods = {scale: sf.Method("interventional", scale=scale) for scale in ("raw", "probability")}
    few = loans[:2].xai.explain(model, background=loans[:3], method=methods)
    legend = few.xai.plot.importance().get_legend()
    names = [name.replace("\n", " ") for name in words(legend.get_texts())]
    assert names == ["raw (log-odds)", "probability (probability)"]


def test_dependence_puts_missing_values_in_a_column(loans, phi, values):
    ax, gone = phi.xai.plot.dependence("Income", color="Assets"), loans.Income.isna()
    x, y = points(ax).T
    apart = x > loans.Income.max()
    assert sorted(zip(x[~apart], y[~apart], strict=True)) == sorted(
        zip(loans.Income[~gone], values.Income[~gone], strict=True)
    )
    assert_allclose(np.sort(y[apart]), np.sort(values.Income[gone]))
    assert words(ax.get_xticklabels(minor=True)) == ["missing"]


def test_dependence_names_categories_and_folds_the_rare(loans, phi, values):
    ax = phi.xai.plot.dependence("Home", max_levels=3)
    names, (x, y) = words(ax.get_xticklabels()), points(ax).T
    assert names == ["owner", "rent", "4 others", "missing"]
    column = loans.Home.where(loans.Home.isin(names) | loans.Home.isna(), "4 others")
    expected = values.Home.groupby(column.fillna("missing")).sum()[names]
    assert_allclose(pd.Series(y).groupby(x.round()).sum(), expected)


def test_dependence_places_times_by_their_own_clock():
    days = pd.date_range("2024-01-01", periods=20, tz="Asia/Tokyo")
    ax = explained(pd.DataFrame({"t": days})).xai.plot.dependence("t", color="t")
    assert_allclose(np.sort(points(ax)[:, 0]), mpl.dates.date2num(days.tz_localize(None)))


def test_thinning_is_stated_and_keeps_rare_levels(loans, phi):
    for name in ("beeswarm", "heatmap", "link"):
        assert "thinned to 50 of 600 rows" in footnote(getattr(sf.plot, name)(phi, max_points=50))
    ax = phi.xai.plot.dependence("Home", max_points=20)
    assert "thinned to 20 of 600 rows" in footnote(ax)
    assert len(points(ax)) == 20
    assert len(set(points(ax)[:, 0].round())) == loans.Home.nunique(dropna=False)
    assert "thinned" not in footnote(phi.xai.plot.dependence("Home"))


def test_heatmap_orders_rows_by_prediction(loans, model, phi, values):
    image = phi[:40].xai.plot.heatmap().images[0]
    order = np.argsort(model.logit(loans[:40]), kind="stable")
    assert_allclose(image.get_array(), values[by_importance(values[:40])].iloc[order].T)
    assert image.norm(0) == 0.5


@pytest.mark.parametrize("only", [None, ["Job", "Income"]])
def test_interactions_are_mean_absolute_values(loans, model, only):
    pairs = loans[:30].xai.interactions(model, only=only)
    means = abs(pairs).mean("sample").squeeze("method").to_pandas()
    ax = pairs.xai.plot.interactions(max_features=None)
    rows, columns = words(ax.get_yticklabels()), words(ax.get_xticklabels())
    assert sorted(rows) == sorted(only or columns)
    expected = np.where(np.equal.outer(rows, columns), np.nan, means.loc[rows, columns])
    assert_allclose(ax.images[0].get_array().filled(np.nan), expected)

    ax = pairs.xai.plot.interactions(max_features=4)
    first, kept = words(ax.get_yticklabels())[0], words(ax.get_xticklabels())[:-1]
    assert_allclose(ax.images[0].get_array()[0, -1], means.loc[first].drop([first, *kept]).max())


def test_link_is_the_models_or_the_one_given(loans, model, phi):
    ax = phi[:50].xai.plot.link()
    x, y = ax.lines[0].get_data()
    assert_allclose(y, expit(x))
    assert_allclose(np.sort(points(ax)[:-1, 1]), np.sort(model.proba(loans[:50])))
    x, y = phi.xai.plot.link(lambda s: expit(2 * s)).lines[0].get_data()
    assert_allclose(y, expit(2 * x))


def test_classes_are_chosen_or_side_by_side(loans):
    rows = loans.dropna()[["Job", "Age", "Time"]]
    phi = rows[:30].xai.explain(rows.xai.fit("Job", n_trees=5, min_leaf=10))
    x, y = points(phi.xai.plot.link(output="fixed"))[:-1].T
    assert_allclose(np.sort(y), np.sort(softmax(phi.prediction.values, axis=-1)[:, 0, 0]))
    assert_allclose(y, expit(x))
    assert len(bars(phi.xai.plot.bar())) == rows.Job.nunique()
    with pytest.raises(ValueError, match="'fixed'.*output="):
        phi.xai.plot.beeswarm()


def test_sampled_values_have_error_bars(sampled, phi):
    errors = 1.96 * sampled.stderr.squeeze("method").to_pandas()
    plot = sampled.xai.plot
    for ax, expected in [
        (plot.waterfall(3), errors.loc[3]),
        (plot.importance(), errors.mean()),
        (plot.effect("income", bins=1), [errors.income.mean()]),
        (plot.dependence("income"), errors.income),
        (plot.beeswarm(), errors.stack()),
    ]:
        assert_allclose(np.sort(half_widths(ax)), np.sort(expected))
        assert "95%" in footnote(ax)
    assert f"±{errors.max(axis=None):.3g}" in footnote(plot.heatmap())
    assert not len(half_widths(phi.xai.plot.importance()))


def test_names_stay_text():
    formula = r"$\nosuch{$"
    phi = explained(pd.DataFrame({formula: ["$a$", "_b"], "_c": ["_b", formula]}, [formula, "y"]))
    plot = phi.assign_coords(method=[formula]).xai.plot
    legends = [plot.effect(formula, by="_c"), plot.dependence(formula, color="_c")]
    for ax in [*legends, plot.waterfall(formula), plot.beeswarm(), plot.heatmap(), plot.bar()]:
        with mpl.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(picture := io.StringIO(), format="svg")
        assert f">{formula}" in picture.getvalue()
    assert all("_b" in words(ax.get_legend().get_texts()) for ax in legends)


@pytest.mark.parametrize("name", ["importance", "beeswarm", "heatmap", "waterfall"])
def test_sixty_long_names_stay_apart_and_inside_the_figure(name):
    names = [f"accounts opened in the last {i} months before the application" for i in range(60)]
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 60)), columns=names)
    ax = getattr(sf.plot, name)(sf.from_values(values, values, base=0), **PLOTS[name])
    ax.figure.draw_without_rendering()
    labels = ax.get_yticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len(set(words(labels))) == len(labels) <= 15
    assert not any(box.count_overlaps(boxes) > 1 for box in boxes)
    corners = np.concatenate(
        [artist.get_window_extent().corners() for artist in [*labels, *ax.texts, ax.title]]
    )
    assert ax.figure.bbox.count_contains(corners) == len(corners)


def test_a_plot_imported_by_name_is_the_function_and_not_its_module(phi):
    assert beeswarm is sf.plot.beeswarm
    assert beeswarm(phi).get_title() == "Contributions by feature"


@pytest.mark.parametrize(
    ("link", "label"),
    [
        ("logistic", "1.00 (73.1%)"),
        ("logistic(2)", "1.00 (88.1%)"),
        ("exp", "1.00 (2.72)"),
        ("step", "1.00 (100.0%)"),
        ("cloglog", "1.00 (93.4%)"),
        ("softplus", "1.00 (1.31)"),
        *((name, "1.00") for name in ("identity", "softmax", "unknown")),
    ],
)
def test_a_waterfall_adds_the_prediction_under_any_link(link, label):
    phi = sf.explain(
        pd.DataFrame({"x": [0.0, 1.0]}), lambda df: df.x, background=pd.DataFrame({"x": [0.0]})
    )
    phi = phi.assign_coords(link=phi.link.copy(data=np.full(phi.link.shape, link)))
    assert label in [text.get_text().strip() for text in sf.plot.waterfall(phi, 1).texts]
