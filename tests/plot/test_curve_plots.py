import numpy as np
import pandas as pd
import pytest

from shapframe.inspection.monotonicity import monotonicity
from shapframe.inspection.partial_dependence import partial_dependence
from shapframe.plot.monotonicity import monotonicity as plot_table
from shapframe.plot.partial_dependence import partial_dependence as plot_curve

DF = pd.DataFrame({"x": [1, 2, 3, 4], "z": [2, 1, 2, -1], "town": list("abab")})


def model(rows):
    return rows.x * rows.z + (rows.town == "b")


def test_a_line_runs_through_the_curve_in_increasing_order():
    ax = plot_curve(partial_dependence(DF, model, "x", [3, 1, 2]))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[1, 1.5], [2, 2.5], [3, 3.5]])


def test_labels_get_bars():
    ax = plot_curve(partial_dependence(DF, model, "town"))
    assert [bar.get_height() for bar in ax.patches] == [1.5, 2.5]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]


def test_a_few_individual_curves_stand_behind_the_weighted_mean_of_all():
    options = {"feature": "x", "weights": [1, 2, 3, 4]}
    ax = plot_curve(partial_dependence(DF, model, kind="individual", **options), max_rows=2)
    assert len(ax.lines) == 3
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), partial_dependence(DF, model, **options))


def test_two_features_get_a_map_of_one_output():
    surface = partial_dependence(DF, lambda d: np.c_[d.x, model(d)], ["x", "town"])
    with pytest.raises(ValueError, match="output="):
        plot_curve(surface)
    mesh = plot_curve(surface, output=1).collections[0]
    np.testing.assert_allclose(mesh.get_array(), surface.sel(output=1).T)


def test_violations_get_bars_and_words():
    ax = plot_table(monotonicity(DF, model, {"x": 1, "z": 1}))
    assert [bar.get_width() for bar in ax.patches] == [0.25, 0]
    assert [text.get_text() for text in ax.texts[:2]] == [
        "25.0%, worst step 1.00",
        "none on a grid",
    ]
