"""A saved BoostedTrees is the same model, and an unsound file never reaches a kernel."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from awkward import INDEXES, NAMES, typed_frame
from hypothesis import given, settings
from hypothesis import strategies as st

import shapframe as sf
from shapframe.core.files.formats import MODEL

DATA = Path(__file__).parents[1] / "data"
FRAME = typed_frame(200)
SCORE = FRAME["float"].fillna(2) + (FRAME["text"] == "rent") + np.isinf(FRAME["single"])
TARGETS = {
    "boolean": SCORE > 0.5,
    "text": pd.cut(SCORE, 3, labels=["low", "中", "high"]),
    "mixed": (SCORE > 0.5).map({True: ("a", 1), False: 0}),
    "integer": (SCORE > 0.5) * 7,
    "amount": SCORE,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def assert_same_model(back, model, frame):
    assert (repr(back), back.columns) == (repr(model), model.columns)
    for name, array in vars(back.ensemble).items():
        original = getattr(model.ensemble, name)
        assert (
            array == original if name == "category_sets" else array.tobytes() == original.tobytes()
        )
    pd.testing.assert_series_equal(back.predict(frame), model.predict(frame), check_exact=True)
    if model.background is None:
        assert back.background is None
    else:
        pd.testing.assert_frame_equal(back.background, model.background, check_exact=True)
    frame = frame.reset_index(drop=True)
    xr.testing.assert_identical(frame.xai.explain(back), frame.xai.explain(model))


@pytest.mark.parametrize("target", TARGETS)
def test_predictions_and_explanations_keep_every_bit(target, path):
    model = FRAME.assign(y=TARGETS[target]).xai.fit("y", n_trees=8, min_leaf=5)
    assert model.ensemble.category_sets
    model.save(path)
    json.loads(path.read_text("ascii"), parse_constant=pytest.fail)
    assert_same_model(sf.load_model(path), model, FRAME)


@pytest.mark.parametrize("index", INDEXES)
def test_the_background_keeps_its_index(index, path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 1, 2, 4]}, INDEXES[index])
    model = frame.xai.fit("y", n_trees=1, min_leaf=1)
    model.save(path)
    assert_same_model(sf.load_model(path), model, frame)


@pytest.mark.parametrize("options", [{}, {"keep_background": 0}, {"n_trees": 0}], ids=str)
def test_awkward_names_and_bare_models(options, path):
    frame = FRAME.iloc[:, : len(NAMES)].set_axis(pd.Index(NAMES, tupleize_cols=False), axis=1)
    model = frame.xai.fit("收入" * 40, **{"n_trees": 3, "min_leaf": 5} | options)
    model.save(path)
    assert_same_model(sf.load_model(path), model, frame)


def test_an_infinite_threshold_is_strict_json(path):
    frame = pd.DataFrame({"x": [1, 2, np.nan, np.nan] * 5, "y": [0, 0, 1, 1] * 5})
    model = frame.xai.fit("y", n_trees=1, min_leaf=1)
    assert np.isinf(model.ensemble.threshold).any()
    model.save(path)
    assert_same_model(sf.load_model(path), model, frame)


@pytest.mark.parametrize("version", range(1, MODEL.version + 1))
def test_files_of_each_version_still_load(version):
    model = sf.load_model(DATA / f"model-{version}.json")
    assert model.background["home"].tolist() == ["own", "own", "rent", "rent"]
    # One tree with a full step and no penalty gives each training row its own target.
    assert model.predict(model.background).tolist() == pytest.approx([0, 1, 10, 12])
    assert model.background.xai.explain(model).xai.check().max() < 1e-12


def changed(path, where, value):
    """The kept model, whose one tree is full and two splits deep, with one entry changed."""
    part = document = json.loads((DATA / "model-1.json").read_text())  # It has no checksum.
    for key in where[:-1]:
        part = part[key]
    part[where[-1]] = value
    path.write_text(json.dumps(document))
    return path


FAULTS = [
    (("ensemble", "left", 0), 0, "cycle"),
    (("ensemble", "right", 1), 0, "cycle"),
    (("ensemble", "right", 0), 1, "shared"),
    (("ensemble", "left", 0), 7, "child out of"),
    (("ensemble", "left", 0), -2, "child out of"),
    (("ensemble", "right", 0), -1, "child out of"),
    (("ensemble", "left", 0), -1, "only one child"),
    (("ensemble", "left", 0), 2**32 + 1, "outside its range"),
    (("ensemble", "left", 0), 1.5, "holds 1.5"),
    (("ensemble", "left", 0), True, "holds True"),
    (("ensemble", "feature", 0), 2, "feature out of range"),
    (("ensemble", "feature", 0), -1, "feature out of range"),
    (("ensemble", "roots"), [7], "root out of range"),
    (("ensemble", "roots"), [1], "in no tree"),
    (("ensemble", "roots"), [], "1 entries for 0 trees"),
    (("ensemble", "output", 0), 1, "output out of range"),
    (("ensemble", "category_set", 0), 1, "category set out of range"),
    (("ensemble", "category_sets", 0), [-1], "category code out of range"),
    (("ensemble", "category_sets", 0), [10**9], "category code out of range"),
    (("ensemble", "threshold", 1), "nan", "threshold of NaN"),
    (("ensemble", "threshold", 1), float("nan"), "NaN is not JSON"),
    (("ensemble", "threshold"), [0.0], "1 entries for 7 nodes"),
    (("ensemble", "value"), [0.0] * 14, "value has shape"),
    (("ensemble", "value", 6), "inf", "not finite"),
    (("ensemble", "value", 0), 1.0, "is a split but has a value"),
    (("ensemble", "cover", 0), -1.0, "negative cover"),
    (("ensemble", "intercept"), [0.0, 0.0], "2 outputs"),
    (("ensemble",), {}, "lacks 'intercept'"),
    (("objective",), "binary", "0 classes"),
    (("objective",), "ranking", "no objective"),
    (("columns", 0, "kind"), "image", "kind 'image'"),
    (("columns", 1, "name"), "home", "repeated"),
    (("columns", 0, "levels"), ["own", "own"], "repeated levels"),
    (("columns", 1, "name"), "other", "background lacks the column"),
    (("background", "data", 1, "values"), [1.0], "differ in length"),
    (("format_version",), MODEL.version + 1, "Upgrade shapframe"),
    (("format_version",), 0, "no format version 0"),
    (("format",), "xgboost", "not a shapframe model"),
]


@pytest.mark.parametrize(("where", "value", "message"), FAULTS, ids=lambda x: str(x)[:30])
def test_an_unsound_model_is_refused(where, value, message, path):
    with pytest.raises(sf.FileFormatError, match=message):
        sf.load_model(changed(path, where, value))


def test_a_cycle_that_no_root_reaches_is_refused(path):
    document = json.loads((DATA / "model-1.json").read_text())["ensemble"]
    links = {"left": [1, -1, -1, 3, -1, 5, -1], "right": [2, -1, -1, 4, -1, 6, -1]}
    with pytest.raises(sf.FileFormatError, match="node 3 is cut off"):
        sf.load_model(changed(path, ["ensemble"], document | links))


@settings(max_examples=100)
@given(
    st.sampled_from(["left", "right", "feature", "category_set"]),
    st.integers(0, 6),
    st.integers(-2, 8),
)
def test_a_changed_model_is_refused_or_sound(tmp_path_factory, field, node, value):
    path = changed(
        tmp_path_factory.getbasetemp() / "changed.json", ("ensemble", field, node), value
    )
    try:
        model = sf.load_model(path)
    except sf.FileFormatError:
        return
    assert model.background.xai.explain(model).xai.check().max() < 1e-12


@pytest.mark.parametrize(
    "content",
    [b"", b"[1]", b'{"learner": {}}', b"\x80\x04\x95", b"[" * 100_000],
    ids=["empty", "list", "foreign", "binary", "nested"],
)
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(sf.FileFormatError, match="not a shapframe model"):
        sf.load_model(path)


def test_a_truncated_file_is_refused(path):
    path.write_bytes((DATA / "model-1.json").read_bytes()[:-20])
    with pytest.raises(sf.FileFormatError, match="truncated"):
        sf.load_model(path)


def test_a_failed_save_leaves_the_old_model(credit_model, path, monkeypatch):
    path.write_text("old")

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        credit_model.save(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])
