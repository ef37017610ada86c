import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from libraries import TOWNS, around, assert_explained, table, three_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

import shapframe as sf
from shapframe.core import links
from shapframe.models import describe
from shapframe.models.adapters import installed_version

pytestmark = pytest.mark.filterwarnings("error:.*feature names")

SMALL = {"n_estimators": 5, "max_depth": 4, "random_state": 0}
HIST = {"max_iter": 6, "max_depth": 4, "min_samples_leaf": 5, "random_state": 0}
TARGETS = {
    "number": lambda y: y + 10,
    "positive": lambda y: np.exp(y / 3),
    "two numbers": lambda y: np.column_stack([y, np.cos(y)]),
    "binary": lambda y: np.where(y > 0, "yes", "no"),
    "classes": three_classes,
}
needs_categories = pytest.mark.skipif(
    "categorical_features" not in DecisionTreeRegressor().get_params(),
    reason="Forests split on categories from scikit-learn 1.10 on.",
)


def fitted(model, target="number", **options):
    X, y = table(**options)
    return copy.deepcopy(model).fit(X, TARGETS[target](y)), X


def takes_gaps(model):
    if type(model).__name__.startswith("ExtraTree"):
        return installed_version("sklearn") >= (1, 6)
    return not isinstance(model, GradientBoostingRegressor)


def margin(model):
    """The library's own prediction, in the shape of the default explanation."""
    if hasattr(model, "decision_function"):
        return model.decision_function
    if hasattr(model, "predict_proba"):
        chosen = 1 if len(model.classes_) == 2 else slice(None)
        return lambda frame: model.predict_proba(frame)[:, chosen]
    logged = getattr(model, "loss", "") in ("poisson", "gamma")
    if logged or isinstance(model, lm.PoissonRegressor | lm.GammaRegressor):
        return lambda frame: np.log(model.predict(frame))
    return model.predict


def explained(model, X, algorithm="tree", raw=None, atol=1e-9):
    return assert_explained(model, X, raw or margin(model), atol, algorithm)


def label(value):
    return value if isinstance(value, str) else type(value).__name__


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (DecisionTreeRegressor(random_state=0), "number"),
        (DecisionTreeRegressor(min_samples_split=1000), "number"),
        (DecisionTreeClassifier(ccp_alpha=0.01, random_state=0), "classes"),
        (ExtraTreeRegressor(max_leaf_nodes=20, random_state=0), "two numbers"),
        (RandomForestRegressor(**SMALL), "two numbers"),
        (RandomForestClassifier(**SMALL, class_weight="balanced"), "binary"),
        (RandomForestClassifier(**SMALL), "classes"),
        (ExtraTreesRegressor(**SMALL), "number"),
        (ExtraTreesClassifier(**SMALL), "classes"),
        (HistGradientBoostingRegressor(**HIST, loss="quantile", quantile=0.8), "number"),
        (HistGradientBoostingRegressor(**HIST, loss="poisson"), "positive"),
        (HistGradientBoostingClassifier(**HIST), "binary"),
        (HistGradientBoostingClassifier(**HIST), "classes"),
    ],
    ids=label,
)
def test_trees_with_missing_values_equal_brute_force(model, target):
    explained(*fitted(model, target, gaps=takes_gaps(model)))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (GradientBoostingRegressor(**SMALL, subsample=0.7), "number"),
        (GradientBoostingRegressor(**SMALL, loss="huber"), "number"),
        (GradientBoostingRegressor(**SMALL, init="zero"), "number"),
        (GradientBoostingClassifier(**SMALL), "binary"),
        (GradientBoostingClassifier(**SMALL, loss="exponential"), "binary"),
        (GradientBoostingClassifier(**SMALL), "classes"),
    ],
    ids=label,
)
def test_gradient_boosting_equals_brute_force(model, target):
    explained(*fitted(model, target))


def test_boosting_intercepts_come_from_the_prior():
    model, _ = fitted(GradientBoostingClassifier(**SMALL), "classes")
    prior = np.log([0.2, 0.3, 0.5])
    assert_allclose(describe(model).replica.expression.intercept, prior - prior.mean())
    model, _ = fitted(GradientBoostingClassifier(**SMALL, loss="exponential"), "binary")
    share = np.mean(table()[1] > 0)
    assert_allclose(describe(model).replica.expression.intercept, np.log(share / (1 - share)) / 2)


