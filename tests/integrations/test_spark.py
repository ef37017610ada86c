"""Spark gives what pandas gives. Rows carry an `id`, by which the answers are put in order."""

# ruff: noqa: F811 (fixtures are imported)

import datetime as dt
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from spark_session import connect, spark  # noqa: F401

import shapframe as sf

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support"),
]

NUMBERS, FEATURES = ["income", "debt"], ["income", "debt", "home"]


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=[*NUMBERS, "exposure"])
    rows["home"] = rng.choice(["free", "own", "rent"], n_rows)
    rows["region"] = rng.choice(["north", "south", "west"], n_rows)
    luck = rows.income - rows.debt * (rows.home == "rent") + rng.normal(size=n_rows)
    grade = np.select([luck > 0.5, luck > -0.5], ["good", "poor"], "bad")
    return rows.assign(repaid=1 * (luck > 0), grade=grade, id=range(n_rows), n=1 + rows.index % 3)


TRAINING, PAST, ROWS = make_table(600, 0), make_table(50, 1), make_table(90, 2)


@cache
def trees():
    encoder = make_column_transformer(("passthrough", NUMBERS), (OneHotEncoder(), ["home"]))
    booster = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    return make_pipeline(encoder, booster).fit(TRAINING[FEATURES], TRAINING.repaid)


@cache
def linear(target="repaid"):
    encoder = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["home"]))
    return make_pipeline(encoder, LogisticRegression()).fit(TRAINING[FEATURES], TRAINING[target])


def formula(rows):
    return rows.income * rows.debt + (rows.home == "own") * rows.income**2


@pytest.fixture(scope="module")
def frame(spark):
    """Two partitions of unlike sizes, one of a single row, and an empty one."""
    parts = [spark.createDataFrame(part).coalesce(1) for part in (ROWS[:1], ROWS[1:30], ROWS[30:])]
    return parts[0].union(parts[1]).union(parts[1].filter("rand(1) > 1 - id * 0")).union(parts[2])


@contextmanager
def setting(session, name, value):
    before = session.conf.get(name)
    session.conf.set(name, value)
    try:
        yield
    finally:
        session.conf.set(name, before)


def assert_identical(result, expected):
    """Every bit of every coordinate, and the attributes."""
    xr.testing.assert_identical(sf.from_spark(result).sortby("sample"), expected)


def in_order(table, *names):
    return table.toArrow().to_pandas().sort_values(list(names), ignore_index=True)


CASES = {
    "trees": (trees, {}),
    "path dependent": (trees, {"background": None}),
    "linear": (linear, {"weights": "n"}),
    "probability": (trees, {"scale": "probability", "higher_is_worse": True}),
    "sampled": (trees, {"scale": "probability", "algorithm": "permutation", "tol": 0.2}),
    "classes": (lambda: linear("grade"), {"groups": {"money": NUMBERS}}),
    "methods": (trees, {"method": ["interventional", "path_dependent"]}),
    "models": (lambda: {"old": linear(), "new": trees()}, {}),
    "offset": (trees, {"offset": "exposure"}),
    "loss": (trees, {"scale": "loss", "target": "repaid"}),
    "function": (lambda: formula, {"features": FEATURES, "algorithm": "kernel", "tol": 0.2}),
}


@pytest.mark.parametrize("case", CASES)
def test_explain_gives_every_bit_of_pandas(frame, case):
    model, options = CASES[case]
    options = {"background": PAST, "keys": "id"} | options
    assert_identical(sf.explain(frame, model(), **options), sf.explain(ROWS, model(), **options))


@pytest.mark.parametrize(
    ("verb", "options"), [(sf.interactions, {"only": "debt"}), (sf.contrast, {"weights": "n"})]
)
def test_a_further_axis_comes_back(frame, verb, options):
    options = {"background": PAST[:4], "keys": "id"} | options
    phi, expected = sf.from_spark(verb(frame, trees(), **options)), verb(ROWS, trees(), **options)
    assert abs(phi - expected).max() < 1e-14
    xr.testing.assert_identical(phi.copy(data=expected.values), expected)


def test_the_columns_of_a_result(frame):
    exact = sf.explain(frame, trees(), background=PAST, keys=["id", "region"])
    assert exact.schema.simpleString() == (
        "struct<id:bigint,region:string,base:double,prediction:double,"
        "phi:struct<income:double,debt:double,home:double>,"
        "value:struct<income:double,debt:double,home:string>>"
    )
    sampled = sf.explain(frame, trees(), background=PAST, algorithm="permutation")
    assert sampled.columns == ["base", "prediction", "phi", "stderr", "converged", "value"]
    assert sampled.schema["stderr"].dataType == exact.schema["phi"].dataType
    classes = sf.explain(frame, linear("grade"), background=PAST)
    assert classes.select("phi.debt.good", "base.bad").dtypes == [
        ("good", "double"),
        ("bad", "double"),
    ]


