"""A frame, a record, a list of records and a partition pass the same checks."""

from decimal import Decimal
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.binding import bind, partitions
from shapframe.core.arguments import column_or_series
from shapframe.core.boundary import takes_any_frame
from shapframe.games.options import Options

ROWS = pd.DataFrame({"x": np.arange(60, dtype="f4"), "home": ["own", "rent", "other"] * 20})


def function(rows):
    return rows.x + 10.0 * (rows.home == "own")


@pytest.fixture(scope="module")
def model():
    return ROWS.xai.fit(function(ROWS), n_trees=3, min_leaf=5)


def on_dask(schema, records):
    ddf = dd.from_pandas(pd.DataFrame(records), 1)
    return partitions.table(ddf, schema.frame, schema).compute(scheduler="sync")


ENTRANCES = {
    "frame": lambda schema, records: schema.frame(pd.DataFrame(records)),
    "records": lambda schema, records: schema.frame(records),
    "without pandas": lambda schema, records: schema.records(records),
    "partition": on_dask,
}


@pytest.mark.parametrize("enter", ENTRANCES.values(), ids=ENTRANCES)
def test_doubtful_labels_are_named_at_every_entrance(enter, model):
    for entry in (model, function):
        schema = bind(entry, ROWS, Options()).schema
        with pytest.warns(sf.ShapframeWarning, match="'Own' where the known label is 'own'"):
            enter(schema, [{"x": 1, "home": "Own"}])
        with pytest.raises(ValueError, match="lacks the (column|field) 'x'"):
            enter(schema, [{"home": "own"}])
    with pytest.warns(sf.ShapframeWarning, match="unknown labels, such as 'boat'"):
        enter(bind(model, ROWS, Options()).schema, [{"x": 1, "home": "boat"}] * 2)


def test_records_hold_the_values_that_their_frame_would():
    schema = bind(function, ROWS, Options()).schema
    given = [{"x": 0.1, "home": "own", "unread": []}, {"x": 7, "home": "rent"}]
    assert schema.records(given) == schema.frame(given).to_dict("records")


def test_a_functions_need_for_an_order_is_found_once_and_told_each_time():
    calls = []

    def by_position(rows):
        calls.append(1)
        return rows.to_numpy() @ [1, 2]

    rows = pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, 5.0]})
    schema = bind(by_position, rows, Options()).schema
    counts = []
    for _ in range(2):
        with pytest.warns(sf.ShapframeWarning, match="matches columns by position"):
            schema.frame(rows[["b", "a"]][:1])  # Both orders predict this row alike.
        counts.append(len(calls))
    assert counts[0] == counts[1]


def test_a_verb_that_cannot_take_dask_says_so(model):
    with pytest.raises(TypeError, match="not a Dask one"):
        bind(model, ROWS, Options()).check(dd.from_pandas(ROWS, 2))


@pytest.mark.parametrize(
    "odd",
    [
        pl.lit(2**100, pl.Int128),
        pl.concat_list(pl.lit(1, pl.Int128)),
        pl.struct(n=pl.lit(1, pl.Int128)),
        pl.lit(Decimal("1.5")),
        pl.lit(b"x"),
        pl.lit(None),
    ],
    ids=["integer", "list", "struct", "decimal", "binary", "null"],
)
def test_an_unread_polars_column_of_any_type_is_no_obstacle(odd, model):
    rows = pl.from_pandas(ROWS).with_columns(odd=odd)
    assert_allclose(sf.predict(rows, model), model.predict(ROWS))


def test_a_pandas_series_beside_polars_rows_goes_by_position_or_is_refused():
    matched = partial(takes_any_frame(column_or_series), pl.DataFrame({"x": [1, 2, 3]}))
    for index in ([0, 1, 2], [7, 2, 40], list("abc")):
        assert matched(pd.Series([4, 5, 6], index), "target").tolist() == [4, 5, 6]
    for index in ([2, 0, 1], [7, 8, 9, 10]):
        with pytest.raises(ValueError, match="reset_index"):
            matched(pd.Series(0, index), "target")
    with pytest.raises(ValueError, match="reset_index"):
        sf.Method("uniform", background=pl.DataFrame({"x": [1, 2]}), weights=pd.Series(1, [1, 0]))


def large_rows(bound, rows):
    positions = np.flatnonzero(bound.predict(rows)[:, 0] > 40)
    return pd.DataFrame({"sample": rows.index[positions], "row": positions})


def test_a_lazy_table_is_that_of_the_whole_frame():
    rows = ROWS.set_axis(range(100, 160))
    ddf = dd.from_pandas(rows, 4)
    ddf, rows = ddf[ddf.x >= 20], rows[20:]  # The first partition is empty.
    assert bind(lambda d: d.x, ddf, Options()).example.index[0] == 120
    bound = bind(function, ddf, Options(background=ROWS))
    lazy = partitions.table(ddf, partial(large_rows, bound), bound.schema, position="row")
    expected = np.flatnonzero(function(rows) > 40)
    assert lazy.compute().to_numpy().T.tolist() == [(expected + 120).tolist(), expected.tolist()]

    same_index = partitions.table(ddf, function, bound.schema)
    assert_allclose(ddf.assign(p=same_index).compute().p, function(rows))


@pytest.mark.parametrize("make", [pd.DataFrame, partial(dd.from_pandas, npartitions=4)])
def test_summaries_of_partitions_merge(make):
    rows = ROWS.assign(year=np.arange(60) // 25)
    bound = bind(function, rows, Options(), ["year"])

    def totals(part):
        return pd.Series(bound.predict(part)[:, 0], part.index).groupby(part.year).sum()

    def merge(parts):
        return pd.concat(parts).groupby(level=0).sum()

    merged = partitions.summary(make(rows), totals, merge, bound.schema, also=["year"])
    assert_allclose(merged, function(rows).groupby(rows.year).sum())