def test_early_stopping_keeps_every_stored_tree():
    options = {"learning_rate": 0.9, "n_iter_no_change": 2, "random_state": 0}
    model, X = fitted(HistGradientBoostingRegressor(early_stopping=True, **options))
    assert model.n_iter_ < model.max_iter
    explained(model, X)
    model, X = fitted(GradientBoostingRegressor(**options))
    assert model.n_estimators_ < model.n_estimators
    explained(model, X)


def test_a_custom_init_is_an_obstacle():
    model, X = fitted(GradientBoostingRegressor(**SMALL, init=lm.LinearRegression()))
    with pytest.warns(sf.ShapframeWarning, match="custom init"):
        explained(model, X, "exact")


def recoded(X):
    """The towns under other codes, with missing and unseen ones."""
    towns = X.town.astype(object).mask(X.index % 7 == 0).mask(X.index % 6 == 5, "truro")
    return X.assign(town=pd.Categorical(towns, ["truro", *TOWNS[::-1]]))


@pytest.mark.parametrize("target", ["number", "classes"])
def test_histogram_categories_move_to_the_front_and_match_by_label(target):
    kind = HistGradientBoostingRegressor if target == "number" else HistGradientBoostingClassifier
    model, X = fitted(kind(**HIST, categorical_features="from_dtype"), target, town=True, gaps=True)
    replica = describe(model).replica
    assert replica.sources == (2, 0, 1, 3, 4)
    assert replica.expression.category_sets
    explained(model, recoded(X))


@needs_categories
@pytest.mark.parametrize(
    ("kind", "target", "split_kind"),
    [
        (RandomForestRegressor, "number", 1),
        (RandomForestClassifier, "binary", 1),
        (ExtraTreesRegressor, "two numbers", 2),
        (ExtraTreesClassifier, "classes", 2),
    ],
)
def test_forest_categories_match_by_label(kind, target, split_kind):
    model = kind(**SMALL, categorical_features=["town"])
    with warnings.catch_warnings(action="ignore"):  # This fit warns of its own encoded array.
        model, X = fitted(model, target, town=True, gaps=True)
    assert any(split_kind in member.tree_.split_kind for member in model.estimators_)
    explained(model, recoded(X))


@pytest.mark.parametrize(
    ("kind", "levels"),
    [
        (HistGradientBoostingRegressor, 70),
        pytest.param(DecisionTreeRegressor, 70, marks=needs_categories),
        pytest.param(ExtraTreeRegressor, 400, marks=needs_categories),
    ],
)
def test_many_integer_categories_in_a_bare_array(kind, levels):
    X, y = table(n=1500)
    X["c"] = 10 * (X.index % levels) + 5
    model = kind(categorical_features=[2], max_depth=4, random_state=0)
    model.fit(X.to_numpy(), y + 3 * np.sin(X.c))
    explained(model, X[:400], raw=lambda frame: model.predict(frame.to_numpy()))


@needs_categories
def test_an_unknown_kind_of_split_is_an_obstacle():
    model, X = fitted(DecisionTreeRegressor(max_depth=3))
    state = model.tree_.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"]["split_kind"][1] = 7
    model.tree_.__setstate__(state)
    with pytest.warns(sf.ShapframeWarning, match="unknown kind of split"):
        explained(model, X, "exact")


@pytest.fixture(
    scope="module",
    params=[
        RandomForestRegressor(**SMALL),
        ExtraTreesRegressor(**SMALL),
        GradientBoostingRegressor(**SMALL),
        HistGradientBoostingRegressor(**HIST),
    ],
    ids=label,
)
def edge_values(request):
    """A model, and for each column the values around the library's own thresholds."""
    gaps = takes_gaps(request.param)
    model, X = fitted(request.param, gaps=gaps)
    if isinstance(model, HistGradientBoostingRegressor):
        nodes = np.concatenate([trees[0].nodes for trees in model._predictors])
        feature, threshold = nodes["feature_idx"], nodes["num_threshold"]
    else:
        trees = [member.tree_ for member in np.array(model.estimators_, dtype=object).ravel()]
        feature = np.concatenate([tree.feature for tree in trees])
        threshold = np.concatenate([tree.threshold for tree in trees])
    values = [around(threshold[(feature == k) & np.isfinite(threshold)]) for k in range(4)]
    return model, X, [marks if gaps else marks[:-1] for marks in values]


