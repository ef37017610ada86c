import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from shapframe.games.game import value_keys


def normal_frame(n_rows, n_columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_columns))).add_prefix("x")


@pytest.mark.parametrize(
    ("n_features", "model"),
    [(400, DecisionTreeRegressor(max_depth=4)), (40, DecisionTreeClassifier(random_state=0))],
)
def test_interactions_of_few_rows_take_little_more_memory_than_their_result(n_features, model):
    frame = normal_frame(200, n_features)
    model.fit(frame, np.arange(200) % 40)
    frame[:2].xai.interactions(model)
    tracemalloc.start()
    pairs = frame[:2].xai.interactions(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * pairs.nbytes
    assert_allclose(pairs.sum("partner"), frame[:2].xai.explain(model), atol=1e-12)


def test_the_budget_of_a_contrast_is_for_each_pair_of_rows():
    frame = normal_frame(40, 3)
    phi = frame[:2].xai.contrast(
        lambda rows: rows.prod(axis=1), background=frame, algorithm="exact", budget=8
    )
    products = frame.prod(axis=1).to_numpy()
    assert_allclose(phi.sum("feature").squeeze(), products[:2, None] - products, atol=1e-12)


def test_rows_share_a_key_exactly_when_they_are_equal():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": rng.choice([0.0, -0.0, 1.0, np.nan, -np.nan], 500),
            "b": rng.choice([0.0, 1.0], 500).astype(np.float32),
            "large": rng.choice([2**60, 2**60 + 1], 500),
            "label": rng.choice(["x", "y", None], 500),
        }
    )
    groups = frame.groupby(list(frame), dropna=False).ngroup()
    assert_array_equal(pd.factorize(value_keys(frame))[0], pd.factorize(groups)[0])
