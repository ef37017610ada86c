"""The model gets the frame that its user would give it, and the result has its own prediction."""

import warnings
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import event, given, settings
from hypothesis import strategies as st
from libraries import table, three_classes
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import shapframe as sf
from shapframe.testing import assert_efficiency

X, y = table(n=120)
good = (y > np.median(y)).astype(int)
CAT = {"iterations": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
MODELS = {
    "xgboost": lambda: XGBClassifier(n_estimators=3, max_depth=3),
    "lightgbm": lambda: LGBMClassifier(n_estimators=3, min_child_samples=5, verbose=-1),
    "catboost": lambda: CatBoostClassifier(**CAT),
    "forest": lambda: RandomForestClassifier(3, random_state=0),
    "logistic": LogisticRegression,
}
WRAPPERS = {
    "bare": lambda model: model,
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "voting": lambda model: VotingClassifier([("only", model)], voting="soft"),
    "bagging": lambda model: BaggingClassifier(model, 2, max_features=3, random_state=0),
    "one against the rest": OneVsRestClassifier,
    "search": lambda model: GridSearchCV(model, {}, cv=2),
}
NAMES = {
    "plain": list("abcd"),
    "spaces": ["net income", "b", "debt ratio", "d"],
    "numbers": [30, 10, 20, 0],
    "positions": [0, 1, 2, 3],
    "accents": ["größe", "âge", "收入", "d"],
    "array": list("abcd"),
}
DTYPES = ["float64", "float32", "int64", "int16", "Int64", "Float64", "double[pyarrow]", "object"]
WHOLE = (X * 10).round()


@cache
def fitted(kind, wrapper, names):
    frame = WHOLE.set_axis(NAMES[names], axis=1)
    training = frame.to_numpy() if names == "array" else frame
    return WRAPPERS[wrapper](MODELS[kind]()).fit(training, good), frame, training


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", MODELS)
@settings(max_examples=settings().max_examples * 3 // 4)
@given(
    wrapper=st.sampled_from(list(WRAPPERS)),
    names=st.sampled_from(list(NAMES)),
    orders=st.tuples(*[st.just([0, 1, 2, 3]) | st.permutations(range(4))] * 2),
    dtypes=st.tuples(*[st.lists(st.sampled_from(DTYPES), min_size=4, max_size=4)] * 2),
    index=st.sampled_from([[0, 1, 2], [7, 7, 2], ["c", "a", "b"]]),
    algorithm=st.sampled_from(["auto", "exact", "permutation"]),
)
def test_a_result_has_the_models_own_prediction_or_is_a_clear_error(
    kind, wrapper, names, orders, dtypes, index, algorithm
):
    model, frame, training = fitted(kind, wrapper, names)
    rows, background = (
        part.astype(dict(zip(frame.columns, types, strict=True))).iloc[:, list(order)]
        for part, types, order in zip((frame[:3], frame[3:9]), dtypes, orders, strict=True)
    )
    unnamed = names in ("array", "numbers", "positions")  # scikit-learn keeps only text as names.
    options = {"background": background, "scale": "probability", "algorithm": algorithm}
    options |= {"features": list(frame.columns)} if unnamed else {}
    try:
        phi = rows.set_axis(index).xai.explain(model, tol=0, budget=400, **options)
    except ValueError as error:
        # Only the library itself may refuse, and only a dtype.
        event("refused")
        assert "object" in str(error)  # noqa: PT017
    except TypeError:  # scikit-learn 1.4 fails on objects beside nullable numbers.
        event("refused")
        with pytest.raises(TypeError, match="expit"):
            [model.predict_proba(part[frame.columns]) for part in (background, rows)]
    else:
        assert_efficiency(phi, model.predict_proba(training[:3])[:, 1], atol=1e-5)
        assert_allclose(phi.base, model.predict_proba(training[3:9])[:, 1].mean(), atol=1e-5)


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "catboost"])
@pytest.mark.parametrize("names", ["spaces", "numbers", "positions"])
def test_a_wrapped_booster_matches_names_in_any_order(kind, names):
    model, frame, _ = fitted(kind, "calibrated", names)
    backwards = frame.iloc[:, ::-1]
    phi = backwards[:3].xai.explain(model, background=backwards[:5])
    assert_efficiency(phi, model.predict_proba(frame[:3])[:, 1], atol=1e-6)


def test_a_wrapped_catboost_keeps_its_categories():
    frame, price = table(town=True)
    inner = CatBoostRegressor(**CAT, cat_features=("town",))
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    model.fit(frame, np.exp(price / 5))
    assert_efficiency(frame[:3].xai.explain(model, background=frame[:5]), model.predict(frame[:3]))