def test_explain_reads_no_row_until_asked(frame):
    unreadable = frame.filter("raise_error('a row was read') is null")
    result = sf.explain(unreadable, trees(), background=PAST)
    sf.denial_reasons(unreadable, trees(), 0.5, reference=PAST, keys="id")
    with pytest.raises(Exception, match="a row was read"):
        result.count()


def test_a_shuffle_and_small_batches_change_no_bit(spark, frame):
    explainer = sf.Explainer(trees(), background=PAST)
    with setting(spark, "spark.sql.execution.arrow.maxRecordsPerBatch", "7"):
        result = explainer(frame.repartition(5, "region"), keys="id")
        assert_identical(result, explainer(ROWS, keys="id"))


def test_a_long_partition_is_explained_in_several_batches(spark):
    cells = ["id as `the.id`", "randn(0) as income", "randn(1) as debt", "'own' as home"]
    long = spark.range(50_000, numPartitions=1).selectExpr(*cells)
    explainer = sf.Explainer(trees(), background=PAST)
    result, expected = (explainer(f, keys="the.id") for f in (long, long.toArrow().to_pandas()))
    assert_identical(result, expected)
    tables = (sf.importance(phi, by="debt") for phi in (result, expected))
    assert_frame_equal(*tables, rtol=1e-9)


def test_a_task_that_fails_is_retried_to_the_same_bits(spark, tmp_path):
    def fails_once(rows):
        from pyspark import TaskContext

        task = TaskContext.get()
        if task and task.partitionId() == 1 and task.attemptNumber() == 0:
            (tmp_path / "failed").touch()
            raise OSError("The executor is lost.")
        return formula(rows)

    options = {"background": PAST[FEATURES], "keys": "id", "algorithm": "permutation", "tol": 0.2}
    result = sf.explain(spark.createDataFrame(ROWS), fails_once, **options)
    result.write.parquet(str(tmp_path / "phi"))
    assert (tmp_path / "failed").exists()
    expected = sf.explain(ROWS, fails_once, **options)
    assert_identical(spark.read.parquet(str(tmp_path / "phi")), expected)


def test_a_filtered_file_keeps_its_link_and_draws(spark, frame, tmp_path):
    sf.explain(frame, trees(), background=PAST, keys="id").write.parquet(str(tmp_path / "phi"))
    result = spark.read.parquet(str(tmp_path / "phi")).filter("phi.income > 0")
    whole = sf.explain(ROWS, trees(), background=PAST, keys="id")
    expected = whole.isel(sample=whole.values[:, 0, 0] > 0)
    assert_identical(result.join(frame.select("id", "region"), "id"), expected)
    phi = sf.from_spark(result.drop("id"))
    assert phi.xai.delta_probability().unit.item() == expected.xai.delta_probability().unit.item()
    assert phi.xai.plot.beeswarm().get_xlabel() == expected.xai.plot.beeswarm().get_xlabel()


def test_executors_need_no_model_that_can_be_detached(frame):
    model = make_pipeline(trees()[0], LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1))
    model[-1].fit(trees()[0].transform(TRAINING), TRAINING.repaid)
    model[-1].lock = model.lock = threading.Lock()
    options = {"background": PAST, "keys": "id"}
    assert_identical(sf.explain(frame, model, **options), sf.explain(ROWS, model, **options))
    with pytest.raises(TypeError, match="cannot be pickled for Spark's executors"):
        sf.explain(frame, lambda rows: model.predict_proba(rows)[:, 1], background=PAST[FEATURES])


ODD = (
    "key long, `a.b` int, `c``d` boolean, `e f` string, `E F` double, amount decimal(20, 3), "
    "day date, seen timestamp, small float"
)


def odd_frame(session):
    rng, lines = np.random.default_rng(0), []
    for i in range(60):
        seen = dt.datetime(2024, 3, 9, tzinfo=dt.UTC) + dt.timedelta(hours=i, microseconds=i)
        cells = [int(rng.integers(9)), bool(i % 3), "xyz"[i % 3], rng.normal() if i % 7 else np.nan]
        cells += [Decimal(int(rng.integers(10**18))) / 1000, seen.date(), seen, i / 7]
        cells = [None if i > 30 and rng.random() < 0.2 else cell for cell in cells]
        lines.append([None if i == 40 else 2**62 + i, *cells])
    return session.createDataFrame(lines, ODD), [line[0] for line in lines]


