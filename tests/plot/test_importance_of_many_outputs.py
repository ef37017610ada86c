import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import shapframe as sf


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
        assert_allclose([bar.get_width() for bar in bars], expected[order])
    assert ax.figure.get_figheight() < 4
    plt.close(ax.figure)