@pytest.mark.parametrize("as_function", [False, True])
def test_two_orders_for_a_model_without_names_are_named(as_function):
    forest = RandomForestRegressor(3, random_state=0).fit(X.to_numpy(), y)
    model = (lambda frame: forest.predict(frame.to_numpy())) if as_function else forest
    backwards = X.iloc[:9, ::-1]
    with pytest.warns(sf.ShapframeWarning, match="by position.*features="):
        X[:3].xai.explain(model, background=backwards)
    phi = X[:3].xai.explain(model, background=backwards, features=list(X))
    assert_efficiency(phi, forest.predict(X[:3].to_numpy()))


def test_a_function_that_goes_by_name_takes_any_order():
    phi = X[:3].xai.explain(lambda d: d.a - d.b, background=X.iloc[:9, ::-1])
    assert_efficiency(phi, (X.a - X.b)[:3])


@pytest.mark.parametrize("algorithm", ["auto", "exact"])
def test_nullable_integers_reach_a_pipeline_unchanged(algorithm):
    frame = pd.DataFrame({"k": pd.array([1, 2, None] * 9, "Int64")})
    steps = FunctionTransformer(lambda d: d.astype(str)), OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(*steps, Ridge(1e-9)).fit(frame, [0, 1, 5] * 9)
    phi = frame[:3].xai.explain(model, background=frame, algorithm=algorithm)
    assert_efficiency(phi, [0, 1, 5], atol=1e-6)


@pytest.mark.parametrize(
    ("row", "reference", "seen"),
    [("int64", "float64", "int64"), ("float32", "float64", "float32"), ("bool", "int8", "bool")],
)
def test_hybrids_keep_the_rows_dtype_where_that_loses_nothing(row, reference, seen):
    dtypes = []

    def model(frame):
        dtypes.append(frame.k.dtype)
        return frame.k * frame.w

    frame = pd.DataFrame({"k": [0, 1], "w": [2.0, 3.0]})
    frame.astype({"k": row}).xai.explain(model, background=frame.astype({"k": reference}))
    assert dtypes[-1] == seen


def test_a_function_that_minds_a_dtype_which_cannot_be_kept_is_refused():
    rows, background = pd.DataFrame({"k": [7, 8]}), pd.DataFrame({"k": [8, np.nan]})
    with pytest.raises(sf.ModelMismatchError, match="dtypes of 'k'"):
        rows.xai.explain(lambda d: d.k.astype(str).eq("7"), background=background)


@pytest.mark.parametrize("algorithm", ["auto", "exact"])
@pytest.mark.parametrize("lacking", ["rows", "both", "lazy rows"])
def test_a_column_that_the_pipeline_drops_may_be_absent(lacking, algorithm):
    train = X.assign(target=y)[["target", *X]]
    model = make_pipeline(make_column_transformer((StandardScaler(), ["a", "c"])), Ridge())
    model.fit(train, y)
    rows = dd.from_pandas(X[:4], 2) if lacking == "lazy rows" else X[:4]
    background = X if lacking == "both" else train
    phi = rows.xai.explain(model, background=background[:9], algorithm=algorithm).compute()
    assert list(phi.feature) == list(background)
    assert_efficiency(phi, model.predict(X[:4]))
    assert not phi.drop_sel(feature=["a", "c"]).any()


def test_a_text_pipeline_takes_one_series():
    frame = pd.DataFrame({"note": np.where(good, "quick and kind", "slow and broken")})
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(frame.note, good)
    phi = frame[:5].xai.explain(model, background=frame)
    assert_efficiency(phi, model.decision_function(frame.note[:5]))