@pytest.mark.parametrize("dtypes", ["as converted", "chosen"])
def test_nulls_decimals_times_and_odd_names(spark, dtypes):
    odd, keys = odd_frame(spark)
    with setting(spark, "spark.sql.session.timeZone", "America/New_York"):
        rows = odd.toArrow().to_pandas().drop(columns="key")
        rows["seen"] = rows.seen.dt.tz_convert("America/New_York").dt.tz_localize(None)
        if dtypes == "chosen":
            order = pd.CategoricalDtype(["z", "y", "x"], ordered=True)
            rows = rows.astype({"a.b": "Int64", "c`d": "boolean", "e f": order, "amount": float})
            rows["seen"] = odd.toArrow()["seen"].to_pandas().dt.tz_convert("Asia/Tokyo")
        target = np.random.default_rng(1).normal(size=len(rows))
        model = sf.fit(rows.assign(y=target), "y", n_trees=30, min_leaf=2)
        result = sf.explain(odd, model, background=rows, keys="key")
        phi, expected = sf.from_spark(result), sf.explain(rows, model, background=rows)
        predicted = sf.predict(odd, model, keys="key").toArrow()
    assert (expected.values != 0).any(axis=(0, 2)).all()
    xr.testing.assert_identical(phi.drop_vars("sample"), expected.drop_vars("sample"))
    assert [None if pd.isna(key) else key for key in phi.get_index("sample")] == keys
    assert predicted["key"].to_pylist() == keys
    assert predicted["prediction"].to_pylist() == sf.predict(rows, model).tolist()


@pytest.mark.parametrize("marker", [None, np.nan], ids=str)
def test_a_null_label_is_the_missing_value_that_an_encoder_learned(spark, marker):
    homes = [marker if i % 4 == 3 else home for i, home in enumerate(ROWS.home)]
    rows = ROWS.assign(home=pd.Series(homes, dtype=object))
    model = clone(linear()).fit(rows[FEATURES], rows.repaid)
    frame = spark.createDataFrame(pa.Table.from_pandas(rows)).coalesce(1)
    assert_allclose(
        in_order(sf.predict(frame, model, keys="id"), "id").prediction, sf.predict(rows, model)
    )
    for given, past in ((rows[:3], rows[:3]), (frame, rows)):
        phi = sf.from_spark(sf.explain(frame, model, background=given))
        assert_allclose(phi, sf.explain(rows, model, background=past))


def test_a_frame_without_rows(frame):
    result = sf.explain(frame.limit(0), trees(), background=PAST, keys="id")
    assert sf.from_spark(result).shape == (0, 3, 1)
    with pytest.raises(ValueError, match="no rows|empty"):
        sf.gaps(frame.limit(0), trees(), "region", PAST)


def test_predictions_of_several_classes(frame):
    expected = sf.predict(ROWS, linear("grade"), keys="id").reset_index()
    table = in_order(sf.predict(frame, linear("grade"), keys="id"), "id")
    assert_frame_equal(table, expected, check_column_type=False, rtol=1e-12)


def test_reasons_have_the_keys_in_place_of_the_index(frame):
    reasons = sf.DenialReasons(trees(), 0.5, reference=PAST, resamples=20)
    expected = reasons(ROWS, keys=["id", "region"]).drop(columns=["sample", "row"])
    table = in_order(reasons(frame, keys=["id", "region"]), "id", "rank")
    texts = {name: expected[name].map(str, "ignore") for name in ("value", "good_class")}
    assert_frame_equal(table, expected.assign(**texts), check_dtype=False, check_exact=True)
    assert table.id.nunique() > 20


def test_recourse(frame):
    options = {"cutoff": 0.5, "change": ["income"], "background": PAST, "keys": "id"}
    table = in_order(sf.recourse(frame, trees(), **options), "id")
    names = ["id", *table.select_dtypes(float)]
    assert_frame_equal(table[names], sf.recourse(ROWS, trees(), **options)[names])


