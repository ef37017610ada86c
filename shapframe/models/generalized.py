"""Models that predict a link of a score, and whose default output is that prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe.core.links import Link
from shapframe.models.composition import Formula
from shapframe.models.model import Model


def describes(formula: Formula, whole: Model) -> Model:
    """As `Formula.describes`, where a lone probability may stand for both classes'."""
    if _is_positive_class(formula, whole):
        formula = formula.affine([[-1, 1]], [1, 0])
    return formula.describes(whole)


def behind_link(
    score: Formula,
    link: Link,
    whole: Model,
    raw_score: Callable[[pd.DataFrame], ArrayLike],
) -> Model:
    """`whole`, whose `raw` is the link of `score`, with that score for scale="link"."""
    inner = replace(whole, raw=raw_score, response=whole.raw, link=link)
    if whole.outputs and _is_positive_class(score, whole):
        inner = replace(inner, response=_LastColumn(whole.raw), outputs=whole.outputs[1:])
    return replace(describes(score.then(link), whole), score=score.describes(inner))


def _is_positive_class(formula: Formula, whole: Model) -> bool:
    return formula.n_outputs == 1 and len(whole.classes or ()) == len(whole.outputs or ()) == 2


@dataclass(frozen=True, eq=False)
class _LastColumn:
    predict: Callable[[pd.DataFrame], ArrayLike]

    def __call__(self, frame: pd.DataFrame) -> ArrayLike:
        return np.asarray(self.predict(frame))[:, -1]