def test_dask_text_is_given_back_its_objects():
    frame = pd.DataFrame({"home": pd.Series(["own", None, "rent"] * 4, dtype=object)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(1e-9))
    model.fit(frame, [0, 5, 1] * 4)
    phi = dd.from_pandas(frame, 2).xai.explain(model, background=frame).compute()
    assert_efficiency(phi, model.predict(frame))


def test_objects_that_dask_turned_into_text_are_refused():
    frame = pd.DataFrame({"flag": pd.Series([True, None, False], dtype=object)})
    with pytest.raises(ValueError, match="'flag'.*convert-string"):
        dd.from_pandas(frame, 2).xai.explain(lambda d: d.flag.eq(True), background=frame)


FEES = pd.DataFrame({"band": range(5), "fee": -10.0 * np.arange(5)})
NOISE = np.random.default_rng(0)
IMPURE = {
    "order of the rows": lambda d: FEES.merge(d).eval("a + fee").to_numpy(),
    "random": lambda d: d.a.to_numpy() + NOISE.normal(0, 0.01, len(d)),
    "other rows in its batch": lambda d: d.a.to_numpy() - d.a.mean(),
    "index": lambda d: d.a.to_numpy() + (d.index > 100),
}


@pytest.mark.parametrize("cause", IMPURE)
@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize(
    "options",
    [{"algorithm": "exact"}, {"algorithm": "kernel"}, {"method": "conditional", "tol": 0.5}],
)
def test_a_function_of_more_than_the_row_is_refused(cause, n_rows, options):
    frame = X[["a"]].assign(band=X.index[::-1] % 5)
    with pytest.raises(sf.ModelMismatchError, match=cause):
        frame[-n_rows:].xai.explain(IMPURE[cause], background=frame[:20], **options)


@pytest.mark.parametrize("cause", ["other rows in its batch", "index"])
def test_a_traced_step_that_reads_more_than_the_row_is_refused(cause):
    step = FunctionTransformer(lambda d: IMPURE[cause](d)[:, None])
    model = make_pipeline(make_column_transformer((step, ["a"]), remainder="passthrough"), Ridge())
    with pytest.raises(sf.ModelMismatchError, match=cause):
        X.xai.explain(model.fit(X, y), background=X)


def test_a_subclass_in_a_pipeline_is_explained_by_its_own_prediction():
    class Sharpened(XGBClassifier):
        def predict_proba(self, X, **options):
            squares = super().predict_proba(X, **options) ** 2
            return squares / squares.sum(axis=1, keepdims=True)

    model = make_pipeline(StandardScaler(), Sharpened(n_estimators=3)).fit(X, three_classes(y))
    phi = X[:2].xai.explain(model, background=X[-3:], scale="probability")
    assert_efficiency(phi, model.predict_proba(X[:2]), atol=1e-6)


class Scorer:
    """A model of the user's own, which says nothing of its link."""

    def __init__(self, classes, link):
        self.classes_, self.link = np.arange(classes), link

    def decision_function(self, frame):
        return frame.a.to_numpy() if len(self.classes_) == 2 else frame.to_numpy()

    def predict_proba(self, frame):
        return self.link(self.decision_function(frame))


@pytest.mark.parametrize(
    ("model", "link"),
    [
        (Scorer(2, lambda s: 1 / (1 + np.exp(-s))), "logistic"),
        (Scorer(4, lambda s: np.exp(s) / np.exp(s).sum(axis=1, keepdims=True)), "softmax"),
        (Scorer(2, lambda s: 0.5 + np.arctan(s) / np.pi), "unknown"),
        (AdaBoostClassifier(n_estimators=5).fit(X, good), "logistic"),
    ],
)
def test_the_link_is_the_one_that_the_outputs_show(model, link):
    phi = X[:3].xai.explain(model, background=X[:9])
    assert phi.link.item() == link
    if link == "logistic":
        assert phi.unit.item() == "log-odds"
        assert_allclose(phi.xai.delta_probability().prediction[:, 0], sf.predict(X[:3], model))


def test_a_link_that_fails_on_an_explained_row_is_refused_on_the_raw_scale_too():
    capped = Scorer(2, lambda s: np.minimum(1 / (1 + np.exp(-s)), 0.99))
    with pytest.raises(sf.ModelMismatchError, match="link 'logistic'"):
        X[:1].assign(a=9.0).xai.explain(capped, background=X[:9])


def test_cluster_numbers_are_labels():
    model = KMeans(3, random_state=0, n_init=1).fit(X)
    phi = X[:5].xai.explain(model, background=X[:9])
    assert_efficiency(phi, np.eye(3)[model.predict(X[:5])])


def test_a_multi_label_forest_has_probabilities():
    model = RandomForestClassifier(3, random_state=0).fit(X, np.c_[good, X.d > 0])
    phi = X[:5].xai.explain(model, background=X[:9], scale="probability")
    assert phi.unit.item() == "probability"
    assert_efficiency(phi, np.hstack(model.predict_proba(X[:5])))


def test_labels_that_a_pipeline_never_saw_are_named():
    frame, price = table(town=True)
    frame = frame.astype({"town": str})
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(make_column_transformer((encoder, ["town"])), Ridge()).fit(frame, price)
    with pytest.warns(sf.ShapframeWarning, match="'town'"):
        frame.assign(town=frame.town.str.title()).xai.explain(model, background=frame)


def test_an_ordinary_call_of_a_wrapped_array_model_is_quiet():
    model = TransformedTargetRegressor(LGBMRegressor(n_estimators=3, verbose=-1))
    model.fit(X.to_numpy(), y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        expected = model.predict(X[:3].to_numpy())
        warnings.simplefilter("error", sf.ShapframeWarning)
        assert_efficiency(X[:3].xai.explain(model, background=X[:9]), expected)
