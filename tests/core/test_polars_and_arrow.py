"""polars frames and Arrow tables give what pandas gives."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import shapframe as sf

pl = pytest.importorskip("polars")

FEATURES = ["Income", "Home", "Job", "Records", "opened"]


@pytest.fixture(scope="module")
def loans(real_credit):
    """Numbers, text and categories, each with nulls, and booleans and dates."""
    complete = real_credit[["Income", "Home", "Job"]].notna().all(axis=1)
    rows = pd.concat([real_credit[complete][:300], real_credit[~complete][:40]])
    rows = pd.concat([real_credit[real_credit.Home.isna() | real_credit.Job.isna()], rows])
    return pd.DataFrame(
        {
            "Income": rows.Income,
            "Age": rows.Age,
            "Home": rows.Home,
            "Job": rows.Job.astype("category"),
            "Records": rows.Records == "yes",
            "opened": pd.Timestamp("2020-01-01") - pd.to_timedelta(rows.Seniority * 365, "D"),
            "good": (rows.Status == "good").astype(int),
        }
    ).reset_index(drop=True)


def in_polars(frame):
    columns = {
        name: [None if pd.isna(v) else v for v in values.tolist()] for name, values in frame.items()
    }
    return pl.DataFrame(columns).cast({"Job": pl.Categorical, "opened": pl.Date})


def in_arrow(frame):
    return in_polars(frame).to_arrow()


@pytest.fixture(scope="module", params=[in_polars, in_arrow])
def table(request, loans):
    return request.param(loans)


@pytest.fixture(scope="module")
def model(loans):
    return sf.fit(loans, "good", features=FEATURES, n_trees=10)


def test_a_fit_and_its_predictions_are_those_of_pandas(loans, table, model):
    fitted = sf.fit(table, table["good"], features=FEATURES, n_trees=10)
    assert_series_equal(fitted.proba(table), model.proba(loans))
    assert_array_equal(model.predict(table), model.predict(loans))


def test_the_values_are_those_of_pandas(loans, table, model):
    expected = sf.explain(loans[:20], model, background=loans[:50], weights=loans.Age[:50])
    rows, background = table[:20], table[:50]
    options = {"background": background, "weights": background["Age"]}
    for phi in (
        sf.explain(rows, model, **options),
        sf.Explainer(model, **options)(rows),
        sf.explain(rows, model, method=sf.Method("interventional", **options)),
    ):
        assert_array_equal(phi, expected)
        assert sf.to_frame(phi).index.identical(loans[:20].index)


@pytest.mark.parametrize(
    "verb",
    [
        lambda df, model: sf.evaluate(df, model, df["good"]),
        lambda df, model: sf.permutation_importance(df, model, df["good"]),
        lambda df, model: sf.explain(df[:9], model, scale="loss", target=df[:9]["good"]),
        lambda df, model: sf.importance(sf.explain(df, model), by=df["Records"]),
        lambda df, model: sf.partial_dependence(df[:30], model, "Income"),
        lambda df, model: sf.contrast(df[:3], model, background=df[3:6]),
    ],
)
def test_a_verb_gives_what_it_gives_for_pandas(loans, table, model, verb):
    assert_array_equal(verb(table, model), verb(loans, model))


def test_prepared_denial_reasons_are_those_of_pandas(loans, table, model):
    cutoff = float(model.proba(loans).median())
    given, expected = (
        sf.DenialReasons(model, background=df, cutoff=cutoff)(df[:40]) for df in (table, loans)
    )
    assert len(expected)
    assert given["reason"].tolist() == expected["reason"].tolist()


def test_imported_values_keep_their_names_and_a_plain_index():
    values, base = {"a": [1.0, 2.0], "b": [3.0, 4.0]}, [0.5, 0.25]
    phi = sf.from_values(pl.DataFrame(values), pa.table(values), base=pl.Series(base))
    assert_frame_equal(sf.to_frame(phi), pd.DataFrame(values), check_column_type=False)
    assert_array_equal(phi.base.squeeze(), base)


def test_a_column_without_an_index_is_matched_by_position(loans, model):
    backwards = loans[::-1]
    target = pl.Series(backwards.good.to_numpy())
    assert_array_equal(sf.evaluate(backwards, model, target), sf.evaluate(backwards, model, "good"))
    with pytest.raises(ValueError, match="matched by position"):
        sf.evaluate(loans[:10], model, target)


def test_a_plot_takes_a_polars_series(loans, model):
    phi = sf.explain(loans, model)
    given, expected = (
        phi.xai.plot.importance(by=by) for by in (pl.Series("good", loans.good), loans.good)
    )
    assert [bar.get_width() for bar in given.patches] == [b.get_width() for b in expected.patches]


def test_a_function_gets_the_kind_of_frame_that_it_needs(loans):
    def with_expressions(df):
        assert df.schema["opened"] == pl.Date
        return df.select(
            pl.col("Income").fill_null(0) * pl.col("Home").is_null() + pl.col("opened").dt.year()
        )

    def with_pandas(df):
        return df.Income.fillna(0) * df.Home.isna() + df.opened.dt.year

    table = in_polars(loans)
    expected = sf.explain(loans[:10], with_pandas, background=loans[:30], features=FEATURES)
    for function in (with_expressions, with_pandas):
        phi = table[:10].xai.explain(function, background=table[:30], features=FEATURES)
        assert_allclose(phi, expected, atol=1e-9)


def _pipeline(*first, text=()):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (make_pipeline(*text, encoder), ["Home"]), (SimpleImputer(), ["Income", "Age"])
    )
    return make_pipeline(*first, columns, LogisticRegression(solver="newton-cholesky"))


def _in_hundreds(df):
    return df.with_columns(pl.col("Income") / 100)


@pytest.mark.parametrize(
    "pipeline",
    [
        _pipeline(),
        _pipeline().set_output(transform="polars"),
        _pipeline(FunctionTransformer(_in_hundreds)),
        _pipeline(text=[SimpleImputer(missing_values=None, strategy="constant")]),
    ],
)
def test_a_pipeline_fitted_on_polars_is_explained_as_it_predicts_on_polars(loans, pipeline):
    table = in_polars(loans).select("Home", "Income", "Age")
    pipeline.fit(table, loans.good)
    phi = sf.explain(table[:15], pipeline, background=table[:30])
    assert table[:15]["Home"].has_nulls()
    total = (phi.base + phi.sum("feature")).squeeze()
    assert_allclose(total, pipeline.decision_function(table[:15]), atol=1e-9)


def test_a_pipeline_fitted_on_pandas_keeps_its_missing_labels(loans):
    frame = loans[["Home", "Income", "Age"]]
    pipeline = _pipeline(text=[SimpleImputer(strategy="constant")]).fit(frame, loans.good)
    table = pl.from_pandas(frame)
    phi = sf.explain(table[:15], pipeline, background=table[:30])
    assert_allclose(phi.prediction.squeeze(), pipeline.decision_function(frame[:15]))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "sklearn"])
@pytest.mark.parametrize("kind", ["Enum", "Categorical"])
def test_trees_fitted_on_polars_are_explained_as_they_predict_on_polars(loans, library, kind):
    import lightgbm
    import xgboost
    from sklearn.ensemble import HistGradientBoostingRegressor

    trees = {
        "xgboost": xgboost.XGBRegressor(n_estimators=5, enable_categorical=True),
        "lightgbm": lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
        "sklearn": HistGradientBoostingRegressor(max_iter=5),
    }[library]
    version = tuple(map(int, xgboost.__version__.split(".")[:2]))
    if (library, kind) == ("xgboost", "Categorical") and version >= (3, 5):
        pytest.skip("XGBoost itself refuses to fit a polars Categorical.")
    labels = sorted(loans.Home.dropna().unique(), reverse=True)
    dtype = pl.Enum(labels) if kind == "Enum" else pl.Categorical
    table = in_polars(loans).select("Income", "Age", pl.col("Home").cast(dtype))
    if library == "lightgbm":  # It takes only numbers from polars.
        table = table.with_columns(pl.col("Home").to_physical())
    trees.fit(table, loans.good.to_numpy())
    phi = sf.explain(table[:60], trees, background=table[-30:])
    assert np.any(phi.sel(feature="Home"))
    assert_allclose((phi.base + phi.sum("feature")).squeeze(), trees.predict(table)[:60], atol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 500])
def test_an_explainer_does_not_take_a_learned_null_for_a_new_label(loans, n_rows):
    from sklearn.ensemble import HistGradientBoostingRegressor

    table = in_polars(loans).select("Income", pl.col("Home").cast(pl.Categorical))
    table = table.with_columns(pl.when(pl.col("Income") > 100).then("Home"))
    trees = HistGradientBoostingRegressor(max_iter=5).fit(table, loans.good.to_numpy())
    with pytest.raises(ValueError, match="polars background"):
        sf.Explainer(trees)(table[:n_rows])
    phi = sf.Explainer(trees, background=table[:30])(table[:n_rows])
    assert_allclose(phi.prediction.values[:, 0], trees.predict(table[:n_rows]))


def test_polars_loads_only_when_asked_and_then_has_the_accessor():
    script = (
        "import sys, shapframe; assert not {'polars', 'narwhals', 'fsspec'} & set(sys.modules);"
        "import polars; polars.DataFrame().xai.explain"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
