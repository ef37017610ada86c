import numpy as np
import pandas as pd

import shapframe as sf
from shapframe.games import surrogate


def test_a_surrogate_takes_text_where_the_background_has_none(monkeypatch):
    monkeypatch.setattr(surrogate, "TRAINING_ROWS", 1000)
    background = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    background["note"] = np.nan
    rows = background[:2].assign(note=["late", None])

    def model(frame):
        return np.tanh(frame["a"] * frame["b"] + frame["note"].notna())

    phi = sf.explain(rows, model, background=background, algorithm="surrogate")
    exact = sf.explain(rows, model, background=background, algorithm="exact")
    assert (abs(phi.values - exact.values) <= 4 * phi.stderr.values + 1e-12).all()
