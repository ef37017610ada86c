"""What each kind of expression says of itself, against its own predictions."""

import json
from dataclasses import replace
from functools import cache

import brute
import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import shapframe as sf
from shapframe.core.leaves import Leaf
from shapframe.models import describe
from shapframe.models.model import Calls, Signature
from shapframe.storage import expression_json as expressions

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")).assign(idle=0.0)
LABELLED = X.assign(g=rng.choice(list("uvw"), 300), h=rng.choice(list("xyz"), 300))
Y = X.a * X.b + 3 * ((LABELLED.g == "u") ^ (LABELLED.h == "x"))


@cache
def replicas():
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    by_label = {"one_hot_max_size": 0, "max_ctr_complexity": 2, "cat_features": ["g", "h"], **quiet}
    tree = DecisionTreeRegressor(max_depth=3)
    models = [
        (tree, X),
        (Ridge(), X),
        (lightgbm.LGBMRegressor(n_estimators=2, linear_tree=True, verbose=-1, n_jobs=1), X),
        (catboost.CatBoostRegressor(20, learning_rate=0.3, **by_label), LABELLED),
        (VotingRegressor([("tree", tree), ("line", Ridge())]), X),
        (MLPRegressor(hidden_layer_sizes=[4], tol=1, random_state=0), X),
        (SVR(), X),
    ]
    described = [(describe(model.fit(rows, Y)).replica, rows) for model, rows in models]
    return [(replica.expression, replica.encode(rows)) for replica, rows in described]


def test_the_cases_hold_every_kind_of_leaf():
    kinds = {type(leaf) for expression, _ in replicas() for leaf, _ in expression.parts}
    assert kinds == set(Leaf.__subclasses__())


@pytest.mark.parametrize("case", range(7))
def test_an_expression_changes_only_with_its_used_features_and_at_their_thresholds(case):
    expression, matrix = replicas()[case]
    moved, n_features = matrix.copy(), len(matrix)
    used, coded = expression.used_features(n_features), expression.coded_features()
    for feature, thresholds in enumerate(expression.thresholds(n_features)):
        if feature not in used:
            moved[feature] = 0
        elif thresholds is not None and feature not in coded:
            moved[feature] = np.append(thresholds, 1e9)[thresholds.searchsorted(matrix[feature])]
    assert_array_equal(expression.predict(moved), expression.predict(matrix))
    assert expression.is_additive or case in (2, 5, 6) or (moved != matrix).any()


@pytest.mark.parametrize("case", range(7))
def test_an_expression_survives_json(case):
    expression, matrix = replicas()[case]
    document = json.loads(json.dumps(expressions.to_json(expression)))
    copy = expressions.from_json(document, len(matrix))
    assert_array_equal(copy.predict(matrix), expression.predict(matrix))


@pytest.mark.parametrize(("groups", "algorithm"), [({"ab": ["a", "b"]}, "tree"), ({}, "exact")])
def test_a_feature_of_two_columns_takes_the_engine_only_within_one_player(groups, algorithm):
    def derived(rows):
        return pd.DataFrame({"product": rows.a * rows.b, "c": rows.c})

    def predict(rows):
        return tree.predict(derived(rows))

    tree, rows = DecisionTreeRegressor(max_depth=4).fit(derived(X), Y), X[list("abc")]
    inner = describe(tree)
    replica = replace(
        inner.replica,
        encode=lambda rows: inner.replica.encode(derived(rows)),
        sources=(frozenset({0, 1}), 2),
    )
    model = replace(
        inner, calls=Calls(predict), signature=Signature(tuple("abc")), structure=replica
    )
    phi = sf.explain(rows[:2], model, background=rows[:9], groups=groups or None)
    players = groups and groups | {"c": ["c"]}
    assert_allclose(phi[..., 0], brute.interventional(predict, rows[:2], rows[:9], players))
    assert phi.algorithm.item() == algorithm
