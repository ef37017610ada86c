"""Hold our copy of a model against the model itself."""

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.errors import ModelMismatchError
from shapframe.models.model import Replica
from shapframe.models.output import ModelOutput
from shapframe.trees import Ensemble

CHECKED_ROWS = 1000


def evenly_spaced(n_rows: int) -> Ints:
    """The rows to check: all of them, or `CHECKED_ROWS` from the first to the last."""
    return np.linspace(0, n_rows - 1, min(n_rows, CHECKED_ROWS)).round().astype(np.int64)


class Guard:
    """Compares to within what the library's own rounding can explain."""

    def __init__(self, model_output: ModelOutput, replica: Replica) -> None:
        self.model_output, self.replica, expression = model_output, replica, replica.expression
        if isinstance(expression, Ensemble):
            terms, largest = len(expression.roots), np.abs(expression.value).max(initial=0)
        else:
            terms, largest = len(expression.coefficients), 0.0
        # Roundings mostly cancel, but those against a large intercept can all lean one way.
        self._relative = replica.precision * (16 + 4 * np.sqrt(terms))
        self._floor = (
            self._relative * largest + replica.precision * terms * abs(expression.intercept).max()
        )

    def __call__(self, frame: pd.DataFrame, role: str) -> None:
        """Raise unless the copy predicts a spread-out sample of the frame as the model does."""
        if not len(frame):
            return
        model_output, model = self.model_output, self.model_output.model
        sample = frame if len(frame) <= CHECKED_ROWS else frame.iloc[evenly_spaced(len(frame))]
        matrix = self.replica.encode(model_output.select(sample))
        predicted, copied = (
            model_output.call(model.raw, sample),
            self.replica.expression.predict(matrix, 1),
        )
        size = np.abs(predicted).max()
        if not isinstance(expression := self.replica.expression, Ensemble):
            size = (np.abs(matrix.T) @ np.abs(expression.coefficients)).max() + size
        slack = self._floor + self._relative * size
        self._compare(sample, role, predicted, copied, slack)
        if model_output.compiled_link:
            predicted, copied = model_output.predict(sample), model_output.of_margins(predicted)
            self._compare(
                sample,
                role,
                predicted,
                copied,
                (slack + self._relative) * (1 + abs(predicted).max()),
            )

    def _compare(
        self, sample: pd.DataFrame, role: str, predicted: Floats, copied: Floats, slack: float
    ) -> None:
        wrong = ~(np.abs(predicted - copied) <= slack)
        if wrong.any():
            row, output = np.argwhere(wrong)[0]
            raise ModelMismatchError(
                f"shapframe's copy of this {self.model_output.model.kind} disagrees with it on "
                f"{wrong.any(axis=1).sum()} of {len(sample)} checked {role} rows. For row "
                f"{sample.index[row]} the model predicts {predicted[row, output]:.8g} and the copy "
                f"{copied[row, output]:.8g}. To explain it as a black box, pass its prediction "
                "function in place of the model, with a background."
            )
