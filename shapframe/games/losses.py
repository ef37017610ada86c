"""A row's loss as a weighted sum of models, whose weights come from the row's target.

The log loss is one model for each class, and a row takes that of its label. The squared error of a
centred prediction f and target y is f² − 2y·f + y².
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.errors import listing
from shapframe.games.problem import Problem
from shapframe.models import composition
from shapframe.models.composition import Formula
from shapframe.models.model import Model
from shapframe.models.output import ModelOutput
from shapframe.trees import Ensemble

LEAST_PROBABILITY = 1e-15
"""A smaller one counts as this, as in `evaluate`."""


def _log_loss(probabilities: Floats) -> Floats:
    return -np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def _log_loss_of_leaves(probabilities: Floats) -> Floats:
    """The compiled sampler rounds leaves, which must not lift a forest's probability of 0."""
    return _log_loss(np.where(probabilities < 1e-7, 0, probabilities))


@dataclass(frozen=True, eq=False)
class Loss:
    terms: tuple[Problem, ...]
    classes: tuple[Hashable, ...] | None
    centre: float = 0.0
    """Of the squared error's prediction and target."""

    @property
    def unit(self) -> str:
        return "squared error" if self.classes is None else "log loss"

    def weights(self, target: "pd.Series[Any]") -> tuple[Floats, Floats]:
        """Each term's weight, (terms, rows), and each row's constant."""
        if target.isna().any():
            raise ValueError(
                f"The target is missing in {target.isna().sum():,} of {len(target):,} rows. Drop "
                "those: a row has no loss without one."
            )
        if self.classes is None:
            centred = columns.numbers(target) - self.centre
            if not np.isfinite(centred).all():
                raise ValueError("The target must be finite.")
            return np.array([np.ones(len(target)), -2 * centred]), centred**2
        codes = columns.codes(target, self.classes)
        if np.isnan(codes).any():
            raise ValueError(
                f"The target holds {listing(target[np.isnan(codes)].unique().tolist()[:5])}, but "
                f"the model's classes are {listing(self.classes)}."
            )
        return np.equal.outer(np.arange(len(self.classes)), codes) * 1.0, np.zeros(len(target))


def loss_of(problem: Problem) -> Loss:
    """The loss that suits the model."""
    output, options = problem.model_output, problem.options
    model, width = replace(output.model, outputs=tuple(output.all_outputs)), len(output.inputs)

    def term(formula: Formula, **changes: Any) -> Problem:
        whole = Model(model.kind, formula, columns=width, outputs=(0,))
        of_term = ModelOutput(
            formula.describes(whole), output.inputs, "raw", None, problem.background
        )
        settled = replace(options, scale="raw", output=None, target=None, **changes)
        return replace(problem, model_output=of_term, options=settled)

    classes = model.classes or _classes_of_a_function(problem)
    if classes is not None and not model.multilabel:
        if model.link == links.STEP:
            raise ValueError(f"This {model.kind} gives no probabilities, and so has no log loss.")
        of_leaves = (
            not output.linked and model.replica and isinstance(model.replica.expression, Ensemble)
        )
        link = links.Link("log loss", _log_loss, fast=_log_loss_of_leaves if of_leaves else None)
        probabilities = composition.probabilities(model, width)
        return Loss(
            tuple(term(probabilities.select([k]).then(link)) for k in range(len(classes))), classes
        )
    if len(output.labels) > 1 or model.multilabel:
        raise ValueError(
            f"This {model.kind} has several targets, and a loss is that of one. Choose a "
            "regressor's with output=, or explain a function of one."
        )
    centre = float(problem.weights @ output.predict(problem.background)[:, 0])
    centred = composition.response(model, width).select(output.positions).affine(1, -centre)
    # The two terms draw independently, so their variances add.
    linear = {"algorithm": "auto"} if model.replica and options.algorithm != "exact" else {}
    terms = (
        term(centred.then(links.named("square")), tol=options.tol / 2),
        term(centred, tol=options.tol / 2, seed=options.seed + 1, **linear),
    )
    return Loss(terms, None, centre)


def _classes_of_a_function(problem: Problem) -> tuple[Hashable, ...] | None:
    """A function is a classifier if it returns probabilities for a target of few labels."""
    output, labels = problem.model_output, problem.target_labels
    if output.model.columns is not None or output.model.replica is not None:
        return None
    predicted = output.direct(problem.background, linked=True)
    n_classes = max(predicted.shape[1], 2)
    in_range = ((predicted >= 0) & (predicted <= 1)).all()
    rivals = predicted.shape[1] == 1 or np.allclose(predicted.sum(axis=1), 1, atol=1e-4)
    if not (in_range and rivals) or len(labels or ()) > n_classes:
        return None
    if (
        labels is not None
        and len(labels) == n_classes
        and not set(labels) <= set(output.all_outputs)
    ):
        return tuple(columns.sorted_labels(labels))
    return tuple(output.all_outputs) if predicted.shape[1] > 1 else (0, 1)
