"""Links, which lead from a model's margin to its response.

A link is a kind and its parameters, so it can be compared and stored. A kind that this module
does not know, such as a user's function, can be applied but not stored.
"""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shapframe._types import Floats
from shapframe.core import link_math
from shapframe.errors import NotFoundError, listing, shown

LinkName = Literal["identity", "logistic", "softmax", "exp", "softplus"]
"""The names that users are offered. `named` knows a few more."""
Function = link_math.Function
LOG_HAZARD = "log hazard"
_TABLE_POINTS = 513
_MARGIN = "margin"
_SCALING = {"slope": 1.0, "shift": 0.0, "height": 1.0, "floor": 0.0}
"""The numbers of a scaled link, with the values that change nothing."""


@dataclass(frozen=True)
class Link:
    """A function of margins, whose last axis runs over the outputs, and what is true of it."""

    kind: str
    function: Function = field(compare=False, repr=False)
    inverse: Function | None = field(default=None, compare=False, repr=False)
    """From responses to margins that give them, where there is such a function."""
    margin_unit: str = field(default=_MARGIN, compare=False)
    gives_probability: bool = False
    rising: bool = True
    """Whether a response never falls as its own margin rises."""
    elementwise: bool = True
    """Whether each response depends on its own margin alone."""
    fast: Function | None = field(default=None, compare=False, repr=False)
    """A compiled `function` for the samplers, which may differ in the last digits."""
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    """The arguments from which its kind was made: numbers, lists of numbers, or other links."""

    def __call__(self, margins: Floats) -> Floats:
        return self.function(margins)

    @property
    def name(self) -> str:
        """A short name for readers, such as "logistic", "logistic(2)" or "scaled exp"."""
        if self.kind != "scaled":
            return self.kind
        inner, slope, *others = self.parameters.values()
        return f"{inner.name}({slope:.10g})" if others == [0, 1, 0] else f"scaled {inner.name}"

    @property
    def unscaled(self) -> "Link":
        """The link that `scaled` was given, or else this one."""
        return self.parameters["link"] if self.kind == "scaled" else self

    @property
    def is_portable(self) -> bool:
        """Whether `from_json` gives back the very same function."""
        if self.kind == "tabulated" or self.kind not in (*_PLAIN, *_MAKERS):
            return False
        return all(inner.is_portable for inner in _inner_links(self.parameters))

    def unit(self, classifies: bool) -> str:
        """What the margin is, in a word."""
        if self != IDENTITY or self.margin_unit != _MARGIN:
            return self.margin_unit
        return "probability" if classifies else "prediction"

    @property
    def response_unit(self) -> str:
        return "probability" if self.gives_probability else "prediction"


def scaled(link: Link, slope: float, shift: float = 0, height: float = 1, floor: float = 0) -> Link:
    """The link `floor + height * link(slope * margin + shift)`. Two scalings become one."""
    if link.kind == "scaled":
        link, inner_slope, inner_shift, inner_height, inner_floor = link.parameters.values()
        slope, shift = inner_slope * slope, inner_slope * shift + inner_shift
        height, floor = height * inner_height, height * inner_floor + floor
    numbers = float(slope), float(shift), float(height), float(floor)
    if numbers == (1, 0, 1, 0) or link == UNKNOWN:
        return link
    inverse = link.inverse if numbers[1:] == (0, 1, 0) else None
    return Link(
        "scaled",
        partial(link_math.scaled, link.function, *numbers),
        inverse and partial(link_math.divided, inverse, numbers[0]),
        gives_probability=link.gives_probability and sorted([floor, floor + height]) == [0, 1],
        rising=bool(link.rising and slope * height >= 0),
        elementwise=link.elementwise,
        fast=link.fast and partial(link_math.scaled, link.fast, *numbers),
        parameters={"link": link} | dict(zip(_SCALING, numbers, strict=True)),
    )


