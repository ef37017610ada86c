import numpy as np
import pandas as pd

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
