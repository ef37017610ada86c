import dask.dataframe as dd
import numpy as np
import pytest
import xarray as xr
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression

import shapframe as sf
from shapframe.core import links


@pytest.fixture(scope="module")
def df():
    return sf.make_credit(300, seed=0)


@pytest.fixture(scope="module")
def model(df):
    return sf.fit(df, "repaid", features=sf.LEGIT, n_trees=8)


def scores(good, score=600, odds=50, pdo=20):
    return score + pdo * np.log2(good / (1 - good) / odds)


@pytest.mark.parametrize("worse", [False, True])
@pytest.mark.parametrize("verb", [sf.explain, sf.interactions, sf.contrast])
def test_points_add_up_to_the_score_of_the_models_own_odds(df, model, verb, worse):
    phi = verb(df[:9], model, background=df[:20], higher_is_worse=worse)
    card = phi.xai.points(score=500, odds=4, pdo=30)
    p = sf.predict(df[:9], model).to_numpy()
    expected = scores(1 - p if worse else p, 500, 4, 30)
    np.testing.assert_allclose(card.prediction.values.ravel(), expected)
    total = card.base + card.sum([dim for dim in ("feature", "partner") if dim in card.dims])
    assert abs(total - card.prediction).max() < 1e-9
    assert card.dims == phi.dims
    assert (card.unit.item(), card.higher_is_worse.item()) == ("points", False)


@pytest.mark.parametrize("worse", [False, True])
@pytest.mark.parametrize(
    "link", ["logistic(2.5)", "logistic(-2)", "logistic(2, 1, 1, 0)(-1, 0, -1, 1)"]
)
def test_slopes_and_shifts_of_the_link_count(link, worse):
    phi = sf.from_values([[0.5, -1], [1, 0.2]], base=0.3, link=link, higher_is_worse=worse)
    p = links.named(link)(phi.prediction.values)
    np.testing.assert_allclose(sf.points(phi).prediction, scores(1 - p if worse else p))


@pytest.mark.parametrize("worse", [False, True])
def test_points_keep_the_reasons_the_effects_and_the_file(df, model, worse, tmp_path):
    phi = sf.explain(df[:20], model, higher_is_worse=worse)
    card = sf.points(phi)
    assert sf.reasons(card)["feature"].equals(sf.reasons(phi, higher_is_worse=worse)["feature"])
    xr.testing.assert_allclose(sf.delta_probability(card), sf.delta_probability(phi))
    xr.testing.assert_allclose(sf.points(sf.points(phi, 100, 2, 5)).variable, card.variable)
    card.xai.save(tmp_path / "card.nc")
    xr.testing.assert_identical(sf.load(tmp_path / "card.nc"), card)


def test_standard_errors_are_in_points(df, model):
    phi = sf.explain(df[:2], model, algorithm="permutation", tol=0.5, higher_is_worse=True)
    assert phi.stderr.values.any()
    np.testing.assert_allclose(sf.points(phi).stderr, phi.stderr * 20 / np.log(2))


def test_a_lazy_result_stays_lazy_and_keeps_its_polarity(df, model):
    lazy = sf.points(sf.explain(dd.from_pandas(df, 2), model, higher_is_worse=True))
    assert lazy.chunks is not None
    card = sf.points(sf.explain(df, model, higher_is_worse=True))
    np.testing.assert_allclose(lazy.values, card.values, atol=1e-9)
    np.testing.assert_allclose(lazy.prediction.values, card.prediction.values)


def test_a_selected_row_converts_and_is_drawn_in_points(df, model):
    card = sf.points(sf.explain(df[:3], model).isel(sample=1, method=0))
    assert sf.plot.waterfall(card).get_xlabel() == "Points"


def test_what_is_not_log_odds_is_refused_with_the_way_out(df, model):
    with pytest.raises(ValueError, match="scale='raw'"):
        sf.points(sf.explain(df[:2], model, background=df[:9], scale="probability"))
    with pytest.raises(ValueError, match="before delta_probability"):
        sf.points(sf.delta_probability(sf.explain(df[:2], model)))
    with pytest.raises(ValueError, match="link='logistic'"):
        sf.points(sf.from_values([[1.0]], base=0))
    with pytest.raises(ValueError, match="against the rest"):
        sf.points(sf.from_values(np.ones((2, 2, 3)), base=0, link="softmax"))


@pytest.mark.parametrize("option", [{"odds": 0}, {"pdo": -20}, {"score": np.nan}, {"odds": "50"}])
def test_a_bad_scaling_is_refused_by_name(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        sf.points(sf.from_values([[1.0]], base=0, link="logistic"), **option)


def test_a_refusal_does_not_advise_the_scale_that_was_used(df):
    X = df[["income", "debt_ratio"]].fillna(0)
    several = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, df.repaid)
    with pytest.raises(ValueError, match="ensemble=False") as refusal:
        sf.points(sf.explain(X[:2], several, background=X, scale="link"))
    assert "scale='link'" not in str(refusal.value)
    with pytest.raises(ValueError, match="scale='link'") as refusal:
        sf.points(sf.explain(X[:2], several, background=X))
    assert "scale='raw'" not in str(refusal.value)
