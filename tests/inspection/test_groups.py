import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shapframe.inspection.groups import Grouping

ROWS = pd.DataFrame(
    {"g": ["b", "a", None, "b"], "p": [0.2, 1.0, np.nan, 0.5], "q": [0.8, 0.0, np.nan, 0.5]},
    index=[7, 5, 6, 4],
)


@pytest.mark.parametrize(
    "by", ["g", ["g"], ROWS.g[::-1], ROWS[["g"]], ROWS.g.to_numpy(), ROWS.g.tolist()]
)
def test_labels_may_come_in_any_form(by):
    grouping = Grouping.of(ROWS, by)
    assert grouping.labels.tolist() == ["a", "b", "missing"]
    assert [rows.tolist() for rows in grouping.members] == [[1], [0, 3], [2]]
    assert (grouping.baseline(), grouping.baseline("a"), grouping.overlaps) == (1, 0, False)


@pytest.mark.parametrize(
    "by", [["p", "q"], ["p"], ROWS.columns[1:], ROWS[["p", "q"]][::-1], ROWS[["p", "q"]].to_numpy()]
)
def test_probabilities_multiply_the_weights(by):
    grouping = Grouping.of(ROWS, by, np.array([1.0, 2, 3, 4]))
    weights = [grouping.weights_in(group) for group in range(3)]
    assert_allclose(weights, [[0.2, 2, 0, 2], [0.8, 0, 0, 2], [0, 0, 3, 0]])
    assert_allclose(grouping.sizes, [1.7, 1.3, 1])
    assert grouping.overlaps
    assert grouping.labels[-1] == "missing"


def test_columns_of_labels_are_crossed():
    grouping = Grouping.of(ROWS.assign(year=[10, 9, 9, 9]), ["g", "year"])
    assert grouping.labels.tolist() == ["a, 9", "b, 9", "b, 10", "missing"]
    assert [rows.tolist() for rows in grouping.members] == [[1], [3], [0], [2]]


def test_one_column_of_many_fractions_is_a_probability():
    rows = pd.DataFrame({"p": np.linspace(0, 0.5, 200)})
    with pytest.warns(UserWarning, match="probability of being in one group"):
        grouping = Grouping.of(rows, "p")
    assert grouping.labels.tolist() == ["p", "not p"]
    assert_allclose(grouping.sizes, [50, 150])
    assert len(Grouping.of(rows.round(2), "p")) == 51


def test_a_group_that_is_spelled_in_two_ways_brings_a_warning():
    with pytest.warns(UserWarning, match="'g' holds both 'b' and 'B'"):
        Grouping.of(ROWS.assign(g=["b", "a", "B", "b"]), "g")


def test_rows_without_a_label_are_never_the_default_baseline():
    grouping = Grouping.of(ROWS, ["missing", None, "a", None])
    assert grouping.labels[grouping.baseline()] == "a"


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "labels",
    [
        ["Jan", "Feb", "Apr", "Dec"],
        ["November 2023", "February 2024", "May 2024"],
        ["Dec-23", "Jan-24", "Feb-24"],
        ["2023-12", "2024-2", "2024-10"],
        ["12/2023", "01/2024"],
        ["Q4 2023", "Q1 2024"],
        ["31/01/2024", "29/02/2024"],
        ["23-12-31", "24-01-01", "24-02-01"],
        ["week 2", "week 10"],
        ["0.25", "0.5", "10"],
        ["East", "North", "west"],
    ],
)
def test_text_comes_in_its_natural_order(labels, dtype):
    grouping = Grouping.of(pd.DataFrame({"g": labels[::-1]}, dtype=dtype), "g")
    assert grouping.labels.tolist() == labels
    assert np.concatenate(grouping.members).tolist() == list(range(len(labels)))[::-1]


@pytest.mark.parametrize(
    ("by", "fault"),
    [
        (["g", "p"], "'g' holds no numbers"),
        (["p", "r"], "lacks the column 'r'"),
        (ROWS[["p", "q"]] * 100, "not between 0 and 1"),
        (ROWS[["p", "q"]].assign(r=ROWS.p), "sum to more than 1"),
        (ROWS[["p", "q"]].assign(r=0), "partly missing"),
        (np.arange(3), "has 4 rows"),
    ],
)
def test_faults_are_named(by, fault):
    with pytest.raises(ValueError, match=fault):
        Grouping.of(ROWS, by)