def logistic(slope: float) -> Link:
    """The sigmoid of `slope` times the margin."""
    return scaled(LOGISTIC, slope)


def mirrored(link: Link) -> Link:
    """A binary classifier's link for its other class, whose margin is the negative."""
    line = log_odds_line(link)
    if link.kind in ("identity", "step", "probit", "unknown") or (line and line[1] == 0):
        return link
    return scaled(link, -1, 0, -1, 1)


def log_odds_line(link: Link) -> tuple[float, float] | None:
    """The slope and the intercept that lead from a margin to log-odds, if a straight line does."""
    if link.unscaled != LOGISTIC or not link.gives_probability:
        return None
    slope, shift, sign, _ = (link.parameters.get(*default) for default in _SCALING.items())
    return sign * slope, sign * shift


def log_line(link: Link) -> tuple[float, float] | None:
    """The slope and the intercept that lead from a margin to the response's logarithm, if any."""
    slope, shift, height, floor = (link.parameters.get(*default) for default in _SCALING.items())
    if link.unscaled != EXP or floor != 0 or height <= 0:
        return None
    return slope, shift + float(np.log(height))


def of_log_hazard(link: Link) -> Link:
    """The same link, for a Cox model, whose margin is the logarithm of a relative hazard."""
    return replace(link, margin_unit=LOG_HAZARD)


def interpolated(margins: ArrayLike, responses: ArrayLike, smooth: bool = False) -> Link:
    """The link that passes through points of increasing margin, and is level beyond them.

    It is straight between the points. With `smooth` it is a monotone cubic, which stands in for a
    function that was tabulated.
    """
    xp, fp = np.array([margins, responses], dtype=np.float64)
    return Link(
        "tabulated" if smooth else "interpolated",
        partial(link_math.pchip if smooth else link_math.linear, xp=xp, fp=fp),
        gives_probability=bool(((fp >= 0) & (fp <= 1)).all()),
        rising=bool((np.diff(fp) >= 0).all()),
        parameters={"margins": xp.tolist(), "responses": fp.tolist()},
    )


def tabulated(function: Function, low: float, high: float) -> Link:
    """Any function of one margin. What is stored is a table of it, from `low` to `high`."""
    grid = np.linspace(low, high, _TABLE_POINTS)
    with np.errstate(all="ignore"):
        responses = np.ravel(function(grid[:, None]))
    finite = np.isfinite(responses)
    return replace(interpolated(grid[finite], responses[finite], smooth=True), function=function)


def power(exponent: float) -> Link:
    """The margin to a power."""
    function = partial(link_math.power, float(exponent))
    return Link("power", function, rising=False, parameters={"exponent": float(exponent)})


def chain(links: Sequence[Link]) -> Link:
    """One link after another."""
    steps = [link for link in links if link != IDENTITY] or [IDENTITY]
    if len(steps) == 1:
        return steps[0]
    return _combined("composed", link_math.in_turn, steps, steps[-1].gives_probability)


def mean(links: Sequence[Link]) -> Link:
    """The mean of several links of the same margin."""
    if len(links) == 1:
        return links[0]
    gives_probability = all(link.gives_probability for link in links)
    return _combined("averaged", link_math.mean, links, gives_probability)


def one_vs_rest(links: Sequence[Link], even: bool = True) -> Link:
    """Each class through its own link, or all through a single one, and then scaled to sum to 1.

    Where every class gets 0, all are equally likely if `even`, and otherwise stay at 0.
    """
    shares = partial(link_math.shares, bool(even))
    link = _combined("one-vs-rest", shares, links, True, even=bool(even))
    return link if link == UNKNOWN else replace(link, elementwise=False)


