"""Flags, codes, counts and one-hot sets are told from smooth numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from shapframe.core.kinds import Domain, one_hot_sets

rng = np.random.default_rng(0)
N = 1000


def with_codes(values, *codes):
    return np.concatenate([values, np.repeat(codes, 30)])


@pytest.mark.parametrize(
    ("values", "kind", "special"),
    [
        (rng.random(N) < 0.1, "flag", []),
        (np.where(rng.random(N) < 0.5, 1.0, np.nan), "flag", []),
        (pd.Categorical(np.arange(N) % 40), "category", []),
        (rng.choice([12, 24, 36, 120], N), "levels", []),
        (rng.choice([-1, 0, 1], N), "levels", []),
        (with_codes(rng.integers(0, 4, N), 99), "levels", [99]),
        (with_codes(rng.integers(0, 9, N), 96, 98), "levels", [96, 98]),
        (rng.integers(18, 100, N).astype(float), "count", []),
        (rng.integers(-3, 40, N), "count", []),
        (with_codes(rng.integers(0, 27, N), 999), "count", [999]),
        (with_codes(rng.integers(0, 800, N), -1), "count", [-1]),
        (with_codes(rng.integers(0, 90, N), -9, -8, -7), "count", [-9, -8, -7]),
        (with_codes(rng.integers(-17_000, 0, N), 365_243), "count", [365_243]),
        (with_codes(rng.integers(300, 850, N), 0, 9999), "count", [0, 9999]),
        (with_codes(rng.normal(size=N), -999), "smooth", [-999]),
        (with_codes(rng.lognormal(8, 1, N), -1), "smooth", [-1]),
        (np.r_[np.linspace(0, 60, N), 95], "smooth", []),
        (np.r_[np.linspace(0, 60, N), 999], "smooth", [999]),
        (rng.lognormal(7, 2, N).round(), "count", []),
        (rng.standard_cauchy(N), "smooth", []),
        (np.r_[np.zeros(N), rng.lognormal(7, 1, 12)], "sparse", []),
        (pd.date_range("2020", periods=N), "smooth", []),
        ([30, 50, 70], "count", []),
    ],
)
def test_kind_and_special_codes(values, kind, special):
    domain = Domain.of(pd.Series(values))
    assert (domain.kind, domain.special.tolist()) == (kind, special)
    assert_array_equal(domain.round_up(domain.seen), domain.seen)


def test_rounding_keeps_to_the_step_and_skips_the_gap_before_a_code():
    days = Domain.of(pd.Series(with_codes(np.arange(0, 60, 2), 999)))
    numbers = np.array([-1, 2.5, 58.5, 500, 1000, np.nan])
    assert_array_equal(days.round_up(numbers), [0, 4, 999, 999, np.nan, np.nan])
    assert_array_equal(days.round_down(numbers), [np.nan, 2, 58, 58, 999, np.nan])


def test_quantiles_cover_the_rare_amounts():
    amount = Domain.of(pd.Series(np.r_[np.zeros(10_000), np.arange(1, 102)]))
    assert_array_equal(amount.quantiles(4), [0, 1, 51, 101])


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("sep", ["_", "=", "."])
def test_one_hot_sets_are_found_in_any_order(sep, drop_first):
    labels = pd.DataFrame({"home": rng.choice([*"abc"], N), "job": rng.choice([*"xyz"], N)})
    wide = pd.get_dummies(labels, prefix_sep=sep, drop_first=drop_first)
    wide = wide.assign(has_car=rng.random(N) < 0.5, has_dog=rng.random(N) < 0.5)
    wide = wide[sorted(wide, key=lambda name: name[-1] in "by")]
    sets = one_hot_sets(wide)
    assert [one_hot.name for one_hot in sets] == ["home", "job"]
    for one_hot in sets:
        seen = wide[one_hot.columns].drop_duplicates().to_numpy(float)
        assert sorted(one_hot.encoding(wide).to_numpy(float).tolist()) == sorted(seen.tolist())
        decoded = one_hot.encoding(wide).iloc[one_hot.codes(wide)]
        assert decoded.set_axis(wide.index).equals(wide[one_hot.columns])
        assert (one_hot.codes(wide.assign(**dict.fromkeys(one_hot.columns, 1))) == -1).all()


def test_one_hot_columns_need_no_prefix():
    wide = pd.get_dummies(pd.Series(rng.choice(["own", "rent", "other"], N)))
    wide.insert(0, "insured", rng.random(N) < 0.5)
    assert [one_hot.columns for one_hot in one_hot_sets(wide)] == [["other", "own", "rent"]]
