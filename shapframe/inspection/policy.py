"""Who is approved. Denial reasons, recourse, gaps and the audit all ask the same `Policy`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.binding import BoundModel, bind
from shapframe.binding.bound import description
from shapframe.core import columns
from shapframe.core.kinds import FEW_ROWS
from shapframe.errors import ShapframeWarning, listing, shown, warn
from shapframe.games.options import Options
from shapframe.models.output import ModelOutput

TOP = 4
BAND = 0.05

_PASS_PROBABILITIES = (
    "Pass the classifier itself, or a function that returns its predict_proba for one class."
)


class NoProbabilityError(ValueError):
    """The model gives no single probability that a cutoff could apply to."""


class EmptyGroupError(ValueError):
    """Nobody in the background is approved near the cutoff."""


class SmallGroupWarning(ShapframeWarning):
    """Few rows of the background are approved near the cutoff."""


@dataclass(frozen=True)
class Policy:
    """A cutoff on one of a model's probabilities. An applicant exactly at it is approved."""

    output: ModelOutput
    cutoff: float
    higher_is_worse: bool

    def __post_init__(self) -> None:
        if not (isinstance(self.cutoff, Real) and 0 < self.cutoff < 1):
            raise ValueError(
                f"cutoff must be a probability between 0 and 1, not {shown(self.cutoff)}."
            )
        if self.output.has_output_axis:
            raise NoProbabilityError(
                f"The cutoff applies to one output, not to {listing(self.output.labels)}. "
                "Choose one with output=."
            )

    @classmethod
    def of(cls, bound: BoundModel, cutoff: float, higher_is_worse: bool) -> "Policy":
        """The policy on the output that the bound model's options choose."""
        policy = cls(bound.on("response", bound.options.output).output, cutoff, higher_is_worse)
        # A cutoff of one half approves the predicted class, as a probability would.
        if cutoff != 0.5 and not bound.gives_probabilities:
            predicted = policy.output.predict(columns.evenly_spaced(bound.example))
            if np.isin(predicted, (0, 1)).all():
                warn(
                    f"This {bound.model.kind} returns only 0 and 1. If those are predicted "
                    f"classes, the cutoff {cutoff:g} has no effect. {_PASS_PROBABILITIES}"
                )
        return policy

    @cached_property
    def good_class(self) -> Hashable:
        """The outcome that is taken as good. A lone probability counts as that of the class 1."""
        (label,), classes = self.output.labels, self.output.model.classes
        if classes is None and len(self.output.all_outputs) == 1:
            label, classes = 1, (0, 1)
        return self.good_among(classes or (), label)

    def good_among(self, classes: Sequence[Hashable], label: Hashable) -> Hashable:
        """The good one of these classes, if the probability is that of `label`."""
        if not self.higher_is_worse:
            return label
        others = [other for other in classes if other != label]
        return others[0] if len(others) == 1 else f"not {label}"

    def probability(self, rows: pd.DataFrame) -> Floats:
        """The model's own prediction for each row."""
        return self.checked(self.output.predict(rows)[:, 0])

    def checked(self, probability: Floats) -> Floats:
        """The same numbers, unless they cannot be probabilities."""
        if not ((probability >= 0) & (probability <= 1)).all():
            raise NoProbabilityError(
                f"The cutoff applies to a probability, but {self.output.model.kind} predicts "
                f"values from {probability.min():.4g} to {probability.max():.4g}. For another kind "
                "of score, explain the declined rows and call reasons()."
            )
        return probability

    def margin(self, probability: Floats) -> Floats:
        """How far each probability lies on the approved side of the cutoff."""
        return self.cutoff - probability if self.higher_is_worse else probability - self.cutoff

    def declined(self, probability: Floats) -> Bools:
        return self.margin(probability) < 0

    def near_cutoff(self, rows: pd.DataFrame, band: float, applicants: pd.DataFrame | None) -> Ints:
        """The positions of the rows that are approved within `band` of the cutoff.

        If the `applicants` are known and none is declined, nobody need be near, and any rows serve.
        """
        probability = self.output.predict(rows)[:, 0]
        margin = self.margin(probability)
        near = np.flatnonzero((margin >= 0) & (margin <= band))
        is_small = len(near) < FEW_ROWS
        if is_small and applicants is not None and not self._declines_any(applicants):
            return np.arange(len(rows))
        self.checked(probability)
        where = f"approved within {band:g} of the cutoff {self.cutoff:g}"
        way_out = "Widen band=, pass a larger background, or use reference='all'."
        if not len(near) and np.isin(probability, (0, 1)).all():
            way_out = (
                f"The model returns only 0 and 1. {_PASS_PROBABILITIES} Or use reference='all'."
            )
        if not len(near):
            raise EmptyGroupError(f"Nobody in the background is {where}. {way_out}")
        if is_small:
            text = f"The comparison group is small: {len(near)} {where}. {way_out}"
            warn(text, SmallGroupWarning)
        return near

    def _declines_any(self, applicants: pd.DataFrame) -> bool:
        return bool(self.declined(self.probability(applicants)).any())


def bind_to_background(model: object, options: Options) -> tuple[BoundModel, pd.DataFrame]:
    """The bound model and its past applicants. Weights may be those of its own background."""
    if options.background is None and options.weights is not None:
        options = replace(options, background=description(model).background)
    bound = bind(model, None, options)
    if bound.background is None:
        raise ValueError("This needs a background: pass background=, a frame of past applicants.")
    return bound, bound.background
