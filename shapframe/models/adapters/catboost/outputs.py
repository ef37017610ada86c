"""What a model predicts: its outputs, its classes and its link."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import catboost
import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models.adapters.boosters import FEW_ROWS
from shapframe.models.adapters.catboost.dumps import parameters
from shapframe.models.adapters.catboost.inputs import Inputs

_MULTILABEL = {"MultiLogloss", "MultiCrossEntropy"}
_LOGISTIC = {"Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll", *_MULTILABEL}
_LINKS = {
    **dict.fromkeys(_LOGISTIC, (links.LOGISTIC, "Probability")),
    "MultiClass": (links.SOFTMAX, "Probability"),
    "Poisson": (links.EXP, "Exponent"),
    "Tweedie": (links.EXP, "Exponent"),
    "RMSEWithUncertainty": (links.UNKNOWN, "RMSEWithUncertainty"),
}
"""For each loss, its link and the `prediction_type` that applies it."""


class Outputs(NamedTuple):
    link: links.Link
    response: str | None
    """The `prediction_type` after the link."""
    positions: list[int]
    """Which columns of a prediction the trees feed."""
    labels: tuple[Hashable, ...]
    classes: tuple[Hashable, ...] | None
    multilabel: bool = False

    @classmethod
    def of(cls, model: Any) -> "Outputs":
        loss = parameters(model).get("loss_function", {}).get("type")
        names = np.asarray(model.classes_).tolist()
        classifies = bool(names) or isinstance(model, catboost.CatBoostClassifier)
        link, response = _LINKS.get(
            loss, (links.UNKNOWN, "Probability") if classifies else (links.IDENTITY, None)
        )
        positions = list(range(np.size(model.get_scale_and_bias()[1])))
        if response != "Probability" or loss in _MULTILABEL:
            labels = tuple(names or positions)
            # A lone label has two probabilities, like a binary model: its own is the last.
            positions = positions if len(positions) > 1 else [-1]
            return cls(link, response, positions, labels, None, loss in _MULTILABEL)
        if len(positions) == 1:
            classes = tuple(names or (0, 1))
            return cls(link, response, [-1], classes[-1:], classes)
        # A class that was declared but never seen has no trees, and a margin of −infinity.
        seen = parameters(model, "class_params").get("class_to_label") or positions
        positions = [int(position) for position in seen]
        classes = tuple(names[position] if names else position for position in positions)
        return cls(link, response, positions, classes, classes)


def predict(
    model: Any,
    inputs: Inputs | None,
    positions: list[int],
    prediction_type: str,
    frame: pd.DataFrame,
) -> Floats:
    """The library's own prediction, (rows, outputs). Without `inputs`, from the frame as it is."""
    # A ranker's own method has no prediction_type.
    prediction = catboost.CatBoost.predict(
        model,
        inputs.pool(frame) if inputs else frame,
        prediction_type=prediction_type,
        thread_count=1 if len(frame) <= FEW_ROWS else -1,
    )
    return np.reshape(prediction, (len(frame), -1))[:, positions]
