"""Trees whose leaves add multiples of features to their constants."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.trees import Ensemble


@dataclass(frozen=True, eq=False)
class LinearLeaves:
    """Each term has a leaf, a feature and a slope. No row reaches it with that feature missing."""

    constants: Ensemble
    nodes: Ints
    features: Ints
    slopes: Floats

    @property
    def n_outputs(self) -> int:
        return self.constants.n_outputs

    @cached_property
    def by_feature(self) -> dict[int, Ensemble]:
        """For each feature, the trees with its slope in each leaf."""
        ensembles = {}
        for feature in np.unique(self.features).tolist():
            value, terms = np.zeros(self.constants.value.shape), self.features == feature
            value[self.nodes[terms], 0] = self.slopes[terms]
            ensembles[feature] = replace(
                self.constants, value=value, intercept=np.zeros(self.n_outputs)
            )
        return ensembles

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """The margins, (rows, outputs), of a (features, rows) matrix."""
        margins = self.constants.predict(matrix, n_jobs)
        for feature, slopes in self.by_feature.items():
            margins += slopes.predict(matrix, n_jobs) * np.nan_to_num(matrix[feature])[:, None]
        return margins
