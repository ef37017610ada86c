"""The matrix that a scikit-learn tree or linear model sees."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.boundary import Schema, given_schema
from shapframe.errors import listing
from shapframe.models.adapters.sklearn.calls import InputAdapter
from shapframe.models.adapters.sklearn.names import fitted_columns


@dataclass(frozen=True)
class Encoder:
    """From a frame to a (features, rows) matrix.

    It refuses what the model refuses, since the guard shows the model only a sample of the rows.
    """

    model: Any
    takes_nan: bool = False
    largest: float = float(np.finfo(np.float64).max)
    """The largest magnitude that the model accepts."""
    schema: Schema | None = field(default_factory=given_schema, compare=False)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if getattr(self.model, "_preprocessor", None) is None:
            matrix = columns.number_matrix(frame)
        else:
            matrix = self._with_codes(frame)
        highest = np.fmax.reduce if self.takes_nan else np.maximum.reduce
        refused = ~(highest(np.abs(matrix), axis=1, initial=0.0) <= self.largest)
        if refused.any():
            raise ValueError(
                f"{type(self.model).__name__} does not accept "
                f"{'infinity' if self.takes_nan else 'NaN or infinity'}, which its input has in "
                f"{listing(frame.columns[refused][:10])}. Fill or drop those values."
            )
        return matrix

    def _with_codes(self, frame: pd.DataFrame) -> Floats:
        """A model with categories has its own encoder, which makes unseen labels NaN."""
        if not len(frame):
            return np.empty(frame.shape[::-1])
        preprocess = partial(self.model._preprocess_X, reset=False)
        adapter = InputAdapter(fitted_columns(self.model), schema=self.schema).suiting(self.model)
        matrix = adapter(frame, preprocess)
        return np.array(matrix.T, np.float64, order="C")
