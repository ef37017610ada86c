import numpy as np
import pandas as pd
import pytest

import shapframe as sf

ROWS = pd.DataFrame({"region": ["north", "south", "east"] * 20, "x": np.arange(60.0)})
TARGET = ROWS.x + 50 * ROWS.region.eq("north")
FEES = pd.DataFrame({"region": ["east", "south", "north"], "fee": [1.0, 2.0, 4.0]})
VERBS = [sf.predict, lambda rows, model: sf.evaluate(rows, model, TARGET)]


@pytest.mark.parametrize("verb", VERBS)
def test_scoring_names_a_respelled_label(verb):
    model = ROWS.xai.fit(TARGET, n_trees=2, min_leaf=5)
    with pytest.warns(sf.ShapframeWarning, match="'NORTH' where the known label is 'north'"):
        verb(ROWS.replace("north", "NORTH"), model)


@pytest.mark.parametrize("verb", VERBS)
def test_scoring_points_out_a_function_that_reorders_rows(verb):
    with pytest.warns(sf.ShapframeWarning, match="order of the rows"):
        verb(ROWS, lambda d: FEES.merge(d).fee)


@pytest.mark.filterwarnings("error")
def test_a_left_merge_is_predicted_in_silence():
    predicted = ROWS.xai.predict(lambda d: d.merge(FEES, how="left").fee)
    assert predicted.tolist() == [4, 2, 1] * 20


@pytest.mark.parametrize("index", [range(60), [7, 3] * 30])
def test_shuffling_keeps_a_column_of_objects(index):
    rows = ROWS.assign(region=pd.Series(["north", None] * 30, dtype=object), y=[0.0, 3.0] * 30)

    def model(frame):
        return np.array([3.0 * (label is None) for label in frame.region])

    loss = rows.set_axis(index).xai.permutation_importance(model, "y", score="rmse", n_repeats=1)
    moved = rows.y.to_numpy()[np.random.default_rng(0).permutation(60)]
    assert loss["mean"]["region"] == pytest.approx(np.sqrt(np.mean((moved - rows.y) ** 2)))