@given(row=st.integers(0, 299), column=st.integers(0, 3))
def test_rows_around_thresholds_are_routed_as_the_library_does(edge_values, row, column):
    model, X, values = edge_values
    rows = X.iloc[[row] * len(values[column])].assign(**{X.columns[column]: values[column]})
    replica = describe(model).replica
    ours = replica.expression.predict(replica.encode(rows))
    assert_allclose(ours[:, 0], model.predict(rows), rtol=0, atol=1e-12)


def test_infinite_thresholds_split_the_missing_from_the_rest():
    X, _ = table(gaps=True)
    tree = DecisionTreeRegressor().fit(X, X.a.isna())
    assert tree.tree_.threshold[0] == np.inf
    explained(tree, X.assign(a=X.a * 1e37))
    histogram = HistGradientBoostingRegressor(**HIST).fit(X, X.a.isna() + X.b)
    explained(histogram, X.assign(a=X.a * np.inf, b=X.b * np.inf))


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (RandomForestRegressor(**SMALL), np.inf),
        (RandomForestRegressor(**SMALL), -1e39),
        (GradientBoostingRegressor(**SMALL), np.nan),
        (lm.Ridge(), np.nan),
    ],
    ids=label,
)
def test_a_value_that_the_library_refuses_is_refused_in_any_row(model, value):
    model, X = fitted(model, n=3000)
    X.loc[1, "c"] = value  # Not among the rows that the guard checks.
    with pytest.raises(ValueError, match="does not accept.*'c'"):
        sf.explain(X, model, background=X[10:20])


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (RandomForestRegressor(**SMALL), "number"),
        (ExtraTreesClassifier(**SMALL), "classes"),
        (GradientBoostingClassifier(**SMALL), "binary"),
        (HistGradientBoostingRegressor(**HIST), "number"),
    ],
    ids=label,
)
def test_path_dependent_values_equal_shaps_under_sample_weights(model, target):
    shap = pytest.importorskip("shap")
    X, y = table()
    model = copy.deepcopy(model).fit(X, TARGETS[target](y), sample_weight=1 + X.index % 5)
    expected = shap.TreeExplainer(model).shap_values(X[:40])
    assert_allclose(sf.explain(X[:40], model)[:, :, 0], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (lm.LinearRegression(), "two numbers"),
        (lm.LinearRegression(fit_intercept=False), "two numbers"),
        (lm.RidgeCV(), "number"),
        (lm.Lasso(0.3), "number"),
        (lm.LassoLars(0.1), "number"),
        (lm.MultiTaskElasticNet(0.1), "two numbers"),
        (lm.BayesianRidge(), "number"),
        (lm.ARDRegression(), "number"),
        (lm.HuberRegressor(), "number"),
        (lm.SGDRegressor(average=True, random_state=0), "number"),
        (lm.PoissonRegressor(), "positive"),
        (lm.TweedieRegressor(power=0), "number"),
        (lm.LogisticRegression(), "binary"),
        (lm.LogisticRegression(), "classes"),
        (lm.RidgeClassifier(), "binary"),
        (lm.SGDClassifier(random_state=0), "classes"),
        (LinearDiscriminantAnalysis(), "classes"),
        (svm.LinearSVC(), "classes"),
        (svm.LinearSVR(random_state=0), "number"),
        (svm.SVC(kernel="linear"), "binary"),
        (svm.SVR(kernel="linear"), "number"),
    ],
    ids=label,
)
def test_linear_models_equal_brute_force(model, target):
    explained(*fitted(model, target), "linear")


def test_sparse_and_single_precision_coefficients():
    model, X = fitted(lm.LogisticRegression(), "classes")
    explained(model.sparsify(), X, "linear")
    X = X.astype(np.float32)
    explained(lm.Ridge().fit(X, X.a * X.b + 3), X, "linear", atol=1e-5)


