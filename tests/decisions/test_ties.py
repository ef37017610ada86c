"""Recourse names the columns that are tied to one that it changes, and no others."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import shapframe as sf

rng = np.random.default_rng(0)
PAST = pd.DataFrame(
    {
        "loan": rng.integers(50, 300, 200),
        "price": rng.uniform(100, 400, 200).round(1),
        "income": rng.lognormal(4, 1, 200).round(),
        "other": rng.exponential(20, 200).round() * (rng.random(200) < 0.3),
        "sparse": np.where(rng.random(200) < 0.9, np.nan, rng.random(200)),
    }
)
PAST.loc[0, "income"], PAST.loc[1, "price"], PAST.loc[2, "price"] = 999_999, 0, np.nan
TIES = {
    "ratio": (PAST.loan / PAST.price, "'price', 'made'"),
    "float32 percent": ((100 * PAST.loan / PAST.price).astype("float32"), "'price', 'made'"),
    "denominator": (PAST.income / (PAST.loan + 1), "'income', 'made'"),
    "ratio of sums": ((PAST.loan + PAST.other) / PAST.income, "'income', 'other', 'made'"),
    "difference": (PAST.price - PAST.loan, "'price', 'made'"),
    "powers": (PAST.loan * PAST.price / PAST.income**2, "'price', 'income', 'made'"),
    "logarithm": (np.log1p(PAST.loan), "'made'"),
    "logarithm of a ratio": (np.log(PAST.loan / PAST.price), "'price', 'made'"),
    "square": ((PAST.loan - 150) ** 2, "'made'"),
    "flag": (PAST.loan > 200, "'made'"),
}


def model(rows):
    return expit(2 - rows.loan / 80)


def recourse(past, features=None, change=("loan",)):
    return sf.recourse(past[:3], model, 0.5, list(change), background=past, features=features)


@pytest.mark.parametrize("tie", TIES)
def test_a_tie_is_named(tie):
    made, others = TIES[tie]
    with pytest.warns(sf.ShapframeWarning, match=rf"'loan' is tied exactly to {others} in.*derive"):
        recourse(PAST.assign(made=made))


def test_a_tie_counts_if_the_model_reads_the_derived_column():
    past = PAST.assign(ltv=PAST.loan / PAST.price)
    with pytest.warns(sf.ShapframeWarning, match=r"sf\.derive\(model, ltv="):
        recourse(past, ["loan", "ltv"])
    with pytest.warns(sf.ShapframeWarning, match="'ltv' is tied exactly to 'loan', 'price'"):
        recourse(past, change=["ltv"])
    assert len(recourse(past[past.columns[::-1]], ["loan", "price"]))


def test_near_ties_and_those_of_other_columns_bring_no_warning():
    noisy = PAST.loan / PAST.price * rng.normal(1, 0.001, 200)
    unrelated = {"share": PAST.other / PAST.income, "constant": 1.0, "rare": PAST.loan > 298}
    assert len(recourse(PAST.assign(noisy=noisy, **unrelated)))
    assert len(recourse(PAST[3:8].assign(loan=[300, 250, 200, 150, 100], price=range(5))))
