import numpy as np
import pandas as pd
import pytest

import shapframe as sf
from shapframe.core.labels import warn_of_untidy_labels
from shapframe.models import describe

pytestmark = pytest.mark.filterwarnings("error")

REGIONS = ["north", "south", "east", "west"]
AMOUNTS = [f"{x:.2f}" for x in np.random.default_rng(0).lognormal(5, size=200)]
AGES = [str(age) for age in range(18, 80)] * 3
NOTES = [f"parcel {i} came late and wet" for i in range(100)]


def check(values, known=None, dtype=None):
    frame = pd.DataFrame({"size": 1.0, "field": pd.Series(values, dtype=dtype)})
    warn_of_untidy_labels(frame, known and {"field": known})


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("other", ["Café", "café ", "cafe\u0301", "\ufeffcafé", "café\xa0"])
def test_two_spellings_of_a_label_are_named(other, dtype):
    with pytest.warns(sf.ShapframeWarning, match="'field' holds both 'caf.*differ only"):
        check(["café", "bar", None] * 5 + [other], dtype=dtype)
    with pytest.warns(sf.ShapframeWarning, match="'field' holds .* the known label is 'caf"):
        check([other], ["bar", "café"], dtype)


def test_spellings_that_look_alike_are_shown_with_escapes():
    with pytest.warns(sf.ShapframeWarning, match=r"'caf\\xe9' and 'cafe\\u0301'"):
        check(["café", "cafe\u0301"])


@pytest.mark.parametrize(
    ("values", "example"),
    [
        ([*AMOUNTS, "#DIV/0!"], "#DIV/0!"),
        ([*map(float, AMOUNTS), "see note"], "see note"),
        ([*AGES, "?", "?"], r"'\?'"),
        (["0", "1", "2"] * 9 + ["#REF!"], "#REF!"),
        (AMOUNTS, AMOUNTS[0]),
        (["7", "-", *map(str, range(20_000))], "'-'"),
        (["north", "North", *REGIONS * 5_000], "North"),
    ],
)
def test_one_untidy_value_is_found_in_a_column_of_any_length(values, example):
    with pytest.warns(sf.ShapframeWarning, match=f"'field'.*{example}"):
        check(values)


def test_many_unknown_labels_are_named():
    with pytest.warns(sf.ShapframeWarning, match="'field'.*'N', in 75%.*'north'"):
        check(["N", "N", "S", "east"] * 5, REGIONS)
    with pytest.warns(sf.ShapframeWarning, match="'field'.*'N', in 67%"):
        check(["N", "N", "east"], REGIONS)


@pytest.mark.parametrize(
    ("values", "known"),
    [
        (["centre"], REGIONS),
        (REGIONS * 50 + ["centre", "abroad"] * 4, REGIONS),
        ([None] * 20, REGIONS),
        ([], REGIONS),
        (["1", "2", "3+"] * 20, None),
        ([*map(str, range(12)), "12+"] * 9, None),
        ([f"{code:05}" for code in range(900, 99_000, 700)] + ["unknown"], None),
        ([str(code) for code in range(60_601, 60_661)] * 3 + ["unknown"], None),
        (AGES, None),
        ([*AGES, "27a", "27b"], None),
        (pd.Categorical(np.arange(100) / 4), None),
        ([*NOTES, NOTES[0].upper()], NOTES[:20]),
        (NOTES[:8], NOTES[-8:]),
        ([f"id{i}" for i in range(8)], [f"id{i}" for i in range(8, 99)]),
        ([[1], [2]] * 5, None),
        ([(1, 2), (3, 4), True, pd.NA], None),
    ],
)
def test_ordinary_labels_codes_and_free_text_pass_quietly(values, known):
    check(values, known)


def test_fit_warns_of_a_spreadsheet_error():
    frame = pd.DataFrame({"income": ["#VALUE!", *AMOUNTS[1:]], "y": [0, 1] * 100})
    with pytest.warns(sf.ShapframeWarning, match="'income'.*'#VALUE!'"):
        frame.xai.fit("y", n_trees=1)


def test_boosted_trees_know_their_rare_labels_too():
    frame = pd.DataFrame({"x": 1.0, "region": ["east"] + ["north"] * 19, "y": [0, 1] * 10})
    assert describe(frame.xai.fit("y", n_trees=1)).signature.levels == {1: ("east", "north")}