@pytest.mark.parametrize(
    ("model", "target", "link"),
    [
        (GradientBoostingClassifier(**SMALL), "binary", "logistic"),
        (GradientBoostingClassifier(**SMALL, loss="exponential"), "binary", "logistic(2)"),
        (GradientBoostingClassifier(**SMALL), "classes", "softmax"),
        (HistGradientBoostingClassifier(**HIST), "binary", "logistic"),
        (HistGradientBoostingClassifier(**HIST), "classes", "softmax"),
        (HistGradientBoostingRegressor(**HIST, loss="poisson"), "positive", "exp"),
        (HistGradientBoostingRegressor(**HIST, loss="gamma"), "positive", "exp"),
        (RandomForestClassifier(**SMALL), "classes", "identity"),
        (lm.GammaRegressor(), "positive", "exp"),
        (lm.TweedieRegressor(power=1.5), "positive", "exp"),
        (lm.LogisticRegression(), "binary", "logistic"),
        (lm.LogisticRegression(), "classes", "softmax"),
        (LinearDiscriminantAnalysis(), "binary", "logistic"),
        (LinearDiscriminantAnalysis(), "classes", "softmax"),
        (lm.SGDClassifier("log_loss", random_state=0), "binary", "logistic"),
        (lm.SGDClassifier("log_loss", random_state=0), "classes", "unknown"),
        (lm.SGDClassifier("modified_huber", random_state=0), "binary", "unknown"),
        (svm.LinearSVC(), "binary", "step"),
    ],
    ids=label,
)
def test_links_equal_the_librarys_response(model, target, link):
    model, X = fitted(model, target)
    native = getattr(model, "predict_proba", model.predict)(X)
    if target == "binary":
        native = native[:, 1] if native.ndim == 2 else (native == "yes").astype(float)
    described = describe(model)
    assert described.link.name == link
    assert_allclose(sf.predict(X, model), native, rtol=0, atol=1e-12)
    if link != "unknown":
        ours = links.named(link)(described.calls.raw(X))
        assert_allclose(ours.reshape(native.shape), native, rtol=0, atol=1e-12)
    phi = sf.explain(X[:3], model, background=X[3:8], scale="response")
    assert_allclose((phi.base + phi.sum("feature"))[:, 0], native[:3], rtol=0, atol=1e-9)


@pytest.mark.parametrize("model", [RandomForestClassifier(**SMALL), GaussianNB()], ids=label)
def test_either_class_of_a_binary_probability_can_be_explained(model):
    model, X = fitted(model, "binary")
    phi = sf.explain(X[:5], model, background=X[5:15], output="no")
    assert_allclose((phi.base + phi.sum("feature"))[:, 0], model.predict_proba(X[:5])[:, 0])


def test_a_classifier_of_two_targets_has_an_output_for_each_class_of_each():
    X, y = table()
    model = RandomForestClassifier(**SMALL).fit(X, np.column_stack([y > 0, three_classes(y)]))
    explained(model, X, raw=lambda frame: np.hstack(model.predict_proba(frame)))
    assert_allclose(sf.predict(X, model, output=(1, 2)), model.predict_proba(X)[1][:, 2])


@pytest.mark.parametrize(
    ("model", "algorithm"),
    [(lm.RidgeClassifier(), "linear"), (OneVsRestClassifier(lm.LogisticRegression()), "linear")],
    ids=label,
)
def test_two_independent_labels_are_not_two_classes(model, algorithm):
    X, y = table()
    explained(copy.deepcopy(model).fit(X, np.column_stack([y > 0, X.d > 0])), X[:40], algorithm)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (KNeighborsRegressor(), "two numbers"),
        (GaussianNB(), "binary"),
        (GaussianNB(), "classes"),
        (CalibratedClassifierCV(lm.LogisticRegression(), cv=2), "binary"),
        (IsolationForest(n_estimators=5, random_state=0), "number"),
        (svm.SVC(kernel="poly"), "binary"),
        (svm.SVC(kernel="linear"), "classes"),
    ],
    ids=label,
)
def test_other_estimators_are_black_boxes(model, target):
    model, X = fitted(model, target)
    explained(model, X[:40], "exact")


@pytest.mark.parametrize("wrap", [lambda svc: svc, lambda svc: BaggingClassifier(svc, 2)])
def test_one_against_one_margins_are_named_for_their_pairs(wrap):
    model, X = fitted(wrap(svm.SVC(decision_function_shape="ovo")), "classes")
    described = describe(model)
    if hasattr(model, "predict_proba"):
        assert described.outputs == (0, 1, 2)
        assert_array_equal(described.calls.raw(X), model.predict_proba(X))
    else:
        assert described.outputs == ((0, 1), (0, 2), (1, 2))
        explained(model, X[:40], "quadrature")


def test_a_classifier_with_only_labels_is_explained_by_its_decision():
    voters = [("bayes", GaussianNB()), ("ridge", lm.RidgeClassifier())]
    model, X = fitted(VotingClassifier(voters), "binary")
    explained(model, X[:40], "exact", raw=lambda frame: 1.0 * (model.predict(frame) == "yes"))


class Scorecard:
    def predict_proba(self, frame):
        chance = links.LOGISTIC((frame.a * frame.b).to_numpy())
        return np.column_stack([1 - chance, chance])


