"""Hold our copy of a model against the model itself."""

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.errors import ModelMismatchError
from shapframe.models.model import Replica
from shapframe.models.output import ModelOutput
from shapframe.trees import Ensemble

CHECKED_ROWS = 1000


def spread_out(n_rows: int) -> Ints:
    """The rows to check: all of them, or `CHECKED_ROWS` from the first to the last."""
    return np.linspace(0, n_rows - 1, min(n_rows, CHECKED_ROWS)).round().astype(np.int64)


class Guard:
    """Compares to within what the library's own rounding can explain."""

    def __init__(self, model_output: ModelOutput, replica: Replica) -> None:
        self.model_output, self.replica, form = model_output, replica, replica.expression
        if isinstance(form, Ensemble):
            terms, largest = len(form.roots), np.abs(form.value).max(initial=0)
        else:
            terms, largest = len(form.coefficients), 0.0
        # Roundings mostly cancel, but those against a large intercept can all lean one way.
        self._relative = replica.precision * (16 + 4 * np.sqrt(terms))
        self._floor = (
            self._relative * largest + replica.precision * terms * abs(form.intercept).max()
        )

    def __call__(self, frame: pd.DataFrame, role: str) -> None:
        """Raise unless the copy predicts a spread-out sample of the frame as the model does."""
        if not len(frame):
            return
        model_output, model = self.model_output, self.model_output.model
        sample = frame if len(frame) <= CHECKED_ROWS else frame.iloc[spread_out(len(frame))]
        matrix = self.replica.encode(model_output.select(sample))
        own, ours = model_output.call(model.raw, sample), self.replica.expression.predict(matrix, 1)
        size = np.abs(own).max()
        if not isinstance(form := self.replica.expression, Ensemble):
            size = (np.abs(matrix.T) @ np.abs(form.coefficients)).max() + size
        slack = self._floor + self._relative * size
        self._compare(sample, role, own, ours, slack)
        if model_output.compiled_link:
            own, ours = model_output.predict(sample), model_output.of_margins(own)
            self._compare(sample, role, own, ours, (slack + self._relative) * (1 + abs(own).max()))

    def _compare(
        self, sample: pd.DataFrame, role: str, own: Floats, ours: Floats, slack: float
    ) -> None:
        wrong = ~(np.abs(own - ours) <= slack)
        if wrong.any():
            row, output = np.argwhere(wrong)[0]
            raise ModelMismatchError(
                f"shapframe's copy of this {self.model_output.model.kind} disagrees with it on "
                f"{wrong.any(axis=1).sum()} of {len(sample)} checked {role} rows. For row "
                f"{sample.index[row]} the model predicts {own[row, output]:.8g} and the copy "
                f"{ours[row, output]:.8g}. To explain it as a black box, pass its prediction "
                "function in place of the model, with a background."
            )
