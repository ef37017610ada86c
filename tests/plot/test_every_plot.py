"""What holds for every plot: fonts, small panels, shared axes and options of the wrong type."""

import inspect

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Ridge

import shapframe as sf

NAMES = sorted(set(sf.plot.__all__) - {"bar"})
OF_GROUPS = [name for name in NAMES if name in ("disparity", "drift", "evaluate", "proxies")]
IMPROVING = ["correlated_groups", "select_features", "weak_spots"]
PAGES = [[name for name in NAMES if name not in OF_GROUPS + IMPROVING][i::4] for i in range(4)]
AMOUNTS = [f"accounts opened in the last {n} months" for n in (3, 6, 12, 24, 36, 48, 60)]
TOWNS = ["Kingston upon Thames", "Stratford-upon-Avon", "Bath", "Newcastle upon Tyne"]


def score(X):
    town = X.town.map(dict(zip(TOWNS, [0.0, 1, -1, 0.5], strict=True)))
    return X[AMOUNTS].sum(axis=1) / 3 + town * (1 + X[AMOUNTS[0]])


@pytest.fixture(scope="module")
def calls():
    """Each plot's arguments, with long names, a key and a long footnote where it can have them."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(40, 7)), columns=AMOUNTS).assign(town=TOWNS * 10)
    phi = sf.explain(df, {"this year": score, "last year": lambda X: -score(X)}, background=df[:3])
    one, rest = phi.isel(method=[0]), {"background": df[:5]}
    months = pd.Series(pd.period_range("2024-01", periods=4, freq="M").repeat(10))
    scored = df.assign(repaid=[0, 1, 1] * 13 + [0]), lambda X: expit(X[AMOUNTS[0]])
    misses = pd.concat([df.assign(y=score(df) + (df.town == TOWNS[0]) + df.index / 99)] * 5)
    return {
        "beeswarm": (one, {}),
        "compare": (phi, {}),
        "contrast": (sf.contrast(df[:1], score, **rest), {}),
        "dependence": (one, {"feature": "town", "color": AMOUNTS[0]}),
        "disparity": (sf.disparity(*scored, "town", 0.4), {}),
        "drift": (sf.drift(df[::4].assign(town="Bath"), score, df[:5], months), {}),
        "proxies": (sf.proxies(df[:6], score, df.town), {}),
        "evaluate": (sf.evaluate(*scored, "repaid", by="town"), {}),
        "effect": (one, {"feature": AMOUNTS[0], "by": "town"}),
        "gaps": (sf.gaps(df[::4], score, by=months), {}),
        "heatmap": (one, {}),
        "importance": (one, {"by": "town", "max_features": 5}),
        "interactions": (sf.interactions(df[:3], score, **rest), {}),
        "link": (one, {"link": "logistic"}),
        "monotonicity": (sf.monotonicity(df[:8], score, dict.fromkeys(AMOUNTS[:3], 1)), {}),
        "partial_dependence": (sf.partial_dependence(df[:8], score, [AMOUNTS[0], "town"]), {}),
        "weak_spots": (sf.weak_spots(misses, score, "y"), {}),
        "select_features": (sf.select_features(misses, Ridge(), "y", features=AMOUNTS), {}),
        "correlated_groups": (df.assign(total=df[AMOUNTS[:2]].sum(axis=1)), {"threshold": 0.5}),
        "waterfall": (one, {"position": 0}),
    }


def draw(calls, name, **options):
    subject, keywords = calls[name]
    return getattr(sf.plot, name)(subject, **keywords | options)


def tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = axis.get_major_ticks(len(axis.get_majorticklocs()))
    shown = [tick for tick in ticks if low <= tick.get_loc() <= high]
    return [tick.label1 for tick in shown if tick.label1.get_visible()]


def words(ax):
    key = ax.get_legend().get_texts() if ax.get_legend() else []
    ticks = [*tick_labels(ax.xaxis), *tick_labels(ax.yaxis)]
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *key, *ticks]
    return [text for text in texts if text.get_text().strip()]


@pytest.mark.parametrize("name", NAMES)
def test_all_text_follows_the_font_settings(calls, name):
    sizes = []
    for size in (6, 12):
        with mpl.rc_context({"font.size": size, "font.family": "serif"}):
            figure = draw(calls, name).figure
        texts = [text for text in figure.findobj(Text) if text.get_text().strip()]
        assert {text.get_fontfamily()[0] for text in texts} == {"serif"}
        sizes.append([text.get_fontsize() for text in texts])
    assert max(sizes[0]) <= 1.2 * 6
    assert min(sizes[1]) > 6


@pytest.mark.parametrize("names", [*PAGES, OF_GROUPS, IMPROVING, ["waterfall"]], ids=str)
def test_plots_fit_the_panels_of_a_journal_page(calls, names):
    side = 1 if len(names) == 1 else 2
    figure = plt.figure(figsize=(3.5 * side, 3 * side), layout="constrained")
    axes = [
        draw(calls, name, ax=figure.add_subplot(side, side, i)) for i, name in enumerate(names, 1)
    ]
    figure.draw_without_rendering()
    for name, ax in zip(names, axes, strict=True):
        assert min(ax.bbox.size) / figure.dpi > 0.9, name
        for text in words(ax):
            assert figure.bbox.padded(1).count_contains(text.get_window_extent().corners()) == 4, (
                text
            )
            others = [other.bbox for other in axes if other is not ax]
            assert not text.get_window_extent().count_overlaps(others), text
        rows = [label.get_window_extent().padded(-1) for label in tick_labels(ax.yaxis)]
        assert all(box.count_overlaps(rows) == 1 for box in rows), name


def ticks_by_place(axis):
    places = axis.get_majorticklocs()
    return dict(zip(places, axis.get_major_formatter().format_ticks(places), strict=True))


def test_any_plots_on_shared_axes_keep_the_names_that_they_have_alone(calls):
    size = {"figsize": (28, 25), "layout": "constrained"}
    grids = [
        plt.subplots(5, 5, sharex=share, sharey=share, **size)[1].flat for share in (False, True)
    ]
    pairs = [[draw(calls, name, ax=grid[i]) for grid in grids] for i, name in enumerate(NAMES)]
    for name, (alone, shared) in zip(NAMES, pairs, strict=True):
        for axis, other in ((alone.xaxis, shared.xaxis), (alone.yaxis, shared.yaxis)):
            assert type(axis.get_major_formatter()) is type(other.get_major_formatter()), name
            assert axis.get_inverted() == other.get_inverted(), name
            assert tick_labels(other), name
            if isinstance(axis.get_major_locator(), mpl.ticker.FixedLocator):
                assert len(ticks_by_place(axis)) == len(ticks_by_place(other)), name
                assert_allclose(axis.get_view_interval(), other.get_view_interval())
        assert shared.viewLim.padded(1e-9).count_contains(shared.dataLim.corners()) == 4, name


@pytest.mark.parametrize("name", ["beeswarm", "importance", "heatmap"])
def test_two_models_on_shared_axes_have_their_features_in_the_same_rows(name):
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
    models = {"one": lambda X: X @ [9, 3, 1, 0], "two": lambda X: X @ [0, 1, 3, 20]}
    phi = sf.explain(df, models, background=df[:1])
    left, right = plt.subplots(1, 2, sharex=True, sharey=True)[1]
    for ax, method in zip((left, right), models, strict=True):
        getattr(sf.plot, name)(phi, max_features=3, method=method, ax=ax)
    assert [label.get_text() for label in left.get_yticklabels()] == ["a", "b", "2 others"]
    assert left.get_shared_y_axes().joined(left, right)
    if name == "importance":
        means = phi.xai.to_frame(method="two").abs().mean().to_numpy()
        assert_allclose(right.containers[0].datavalues, [0, means[1], means[2:].sum()], atol=1e-12)
        assert left.get_xlim()[1] > means[2:].sum()


@pytest.mark.parametrize("name", [*NAMES, "report"])
def test_an_option_of_the_wrong_type_is_named_and_prints_no_rows(calls, name, tmp_path):
    function = sf.report if name == "report" else getattr(sf.plot, name)
    subject, keywords = calls.get(name) or (calls["link"][0], {"path": tmp_path / "r.html"})
    _, *options = inspect.signature(function).parameters
    secret = pd.DataFrame({"secret": [1, 2]})
    for option in options:
        frames = [] if option == "rows" else [secret]  # A frame's index chooses a report's rows.
        for wrong in (*frames, np.ones((2, 2)), {"a"}):
            with pytest.raises((TypeError, ValueError), match=f"{option}|edges") as caught:
                function(subject, **keywords | {option: wrong})
            assert "secret" not in str(caught.value)
    subject_wanted = "a pandas DataFrame" if name == "correlated_groups" else "a result of"
    with pytest.raises(TypeError, match=subject_wanted):
        function([1, 2], **keywords)
    assert not plt.get_fignums()
