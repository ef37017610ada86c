import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import shapframe as sf

RNG = np.random.default_rng(0)
DF = pd.DataFrame(RNG.normal(size=(600, 3)), columns=list("abc")).assign(
    twin=lambda df: df.a + 0.05 * RNG.normal(size=600),
    town=RNG.choice(list("pqr"), 600),
    code=RNG.integers(300, size=600).astype(str),
)
ROWS = DF[list("abc")][:40]
MODELS = {"one": lambda X: 1 + 0.5 * X.a - 0.2 * X.b * X.c, "two": lambda X: 0.3 * X.a}
PHI = sf.explain(ROWS, MODELS, background=ROWS[:5])
BOTH = sf.ratios(PHI, "exp")
FACTORS = BOTH.isel(method=[0])


def texts(ax):
    return [text.get_text().strip() for text in ax.texts]


def test_a_waterfall_of_ratios_multiplies_from_the_base_to_the_prediction():
    ax, row = sf.plot.waterfall(FACTORS, 3), FACTORS[3, :, 0]
    steps = row.values[np.argsort(-abs(np.log(row.values)))]
    levels = row.base.item() * np.cumprod([1, *steps])
    assert ax.get_xscale() == "log"
    assert_allclose([bar.get_x() for bar in ax.patches], levels[:-1])
    assert_allclose([bar.get_x() + bar.get_width() for bar in ax.patches], levels[1:])
    assert_allclose([float(text[1:]) for text in texts(ax)[:3]], steps, atol=0.005)
    assert float(texts(ax)[4]) == pytest.approx(np.exp(MODELS["one"](ROWS)[3]), abs=0.005)


def test_points_and_bars_lie_at_their_ratios():
    table = sf.to_frame(FACTORS)
    swarm, cloud = sf.plot.beeswarm(FACTORS), sf.plot.dependence(FACTORS, "a")
    bars, line = sf.plot.importance(FACTORS, interval=True), sf.plot.effect(FACTORS, "a")
    pairs, cells = sf.plot.compare(BOTH), sf.plot.heatmap(FACTORS).images[0]
    scales = [ax.get_xscale() for ax in (swarm, bars, pairs)]
    assert {*scales, *(ax.get_yscale() for ax in (cloud, line, pairs))} == {"log"}
    assert_allclose(np.sort(swarm.collections[0].get_offsets()[:, 0]), np.sort(table.a))
    assert_allclose(np.sort(cloud.collections[0].get_offsets()[:, 1]), np.sort(table.a))
    assert_allclose(line.lines[0].get_ydata(), sf.effect(FACTORS, "a")["mean"])
    expected = sf.importance(FACTORS, interval=True)
    assert_allclose([bar.get_x() + bar.get_width() for bar in bars.patches], expected.importance)
    ends = [segment[:, 0] for segment in bars.collections[0].get_segments()]
    assert_allclose(ends, expected[["low", "high"]])
    assert_allclose(np.sort(cells.get_array()[0]), np.sort(table.a))
    assert cells.norm(1.0) == pytest.approx(0.5)


@pytest.mark.parametrize("size", [0, 1e-4, 0.3, 1, 4, 60])
def test_an_axis_of_any_range_has_a_few_distinct_ticks(size):
    ax = sf.plot.beeswarm(sf.ratios(sf.from_values([[size], [-size]], ["a"], base=0, link="exp")))
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    shown = [t.get_text() for t in ax.get_xticklabels() if low <= t.get_position()[0] <= high]
    assert 3 <= len(set(shown)) == len(shown) <= 10
    assert "1" in shown


@pytest.mark.parametrize("order", [1, -1])
def test_ratios_share_no_axis_with_values_that_add(order):
    axes = plt.subplots(1, 2, sharex=True)[1]
    for ax, phi in zip(axes, [FACTORS, PHI.isel(method=[0])][::order], strict=True):
        sf.plot.beeswarm(phi, ax=ax)
    assert [ax.get_xscale() for ax in axes] == ["log", "linear"][::order]


def test_a_waterfall_shows_a_class_probability_under_softmax():
    model = LogisticRegression().fit(DF[["a", "b"]], DF.town)
    phi = sf.explain(DF[:4], model, background=DF[:9])
    expected = f"({model.predict_proba(DF[['a', 'b']])[2, 1]:.1%})"
    assert texts(sf.plot.waterfall(phi, 2, output="q"))[3].endswith(expected)
    assert "%" not in "".join(texts(sf.plot.waterfall(phi.sel(output="q"), 2)))


@pytest.mark.parametrize(
    ("feature", "model", "partner"),
    [
        ("a", lambda X: 5 * X.a + 9 * X.c + X.a * X.b + 0.3 * X.a * X.c, "b"),
        ("a", lambda X: 4 * (X.a > 0) + X.twin + X.a * X.b.abs(), "b"),
        ("a", lambda X: X.a**3 + X.a * (X.town == "q"), "town"),
        ("town", lambda X: (X.town == "q") * (3 + X.c), "c"),
        ("a", lambda X: np.exp(X.a) + 3 * (X.a > 1) + X.b * X.c, None),
        ("c", lambda X: X.a, None),
    ],
)
def test_auto_colours_by_the_strongest_partner(feature, model, partner):
    ax = sf.plot.dependence(sf.explain(DF, model, background=DF[:8]), feature, color="auto")
    keys = [other.get_ylabel() for other in ax.figure.axes[1:]]
    keys += [ax.get_legend().get_title().get_text()] if ax.get_legend() else []
    assert keys == ([partner] if partner else [])


def test_a_feature_named_auto_keeps_its_name():
    phi = sf.explain(
        ROWS.rename(columns={"c": "auto"}),
        lambda X: X.a * X.b,
        background=ROWS.rename(columns={"c": "auto"}),
    )
    assert sf.plot.dependence(phi, "a", color="auto").figure.axes[1].get_ylabel() == "auto"
