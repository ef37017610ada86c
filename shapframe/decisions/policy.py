"""Who is approved, and whom the declined are compared with."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.analysis.collapse import dummy_groups
from shapframe.binding.methods import Method, Methods, labelled
from shapframe.core import columns
from shapframe.errors import listing, require_choice, warn
from shapframe.models.output import ModelOutput

Reference = Literal["near_cutoff", "all"] | pd.DataFrame

_FEW_ROWS = 20
"""Fewer rows near the cutoff say little about the group, or about stability."""


@dataclass(frozen=True)
class Policy:
    """Who is approved."""

    model_output: ModelOutput
    cutoff: float
    higher_is_worse: bool

    def probability(self, frame: pd.DataFrame) -> Floats:
        model_output = self.model_output
        if model_output.has_output_axis:
            raise ValueError(
                f"The cutoff applies to one output, not to {listing(model_output.labels)}. "
                "Choose one with output=."
            )
        return self.checked(model_output.predict(frame)[:, 0])

    def checked(self, probability: Floats) -> Floats:
        model_output = self.model_output
        if not ((probability >= 0) & (probability <= 1)).all():
            raise ValueError(
                f"The cutoff applies to a probability, but {model_output.model.kind} predicts "
                f"values from {probability.min():.4g} to {probability.max():.4g}. For another kind "
                "of score, explain the declined rows and call reasons()."
            )
        return probability

    def room(self, probability: Floats) -> Floats:
        """How far each is on the approved side of the cutoff."""
        return self.cutoff - probability if self.higher_is_worse else probability - self.cutoff

    def near_cutoff(self, population: pd.DataFrame, band: float) -> Ints:
        """The positions of those who were just approved."""
        room = self.room(self.probability(population))
        near = np.flatnonzero((room >= 0) & (room <= band))
        where = f"approved within {band:g} of the cutoff {self.cutoff:g}"
        way_out = "Widen band=, pass a larger background, or use reference='all'."
        if not len(near):
            raise ValueError(f"Nobody in the background is {where}. {way_out}")
        if len(near) < _FEW_ROWS:
            warn(f"The comparison group is small: {len(near)} {where}. {way_out}")
        return near


def require_cutoff(cutoff: Any) -> None:
    if not (isinstance(cutoff, Real) and 0 < float(cutoff) < 1):
        raise ValueError(f"cutoff must be a probability between 0 and 1, not {cutoff!r}.")


def require_band(band: Any) -> None:
    if not (isinstance(band, Real) and float(band) > 0):
        raise ValueError(f"band must be a positive difference in probability, not {band!r}.")


def follows_paths(method: Methods | None, reference: Reference) -> bool:
    """Whether the one method is path-dependent, which has the training rows built in."""
    methods = labelled(Method("interventional") if method is None else method)
    if len(methods) > 1:
        raise ValueError(f"Denial reasons need one method, not {listing(methods)}. Choose one.")
    (chosen,) = methods.values()
    if chosen.background is not None:
        raise ValueError("The method has a background of its own. Pass that frame as reference=.")
    if chosen.weights is not None:
        raise ValueError("The method has weights of its own. Pass them as weights=.")
    if chosen.name == "path_dependent" and not (isinstance(reference, str) and reference == "all"):
        raise ValueError(
            "Path-dependent values compare with all the training rows, and can take no other "
            "group. Pass reference='all', or use method='interventional'."
        )
    return chosen.name == "path_dependent"


def population_of(reference: Reference, background: pd.DataFrame | None) -> pd.DataFrame:
    """The rows from which the comparison group comes. They are never the applicants."""
    role, rows = "background", background
    if isinstance(reference, str):
        require_choice("reference", reference, ["near_cutoff", "all"])
    else:
        role, rows = "reference", reference
    if rows is None:
        raise ValueError(
            f"reference={reference!r} needs a background: pass background=, a frame of past "
            "applicants such as the training data."
        )
    columns.require_frame(rows, role)
    if not len(rows):
        raise ValueError(f"The {role} is empty. Pass at least one row to compare with.")
    return rows


def warn_of_dummies(population: pd.DataFrame) -> None:
    if len(population) >= _FEW_ROWS and (dummies := dummy_groups(population)):
        warn(
            f"The columns of {listing(dummies)} look one-hot encoded, so a reason may cite a level "
            "that the applicant lacks. Pass groups=sf.dummy_groups(background), or groups={} to "
            "keep them apart."
        )