class Rule:
    def predict(self, frame):
        return np.where(frame.a > 0, "yes", "no")


def test_any_object_with_the_methods_is_explained():
    X, model = table()[0][:40], Scorecard()
    explained(model, X, "exact", raw=lambda frame: model.predict_proba(frame)[:, 1])
    with pytest.raises(ValueError, match="Rule must return numbers"):
        sf.explain(X, Rule(), background=X)


def test_scikit_learn_is_not_imported_for_other_objects():
    code = (
        "import sys; from shapframe.models import describe\n"
        "describe(type('Own', (), {'predict': len})()); print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


class Capped(RandomForestRegressor):
    def predict(self, X):
        return np.minimum(super().predict(X), 10)


class Renamed(RandomForestRegressor):
    pass


def test_a_subclass_is_a_black_box_if_it_overrides_prediction():
    model, X = fitted(Capped(**SMALL))
    explained(model, X[:40], "exact")
    explained(*fitted(Renamed(**SMALL)))


@pytest.mark.parametrize(
    "model",
    [RandomForestClassifier(), HistGradientBoostingRegressor(), lm.Ridge(), svm.SVC(), Capped()],
    ids=label,
)
def test_an_unfitted_model_is_refused(model):
    X, _ = table()
    with pytest.raises(ValueError, match=f"This {label(model)} is not fitted"):
        sf.explain(X, model, background=X)


FAMILIES = pytest.mark.parametrize(
    ("model", "algorithm"),
    [
        (RandomForestRegressor(**SMALL), "tree"),
        (HistGradientBoostingRegressor(**HIST, loss="poisson"), "tree"),
        (lm.PoissonRegressor(), "linear"),
        (svm.SVR(), "quadrature"),
    ],
    ids=label,
)


@FAMILIES
@pytest.mark.parametrize("bare", [np.asarray, lambda X: X.set_axis([7, 5, 3, 1], axis=1)])
def test_a_model_without_names_matches_by_position(model, algorithm, bare):
    X, y = table(n=60)
    model = copy.deepcopy(model).fit(bare(X), np.exp(y / 3))
    explained(model, X, algorithm, raw=lambda frame: margin(model)(frame.to_numpy()))
    with pytest.raises(ValueError, match="on 4 columns, but 3"):
        sf.explain(X[["a", "b", "c"]], model, background=X[["a", "b", "c"]])


@FAMILIES
def test_column_order_and_dtypes_change_nothing(model, algorithm):
    X, y = table(gaps=algorithm == "tree", n=60)
    X = X.assign(a=(4 * X.a).round(), b=1.0 * (X.b > 0), d=X.d.round())
    model = copy.deepcopy(model).fit(X, np.exp(y / 3))
    odd = X.astype({"a": "Int64", "b": "boolean", "c": "float64[pyarrow]", "d": "category"})
    odd = odd[["d", "c", "b", "a"]].assign(extra="text")
    expected = sf.explain(X, model, background=X[:9])
    assert_allclose(sf.explain(odd, model, background=odd[:9]), expected, rtol=0, atol=1e-12)


@FAMILIES
def test_a_description_can_be_pickled_and_leaves_the_model_alone(model, algorithm):
    model, X = fitted(model, "positive")
    before = pickle.dumps(model)
    with warnings.catch_warnings(action="error"):
        sf.explain(X[:3], model, background=X[:5])
    assert pickle.dumps(model) == before
    described = pickle.loads(pickle.dumps(describe(model)))
    assert_allclose(np.ravel(described.calls.raw(X)), margin(model)(X), rtol=0, atol=1e-12)


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg", "newton-cholesky"])
def test_logistic_regression_has_a_softmax_only_where_its_probabilities_do(solver):
    model, X = fitted(lm.LogisticRegression(solver=solver), "classes")
    softmax = np.allclose(links.SOFTMAX(model.decision_function(X)), model.predict_proba(X))
    assert describe(model).link == (links.SOFTMAX if softmax else links.UNKNOWN)
    phi = sf.explain(X[:3], model, background=X[3:6], scale="probability")
    assert_allclose((phi.sum("feature") + phi.base)[:, 0], model.predict_proba(X[:3]))


def test_histogram_boosting_knows_its_levels():
    model = HistGradientBoostingRegressor(**HIST, categorical_features="from_dtype")
    assert describe(fitted(model, town=True)[0]).signature.levels == {2: sorted(TOWNS)}