def test_gaps_and_drift_reduce_on_the_cluster(frame):
    options = {"by": "region", "weights": "n"}
    xr.testing.assert_allclose(*(sf.gaps(f, trees(), **options) for f in (frame, ROWS)), rtol=1e-9)
    assert_frame_equal(*(sf.drift(f, trees(), PAST, **options) for f in (frame, ROWS)), rtol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"by": "region", "weights": "n"}, {"by": "income", "output": "good"}], ids=str
)
def test_importance_reduces_on_the_cluster(frame, options):
    results = (
        sf.explain(rows, linear("grade"), background=PAST, keys=["region", "n"])
        for rows in (frame, ROWS)
    )
    assert_frame_equal(*(sf.importance(result, **options) for result in results), rtol=1e-9)


def test_curves_reduce_on_the_cluster(frame):
    curves = (sf.partial_dependence(f, trees(), "debt", kind="accumulated") for f in (frame, ROWS))
    xr.testing.assert_allclose(*curves)
    tables = (sf.monotonicity(f, trees(), {"debt": -1}, keys="id") for f in (frame, ROWS))
    assert_frame_equal(*tables)


def test_disparity_and_evaluate(frame):
    options = {"cutoff": 0.5, "target": "repaid"}
    expected = sf.disparity(ROWS, trees(), (ROWS.debt > 0).rename("group"), **options)
    assert_frame_equal(sf.disparity(frame, trees(), frame.debt > 0, **options), expected)
    assert_series_equal(*(sf.evaluate(rows, trees(), "repaid") for rows in (frame, ROWS)))


def test_a_summarys_warnings_and_refusals_reach_the_caller(frame):
    model = sf.fit(TRAINING, "repaid", features=FEATURES, n_trees=3)
    renamed = frame.replace("own", "owned", "home").coalesce(1)
    with pytest.warns(sf.ShapframeWarning, match="owned"):
        sf.evaluate(renamed, model, "repaid")
    with pytest.raises(ValueError, match="'debt' must be numeric"):
        sf.evaluate(frame.withColumn("debt", frame.region), model, "repaid")


def test_refusals_name_their_cause(frame):
    options = {"background": PAST}
    with pytest.raises(KeyError, match="lacks the column 'debt'"):
        sf.explain(frame.withColumnRenamed("debt", "Debt"), trees(), **options)
    with pytest.raises(KeyError, match="lacks the column 'who'"):
        sf.explain(frame, trees(), keys="who", **options)
    with pytest.raises(ValueError, match="keys names 'Base'"):
        sf.explain(frame.withColumnRenamed("id", "Base"), trees(), keys="Base", **options)
    with pytest.raises(ValueError, match="keys="):
        sf.denial_reasons(frame, trees(), 0.5, reference=PAST)
    with pytest.raises(ValueError, match="not a result of `explain`"):
        sf.from_spark(frame)


def test_a_background_in_spark_is_gathered(frame):
    result = sf.explain(frame, trees(), background=frame, keys="id")
    assert_identical(result, sf.explain(ROWS, trees(), background=ROWS, keys="id"))


def test_a_long_result_or_background_is_refused_before_it_is_computed(spark):
    cells = ["rand(0) as income", "rand(1) as debt", "'own' as home"]
    endless = spark.range(10**12, numPartitions=1000).selectExpr(*cells)
    with pytest.raises(ValueError, match="more than 100,000 rows"):
        sf.from_spark(sf.explain(endless, trees(), background=PAST))
    with pytest.raises(ValueError, match="background has more than 100,000 rows"):
        sf.explain(endless, trees(), background=endless)


def test_spark_connect(connect, tmp_path):
    remote = connect.createDataFrame(ROWS).repartition(2)
    assert "connect" in type(remote).__module__
    options = {"background": PAST, "keys": "id"}
    sf.explain(remote, trees(), **options).write.parquet(str(tmp_path / "phi"))
    result = connect.read.parquet(str(tmp_path / "phi"))
    expected = sf.explain(ROWS, trees(), **options)
    assert_identical(result, expected)
    assert_series_equal(sf.importance(result), sf.importance(expected))
    options = {"cutoff": 0.5, "reference": PAST, "resamples": 0, "keys": "id"}
    table = in_order(sf.denial_reasons(remote, trees(), **options), "id", "rank")
    assert table.reason.tolist() == sf.denial_reasons(ROWS, trees(), **options).reason.tolist()
    assert_frame_equal(*(sf.disparity(rows, trees(), "region", 0.5) for rows in (remote, ROWS)))


def test_importing_shapframe_loads_no_spark():
    check = "import sys, shapframe; assert not {'pyspark', 'py4j'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_example_of_the_docs(spark, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text("utf-8")
    (code,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(code.replace('"phi"', repr(str(tmp_path / "phi"))), namespace := {})
    assert namespace["result"].count() == 500
