"""The copy of a Pipeline takes the values that the Pipeline takes, and predicts as it does."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor

import shapframe as sf
from shapframe.storage import explainers as saving

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::FutureWarning")

rng = np.random.default_rng(0)
TERMS = [0, 7, 180, 361, 7301, 52_345]
X = pd.DataFrame({"amount": rng.lognormal(0, 2, 240), "term": np.resize(TERMS, 240)})
y = np.sin(X.amount.rank() / 20) + X.term.map(dict(zip(TERMS, [3, -2, 5, 0, 9, -7], strict=True)))
BACKGROUND = X[X.term.isin([7, 180]) & X.amount.between(0.5, 2)][:4]
NUMBERS = [*TERMS, 0.5, 180.5, 1, -1, -0.9999999, -1.5, -40, 1e-11, 1e9, -1e9]
NUMBERS += [1e33, np.nan, np.inf, -np.inf, X.amount.min(), X.amount.median()]


def tree():
    return DecisionTreeRegressor(max_leaf_nodes=30, random_state=0)


def ufunc(function):
    return pre.FunctionTransformer(function)


def hot(**options):
    return pre.OneHotEncoder(**{"handle_unknown": "ignore", "sparse_output": False} | options)


def on(column, *steps, **options):
    """The steps on one column, which then comes first."""
    return make_column_transformer(
        (make_pipeline(*steps), [column]), **{"remainder": "passthrough"} | options
    )


def light(**options):
    options |= {"n_estimators": 5, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
    return pytest.importorskip("lightgbm").LGBMRegressor(**options)


def target_encoder(**options):
    return pytest.importorskip("category_encoders").TargetEncoder(**options)


PIPELINES = {
    "log1p, tree": lambda: [ufunc(np.log1p), tree()],
    "log1p, linear": lambda: [ufunc(np.log1p), Ridge()],
    "log1p, booster": lambda: [ufunc(np.log1p), light()],
    "log and root, tree": lambda: [on("amount", ufunc(np.log)), on(1, ufunc(np.sqrt)), tree()],
    "scaled root": lambda: [pre.MinMaxScaler(), ufunc(np.sqrt), pre.StandardScaler(), tree()],
    "scaled log1p, tree": lambda: [pre.MaxAbsScaler(), ufunc(np.log1p), tree()],
    "box-cox": lambda: [on("amount", pre.PowerTransformer("box-cox")), Ridge()],
    "yeo-johnson, tree": lambda: [pre.PowerTransformer(), tree()],
    "scaled one-hot": lambda: [on("term", pre.StandardScaler(), hot()), Ridge()],
    "scaled strict one-hot": lambda: [
        on("term", pre.StandardScaler(), hot(handle_unknown="error", drop="first")),
        Ridge(),
    ],
    "scaled, then chosen": lambda: [pre.RobustScaler(), on(1, hot()), tree()],
    "logged sparse one-hot": lambda: [
        on("term", ufunc(np.log1p), hot(sparse_output=True), sparse_threshold=1),
        Ridge(),
    ],
    "scaled target": lambda: [on("term", pre.MinMaxScaler(), pre.TargetEncoder()), tree()],
    "scaled for another library": lambda: [
        pre.StandardScaler().set_output(transform="pandas"),
        target_encoder(cols=["term"]),
        Ridge(),
    ],
    "scaled ordinal": lambda: [
        on(
            "term",
            pre.QuantileTransformer(n_quantiles=20),
            pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        ),
        tree(),
    ],
    "scaled categories": lambda: [
        pre.StandardScaler(),
        HistGradientBoostingRegressor(max_iter=4, categorical_features=[1]),
    ],
    "scaled bins": lambda: [
        on("amount", pre.StandardScaler(), pre.KBinsDiscretizer(40, encode="onehot-dense")),
        tree(),
    ],
    "zero as missing": lambda: [pre.RobustScaler(), light(zero_as_missing=True)],
    "label and number": lambda: [on("term", make_union(hot(), pre.StandardScaler())), Ridge()],
    "one column imputed": lambda: [on("amount", SimpleImputer()), pre.StandardScaler(), Ridge()],
    "one column selected": lambda: [SelectKBest(f_regression, k=1), Ridge()],
    "members": lambda: [
        pre.StandardScaler(),
        VotingRegressor(
            [("a", make_pipeline(on(1, hot(), remainder="drop"), Ridge())), ("b", tree())]
        ),
    ],
}


def saved_prediction(model, background, folder):
    sf.Explainer(model, background=background).save(path := folder / "explainer.json")
    copy = saving.read(path)[0].solvers["interventional"].problem.model_output.model
    return lambda rows: copy.calls.raw(rows[list(copy.columns)])[:, 0]


def outcomes(predict, rows):
    """Each row's prediction, or NaN if it is refused."""
    predictions = pd.Series(np.nan, list(map(str, rows.to_numpy().tolist())))
    for i in range(len(rows)):
        with suppress(ValueError):
            predictions.iloc[i] = predict(rows[i : i + 1]).item()
    return predictions


