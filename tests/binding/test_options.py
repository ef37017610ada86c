"""An option means the same to every verb, and one of the wrong type says what it takes."""

import inspect
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_validate

import shapframe as sf

X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
MODELS = {"repay": lambda d: d.a, "default": lambda d: -d.a}

OTHER_DEFAULTS = {
    "scale": [
        "predict",  # A prediction is the response.
        *("audit", "weak_spots"),  # The score before a calibrator, where values are exact.
        *("denial_reasons", "DenialReasons"),  # It depends on the model's link.
    ],
    "seed": ["make_credit", "extend_credit"],  # Each call draws new applicants.
    # These are other things under the same word.
    "method": ["from_shap", "from_values"],
    "tol": ["check"],
    "score": ["points"],
    "kind": ["fit_link"],
    "k": ["contrast_clusters"],
    "max_rows": ["style", "from_spark"],
    "title": ["audit"],
}
"""The verbs that have a reason to differ from the others, by parameter."""


def test_a_parameter_that_verbs_share_has_one_default():
    defaults = defaultdict(lambda: defaultdict(list))
    for name in sf.__all__:
        verb = getattr(sf, name)
        if inspect.isfunction(verb) or verb in (sf.Explainer, sf.DenialReasons):
            for key, parameter in inspect.signature(verb).parameters.items():
                excepted = name in OTHER_DEFAULTS.get(key, ())
                if parameter.default is not parameter.empty and not excepted:
                    defaults[key][repr(parameter.default)].append(name)
    assert {key: dict(verbs) for key, verbs in defaults.items() if len(verbs) > 1} == {}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tol", "1%", "tol takes a number"),
        ("budget", "many", "budget takes a number"),
        ("groups", [["a", "b"]], "groups takes a dict"),
        ("features", [["a"], ["b"]], "features takes a list"),
        ("higher_is_worse", "no", "True or False"),
        ("higher_is_worse", {"a": True}, "True or False"),
        ("n_jobs", "all", "n_jobs takes a whole number"),
        ("method", 3, "method takes a name"),
        ("scale", X.a, "Unknown scale a Series"),
        ("output", X, "Unknown output a DataFrame"),
        ("seed", X.to_numpy(), "not an ndarray"),
        ("progress", "yes", "Choose from 'auto'"),
        ("weights", {0: 1.0}, "one number"),
        ("offset", X.a, "a column's name"),
    ],
)
def test_an_option_of_the_wrong_type_says_what_it_takes(name, value, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        sf.explain(X[:1], MODELS["repay"], background=X, **{name: value})
    assert len(str(caught.value)) < 200


def test_none_stands_for_the_default():
    unset = dict.fromkeys(["algorithm", "scale", "higher_is_worse", "tol", "seed", "progress"])
    phi = sf.explain(X[:1], MODELS["repay"], background=X, **unset)
    assert phi.identical(sf.explain(X[:1], MODELS["repay"], background=X))


def test_each_model_of_a_dict_has_its_own_polarity():
    phi = sf.explain(X, MODELS, background=X, higher_is_worse={"default": True, "repay": False})
    assert phi.higher_is_worse.values.tolist() == [False, True]
    with pytest.raises(ValueError, match="Give True or False for each"):
        sf.explain(X, MODELS, background=X, higher_is_worse={"default": True})


def folds(model, cv):
    return cross_validate(
        model, X, 2 * X.a - X.b, cv=cv, return_estimator=True, return_indices=True
    )


def test_a_dict_of_cross_validations_goes_along_method():
    cvs = {"plain": folds(LinearRegression(), 3), "ridge": folds(Ridge(30), 3)}
    phi = sf.explain_folds(X, cvs)
    assert phi.method.values.tolist() == list(cvs)
    assert phi.row.values.tolist() == list(range(30))
    for name, cv in cvs.items():
        for model, train, test in zip(cv["estimator"], *cv["indices"].values(), strict=True):
            expected = (X.iloc[test] - X.iloc[train].mean()) * model.coef_
            np.testing.assert_allclose(phi.sel({"method": name})[test], expected)
    with pytest.raises(ValueError, match="different folds"):
        sf.explain_folds(X, cvs | {"ridge": folds(Ridge(), KFold(3, shuffle=True, random_state=0))})


def test_a_verb_without_a_target_refuses_the_loss():
    with pytest.raises(ValueError, match="scale='loss' is for `explain`"):
        sf.predict(X, MODELS["repay"], scale="loss")
