"""Keys, and the verbs that merge summaries of a Dask frame's partitions."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal, assert_series_equal

import shapframe as sf
from shapframe.inspection.grouped_rows import GroupedRows

RNG = np.random.default_rng(0)
DF = pd.DataFrame({"x": np.sort(RNG.normal(size=120)), "z": RNG.normal(size=120)})
DF = DF.join(pd.get_dummies(RNG.choice(["free", "own", "rent"], 120), prefix="home", dtype=int))
FEATURES = list(DF)
DF = DF.assign(id=1000 - DF.index, shop=RNG.choice(["a", "b"], 120), old=DF.z > 0)
DF["n"] = np.where(DF.index < 40, 0, 1 + DF.index % 4)
"""The rows are sorted by x, and those of the first partition have no weight."""


def chance(rows):
    return 1 / (1 + np.exp(rows.x * rows.z - rows.x**2 + rows.home_own * rows.x))


@pytest.fixture(scope="module")
def lazy():
    parts = [DF[:40], DF[:0], DF[40:41], DF[41:]]
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield dd.from_delayed(list(map(dask.delayed, parts)), meta=DF[:0])


@pytest.mark.parametrize("keys", ["id", ["shop", "id"]], ids=str)
def test_keys_are_the_index_of_an_answer_for_each_row(lazy, keys):
    options, indexed = {"background": DF[FEATURES][:5]}, DF.set_index(keys)
    for rows in (DF, lazy):
        phi = sf.explain(rows, chance, keys=keys, **options).compute()
        xr.testing.assert_identical(phi, sf.explain(indexed, chance, **options))
    expected = sf.predict(indexed, chance)
    assert_series_equal(sf.predict(DF, chance, keys=keys), expected)
    assert_series_equal(sf.predict(lazy, chance, keys=keys).compute(), expected)


def test_keys_are_no_input_of_a_model_that_names_no_columns():
    rows, total = DF[["id", "x", "z"]], lambda rows: rows.sum(axis=1)
    assert sf.predict(rows, total, keys="id").tolist() == (DF.x + DF.z).tolist()
    curve = sf.partial_dependence(rows, total, "x", grid=[0.0], keys="id")
    assert curve.item() == pytest.approx(DF.z.mean())


def test_a_partitioned_background_is_gathered(lazy):
    options = {"features": FEATURES, "algorithm": "exact"}
    for verb in (sf.explain, sf.contrast, sf.interactions):
        answers = (verb(DF[:2], chance, background=past, **options) for past in (lazy, DF))
        xr.testing.assert_identical(*answers)
    methods = (sf.Method("interventional", background=past) for past in (lazy, DF))
    xr.testing.assert_identical(*(sf.explain(DF[:2], chance, method=m, **options) for m in methods))
    options |= {"cutoff": 0.5, "resamples": 0, "groups": {}, "band": 1}
    for role in ("background", "reference"):
        tables = (sf.denial_reasons(DF, chance, **{role: past}, **options) for past in (lazy, DF))
        assert_frame_equal(*tables)
    with pytest.raises(ValueError, match="background has more than 100,000 rows"):
        sf.explain(DF, chance, background=dd.from_pandas(pd.DataFrame({"x": range(100_001)})))


def test_keys_lead_a_table_of_reasons(lazy):
    reasons = sf.DenialReasons(chance, 0.5, reference=DF[FEATURES][:5], resamples=0)
    table = reasons(DF, keys="id")
    assert_frame_equal(table, reasons(DF).assign(id=1000 - table.row)[["id", *table.columns[1:]]])
    assert_frame_equal(reasons(lazy, keys="id").compute().reset_index(drop=True), table)
    record = DF.loc[table.row[0]].to_dict()
    assert set(reasons(record, keys="id").id) == {record["id"]}
    with pytest.raises(ValueError, match="keys names 'rank'"):
        reasons(DF.assign(rank=1), keys="rank")
    with pytest.raises(TypeError, match="keys takes the names of columns"):
        reasons(DF, keys=DF.id)


@pytest.mark.parametrize("kind", ["average", "individual", "accumulated"])
@pytest.mark.parametrize("feature", ["x", "home", ["x", "z"]], ids=str)
def test_partial_dependence_has_the_whole_frames_grid(lazy, kind, feature):
    options = {"grid": 6, "kind": kind, "weights": "n", "features": FEATURES, "keys": "id"}
    curve, expected = (sf.partial_dependence(f, chance, feature, **options) for f in (lazy, DF))
    xr.testing.assert_allclose(curve, expected, atol=1e-12)
    assert curve.attrs == expected.attrs


def test_monotonicity_finds_the_worst_row_of_any_partition(lazy):
    options = {"directions": {"x": 1, "z": -1}, "weights": "n", "features": FEATURES, "keys": "id"}
    table = sf.monotonicity(lazy, chance, **options)
    assert_frame_equal(table, sf.monotonicity(DF, chance, **options))
    assert table.row.isin(DF.id[40:]).all()


def test_crossed_labels_are_summarised_and_not_gathered(lazy, monkeypatch):
    options = {"by": ["shop", "old"], "features": FEATURES}
    expected, in_memory = sf.gaps(DF, chance, **options), []
    monkeypatch.setattr(GroupedRows, "frame", property(in_memory.append))
    xr.testing.assert_allclose(sf.gaps(lazy, chance, **options), expected)
    assert not in_memory
