import subprocess
import sys

import brute
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression

import shapframe as sf
from shapframe.runtime import progress
from shapframe.testing import assert_efficiency

BINARY = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})


@pytest.mark.parametrize(
    ("function", "point", "background", "expected"),
    [
        (lambda x: 80 * (x.a & x.b) + 10 * x.b, (1, 1), BINARY, (30, 35)),
        (lambda x: x.a ^ x.b, (1, 1), BINARY, (-0.25, -0.25)),
        (lambda x: (x.a + x.b) ** 3, (5, 1), BINARY[:1], (170, 46)),
        (lambda x: expit(4 * x.a - 3 * x.b), (1, 1), BINARY[:1], (0.5828, -0.3518)),
        (lambda x: expit(3 * x.a - 3 * x.b), (1, 1), BINARY[:1], (0.4526, -0.4526)),
    ],
)
def test_known_values(function, point, background, expected):
    phi = pd.DataFrame([point], columns=["a", "b"]).xai.explain(function, background=background)
    assert_allclose(phi[0, :, 0], expected, atol=5e-5)


def test_real_data_as_it_comes(real_credit):
    model = real_credit.xai.fit("Status")
    phi = real_credit.xai.explain(model)
    assert (phi.algorithm.item(), len(model.background)) == ("tree", 4454)
    assert_efficiency(phi, model.logit(real_credit), atol=1e-9)
    assert phi.base[0].item() == pytest.approx(model.logit(real_credit).mean(), abs=1e-12)

    rows, background = real_credit.iloc[[0, 29, 113]], real_credit.iloc[[5, 143, 152, 4000]]
    assert rows.isna().any(axis=None)
    tree, exact = (
        rows.xai.explain(model, background=background, algorithm=name) for name in ("tree", "exact")
    )
    assert_allclose(tree, exact, atol=1e-12)


def test_schema(credit_model, applicants):
    phi = applicants[:5].xai.explain(credit_model, method=["interventional", "path_dependent"])
    assert (phi.dims, phi.dtype) == (("sample", "feature", "method"), np.float64)
    assert list(phi.feature.values) == sf.FORM
    for names, dims in {
        "base prediction converged": ("sample", "method"),
        "stderr": phi.dims,
        "scale link algorithm explainer": ("method",),
        "value": ("sample", "feature"),
    }.items():
        assert {phi[name].dims for name in names.split()} == {dims}
    assert not any(phi.stderr.values.strides)
    assert not phi.stderr.any()
    assert phi.converged.all()
    assert_allclose(phi.value, applicants[sf.FORM][:5])
    xr.testing.assert_equal(phi.sel(explainer="path_dependent"), phi.isel({"method": 1}))


def test_methods_side_by_side_with_their_own_backgrounds(credit_model, applicants):
    poor, rows = applicants.query("income < 30"), applicants[:9]
    methods = {"all": "interventional", "poor": sf.Method("interventional", background=poor)}
    phi = rows.xai.explain(credit_model, method=methods)
    assert_allclose(phi[..., 1:], rows.xai.explain(credit_model, background=poor), atol=1e-12)
    assert_allclose(phi[..., :1], rows.xai.explain(credit_model), atol=1e-12)


def test_outputs_of_a_multiclass_model(applicants):
    frame = applicants[sf.LEGIT[1:]].assign(band=pd.qcut(applicants.p_true, 3, ["lo", "mid", "hi"]))
    model, rows, background = frame.xai.fit("band", n_trees=8), frame[:3], frame[3:20]
    phi = rows.xai.explain(model, background=background)
    assert phi.dims == ("sample", "feature", "method", "output")
    assert list(phi.output.values) == list(model.classes_)
    expected = brute.interventional(model.logit, rows[model.features], background[model.features])
    assert_allclose(phi[:, :, 0], expected, atol=1e-10)
    mid = rows.xai.explain(model, background=background, output="mid")
    assert (mid.ndim, mid.output.item()) == (3, "mid")
    assert_allclose(mid, phi.sel(output="mid"), atol=1e-12)
    assert rows.xai.explain(model, output=["hi"]).shape == (3, 4, 1, 1)


@pytest.mark.parametrize("scale", ["raw", "probability"])
def test_negative_class_mirrors_the_positive(credit_model, applicants, scale):
    options = {"background": applicants[:5], "scale": scale, "output": [0, 1]}
    phi = applicants[5:9].xai.explain(credit_model, **options)
    assert_allclose(phi[..., 0], -phi[..., 1], atol=1e-12)
    assert_allclose(phi.prediction.sum("output"), scale == "probability", atol=1e-12)


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.integers(0, 9, 400).astype(float),
            "town": rng.choice(["ely", "hull", "york"], 400).astype(object),
            "flag": rng.random(400) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, 400), "D"),
        }
    )
    y = frame.x * frame.flag + 4 * (frame.town == "ely") + frame.day.dt.month
    frame.loc[::7, ["x", "town"]] = np.nan
    return frame, frame.assign(y=y).xai.fit("y", n_trees=20, min_leaf=10)


AWKWARD = {
    "reordered": lambda df: df.iloc[:, ::-1].assign(extra="?"),
    "nullable": lambda df: df.convert_dtypes(),
    "arrow": lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda df: df.astype(object),
    "categories": lambda df: df.astype({"town": pd.CategoricalDtype(["york", "z", "hull", "ely"])}),
    "seconds": lambda df: df.astype({"day": "datetime64[s]", "x": "float32"}),
    "repeated labels": lambda df: df.set_axis(pd.Index(["r"] * len(df), name="feature")),
    "levels": lambda df: df.set_index([df.town.rename("base"), df.x.rename("id"), df.index]),
    "periods": lambda df: df.set_axis(pd.period_range("2020", periods=len(df), freq="M")),
    "zoned": lambda df: df.set_axis(pd.date_range("2020", periods=len(df), tz="Asia/Tokyo")),
}


