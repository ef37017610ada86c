"""What the importers of XGBoost, LightGBM and CatBoost share."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns

FEW_ROWS = 32
"""Starting threads costs more than predicting this many rows."""


def unfitted(model: object) -> ValueError:
    return ValueError(f"This {type(model).__name__} is not fitted. Train it before explaining it.")


def output_labels(
    classes: Sequence[Hashable] | None, n_outputs: int
) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...] | None]:
    """A `Model`'s `outputs` and `classes`. Classes that do not match the margins are dropped."""
    if classes is None or len(classes) != max(n_outputs, 2):
        return tuple(range(n_outputs)), None
    return tuple(classes[-n_outputs:]), tuple(classes)


def predicts_locally(model: Any) -> bool:
    """Whether its methods take a pandas frame. Those of a Dask estimator need a cluster."""
    return "dask" not in type(model).predict.__module__.split(".")[1:]


def output_probabilities(probabilities: Any, n_outputs: int) -> Floats:
    """What `predict_proba` returned, with a column for each margin: one for two classes."""
    if np.shape(probabilities)[1:] != (max(n_outputs, 2),):
        raise ValueError(f"predict_proba returned shape {np.shape(probabilities)}.")
    return probabilities[:, 1] if n_outputs == 1 else probabilities


def is_plain(frame: pd.DataFrame) -> bool:
    """Whether the frame is no more than a NumPy array of numbers."""
    return columns.only_numpy_numbers(set(frame.dtypes.tolist()))


def numbers(values: "pd.Series[Any]") -> Floats:
    """A numeric column. The libraries take no times, so we cannot know the unit they were given."""
    if values.dtype.kind in "biuf":
        return columns.numbers(values)
    if values.dtype.kind == "m" and values.count():
        raise ValueError(
            f"The model knows column {values.name!r} as a number, but it holds durations. "
            "Convert it as for training."
        )
    return columns.Column(values.name).encode(values)
