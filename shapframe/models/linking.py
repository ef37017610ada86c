"""Hold a model's link against its own margins and responses."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.models.model import Model
from shapframe.models.output import ModelOutput

LINK_ROWS = 64
_CANDIDATES = (links.LOGISTIC, links.SOFTMAX, links.logistic(2))
_TOLERANCE = 1e-5
"""Libraries apply their links in float32."""


def misses(link: Link, margins: Floats, responses: Floats) -> Bools:
    """Where the link does not lead from the margin to the response."""
    return ~np.isclose(link(margins), responses, rtol=_TOLERANCE, atol=_TOLERANCE / 10)


def with_true_link(output: ModelOutput, rows: pd.DataFrame) -> Model:
    """The model with the link that these rows show: its declared one, another, or none."""
    model = output.model
    if model.response is None or model.is_replica or not len(rows):
        return model
    margins = output.direct(rows, linked=False)
    try:
        responses = output.direct(rows, linked=True)
    except ValueError:  # The margin can be explained all the same.
        return replace(model, link=links.UNKNOWN)
    # Many links agree at a margin of 0, and far from it.
    telling = (np.abs(responses[..., None] - [0, 0.5, 1]).min(axis=-1) > 1e-3).any()
    for link in (model.link, *(_CANDIDATES if telling else ())):
        if link != links.UNKNOWN and not misses(link, margins, responses).any():
            confirmed = bool(telling) and link == model.link
            return replace(model, link=link, link_is_confirmed=confirmed)
    return replace(model, link=links.UNKNOWN)