def _combined(
    kind: str,
    combine: Callable[[list[Function], Floats], Floats],
    links: Sequence[Link],
    gives_probability: bool,
    **parameters: Any,
) -> Link:
    if UNKNOWN in links:
        return UNKNOWN
    fast = partial(combine, [link.fast or link.function for link in links])
    return Link(
        kind,
        partial(combine, [link.function for link in links]),
        gives_probability=gives_probability,
        rising=all(link.rising for link in links),
        elementwise=all(link.elementwise for link in links),
        fast=fast if any(link.fast for link in links) else None,
        parameters={"links": list(links), **parameters},
    )


def coupled(slopes: ArrayLike, shifts: ArrayLike) -> Link:
    """libsvm's probabilities of classes, from a margin for each pair of them.

    A pair's first class wins it by the sigmoid of `slope * margin + shift`. One margin gives the
    probability of the second class alone.
    """
    lines = np.array([slopes, shifts], dtype=np.float64)
    return Link(
        "coupled",
        partial(link_math.coupled, special.expit, *lines),
        gives_probability=True,
        rising=False,  # It has small jumps, where the iteration takes one step more.
        elementwise=lines.shape[1] == 1,
        fast=partial(link_math.coupled, link_math.fast_expit, *lines),
        parameters={"slopes": lines[0].tolist(), "shifts": lines[1].tolist()},
    )


def logit(eps: float) -> Link:
    """The log-odds of probabilities, which are kept `eps` away from 0 and 1."""
    return Link("logit", partial(link_math.logit, float(eps)), parameters={"eps": float(eps)})


def log(eps: float) -> Link:
    """The logarithm of probabilities, which are kept `eps` away from 0 and 1."""
    return Link("log", partial(link_math.log, float(eps)), parameters={"eps": float(eps)})


def shifted_log(binary: bool) -> Link:
    """The logarithm of probabilities plus 1e-12, less that of the other class if `binary`."""
    function = partial(link_math.shifted_log, binary)
    return Link("shifted log", function, parameters={"binary": bool(binary)})


def rounded_log_odds(single: bool) -> Link:
    """Log-odds as they come back from a probability, which loses digits as it nears 0 and 1.

    `single` says that the probability is a float32.
    """
    function = partial(link_math.through_probability, np.float32 if single else np.float64)
    return Link("rounded log-odds", function, parameters={"single": bool(single)})


def to_json(link: Link) -> dict[str, Any]:
    """The kind and the parameters. See `Link.is_portable` for whether they are all of the link."""
    parameters = _with_inner_links(to_json, link.parameters)
    if link.margin_unit == LOG_HAZARD:
        parameters["margin_unit"] = LOG_HAZARD
    return {"kind": link.kind, **parameters, "gives_probability": bool(link.gives_probability)}


def from_json(document: Mapping[str, Any]) -> Link:
    """The link that `to_json` wrote. A kind that this module does not know gives `UNKNOWN`."""
    parameters = _with_inner_links(from_json, document)
    kind, gives_probability = parameters.pop("kind"), bool(parameters.pop("gives_probability"))
    is_log_hazard = parameters.pop("margin_unit", None) == LOG_HAZARD
    link = _MAKERS[kind](**parameters) if kind in _MAKERS else _PLAIN.get(kind, UNKNOWN)
    link = of_log_hazard(link) if is_log_hazard else link
    return link if link == UNKNOWN else replace(link, gives_probability=gives_probability)


def _inner_links(parameters: Mapping[str, Any]) -> list[Any]:
    return [parameters["link"]] if "link" in parameters else parameters.get("links", [])


def _with_inner_links(
    convert: Callable[[Any], Any], parameters: Mapping[str, Any]
) -> dict[str, Any]:
    if not (inner := list(map(convert, _inner_links(parameters)))):
        return dict(parameters)
    return {**parameters, **({"link": inner[0]} if "link" in parameters else {"links": inner})}