@pytest.mark.parametrize("algorithm", ["tree", "exact"])
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_frames_give_the_clean_result(clean, change, algorithm):
    frame, model = clean
    rows, options = change(frame[:15]), {"background": frame[15:40], "algorithm": algorithm}
    before = rows.copy()
    phi = rows.xai.explain(model, **options)
    assert_allclose(phi, frame[:15].xai.explain(model, **options), atol=1e-12)
    pd.testing.assert_frame_equal(rows, before)
    pd.testing.assert_index_equal(phi.xai.to_frame().index, rows.index)
    values = phi.xai.feature_values()
    assert values.town.fillna("?").tolist() == frame.town[:15].fillna("?").tolist()
    assert values.day.tolist() == frame.day[:15].tolist()


def test_integer_column_names(clean):
    frame = clean[0].set_axis([3, 1, "flag", 0], axis=1)
    phi = frame[:4].xai.explain(frame.xai.fit("flag", n_trees=3, min_leaf=5))
    assert list(phi.xai.feature_values()) == list(phi.xai.to_frame()) == [3, 1, 0]


def test_unseen_category_follows_the_missing_branch(clean):
    frame, model = clean
    with pytest.warns(sf.ShapframeWarning, match="unknown labels, such as 'bath'"):
        unseen = frame[:5].assign(town="bath").xai.explain(model)
    assert_allclose(unseen, frame[:5].assign(town=None).xai.explain(model))


def test_empty_frame_gives_an_empty_result(clean):
    frame, model = clean
    phi = frame[:0].xai.explain(model)
    assert phi.shape == (0, 4, 1)
    assert phi.xai.check().item() == 0
    assert phi.xai.delta_probability().xai.to_frame(long=True).empty


def test_function_that_writes_to_its_frame_changes_nothing():
    def rude(frame):
        frame.iloc[:, 0] += 1
        return frame.a

    background = BINARY.copy()
    assert_allclose(BINARY.xai.explain(rude, background=background)[:, 0, 0], BINARY.a - 0.5)
    pd.testing.assert_frame_equal(background, BINARY)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda df: df.drop(columns=["x", "day"]), {}, "lacks the columns 'x', 'day'"),
        (lambda df: df[["x", *df]], {}, "duplicate column names: 'x'"),
        (lambda df: df.assign(x="n/a"), {}, "'x' must be numeric.*'n/a'.*to_numeric"),
        (lambda df: df.assign(day="2020-01-01"), {}, "'day' as a time.*to_datetime"),
        (None, {"background": BINARY[:0]}, "background is empty"),
        (None, {"background": BINARY}, "background lacks the columns 'x', 'town'"),
        (None, {"method": "shap"}, "Unknown method 'shap'. Choose from 'interventional'"),
        (None, {"method": ["interventional"] * 2}, "repeats 'interventional'"),
        (None, {"algorithm": "deep"}, "Unknown algorithm"),
        (None, {"scale": "probability"}, "for classifiers.*'response'"),
        (None, {"output": "z"}, "Unknown output 'z'"),
        (None, {"features": ["x"]}, "leaves out 'town', 'flag', 'day'"),
        (None, {"groups": {"g": ["x", "z"]}}, "groups name 'z'"),
        (None, {"groups": {"g": ["x"], "h": ["x"]}}, "one group only"),
        (None, {"groups": {"x": ["town"]}}, "named like a column"),
        (None, {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_names_the_cause(clean, change, options, message):
    frame, model = clean
    with pytest.raises(ValueError, match=message):
        (change(frame) if change else frame).xai.explain(model, **options)


def test_function_needs_a_background():
    with pytest.raises(ValueError, match="background="):
        BINARY.xai.explain(lambda x: x.a)


def test_huge_enumeration_is_refused():
    frame = pd.DataFrame(np.eye(60))
    with pytest.raises(ValueError, match=r"60 players.*limits are 20 players"):
        frame.xai.explain(lambda x: x.sum(axis=1), background=frame, algorithm="exact")


def test_progress_bar_shows_on_long_work_only(capsys, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6)))
    explainer = sf.Explainer(lambda x: x[0], background=frame)
    monkeypatch.setattr(progress, "PATIENCE", 3600)
    explainer(frame)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "PATIENCE", 0)
    explainer(frame)
    assert "Explaining" in capsys.readouterr().err


def test_import_loads_no_heavy_or_optional_package():
    heavy = {"numba", "matplotlib", "dask", "sklearn", "xgboost", "hypothesis"}
    code = f"import sys, shapframe; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_cells_may_hold_arrays():
    frame = pd.DataFrame({"vector": [np.array([1.0, 2.0]), np.array([3.0, 6.0])], "a": [1.0, 0.0]})
    phi = frame.xai.explain(lambda X: X.vector.map(sum) + X.a, background=frame)
    assert_allclose(phi[..., 0], [[-3, 0.5], [3, -0.5]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
def test_a_link_that_is_undefined_for_a_hybrid_is_refused(algorithm):
    rows = pd.DataFrame({"a": [9.0, -8, 1], "b": [-8.0, 12, 8]})
    model = TransformedTargetRegressor(LinearRegression(), func=np.square, inverse_func=np.sqrt)
    model.fit(rows, np.sqrt(rows.a + rows.b))
    with pytest.raises(ValueError, match="mix explained and background values"):
        sf.explain(rows, model, background=rows, scale="response", algorithm=algorithm)
