"""Expressions, against the same arithmetic written in pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shapframe as sf
from shapframe.core.derivation import Derivation

FRAME = pd.DataFrame(
    {
        "a": [3.0, -1.5, 0.0, np.nan, 8.0, 0.0],
        "b": [2, 0, 0, 5, -3, 7],
        "job": ["self", "fixed", None, "self", "a `b", "fixed"],
        "loan amt (€)": [1.0, 2, 3, 4, 5, 6],
        "x`y": [6.0, 5, 4, 3, 2, 1],
        "µ": [True, False, True, True, False, False],
        7: [1.0, 1, 2, 3, 5, 8],
    },
    index=list("uuvwxy"),
)


def computed(text, frame=FRAME):
    return Derivation.parse([("new", text)]).assigned(frame)["new"]


@pytest.mark.parametrize(
    ("text", "in_pandas"),
    [
        ("a / b", lambda f: f.a / f.b),
        ("b / b", lambda f: f.b / f.b),
        ("1 - a - b * 2 / 4 + +a", lambda f: 1 - f.a - f.b * 2 / 4 + f.a),
        ("-a ** 2 ** -1", lambda f: -(f.a**0.5)),
        ("(a + b) * (a - 1_000.5e-3)", lambda f: (f.a + f.b) * (f.a - 1.0005)),
        ("7 // b + a % .5", lambda f: 7 // f.b + f.a % 0.5),
        ("7 % b", lambda f: 7 % f.b),
        ("b * b - abs(b)", lambda f: f.b * f.b - f.b.abs()),
        ("log(a) + log1p(b)", lambda f: np.log(f.a) + np.log1p(f.b)),
        ("exp(a) * sqrt(b)", lambda f: np.exp(f.a) * np.sqrt(f.b)),
        ("minimum(a, maximum(b, 1))", lambda f: np.minimum(f.a, np.maximum(f.b, 1))),
        ("a >= b", lambda f: f.a >= f.b),
        ("a != 0", lambda f: f.a != 0),
        ("0 <= a < b + 2", lambda f: (f.a >= 0) & (f.a < f.b + 2)),
        ("(a > 0) + (b > 0)", lambda f: 1 * (f.a > 0) + 1 * (f.b > 0)),
        ("where(b, a / b, 0 / 0)", lambda f: (f.a / f.b).where(f.b != 0)),
        ("where(a, 1, 2)", lambda f: 2 - 1 * (f.a.abs() > 0)),
        ("where(isna(a), -1, a)", lambda f: f.a.fillna(-1)),
        ("job == 'self'", lambda f: f.job == "self"),
        ('job != "a `b"', lambda f: f.job != "a `b"),
        ("where(isna(job), 'none', job)", lambda f: f.job.fillna("none")),
        ("`loan amt (€)` /\n `x``y`", lambda f: f["loan amt (€)"] / f["x`y"]),
        ("-µ + (µ == True) * `7`", lambda f: -1 * f["µ"] + f["µ"] * f[7]),
        ("2 * 3", lambda f: 0 * f.b + 6),
        ("9 ** 9 ** 9 ** 9", lambda f: 0 * f.b + np.inf),
        pytest.param(" + ".join(["b"] * 2000), lambda f: 2000 * f.b, id="a long sum"),
    ],
)
def test_an_expression_gives_what_pandas_gives(text, in_pandas):
    with np.errstate(all="ignore"):
        expected = in_pandas(FRAME)
    pd.testing.assert_series_equal(computed(text), expected, check_names=False)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow", "category", "object"])
@pytest.mark.parametrize("text", ["a / b", "a > 0", "job == 'self'", "job != 'self'", "isna(job)"])
def test_other_dtypes_give_what_plain_ones_give(backend, text):
    is_dtype = backend in ("category", "object")
    frame = FRAME.astype(backend) if is_dtype else FRAME.convert_dtypes(dtype_backend=backend)
    assert_array_equal(computed(text, frame), computed(text))


def test_narrow_integers_do_not_wrap_and_float32_rounds_as_in_pandas():
    frame = pd.DataFrame({"n": np.uint8([200, 3]), "x": np.float32([0.1, 7.3])})
    assert computed("n * n - 10", frame).tolist() == [39_990, -1]
    assert computed("where(n > 5, n, -1)", frame).tolist() == [200, -1]
    expected = frame.x * (1 / 12) / (frame.x + 1)
    pd.testing.assert_series_equal(
        computed("x * (1 / 12) / (x + 1)", frame), expected.rename("new")
    )


def test_chains_of_comparisons_compute_each_operand_once():
    expected = (FRAME.a > -1) & (FRAME.a <= FRAME.b) & (FRAME.b != 0)
    assert_array_equal(computed("10 - 2 * (-1 < a <= b != 0)"), 10 - 2 * expected)
    nested = "-1 < (" * 30 + "a > 0" + ") < 1" * 30  # Each level negates the one inside it.
    assert_array_equal(computed(nested), FRAME.a > 0)


def test_times_are_seconds():
    frame = pd.DataFrame({"start": pd.to_datetime(["2024-01-01", None])})
    frame["end"] = pd.Timestamp("2024-01-31")
    assert_array_equal(computed("(end - start) / 86400", frame), [30, np.nan])


def test_later_expressions_see_earlier_ones_and_the_frame_stays():
    derivation = Derivation.parse([("c", "a + b"), ("a", "2 * a"), ("d", "a * c")])
    before = FRAME.copy()
    extended = pickle.loads(pickle.dumps(derivation)).assigned(FRAME)
    assert_array_equal(extended.d, 2 * FRAME.a * (FRAME.a + FRAME.b))
    assert derivation.sources_of == {"c": ["a", "b"], "a": ["a"], "d": ["a", "b"]}
    pd.testing.assert_frame_equal(FRAME, before)


@pytest.mark.parametrize(
    ("text", "spot", "words"),
    [
        ("a.real", ".", "unexpected '.'"),
        ("a[0]", "[", "unexpected"),
        ("__import__('os')", "__import__", "unknown function"),
        ("`µ é` / sin(b)", "sin", "'log1p'"),
        ("(lambda: 1)()", "lambda", "backticks"),
        ("a if b else 1", "if", "where"),
        ("(a > 0) & (b > 0)", "&", "Multiply"),
        ("a ^ 2", "^", r"\*\*"),
        ("a = 2", "=", "=="),
        ("loan amt / 2", "amt", "backticks"),
        ("a # note", "#", "unexpected"),
        ("a; b", ";", "unexpected"),
        ("1j", "j", "unexpected"),
        ("a / `b", "`", "never closed"),
        ("job == 'self", "'", "never closed"),
        ("a == None", "None", "isna"),
        ("log(a, 2)", "log", "2 arguments"),
        ("where(a > 0, x=1)", "=", "unexpected"),
        ("'loan amt' / 2", "'loan amt'", "backticks"),
        ("'a'", "'a'", "in place of a number"),
        ("where(a, 'x', 'y') * 9", "'x'", "in place of a number"),
        ("a + later", "later", "before it is derived"),
    ],
)
def test_anything_else_is_refused_at_its_spot(text, spot, words):
    with pytest.raises(ValueError, match=words) as error:
        sf.derive(sum, new=text, later="b")
    first, excerpt, pointer = str(error.value).splitlines()
    assert "'new'" in first
    assert f"character {text.index(spot) + 1}." in first
    assert excerpt[pointer.index("^") : len(pointer)] == spot


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "ends too early"),
        ("a +", "ends too early"),
        ("log(a", r"lacks a '\)'"),
        ("(" * 500 + "a" + ")" * 500, "nested"),
        ("-" * 500 + "a", "nested"),
        ("a" + "**a" * 500, "nested"),
        ("a+" * 10_000 + "a", "limit"),
        (len, "as text"),
    ],
    ids=range(8),
)
def test_an_unfinished_or_outsized_expression_is_refused_briefly(text, words):
    with pytest.raises(ValueError, match=words) as error:
        sf.derive(sum, new=text)
    assert len(str(error.value)) < 400


@pytest.mark.parametrize(
    ("text", "words"),
    [("1 + job", r"'\+' at character 3.*'self'"), ("b == '2'", "a text with a number")],
)
def test_text_and_numbers_do_not_mix(text, words):
    with pytest.raises(ValueError, match=words):
        computed(text)
