"""statsmodels' results whose prediction is a link of a linear predictor."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.errors import listing
from shapframe.models import composition, generalized
from shapframe.models.adapters import sklearn
from shapframe.models.adapters.statsmodels.designs import Design, design_of
from shapframe.models.adapters.statsmodels.families import is_a, link_of
from shapframe.models.model import Describe, Linear, Model, Replica

_LINEAR = ("RegressionModel", "RLM", "MixedLM")
_COUNTS = ("CountModel", "Poisson", "GeneralizedPoisson", "NegativeBinomial", "NegativeBinomialP")
_KNOWN = (*_LINEAR, *_COUNTS, "GLM", "BinaryModel", "MultinomialModel")
"""The classes whose `predict` we have a copy of."""


def read(results: Any, describe: Describe) -> Model:
    if is_a(results, "Model"):
        raise ValueError(f"This {type(results).__name__} is not fitted. Pass what fit() returns.")
    if not _is_known(results) or not (design := design_of(results.model)).columns:
        return sklearn.read(results, describe)
    model = results.model
    coefficients = np.asarray(results.params, dtype=np.float64)
    coefficients = coefficients.reshape(len(coefficients), -1)
    if is_a(model, "MultinomialModel"):  # The first class is the reference.
        coefficients = np.pad(coefficients, [(0, 0), (1, 0)])
    binary = coefficients.shape[1] == 1 and (
        is_a(model, "BinaryModel") or is_a(getattr(model, "family", None), "Binomial")
    )
    outputs = tuple(range(2 if binary else coefficients.shape[1]))
    predict = _Predict(results, design)
    whole = Model(
        type(model).__name__,
        predict.both_classes if binary else predict,
        columns=design.columns,
        outputs=outputs,
        classes=outputs if binary or is_a(model, "MultinomialModel") else None,
    )
    score, link = _linear_predictor(design, coefficients), link_of(results)
    if link == links.IDENTITY:
        return generalized.describes(score, whole)
    described = generalized.behind_link(score, link, whole, predict.linear)
    if described.replica or not isinstance(design.columns, tuple):
        return described
    joint = dict.fromkeys(
        design.columns[i] for term in design.terms if len(term.columns) > 1 for i in term.columns
    )
    reason = f"terms that join {listing(list(joint))} behind a link (scale='link' is exact)"
    return replace(described, unsupported_reason=reason)


def _is_known(results: Any) -> bool:
    def author(instance: object) -> str:
        """The statsmodels class that defines its `predict`."""
        cls = next((c for c in type(instance).__mro__ if "predict" in vars(c)), object)
        return cls.__name__ if cls.__module__.startswith("statsmodels.") else ""

    model = getattr(results, "model", None)
    return (
        author(getattr(results, "_results", results)) == "Results"
        and author(model) in _KNOWN
        and not is_a(model, "OrdinalGEE", "NominalGEE")
        and (is_a(model, "Logit", "Probit", "MNLogit") or not is_a(model, "BinaryModel"))
    )


def _linear_predictor(design: Design, coefficients: Floats) -> composition.Formula:
    """One additive member, and an opaque one for each set of columns that terms read together."""
    intercept = np.zeros(coefficients.shape[1])
    blocks: dict[tuple[int, ...], list[int]] = {}
    for i, term in enumerate(design.terms):
        if not term.columns:
            intercept += coefficients[list(term.parameters)].sum(axis=0)
        elif term.parameters:
            blocks.setdefault(term.columns if len(term.columns) > 1 else (), []).append(i)
    members = []
    for joint, indexes in blocks.items():
        terms = [design.terms[i] for i in indexes]
        positions = sorted({position for term in terms for position in term.columns})
        linear = Linear(coefficients[[p for term in terms for p in term.parameters]], 0 * intercept)
        sources = tuple(positions.index(t.columns[0]) for t in terms for _ in t.parameters)
        replica = Replica(linear, partial(design.matrix, tuple(indexes)), sources)
        member = Model(
            "term",
            partial(_evaluate, replica),
            outputs=tuple(range(len(intercept))),
            replica=None if joint else replica,
        )
        members.append(composition.margin(member, positions))
    total = np.tile(np.eye(len(intercept)), (len(members), 1))
    return composition.side_by_side(members).affine(total, intercept)


def _evaluate(replica: Replica, frame: pd.DataFrame) -> Floats:
    return replica.expression.predict(replica.encode(frame))


@dataclass(frozen=True, eq=False)
class _Predict:
    """The results' own prediction, with no offset and an exposure of 1."""

    results: Any
    design: Design

    def __call__(self, frame: pd.DataFrame, **options: Any) -> Floats:
        if is_a(self.results.model, "CountModel"):  # Some would use those of training.
            options |= {"offset": 0.0, "exposure": 1.0}
        return np.asarray(self.results.predict(self.design.exog(frame), **options))

    def linear(self, frame: pd.DataFrame) -> Floats:
        return self(frame, which="linear")

    def both_classes(self, frame: pd.DataFrame) -> Floats:
        probability = self(frame)
        return np.column_stack([1 - probability, probability])
