"""The trees, as a function."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from shapframe._types import Floats
from shapframe.algorithms.combinations.arrays import TreeArrays

if TYPE_CHECKING:
    from shapframe.algorithms.combinations.predict import Predictor


@dataclass(frozen=True, eq=False)
class CombinedTrees(TreeArrays):
    """A sum of oblivious trees with combined splits."""

    @cached_property
    def predictor(self) -> "Predictor":
        """The compiled form, made on first use."""
        from shapframe.algorithms.combinations.predict import Predictor

        return Predictor.of(self)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """The margins, (rows, outputs), of a (features, rows) matrix."""
        from shapframe.algorithms.combinations.predict import margins

        return margins(self.predictor, matrix, n_jobs).T

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}
