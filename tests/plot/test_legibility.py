"""Crowded axes stay readable, and a plot says what it holds."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import shapframe as sf
from shapframe.plot import outliers

TOWNS = [f"Township {i:02}" for i in range(50)]


def footnote(ax):
    return " ".join(ax.texts[-1].get_text().split())


def names(labels):
    return [label.get_text() for label in labels]


def price(rows):
    return rows.area * (1 + rows.age / 50) + rows.town.str[-2:].astype(int)


@pytest.fixture(scope="module")
def homes():
    rng = np.random.default_rng(0)
    area = np.r_[rng.uniform(30, 130, 297), 4000, 6000, 9999]
    return pd.DataFrame({"area": area, "age": rng.uniform(0, 50, 300), "town": TOWNS * 6})


@pytest.fixture(scope="module")
def phi(homes):
    return sf.explain(homes, price, background=homes[:5])


@pytest.fixture(scope="module")
def model(applicants):
    return applicants.xai.fit("repaid", features=sf.LEGIT, n_trees=20, keep_background=40)


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("name", ["dependence", "effect", "partial_dependence"])
def test_fifty_categories_are_all_named_without_overlap(homes, phi, name, is_given):
    ax = plt.subplots()[1] if is_given else None
    if name == "partial_dependence":
        ax = sf.plot.partial_dependence(sf.partial_dependence(homes, price, "town", TOWNS), ax=ax)
    elif name == "effect":
        ax = sf.plot.effect(phi, "town", max_levels=50, ax=ax)
    else:
        ax = sf.plot.dependence(phi, "town", ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert names(ax.get_xticklabels()) == TOWNS
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_outliers_sit_at_the_edge_and_the_other_rows_where_they_lie(homes, phi):
    ax = sf.plot.dependence(phi, "area")
    x, y = ax.collections[0].get_offsets().T
    assert_allclose(np.sort(x)[:-3], np.sort(homes.area[:-3]))
    assert_allclose(np.sort(y)[:-3], np.sort(phi.xai.to_frame().area[:-3]))
    assert x.max() < ax.get_xlim()[1] < 150
    assert "3 outliers" in footnote(ax)
    swarm = sf.plot.beeswarm(phi)
    assert swarm.get_xlim()[1] < 1000
    assert "outliers" in footnote(swarm)


def test_a_curve_leaves_the_axis_towards_a_far_grid_point(homes):
    curve = sf.partial_dependence(homes, price, "area", [*range(30, 130, 5), 9999])
    ax = sf.plot.partial_dependence(curve)
    assert ax.get_xlim()[1] < 150
    assert ax.lines[0].get_xdata()[-1] == 9999
    assert ax.get_ylim()[1] < 1.2 * curve[-2]
    assert "1 outlier" in footnote(ax)


@pytest.mark.parametrize(
    "values",
    [np.random.default_rng(0).normal(size=5000), [0.0] * 99 + [1], [1.0, 2, 900], [np.nan] * 3],
)
def test_ordinary_tails_rare_flags_and_tiny_tables_are_not_clipped(values):
    assert_allclose(outliers.clip(np.array(values)).values, values)


def test_a_waterfall_says_which_mean_its_base_is(applicants, model):
    background = applicants[:40]
    log_odds = model.logit(background)
    raw, probability = (
        applicants[:1].xai.explain(model, background=background, scale=scale).xai.plot.waterfall()
        for scale in ("raw", "probability")
    )
    assert f"{expit(log_odds.mean()):.1%} is the probability of the mean log-odds" in footnote(raw)
    assert "the base is the mean probability" in footnote(probability)
    assert f" {expit(log_odds).mean():.1%}" in names(probability.texts)


def test_a_slice_of_interactions_is_called_one(applicants, model):
    pairs = applicants[:60].xai.interactions(model)
    plot = pairs.sel(partner="income").xai.plot
    others = [plot.dependence("debt_ratio"), plot.effect("debt_ratio")]
    for ax in [plot.beeswarm(), plot.importance(), plot.heatmap(), *others]:
        assert ax.get_title().startswith("Interactions with income")
    assert others[0].get_ylabel() == "Interaction (log-odds)"
    assert plot.dependence("income").get_ylabel() == "Main effect (log-odds)"
    with pytest.raises(sf.EfficiencyError, match="slice of interactions"):
        plot.waterfall(0)


def test_one_reference_is_called_a_contrast(applicants, model):
    contrasts = sf.contrast(applicants[:5], model, background=applicants[10:20])
    plot = contrasts.sel(reference=12).xai.plot
    for ax in (plot.beeswarm(), plot.importance(), plot.waterfall(0)):
        assert ax.get_title().startswith("Contrasts with reference 12")
    assert names(ax.get_yticklabels())[0] == "Reference"
    assert "mean" not in footnote(ax)
    assert contrasts.xai.plot.contrast(0).get_xlabel() == "Contribution (log-odds)"


def test_each_rows_predicted_class_is_not_named_as_one_output(homes):
    rows = homes[["area", "age"]][:60]
    phi = sf.explain(rows, lambda X: np.c_[X.age, 50 - X.age, X.area / 3], background=rows)
    chosen = phi.isel(output=phi.prediction.argmax("output").squeeze("method", drop=True))
    plot = chosen.xai.plot
    for ax in (plot.beeswarm(), plot.heatmap(), plot.dependence("age"), plot.importance()):
        assert "each row's own output (3 different ones)" in footnote(ax)
    means = abs(chosen).mean("sample").values.ravel()
    assert_allclose(ax.containers[0].datavalues, np.sort(means)[::-1])
    assert f"output {chosen.output[0].item()}" in footnote(plot.waterfall(0))


def test_a_loss_a_score_and_two_models_go_by_their_names(applicants, model):
    rows = applicants[:30]
    loss = rows.xai.explain(model, scale="loss", target="repaid").xai.plot
    assert names(loss.waterfall(0).get_yticklabels())[-1] == "Loss"
    assert loss.heatmap().get_xlabel() == "Rows in order of loss (log loss)"
    assert loss.beeswarm().get_xlabel() == "Contribution to log loss"
    card = rows.xai.explain(model).xai.points().xai.plot.waterfall(0)
    assert names(card.get_yticklabels())[-1] == "Score"
    small = applicants.xai.fit("repaid", features=sf.LEGIT, n_trees=3, keep_background=40)
    both = rows.xai.explain({"old": small, "new": model})
    assert both.xai.plot.compare().get_title() == "Where old and new disagree"


def test_one_output_cannot_be_chosen_where_each_row_holds_its_own(homes):
    rows = homes[["area", "age"]][:60]
    phi = sf.explain(rows, lambda X: np.c_[X.age, 50 - X.age], background=rows)
    chosen = phi.isel(output=phi.prediction.argmax("output").squeeze("method", drop=True))
    with pytest.raises(ValueError, match="Each row holds its own output"):
        chosen.xai.plot.beeswarm(output=phi.output.values[0].item())


@pytest.fixture(scope="module")
def coded():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"days": np.where(np.arange(200) % 3, rng.integers(1, 40, 200), 999)})
    df = df.assign(flag=rng.integers(0, 2, 200), shop=pd.Categorical(rng.choice([7, 30, 500], 200)))
    return df, lambda X: X.days.mask(X.days == 999, -5) + X.flag + (X.shop == 30)


def test_a_special_code_is_no_amount(coded):
    df, model = coded
    plot = sf.explain(df, model, background=df[:5]).xai.plot
    curve = sf.partial_dependence(df, model, "days")
    for ax in (plot.dependence("days"), sf.plot.partial_dependence(curve)):
        assert names(ax.get_xticklabels(minor=True)) == ["999"]
        assert ax.get_xlim()[1] < 60
    assert ax.lines[0].get_xdata().max() < 40
    for ax in (plot.beeswarm(), plot.dependence("flag", color="days")):
        assert "special code (999)" in footnote(ax)
    assert ax.collections[0].get_array().max() < 40
    ax = plot.effect("days")
    assert names(ax.get_xticklabels())[-1] == "999"
    assert [len(line.get_xdata()) for line in ax.lines if line.get_linestyle() == "None"] == [1]


def test_nothing_is_drawn_between_the_values_of_a_flag_or_a_code(coded):
    df, model = coded
    plot = sf.explain(df, model, background=df[:5]).xai.plot
    for feature, levels in (("flag", ["0", "1"]), ("shop", ["7", "30", "500"])):
        curve = sf.plot.partial_dependence(sf.partial_dependence(df, model, feature))
        for ax in (curve, plot.effect(feature), plot.dependence(feature)):
            assert names(ax.get_xticklabels()) == levels
            assert all(
                line.get_linestyle() == "None" for line in ax.lines if line.get_marker() == "o"
            )


def test_a_small_panel_cuts_no_number(phi):
    ax = sf.plot.effect(phi, "age", ax=plt.subplots(figsize=(2.5, 2), layout="constrained")[1])
    assert names(ax.get_xticklabels()) == names(sf.plot.effect(phi, "age").get_xticklabels())
