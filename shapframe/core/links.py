"""Links from a margin to a response. A result records its link by name."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NoReturn

import numpy as np
from scipy import special

from shapframe._types import Floats

LinkName = Literal["identity", "logistic", "softmax", "exp", "softplus"]
"""The names that users are offered. Importers know a few more."""


@dataclass(frozen=True)
class Link:
    """A function of margins, whose last axis runs over the outputs, and what is true of it."""

    name: str
    function: Callable[[Floats], Floats] = field(compare=False, repr=False)
    inverse: Callable[[Floats], Floats] | None = field(default=None, compare=False, repr=False)
    """From responses to margins that give them, where there is such a function."""
    margin_unit: str = "margin"
    gives_probability: bool = False
    rising: bool = True
    """Whether a response never falls as its own margin rises."""
    elementwise: bool = True
    """Whether each response depends on its own margin alone."""
    fast: Callable[[Floats], Floats] | None = field(default=None, compare=False, repr=False)
    """A compiled `function` for the samplers, which may differ in the last digits."""

    def __call__(self, margins: Floats) -> Floats:
        return self.function(margins)

    def unit(self, classifies: bool) -> str:
        """What the margin is, in a word."""
        if self != IDENTITY:
            return self.margin_unit
        return "probability" if classifies else "prediction"

    @property
    def response_unit(self) -> str:
        return "probability" if self.gives_probability else "prediction"


def logistic(slope: float) -> Link:
    """The sigmoid of `slope` times the margin."""
    if slope == 1:
        return LOGISTIC
    return Link(
        f"logistic({slope:.10g})",
        partial(_scaled_expit, slope),
        partial(_scaled_logit, slope),
        gives_probability=True,
        rising=slope >= 0,
        fast=partial(_fast_expit, slope),
    )


def named(name: str) -> Link:
    """The link that a name stands for, such as "exp" or "logistic(2)", or else `UNKNOWN`."""
    if slope := re.fullmatch(r"logistic\((.+)\)", name):
        return logistic(float(slope[1]))
    return _BY_NAME.get(name, UNKNOWN)


def _fast_expit(slope: float, margins: Floats) -> Floats:
    from shapframe.runtime.logistic import fast_expit

    return fast_expit(margins if slope == 1 else slope * margins)


def _scaled_expit(slope: float, margins: Floats) -> Floats:
    return special.expit(slope * margins)


def _scaled_logit(slope: float, probabilities: Floats) -> Floats:
    return special.logit(probabilities) / slope


def _softplus(margins: Floats) -> Floats:
    return np.logaddexp(0, margins)


def _inverse_softplus(responses: Floats) -> Floats:
    return responses + np.log(-np.expm1(-responses))


def _signed_power(power: float, values: Floats) -> Floats:
    return np.sign(values) * np.abs(values) ** power


def _step(margins: Floats) -> Floats:
    return (margins > 0).astype(np.float64)


def _refuse(margins: Floats) -> NoReturn:
    raise ValueError("The link is unknown, so it cannot be applied.")


IDENTITY = Link("identity", np.asarray, np.asarray)
LOGISTIC = Link(
    "logistic",
    special.expit,
    special.logit,
    "log-odds",
    gives_probability=True,
    fast=partial(_fast_expit, 1),
)
SOFTMAX = Link(
    "softmax", partial(special.softmax, axis=-1), np.log, gives_probability=True, elementwise=False
)
EXP = Link("exp", np.exp, np.log)
SOFTPLUS = Link("softplus", _softplus, _inverse_softplus)
SIGNED_SQUARE = Link("signed_square", partial(_signed_power, 2), partial(_signed_power, 0.5))
STEP = Link("step", _step, gives_probability=True)
UNKNOWN = Link("unknown", _refuse, rising=False, elementwise=False)

_BY_NAME = {
    link.name: link for link in (IDENTITY, LOGISTIC, SOFTMAX, EXP, SOFTPLUS, SIGNED_SQUARE, STEP)
}