def named(name: str) -> Link:
    """The link that a name spells out in full, such as "exp" or "logistic(2)", or else `UNKNOWN`.

    A result's `link_parameters` spell one out too, as JSON.

    Files of format 1 spell out every link: "exp(slope, shift, height, floor)" is a scaled one, and
    "linear[...]" and "pchip[...]" hold their points as little-endian doubles in base64.
    """
    if name.startswith("{"):
        return from_json(json.loads(name))
    if call := re.fullmatch(r"(.+)\(([^(),]+(?:,[^(),]+){0,3})\)", name):
        try:
            numbers = [float(number) for number in call[2].split(",")]
        except ValueError:
            return UNKNOWN
        return scaled(named(call[1]), *numbers)
    if table := re.fullmatch(r"(linear|pchip)\[(.+)\]", name):
        margins, responses = np.frombuffer(b64decode(table[2]), "<f8").reshape(2, -1)
        return interpolated(margins, responses, smooth=table[1] == "pchip")
    return _PLAIN.get(name, UNKNOWN)


def from_option(option: object) -> Link:
    """The link that `link=` spells out, by its name or as a result's `link_parameters`."""
    link = UNKNOWN
    if isinstance(option, str):
        with suppress(ValueError, KeyError, TypeError):  # Text that only looks like a link.
            link = named(option)
        if link != UNKNOWN or option == UNKNOWN.name:
            return link
    raise NotFoundError(
        f"Unknown link {shown(option)}. Choose from {listing(get_args(LinkName))}, or pass a "
        "result's link_parameters.item()."
    )


IDENTITY = Link("identity", np.asarray, np.asarray)
LOGISTIC = Link(
    "logistic",
    special.expit,
    special.logit,
    "log-odds",
    gives_probability=True,
    fast=link_math.fast_expit,
)
SOFTMAX = Link(
    "softmax", partial(special.softmax, axis=-1), np.log, gives_probability=True, elementwise=False
)
EXP = Link("exp", np.exp, np.log)
ODDS = Link("odds", link_math.of_odds, gives_probability=True)
"""From odds to their probability."""
SOFTPLUS = Link("softplus", partial(np.logaddexp, 0), link_math.inverse_softplus)
SIGNED_SQUARE = Link(
    "signed_square", partial(link_math.signed_power, 2), partial(link_math.signed_power, 0.5)
)
STEP = Link("step", link_math.step, gives_probability=True)
SNAP = Link("snap", partial(link_math.snapped, 1e-12), fast=partial(link_math.snapped, 1e-6))
"""Makes a probability exactly 0 or 1 where only rounding keeps it from that, as in the sum of a
unanimous forest's leaves. A logarithm would magnify the rounding."""
VOTES = Link("votes", link_math.votes, rising=False, elementwise=False)
"""From a margin for each pair of classes to the pairs that each class wins, with a fraction of its
summed margins to break ties. This is scikit-learn's `decision_function_shape="ovr"`."""
UNKNOWN = Link("unknown", link_math.refuse, rising=False, elementwise=False)

_PLAIN = {
    link.kind: link
    for link in (
        *(IDENTITY, LOGISTIC, SOFTMAX, EXP, SOFTPLUS, SIGNED_SQUARE, STEP, SNAP, VOTES, UNKNOWN),
        ODDS,
        Link("probit", special.ndtr, special.ndtri, gives_probability=True),
        Link("cloglog", link_math.cloglog, gives_probability=True),
        Link("expm1", np.expm1, np.log1p),
        Link("square", np.square, rising=False),
        Link("reciprocal", np.reciprocal, np.reciprocal, rising=False),
    )
}
_MAKERS: dict[str, Callable[..., Link]] = {
    "scaled": scaled,
    "interpolated": interpolated,
    "tabulated": partial(interpolated, smooth=True),
    "power": power,
    "composed": chain,
    "averaged": mean,
    "one-vs-rest": one_vs_rest,
    "coupled": coupled,
    "logit": logit,
    "log": log,
    "shifted log": shifted_log,
    "rounded log-odds": rounded_log_odds,
}
"""The kinds that have parameters, and the function that makes each from them."""
