"""Fitted models with their libraries' own outputs, and the cases that the registry makes of them.

A new solver of games joins every model and scale by being registered. A new kind of model joins
every algorithm by a line in `MODELS`.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, get_args

import brute
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR

import shapframe as sf
from shapframe.games.options import Conditioner, MethodName
from shapframe.solvers.registry import SOLVERS
from shapframe.solvers.solver import GameSolver

GAME_SOLVERS = [solver for solver in SOLVERS if issubclass(solver, GameSolver)]
"""They serve any model. The others serve one kind, and are reached by `algorithm="auto"`."""
ALGORITHMS = ["auto", *dict.fromkeys(solver.algorithm for solver in GAME_SOLVERS)]
SAMPLERS = list(dict.fromkeys(solver.algorithm for solver in SOLVERS if not solver.exact))
NOISY_DUMMY = ["kernel"]
"""A regression spreads its sampling error over all players, so a dummy is 0 only within it."""

FEATURES = ["a", "b", "town", "shop", "ignored", "constant"]
MANY, FEW, BUDGET = 300, 7, 1600
"""The budget pays for fewer draws than there are `MANY` references, and far more than `FEW`."""


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b, ignored = rng.normal(size=(3, n_rows))
    town, shop, constant = rng.integers([[6], [4], [2]], size=(3, n_rows))
    score = a + 2 * (a > 0) * (b > 0) * (town < 3) + 1.5 * ((town + shop) % 2) - b / 2 + constant
    score += rng.logistic(size=n_rows) / 2 - 1.5
    table = pd.DataFrame(dict(zip(FEATURES, [a, b, town, shop, ignored, constant], strict=True)))
    return table.assign(
        amount=np.exp(score / 3), passed=1 * (score > 0), grade=np.digitize(score, [-1, 1])
    )


# No model can learn from `ignored`. They all use `constant`, which is the same in every row later.
TRAINING = make_table(600, seed=0).assign(ignored=0.0)
ROWS = make_table(3, seed=1).assign(constant=1)
BACKGROUND = make_table(MANY, seed=2).assign(constant=1)
X = TRAINING[FEATURES]

LIGHTGBM = {"n_estimators": 8, "num_leaves": 12, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1}
SKLEARN = {"n_estimators": 6, "max_depth": 4, "learning_rate": 0.3, "random_state": 0}


class Fitted(NamedTuple):
    """A model, its target's column, and its library's own functions of a frame of `FEATURES`."""

    model: object
    target: str
    response: Callable
    score: Callable | None = None
    """The margin, or what comes before the last link, where that is not the response."""
    contributions: Callable | None = None
    """Its path-dependent values, with the base as the last column."""


def positive_class(model):
    return lambda rows: model.predict_proba(rows)[:, 1]


def trees():
    model = LGBMClassifier(**LIGHTGBM).fit(X, TRAINING.passed)
    margin, own = partial(model.predict, raw_score=True), partial(model.predict, pred_contrib=True)
    return Fitted(model, "passed", positive_class(model), margin, own)


def linear_with_three_classes():
    model = LogisticRegression(max_iter=500).fit(X, TRAINING.grade)
    return Fitted(model, "grade", model.predict_proba, model.decision_function)


def pipeline():
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["town", "shop"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, GradientBoostingRegressor(**SKLEARN)).fit(X, TRAINING.amount)
    return Fitted(model, "amount", model.predict)


def calibrated():
    model = CalibratedClassifierCV(GradientBoostingClassifier(**SKLEARN), cv=2)
    members = [pair.estimator for pair in model.fit(X, TRAINING.passed).calibrated_classifiers_]

    def mean_margin(rows):
        return np.mean([member.decision_function(rows) for member in members], axis=0)

    return Fitted(model, "passed", positive_class(model), mean_margin)


def voting_classifier():
    members = [("trees", GradientBoostingClassifier(**SKLEARN)), ("line", LogisticRegression())]
    model = VotingClassifier(members, voting="soft", weights=[2, 1]).fit(X, TRAINING.passed)
    return Fitted(model, "passed", positive_class(model))


def voting_regressor():
    members = [("trees", GradientBoostingRegressor(**SKLEARN)), ("line", Ridge())]
    model = VotingRegressor(members, weights=[2, 1]).fit(X, TRAINING.amount)
    return Fitted(model, "amount", model.predict)


def transformed_target():
    regressor = GradientBoostingRegressor(**SKLEARN)
    model = TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)
    return Fitted(model.fit(X, TRAINING.amount), "amount", model.predict, model.regressor_.predict)


def rule(rows):
    return np.tanh(rows.a * rows.b + rows.town / 2 - 1) + rows.a * rows.constant * (rows.shop > 1)


def formula():
    booster = fitted("trees")
    total = 0.8 * sf.member(booster.model) + sf.member(rule, FEATURES) - 0.5

    def score(rows):
        return 0.8 * booster.score(rows) + rule(rows) - 0.5

    return Fitted(total.then("logistic"), "passed", lambda rows: expit(score(rows)), score)


def combined_categories():
    labels = ["town", "shop"]
    quiet = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}
    model = CatBoostClassifier(15, 0.4, 4, max_ctr_complexity=3, cat_features=labels, **quiet)
    model.fit(X, TRAINING.passed)

    def contributions(rows):
        return model.get_feature_importance(Pool(rows, cat_features=labels), type="ShapValues")

    margin = partial(model.predict, prediction_type="RawFormulaVal", thread_count=1)
    return Fitted(model, "passed", positive_class(model), margin, contributions)


def linear_leaves():
    model = LGBMRegressor(linear_tree=True, **LIGHTGBM).fit(X, TRAINING.amount)
    return Fitted(model, "amount", model.predict)


def support_vectors():
    """A kernel reads every column, so the one that must not count is dropped."""
    kept = make_column_transformer(("drop", ["ignored"]), remainder="passthrough")
    model = make_pipeline(kept, SVR()).fit(X[:60], TRAINING.amount[:60])
    return Fitted(model, "amount", model.predict)


def network(kind, target, hidden, activation):
    """A network reads every column, so the weights of the one that must not count are cleared."""
    model = kind(hidden_layer_sizes=hidden, activation=activation, learning_rate_init=0.05)
    model.set_params(tol=0.01, random_state=0)
    model.fit(X, TRAINING[target]).coefs_[0][FEATURES.index("ignored")] = 0
    return Fitted(model, target, model.predict if target == "amount" else positive_class(model))


def shallow_network():
    return network(MLPClassifier, "passed", [12], "relu")


def deep_network():
    return network(MLPRegressor, "amount", [8, 6], "tanh")


def black_box():
    return Fitted(rule, "amount", rule)


MODELS = {
    trees: ["raw", "probability", "loss"],
    linear_with_three_classes: ["raw", "probability", "loss"],
    pipeline: ["raw", "loss"],
    calibrated: ["link", "probability", "loss"],
    voting_classifier: ["probability", "loss"],
    voting_regressor: ["raw", "loss"],
    transformed_target: ["link", "response", "loss"],
    formula: ["link", "probability", "loss"],
    combined_categories: ["raw", "link", "probability", "loss"],
    linear_leaves: ["raw", "loss"],
    support_vectors: ["raw", "loss"],
    shallow_network: ["raw", "loss"],
    deep_network: ["raw", "loss"],
    black_box: ["raw", "response", "loss"],
}
"""What makes each model, and the scales on which it is explained."""


@cache
def fitted(name):
    return {make.__name__: make for make in MODELS}[name]()


def own_output(name, scale, position):
    """The library's output as a function of a frame. A loss is against one row's target."""
    model = fitted(name)
    if scale != "loss":
        return model.score if model.score and scale in ("raw", "link") else model.response
    truth = ROWS[model.target].iloc[position]

    def loss(rows):
        predicted = np.asarray(model.response(rows))
        if model.target == "amount":
            return (predicted - truth) ** 2
        by_class = predicted if predicted.ndim == 2 else np.column_stack([1 - predicted, predicted])
        return -np.log(by_class[:, truth])

    return loss


@cache
def worths(name, scale, n_references):
    """For each row, the worth of every coalition by brute force."""
    rows, background = ROWS[FEATURES], BACKGROUND[FEATURES][:n_references]
    return [
        brute.interventional_worth(own_output(name, scale, i), rows.iloc[[i]], background)
        for i in range(len(rows))
    ]


class Case(NamedTuple):
    model: str
    scale: str
    algorithm: str = "auto"
    n_references: int = MANY
    method: str = "interventional"
    conditioner: str | None = None

    def __str__(self):
        return "-".join(str(field) for field in self if field)

    def options(self):
        """Those that `explain`, `interactions` and `contrast` share."""
        options = {"scale": self.scale, "algorithm": self.algorithm, "features": FEATURES}
        if self.n_references:
            options["background"] = BACKGROUND[: self.n_references]
        if self.algorithm in ("auto", *SAMPLERS):
            options["budget"] = BUDGET
        return options

    def explainer(self, model=None, **changes):
        options = self.options() | {"method": sf.Method(self.method, conditioner=self.conditioner)}
        if self.scale == "loss":
            options["target"] = fitted(self.model).target
        return sf.Explainer(model or fitted(self.model).model, tol=0, **options | changes)

    def prediction(self):
        """The library's own output for each row."""
        outputs = [own_output(self.model, self.scale, i)(ROWS[FEATURES]) for i in range(len(ROWS))]
        return np.array([np.asarray(output)[i] for i, output in enumerate(outputs)])

    def definition(self):
        """The true values, (rows, players) or (rows, players, classes), and each row's base."""
        if self.method == "path_dependent":
            contributions = fitted(self.model).contributions(ROWS[FEATURES])
            return contributions[:, :-1], contributions[:, -1]
        of_rows = worths(self.model, self.scale, self.n_references)
        values = [brute.shapley(worth, FEATURES) for worth in of_rows]
        return np.array(values), np.array([worth[frozenset()] for worth in of_rows])


OUTPUTS = [(make.__name__, scale) for make, scales in MODELS.items() for scale in scales]
WITH_A_DEFINITION = [
    *(Case(*output, algorithm) for output in OUTPUTS for algorithm in ALGORITHMS),
    *(
        Case(name, scale, sampler, FEW)
        for name, scale in OUTPUTS
        for sampler in SAMPLERS
        if name in ("trees", "black_box")
    ),
    *(Case(name, "raw", "auto", 0, "path_dependent") for name in ["trees", "combined_categories"]),
]
CASES = [
    *WITH_A_DEFINITION,
    *(
        Case(name, scale, method=method)
        for name, scale in [("trees", "probability"), ("black_box", "raw")]
        for method in get_args(MethodName)
        if method not in ("interventional", "path_dependent")
    ),
    *(
        Case("trees", "raw", "exact", 40, "conditional", conditioner)
        for conditioner in get_args(Conditioner)[1:]
    ),
]
