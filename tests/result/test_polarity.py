import numpy as np
import pytest
import shap
import xarray as xr
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_validate

import shapframe as sf
from shapframe.plot import drawing

VALUES = np.array([[2.0, -1.0, -3.0], [-1.0, 3.0, 0.5]])


def result(values=VALUES, **options):
    return sf.from_values(values, ["a", "b", "c"], base=0, link="logistic", **options)


def side_by_side(*parts):
    return xr.concat(parts, "method", coords="minimal", compat="override")


def test_every_source_of_results_records_the_polarity():
    df = sf.make_credit(60, seed=0)
    X, worse = df[sf.LEGIT], {"higher_is_worse": True}
    keep = {"return_estimator": True, "return_indices": True}
    cv = cross_validate(LinearRegression(), X, df.repaid, cv=2, **keep)
    model = cv["estimator"][0]
    for phi in (
        sf.interactions(X[:2], model, background=X, **worse),
        sf.contrast(X[:2], model, background=X, **worse),
        sf.gaps(df, model, "repaid", **worse),
        sf.explain_folds(X, cv, **worse),
        sf.from_shap(shap.Explanation(VALUES, np.zeros(2)), **worse),
    ):
        assert phi.higher_is_worse.values.tolist() == [True]


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_the_polarity_survives_verbs_and_files(tmp_path, suffix):
    phi = sf.collapse(result(higher_is_worse=True).isel(sample=0), {"ab": ["a", "b"]})
    sf.save(sf.delta_probability(phi), tmp_path / f"phi{suffix}")
    loaded = sf.load(tmp_path / f"phi{suffix}").higher_is_worse
    assert (loaded.dtype, loaded.values.tolist()) == (bool, [True])


def test_a_file_without_polarity_loads_as_false_and_concatenates(tmp_path):
    sf.save(result().drop_vars("higher_is_worse"), tmp_path / "old.nc")
    both = side_by_side(sf.load(tmp_path / "old.nc"), result(higher_is_worse=True, method="new"))
    assert both.higher_is_worse.values.tolist() == [False, True]


@pytest.mark.parametrize(("worse", "differs"), [(False, 0.5), (True, 0)])
def test_compare_takes_the_top_reason_from_the_adverse_side(worse, differs):
    swapped = VALUES.copy()
    swapped[0] = 2, -3, -1
    old, new = result(higher_is_worse=worse), result(swapped, higher_is_worse=worse, method="new")
    assert sf.compare(side_by_side(old, new))["top_reason_differs"].item() == differs


def test_a_model_of_default_agrees_with_its_mirror_image():
    both = side_by_side(result(), result(-VALUES, higher_is_worse=True, method="default"))
    assert sf.compare(both).iloc[0, :4].tolist() == pytest.approx([1, 1, 0, 0])


def colours(phi):
    bars = sf.plot.waterfall(phi, position=0, ax=drawing.offscreen()).patches
    image = sf.plot.heatmap(phi[:1], ax=drawing.offscreen()).images[0]
    cells = image.to_rgba(image.get_array()).ravel()
    styles = sorted(sf.style(phi)._compute().ctx.items())
    return [bar.get_facecolor() for bar in bars], cells, styles


@pytest.mark.parametrize(
    "same", [result(-VALUES, higher_is_worse=True), result().drop_vars("higher_is_worse")]
)
def test_adverse_has_one_colour(same):
    (bars, cells, styles), expected = colours(same), colours(result())
    assert (bars, styles) == (expected[0], expected[2])
    np.testing.assert_allclose(cells, expected[1], atol=0.02)


def test_rows_of_mixed_polarity_are_refused():
    parts = [result(), result(higher_is_worse=True)]
    with pytest.raises(ValueError, match="'higher_is_worse' differs"):
        sf.style(xr.concat(parts, "sample", coords="different", compat="equals"))


@pytest.mark.parametrize("worse", [False, True])
def test_the_report_states_the_polarity(tmp_path, worse):
    path = sf.report(result(higher_is_worse=worse), tmp_path / "page.html", n_rows=0)
    assert ("Higher is worse" in path.read_text("utf-8")) == worse


def test_an_audit_explains_with_its_polarity(tmp_path):
    df = sf.make_credit(200, seed=0)
    model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=5)
    options = {"target": "repaid", "background": df, "cutoff": 0.8, "n_effects": 0}
    path = sf.audit(df[:60], model, tmp_path / "page.html", higher_is_worse=True, **options)
    assert "Higher is worse" in path.read_text("utf-8")
