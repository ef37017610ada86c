"""Which of statsmodels' classes an object is, and which link that implies."""

from typing import Any

import numpy as np

from shapframe.core import links

_OF_MODELS = {
    "MNLogit": links.SOFTMAX,
    "Logit": links.LOGISTIC,
    "Probit": links.named("probit"),
    "CountModel": links.EXP,
}
_OF_FAMILIES = {
    "Probit": links.named("probit"),
    "CLogLog": links.named("cloglog"),
    "LogLog": links.mirrored(links.named("cloglog")),
    "CDFLink": None,
    "Logit": links.LOGISTIC,
    "LogC": links.scaled(links.EXP, 1, 0, -1, 1),
    "Log": links.EXP,
}
"""Subclasses come first: every link of a distribution derives from `Logit`."""
_OF_POWERS = {1: links.IDENTITY, 0.5: links.named("square"), -1: links.named("reciprocal")}
_USUAL_RANGE = (-10.0, 10.0)


def is_a(instance: object, *names: str) -> bool:
    """Whether it derives from one of these statsmodels classes."""
    return any(
        cls.__name__ in names and cls.__module__.startswith("statsmodels.")
        for cls in type(instance).__mro__
    )


def link_of(results: Any) -> links.Link:
    """From the linear predictor to the prediction. statsmodels calls that the inverse link."""
    model = results.model
    if not is_a(model, "GLM"):
        return next((v for k, v in _OF_MODELS.items() if is_a(model, k)), links.IDENTITY)
    link = model.family.link
    known = next((v for k, v in _OF_FAMILIES.items() if is_a(link, k)), None)
    if is_a(link, "Power"):
        known = _OF_POWERS.get(link.power)
    if known and type(link).inverse.__module__.startswith("statsmodels."):
        return known
    return links.tabulated(link.inverse, *_range(results))


def _range(results: Any) -> tuple[float, float]:
    """Well beyond the linear predictors of training, but not across 0, where powers have a pole."""
    if results.model.exog is None:
        return _USUAL_RANGE
    scores = results.model.exog @ np.asarray(results.params)
    low, high = scores.min(), scores.max()
    if low * high > 0 and not is_a(results.model.family.link, "CDFLink"):
        return min(low / 2, low * 2), max(high / 2, high * 2)
    return 2 * low - high - 1, 2 * high - low + 1
