"""What a verb that only predicts says of its rows. It warns where `explain` may refuse."""

from contextlib import suppress

import numpy as np
import pandas as pd

from shapframe.core.labels import warn_of_untidy_labels
from shapframe.errors import warn
from shapframe.models.guard import evenly_spaced, rotation
from shapframe.models.output import ModelOutput

_COMPARED_ROWS = 32


def warn_of_doubtful_predictions(model_output: ModelOutput, frame: pd.DataFrame) -> None:
    """Warn of labels that the model does not know, and of a function that reorders its rows."""
    model = model_output.model
    if model.levels:
        known = {model_output.inputs[i]: labels for i, labels in model.levels.items()}
        rows = model_output.select(evenly_spaced(frame))
        warn_of_untidy_labels(rows.iloc[:, list(model.levels)], known)
    if model.columns is None and _reorders(model_output, evenly_spaced(frame, _COMPARED_ROWS)):
        warn(
            f"The predictions of {model.kind} do not follow the order of the rows, as after a "
            "merge or a sort. It must return one value for each row, in the order given."
        )


def _reorders(model_output: ModelOutput, rows: pd.DataFrame) -> bool:
    """Whether the same rows in another order get the same predictions, but not each its own."""
    order = rotation(len(rows))
    with suppress(Exception):  # A function may need the whole frame.
        first, second = model_output.predict(rows)[order], model_output.predict(rows.iloc[order])
        slack = 1e-4 * np.ptp(first) + 2e-6 * np.abs(first).max()
        misplaced = np.abs(first - second).max() > slack
        return bool(misplaced and np.abs(np.sort(first, 0) - np.sort(second, 0)).max() <= slack)
    return False
