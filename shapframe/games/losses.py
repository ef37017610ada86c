"""A row's loss as a weighted sum of models, whose weights come from the row's target.

The log loss is one model for each class, and a row takes that of its label. The squared error of a
centred prediction f and target y is f² − 2y·f + y².
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.errors import listing
from shapframe.games.problem import Problem
from shapframe.models import composition
from shapframe.models.composition import Composition
from shapframe.models.model import Calls, Model, Signature
from shapframe.models.output import ModelOutput

LEAST_PROBABILITY = 1e-15
"""A smaller one counts as this, as in `evaluate`."""


def log_loss(probabilities: Floats) -> Floats:
    return -np.log(np.maximum(probabilities, LEAST_PROBABILITY))


class Loss:
    """The loss that suits a problem's model: the log loss, or the squared error."""

    def __init__(self, problem: Problem) -> None:
        self.problem, output = problem, problem.model_output
        output.model.require_predicted_target()
        model, width = replace(output.model, outputs=tuple(output.all_outputs)), len(output.inputs)
        self.classes = problem.options.classes or output.classes(
            problem.background, problem.target_labels
        )
        self.unit = "squared error" if self.classes is None else "log loss"
        if self.classes is not None:
            if model.link == links.STEP:
                raise ValueError(f"This {model.kind} gives no probabilities, and so no log loss.")
            self.predictions = composition.probabilities(model, width)
        elif len(output.labels) > 1 or model.multilabel:
            raise ValueError(
                f"This {model.kind} has several targets, and a loss is that of one. Choose a "
                "regressor's with output=, or explain a function of one."
            )
        else:
            self.centre = float(problem.weights @ output.predict(problem.background)[:, 0])
            response = composition.response(model, width).select(output.positions)
            self.predictions = response.affine(1, -self.centre)

    def problem_of(self, explained: Composition, **changes: Any) -> Problem:
        """The problem of explaining a function of the model in place of its loss."""
        output, labels = self.problem.model_output, tuple(range(explained.n_outputs))
        whole = Model(
            output.model.kind, Calls(explained), Signature(len(output.inputs)), outputs=labels
        )
        whole = explained.attached_to(whole)
        return replace(
            self.problem.with_options(scale="raw", output=None, target=None, **changes),
            model_output=ModelOutput(whole, output.inputs, "raw", None, self.problem.background),
        )

    def terms(self) -> Iterator[Problem]:
        """A problem for each term, in the order of `weights`."""
        if self.classes is not None:
            link = links.Link("log loss", log_loss)
            for k in range(len(self.classes)):
                yield self.problem_of(self.predictions.select([k]).then(link))
            return
        # The two terms draw independently, so their variances add.
        options, has_replica = self.problem.options, self.problem.model_output.model.replica
        linear = {"algorithm": "auto"} if has_replica and options.algorithm != "exact" else {}
        tol = options.tol / 2
        yield self.problem_of(self.predictions.then(links.named("square")), tol=tol)
        yield self.problem_of(self.predictions, tol=tol, seed=options.seed + 1, **linear)

    def weights(self, frame: pd.DataFrame) -> tuple[Floats, Floats]:
        """Each term's weight, (terms, rows), and each row's constant."""
        target = frame[self.problem.options.target]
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
                f"The target holds {listing(target[np.isnan(codes)].unique().tolist(), 5)}, but "
                f"the model's classes are {listing(self.classes)}."
            )
        return np.equal.outer(np.arange(len(self.classes)), codes) * 1.0, np.zeros(len(target))
