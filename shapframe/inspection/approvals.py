"""A model whose output is its policy's decision: 1 for an approved row, and else 0."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.binding import BoundModel
from shapframe.core import links
from shapframe.inspection.policy import Policy
from shapframe.models.model import Opaque
from shapframe.models.output import ModelOutput


class ApprovalOutput(ModelOutput):
    """The decision is one more step after the link, so the compiled sampler can follow it."""

    def __init__(self, probability: ModelOutput, policy: Policy) -> None:
        vars(self).update(vars(probability))
        self.probability, self.policy, self.linked = probability, policy, True
        self.compiled_link = probability.compiled_link if probability.linked else links.IDENTITY

    @property
    def unit(self) -> str:
        return "probability"

    def of_margins(self, margins: Floats, fast: bool = False) -> Floats:
        return self._approved(self.probability.of_margins(margins))  # The last digits may decide.

    def pick(self, outputs: Floats) -> Floats:
        return self._approved(self.probability.pick(outputs))

    def _approved(self, probability: Floats) -> Floats:
        return (~self.policy.declined(probability)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class ApprovalModel(BoundModel):
    """A bound model whose mean output is an approval rate."""

    policy: Policy

    @classmethod
    def of(cls, bound: BoundModel, cutoff: float) -> "ApprovalModel":
        """The decisions at a cutoff. Approval is the good outcome, whatever the probability is."""
        policy = Policy.of(bound, cutoff, bound.options.higher_is_worse)
        options = replace(bound.options, scale="response", higher_is_worse=False)
        parts = (bound.described, bound.model, bound.inputs, bound.example, bound.convention)
        return cls(*parts, options, bound.first_predictions, policy)

    @cached_property
    def output(self) -> ModelOutput:
        chosen = (self.options.scale, self.options.output)
        probability = ModelOutput(self.model, self.inputs, *chosen, self.example, self.convention)
        return ApprovalOutput(probability, self.policy)

    def is_decided_alike(self, rows: pd.DataFrame) -> bool:
        """Whether our copy of the model approves the same rows. At the cutoff, rounding decides."""
        declined, output = self.policy.declined(self.policy.probability(rows)), self.output
        if not (len(rows) and output.model.replica and output.compiled_link):
            return True
        margins = output.model.replica.predict(output.select(rows))
        return np.array_equal(output.of_margins(margins)[:, 0] == 0, declined)

    def as_black_box(self) -> "ApprovalModel":
        return replace(self, model=replace(self.model, structure=Opaque()))