def assert_alike(model, saved, rows):
    expected, actual = outcomes(model.predict, rows), outcomes(saved, rows)
    overflows = expected.isna() & (rows == 1e33).any(axis=1).to_numpy()
    wrong = ~np.isclose(actual, expected, rtol=1e-8, equal_nan=True) & ~overflows
    assert actual[wrong].to_dict() == expected[wrong].to_dict()


@pytest.mark.parametrize("name", PIPELINES)
def test_every_number_and_level_is_taken_or_refused_as_by_the_pipeline(name, tmp_path):
    model = make_pipeline(*PIPELINES[name]()).fit(X, y)
    saved = saved_prediction(model, BACKGROUND, tmp_path)
    np.testing.assert_allclose(saved(X), model.predict(X), atol=1e-8)
    for column in X:
        rows = BACKGROUND.iloc[[0] * len(NUMBERS)].assign(**{column: NUMBERS})
        assert_alike(model, saved, rows)


HOMES = ["own", "rent", "boat", "?", None]
LABEL_STEPS = {
    "strict": lambda: [hot(handle_unknown="error")],
    "lenient": lambda: [hot()],
    "united": lambda: [make_union(hot(handle_unknown="error"), pre.OrdinalEncoder())],
    "imputed": lambda: [
        SimpleImputer(missing_values="?", strategy="constant", fill_value="own"),
        hot(handle_unknown="error"),
    ],
    "twice": lambda: [
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        pre.StandardScaler(),
        hot(),
    ],
    "another library": lambda: [target_encoder()],
}


@pytest.mark.parametrize("name", LABEL_STEPS)
def test_labels_and_gaps_that_only_training_had_are_taken(name, tmp_path):
    homes = pd.DataFrame({"home": pd.Series(HOMES * 48, dtype=object), "amount": X.amount})
    model = make_pipeline(on("home", *LABEL_STEPS[name]()), Ridge()).fit(homes, y + X.index % 5)
    saved = saved_prediction(model, homes[:2], tmp_path)
    assert_alike(model, saved, pd.concat([homes[:5], homes[:1].assign(home="tent")]))


def test_a_categorical_of_numbers_takes_other_numbers_if_its_model_does(tmp_path):
    model, background = Ridge().fit(X, y), BACKGROUND.astype({"term": "category"})
    np.testing.assert_allclose(saved_prediction(model, background, tmp_path)(X), model.predict(X))


def test_levels_that_no_float_can_hold_stay_apart(tmp_path):
    accounts = pd.DataFrame({"account": 2**60 + X.index % 3})
    model = make_pipeline(hot(), Ridge()).fit(accounts, X.index % 3)
    saved = saved_prediction(model, accounts[:1], tmp_path)
    np.testing.assert_allclose(saved(accounts), model.predict(accounts))


def test_a_label_that_only_a_formula_names_is_taken(tmp_path):
    homes = X.assign(home=HOMES[:3] * 80, y=y)
    model = pytest.importorskip("statsmodels.formula.api").ols("y ~ I(home == 'boat')", homes).fit()
    saved = saved_prediction(model, homes[:2], tmp_path)
    np.testing.assert_allclose(saved(homes[["home"]]), model.predict(homes))


@pytest.mark.parametrize("dtype", [bool, object])
def test_a_formula_takes_the_flag_that_the_background_lacks(dtype, tmp_path):
    rows = X.assign(late=(X.amount > 3).astype(dtype))
    formulas = pytest.importorskip("statsmodels.formula.api")
    model = formulas.ols("y ~ amount + term + late", rows.assign(y=y)).fit()
    saved = saved_prediction(model, rows.loc[BACKGROUND.index], tmp_path)
    np.testing.assert_allclose(saved(rows), model.predict(rows), atol=1e-8)


WIDE = {
    "scaled linear": lambda: [pre.StandardScaler(), Ridge()],
    "scaled tree": lambda: [SimpleImputer(), ufunc(np.log1p), pre.StandardScaler(), tree()],
    "strict labels": lambda: [hot(handle_unknown="error"), Ridge()],
    "lenient labels": lambda: [hot(), Ridge()],
}


@pytest.mark.parametrize("name", WIDE)
def test_more_columns_take_no_more_calls_and_no_more_rows(name, tmp_path, monkeypatch):
    def work(width):
        values = np.random.default_rng(0).integers(1, 5, (60, width))
        frame = pd.DataFrame(values).add_prefix("x")
        frame = frame.astype(str).apply(lambda c: c.name + c) if "labels" in name else frame
        model = make_pipeline(*WIDE[name]()).fit(frame, values.sum(axis=1))
        explainer, sizes = sf.Explainer(model, background=frame[:9]), []
        with monkeypatch.context() as patch:
            transform = type(model[0]).transform
            patch.setattr(
                type(model[0]), "transform", lambda s, x: sizes.append(len(x)) or transform(s, x)
            )
            explainer.save(tmp_path / "explainer.json")
        return np.array([len(sizes), sum(sizes)])

    # The columns' names are among the stored texts, and so are tried as labels.
    assert (work(48) <= 2 * work(6) + [0, 48]).all()
