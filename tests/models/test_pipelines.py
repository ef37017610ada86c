import pickle

import numpy as np
import pandas as pd
import pytest
from libraries import assert_explained, table, three_classes
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import shapframe as sf
from shapframe.models import describe

pytestmark = pytest.mark.filterwarnings("error:.*feature names")

NUMBERS = list("abcd")


def forest():
    return RandomForestRegressor(n_estimators=4, max_depth=6, max_features=0.6, random_state=0)


def one_hot(**options):
    return pre.OneHotEncoder(handle_unknown="ignore", **options)


def by_kind(labels, numbers="passthrough", **options):
    return ColumnTransformer([("town", labels, ["town"]), ("rest", numbers, NUMBERS)], **options)


def usual(**options):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    return by_kind(one_hot(sparse_output="sparse_threshold" in options), numbers, **options)


def fitted(*steps, **options):
    X, y = table(**options)
    return clone(make_pipeline(*steps)).fit(X, y), X


class Swap(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.asarray(X)[:, ::-1]


class Blend(pre.StandardScaler):
    def transform(self, X):
        return np.cumsum(super().transform(X), axis=1)


def powers(X):
    return np.column_stack([X, np.square(X)])


TRACEABLE = {
    "impute, scale, one-hot": usual(),
    "sparse": usual(sparse_threshold=1),
    "pandas": usual().set_output(transform="pandas"),
    "weights": usual(transformer_weights={"town": 3}),
    "nested": make_pipeline(
        "passthrough", make_pipeline(usual(), pre.MinMaxScaler()), SelectKBest(f_regression, k=9)
    ),
    "union": make_pipeline(
        by_kind(pre.OrdinalEncoder()),
        FeatureUnion(
            [
                ("no", "drop"),
                ("gaps", MissingIndicator()),
                ("all", SimpleImputer(strategy="median")),
            ]
        ),
        FeatureUnion([("same", "passthrough"), ("bent", pre.FunctionTransformer(np.tanh))]),
    ),
    "dropped and infrequent levels": make_column_transformer(
        (pre.OneHotEncoder(drop="first", max_categories=5), ["town"]),
        remainder=make_pipeline(
            SimpleImputer(),
            pre.Binarizer(),
            pre.OneHotEncoder(drop="if_binary"),
        ),
    ),
    "target encoding": by_kind(pre.TargetEncoder(), SimpleImputer()),
    "bins and splines": by_kind(
        pre.OrdinalEncoder(),
        make_pipeline(
            SimpleImputer(),
            make_union(
                pre.KBinsDiscretizer([2, 3, 4, 5], strategy="uniform"),
                pre.KBinsDiscretizer(encode="ordinal", strategy="uniform"),
                pre.SplineTransformer(include_bias=False),
            ),
        ),
    ),
    "scalers": make_pipeline(
        usual(),
        pre.RobustScaler(),
        pre.MaxAbsScaler(),
        pre.PowerTransformer(),
        pre.QuantileTransformer(n_quantiles=20),
    ),
    "anything on one column": make_column_transformer(
        (make_pipeline(one_hot(sparse_output=False), PCA(3)), ["town"]),
        (TfidfVectorizer(analyzer="char"), "town"),
        (pre.FunctionTransformer(powers), [1]),
        (SimpleImputer(), make_column_selector(dtype_include="number")),
    ),
}


@pytest.mark.parametrize("name", TRACEABLE)
@pytest.mark.parametrize(("final", "algorithm"), [(forest(), "tree"), (Ridge(), "linear")])
def test_values_in_the_original_columns_equal_brute_force(name, final, algorithm):
    model, X = fitted(TRACEABLE[name], final, town=True, gaps=True)
    phi = assert_explained(model, X[:70], model.predict, 1e-9, algorithm)
    assert list(phi.feature) == list(X)


def test_multiclass_target_encoding_and_the_link():
    X, y = table(town=True)
    X["d"] = X.d.round()
    encode = make_column_transformer((pre.TargetEncoder(), ["town", "d"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(X, three_classes(y))
    assert describe(model).link.name == "softmax"
    assert_explained(model, X, model.decision_function, 1e-9, "linear")
    assert_explained(model, X[:40], model.predict_proba, 1e-9, "exact", scale="probability")


@pytest.mark.parametrize(
    ("final", "algorithm"),
    [
        (PoissonRegressor(), "linear"),
        (HistGradientBoostingRegressor("poisson", max_iter=5), "tree"),
    ],
)
def test_a_log_link_is_explained_before_the_link(final, algorithm):
    X, y = table(town=True, gaps=True)
    model = make_pipeline(usual(), clone(final)).fit(X, np.exp(y / 3))
    assert_explained(model, X, lambda frame: np.log(model.predict(frame)), 1e-9, algorithm)
    assert_array_equal(sf.predict(X, model), model.predict(X))


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("keep", [False, True])
def test_an_imputer_may_drop_an_empty_column(keep):
    X, y = table(gaps=True)
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=keep)
    model = make_pipeline(imputer, Ridge()).fit(X.assign(b=np.nan), y)
    assert_explained(model, X, model.predict, 1e-9, "linear")


@pytest.mark.parametrize(("final", "algorithm"), [(forest(), "tree"), (Ridge(), "linear")])
def test_thousands_of_derived_columns_make_a_narrow_replica(final, algorithm):
    X, y = table(n=3000)
    X["b"] = [f"shop {k % 2000}" for k in X.index]
    encode = make_column_transformer((one_hot(), ["b"]), remainder="passthrough")
    model = make_pipeline(encode, clone(final)).fit(X, np.column_stack([y, X.d]))
    assert len(describe(model).replica.sources) < 200
    assert_explained(model, X, model.predict, 1e-9, algorithm)


@pytest.mark.parametrize("final", [forest(), Ridge(), SVR()])
def test_dropped_columns_get_exactly_zero(final):
    keep = make_column_transformer((pre.StandardScaler(), ["c", "a"]), ("drop", ["b"]))
    model, X = fitted(keep, final, town=True)
    phi = sf.explain(X[:10], model, background=X[10:20])
    assert (phi.sel(feature=["b", "town", "d"]) == 0).all()
    assert (phi.sel(feature=["a", "c"]) != 0).all()


def test_path_dependent_values_do_not_notice_scaling():
    model, X = fitted(pre.StandardScaler(), forest())
    scaled = pd.DataFrame(model[0].transform(X))
    assert_allclose(sf.explain(X, model), sf.explain(scaled, model[-1]), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "step",
    [
        PCA(),
        pre.PolynomialFeatures(),
        pre.Normalizer(),
        pre.FunctionTransformer(powers),
        KNNImputer(),
        Swap(),
        Blend(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_that_may_mix_columns_is_tried(step):
    reads_one = isinstance(step, pre.FunctionTransformer | Swap | KNNImputer)  # No gap is filled.
    model, X = fitted(step, forest(), n=40)
    assert_explained(model, X, model.predict, 1e-9, "tree" if reads_one else "exact")
    model, X = fitted(by_kind(one_hot(), step), Ridge(), town=True, n=40)
    is_additive = reads_one or isinstance(step, PCA | Blend)
    assert_explained(model, X, model.predict, 1e-9, "linear" if is_additive else "exact")


def xgboost_case():
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1)
    return model, {"output_margin": True}, 1e-4


def lightgbm_case():
    kind = pytest.importorskip("lightgbm").LGBMClassifier
    return (
        kind(n_estimators=8, min_child_samples=5, n_jobs=1, verbose=-1),
        {"raw_score": True},
        1e-9,
    )


def catboost_case():
    kind = pytest.importorskip("catboost").CatBoostClassifier
    model = kind(iterations=8, depth=4, thread_count=1, verbose=False, allow_writing_files=False)
    return model, {"prediction_type": "RawFormulaVal"}, 1e-9


@pytest.mark.parametrize("case", [xgboost_case, lightgbm_case, catboost_case])
@pytest.mark.parametrize("name", ["impute, scale, one-hot", "sparse", "pandas"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names.*LGBM")
def test_the_final_step_may_come_from_another_library(case, name):
    (final, options, atol), (X, y) = case(), table(town=True, gaps=True)
    model = make_pipeline(clone(TRACEABLE[name]), final).fit(X, y > 0)
    assert issparse(model[0].transform(X)) == (name == "sparse")
    assert_explained(
        model, X, lambda rows: final.predict(model[0].transform(rows), **options), atol
    )
    native = final.predict_proba(model[0].transform(X))[:, 1]
    assert_allclose(sf.predict(X, model), native, rtol=0, atol=1e-12)


def test_a_librarys_own_path_dependent_values_return_to_the_original_columns():
    catboost = pytest.importorskip("catboost")
    X, y = table(town=True)
    X["line"] = [f"line {k % 3}" for k in X.index]
    y = y + 8 * ((X.town.cat.codes + X.index % 3) % 2)
    kept, labels = ["line", "town", "a"], ["line", "town"]
    encode = ColumnTransformer([("keep", "passthrough", kept)], verbose_feature_names_out=False)
    final = catboost.CatBoostRegressor(
        iterations=30,
        max_ctr_complexity=3,
        cat_features=labels,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    model = make_pipeline(encode.set_output(transform="pandas"), final).fit(X, y)
    with pytest.warns(sf.ShapframeWarning, match="combined categories"):
        phi = sf.explain(X, model)
    native = final.get_feature_importance(catboost.Pool(X[kept], cat_features=labels), "ShapValues")
    assert_allclose(phi.sel(feature=kept)[:, :, 0], native[:, :-1], rtol=0, atol=1e-9)
    assert (phi.drop_sel(feature=kept) == 0).all()


def test_categories_pass_through_to_the_final_step():
    encode = by_kind("passthrough", pre.StandardScaler()).set_output(transform="pandas")
    final = HistGradientBoostingRegressor(max_iter=5, categorical_features="from_dtype")
    model, X = fitted(encode, final, town=True, gaps=True)
    assert describe(model).replica.expression.category_sets
    assert_explained(model, X, model.predict, 1e-9)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model, grid: GridSearchCV(model, grid, cv=2),
        lambda model, grid: RandomizedSearchCV(model, grid, n_iter=2, cv=2, random_state=0),
        lambda model, grid: HalvingGridSearchCV(model, grid, cv=2, random_state=0),
    ],
)
def test_searches_and_frozen_estimators_unwrap(wrap):
    X, y = table(town=True, gaps=True)
    tree = DecisionTreeRegressor(random_state=0)
    outside = wrap(Pipeline([("encode", usual()), ("tree", tree)]), {"tree__max_depth": [2, 4]})
    with pytest.raises(ValueError, match="SearchCV is not fitted"):
        describe(outside)
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    inside = make_pipeline(frozen(usual().fit(X)), wrap(tree, {"max_depth": [2, 4]}))
    for model in (frozen(outside.fit(X, y)), inside.fit(X, y)):
        assert_explained(model, X[:70], model.predict, 1e-9)


def test_an_unfitted_pipeline_is_refused():
    with pytest.raises(ValueError, match="is not fitted"):
        describe(make_pipeline(usual(), forest()))


@pytest.mark.parametrize("town", [False, True])
def test_a_pipeline_without_names_matches_by_position(town):
    X, y = table(town=town)
    encode = make_column_transformer((one_hot(), [2] * town), remainder=pre.StandardScaler())
    model = make_pipeline(encode, forest()).fit(X.to_numpy(), y)
    assert describe(model).columns == X.shape[1]
    assert_explained(model, X, lambda frame: model.predict(frame.to_numpy()), 1e-9)


@pytest.mark.parametrize("final", [forest(), SVR()])
@pytest.mark.parametrize(
    "dtypes",
    [
        {"a": "Int64", "b": "boolean", "c": "Float64", "d": "Int8", "town": "string"},
        {"a": "int64[pyarrow]", "b": "bool[pyarrow]", "c": "double[pyarrow]", "town": "category"},
        {"a": "category", "d": "int32[pyarrow]", "town": "string[pyarrow]"},
    ],
)
def test_dtypes_and_row_labels_change_nothing(final, dtypes):
    X, y = table(town=True, gaps=True, n=60)
    towns = X.town.astype(object).mask(X.index % 5 == 0)
    X = X.assign(a=X.a.round(), b=(1.0 * (X.b > 0)).mask(X.d > 1), d=X.d.round(), town=towns)
    encode = make_column_transformer(
        (one_hot(), ["town", "a", "b", "d"]),
        (SimpleImputer(strategy="constant", fill_value=0.5), ["c", "d"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()), ["town"]),
    )
    model = make_pipeline(encode, clone(final)).fit(X, y)
    odd = X.astype({"b": "boolean"}).astype(dtypes).set_axis([0] * len(X))
    expected = sf.explain(X[:12], model, background=X[20:26])
    assert_allclose(sf.explain(odd[:12], model, background=odd[20:26]), expected, atol=1e-12)


def test_steps_that_work_in_place_leave_the_frame_alone():
    X, y = table()
    model = make_pipeline(pre.StandardScaler(copy=False), forest()).fit(X.to_numpy(copy=True), y)
    assert_explained(model, X, lambda frame: model.predict(frame.to_numpy(copy=True)), 1e-9)
    pd.testing.assert_frame_equal(X, table()[0])


def in_pandas(step):
    return step.set_output(transform="pandas")


def from_category_encoders(name):
    return getattr(pytest.importorskip("category_encoders", exc_type=ImportError), name)(
        cols=["town"]
    )


ENCODED = {
    "one-hot": lambda: make_pipeline(by_kind(one_hot()), Ridge()),
    "before a step that mixes": lambda: make_pipeline(by_kind(pre.TargetEncoder()), PCA(), SVR()),
    "in a union": lambda: make_pipeline(make_union(by_kind(one_hot()), by_kind("drop")), Ridge()),
    "after an imputer": lambda: make_pipeline(
        in_pandas(by_kind(SimpleImputer(strategy="most_frequent"), pre.StandardScaler())),
        make_column_transformer((one_hot(), [0]), remainder="passthrough"),
        Ridge(),
    ),
    "by the last step": lambda: make_pipeline(
        in_pandas(by_kind("passthrough")),
        HistGradientBoostingRegressor(max_iter=2, categorical_features=[0]),
    ),
    "in a vote": lambda: VotingRegressor([("only", make_pipeline(by_kind(one_hot()), SVR()))]),
    "target means": lambda: make_pipeline(from_category_encoders("TargetEncoder"), Ridge()),
    "leave one out": lambda: make_pipeline(from_category_encoders("LeaveOneOutEncoder"), Ridge()),
    "binary": lambda: make_pipeline(from_category_encoders("BinaryEncoder"), Ridge()),
}


@pytest.mark.parametrize("name", ENCODED)
def test_the_labels_that_an_encoder_knows_are_told(name):
    X, y = table(town=True)
    X = X.astype({"town": object})
    model = ENCODED[name]().fit(X, y)
    assert_allclose(sf.predict(X, model), model.predict(X))
    with pytest.warns(sf.ShapframeWarning, match="truro"):
        sf.predict(X[:3].assign(town="truro"), model)


def test_a_description_can_be_pickled():
    model, X = fitted(usual(sparse_threshold=1), forest(), town=True, gaps=True)
    described = pickle.loads(pickle.dumps(describe(model)))
    assert_array_equal(described.calls.raw(X), model.predict(X))
    ours = described.replica.expression.predict(described.replica.encode(X))
    assert_allclose(ours[:, 0], model.predict(X), rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("error::shapframe.ShapframeWarning")
def test_the_label_that_an_imputer_fills_is_known_to_the_model():
    rows = pd.DataFrame({"town": ["Ayr", "Ayr", "Ely", "?"] * 30})
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    model = make_pipeline(imputer, pre.OneHotEncoder(), Ridge()).fit(rows, np.arange(120) % 4)
    assert describe(model).signature.levels == {0: ["Ayr", "Ely", "?"]}
    gaps = rows.assign(town="?")
    assert_allclose(sf.predict(gaps, model), model.predict(gaps))
