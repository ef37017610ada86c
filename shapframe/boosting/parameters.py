"""What fitting learns, and a model file holds."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from shapframe.boosting.targets import Objective
from shapframe.core.columns import Column
from shapframe.trees import Ensemble


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    columns: tuple[Column, ...]
    """How each of the ensemble's features is read from a frame."""
    ensemble: Ensemble
    """One output, or one for each class of a multi-class model."""
    objective: Objective
    classes_: NDArray[Any] | None
    """The class labels, or None for regression. A binary model's positive class is last."""
    target: Hashable
    background: pd.DataFrame | None
    """A sample of the training rows: the default reference population of explanations."""

    @property
    def features(self) -> list[Hashable]:
        """The names of the columns that the model reads."""
        return [column.name for column in self.columns]
