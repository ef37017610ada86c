"""Links from a margin to a response. A result records its link by name."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NoReturn

import numpy as np
from scipy import special

from shapframe._types import Floats

LinkName = Literal["identity", "logistic", "softmax", "exp", "softplus"]
"""The names that users are offered. Importers know a few more."""
_TABLE_POINTS = 513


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


def scaled(link: Link, slope: float, shift: float = 0, height: float = 1, floor: float = 0) -> Link:
    """`floor + height * link(slope * margin + shift)`, named after all four numbers."""
    numbers = float(slope), float(shift), float(height), float(floor)
    if numbers == (1, 0, 1, 0) or link == UNKNOWN:
        return link
    return Link(
        f"{link.name}({', '.join(map(repr, numbers))})",
        partial(_scaled, link.function, *numbers),
        gives_probability=link.gives_probability and sorted([floor, floor + height]) == [0, 1],
        rising=link.rising and slope * height >= 0,
        elementwise=link.elementwise,
        fast=link.fast and partial(_scaled, link.fast, *numbers),
    )


def mirrored(link: Link) -> Link:
    """A binary classifier's link for its other class, whose margin is the negative."""
    symmetric = re.fullmatch(r"identity|step|probit|unknown|logistic(\([^,]+\))?", link.name)
    return link if symmetric else scaled(link, -1, 0, -1, 1)


def interpolated(margins: Floats, responses: Floats, kind: str = "linear") -> Link:
    """Through increasing points, and level beyond them. Its name holds the points.

    `kind` is "linear", or "pchip" for a smooth function.
    """
    points = np.array([margins, responses], dtype="<f8")
    return Link(
        f"{kind}[{b64encode(points.tobytes()).decode()}]",
        partial(_pchip if kind == "pchip" else _linear, xp=points[0], fp=points[1]),
        gives_probability=bool(((points[1] >= 0) & (points[1] <= 1)).all()),
        rising=bool((np.diff(points[1]) >= 0).all()),
    )


def tabulated(function: Callable[[Floats], Floats], low: float, high: float) -> Link:
    """Any function of one margin. Its name holds a table of it, from `low` to `high`."""
    grid = np.linspace(low, high, _TABLE_POINTS)
    with np.errstate(all="ignore"):
        responses = np.ravel(function(grid[:, None]))
    finite = np.isfinite(responses)
    return replace(interpolated(grid[finite], responses[finite], "pchip"), function=function)


def named(name: str) -> Link:
    """The link that a name stands for, such as "exp" or "logistic(2)", or else `UNKNOWN`."""
    if call := re.fullmatch(r"(.+)\(([^()]+)\)", name):
        numbers = [float(number) for number in call[2].split(",")]
        plain_slope = call[1] == "logistic" and len(numbers) == 1
        return logistic(*numbers) if plain_slope else scaled(named(call[1]), *numbers)
    if table := re.fullmatch(r"(linear|pchip)\[(.+)\]", name):
        margins, responses = np.frombuffer(b64decode(table[2]), "<f8").reshape(2, -1)
        return interpolated(margins, responses, table[1])
    return _BY_NAME.get(name, UNKNOWN)


def short_name(name: str) -> str:
    """A name for readers, without its table."""
    return re.sub(r"(linear|pchip)\[.+\]", "interpolated", name)


def _scaled(
    function: Callable[[Floats], Floats],
    slope: float,
    shift: float,
    height: float,
    floor: float,
    margins: Floats,
) -> Floats:
    responses = function(slope * margins + shift)
    return responses if (height, floor) == (1, 0) else floor + height * responses


def _linear(margins: Floats, xp: Floats, fp: Floats) -> Floats:
    return np.interp(margins, xp, fp)


def _pchip(margins: Floats, xp: Floats, fp: Floats) -> Floats:
    from scipy.interpolate import PchipInterpolator

    return PchipInterpolator(xp, fp)(np.clip(margins, xp[0], xp[-1]))


def _cloglog(margins: Floats) -> Floats:
    return -np.expm1(-np.exp(margins))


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
    link.name: link
    for link in (
        *(IDENTITY, LOGISTIC, SOFTMAX, EXP, SOFTPLUS, SIGNED_SQUARE, STEP),
        Link("probit", special.ndtr, special.ndtri, gives_probability=True),
        Link("cloglog", _cloglog, gives_probability=True),
        Link("expm1", np.expm1, np.log1p),
        Link("square", np.square, rising=False),
        Link("reciprocal", np.reciprocal, np.reciprocal, rising=False),
    )
}
