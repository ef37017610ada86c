"""Frames to the features that `splits` describes.

A model stores hashes in place of labels, so a label's features are found by asking CatBoost.
"""

from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.models.adapters.catboost import dumps
from shapframe.models.adapters.catboost.inputs import Inputs, Label, distinct_labels, number_matrix
from shapframe.models.adapters.catboost.splits import LabelFeature
from shapframe.runtime.threads import spans

_PROBED_AT_ONCE = 4096


def _stumps(dump: dumps.Dump, splits: range) -> Any:
    """A model with a tree of one split for each of these: its leaf says whether the split holds."""
    trees = [
        {"splits": [{"split_index": split}], "leaf_values": [0, 1], "leaf_weights": [1, 1]}
        for split in splits
    ]
    kept: dumps.Dump = {key: dump[key] for key in ("features_info", "ctr_data") if key in dump}
    return dumps.load({**kept, "oblivious_trees": trees, "scale_and_bias": [1, [0]]})


class Encoder:
    """Called with a model's columns, it returns the (features, rows) matrix."""

    def __init__(self, dump: dumps.Dump, inputs: Inputs, labelled: list[LabelFeature]) -> None:
        records = dumps.features(dump, "float_features")
        self._numeric = [record["flat_feature_index"] for record in records]
        self.sources = (*self._numeric, *(feature.column for feature in labelled))
        self._inputs, self._labelled = inputs, labelled
        # Entries are only ever added, whole, and depend on the label alone: threads need no lock.
        self._known: dict[int, dict[Label, list[int]]] = {column: {} for column in inputs.labels}
        if labelled:
            self._first = labelled[0].splits.start
            self._stumps = _stumps(dump, range(self._first, labelled[-1].splits.stop))

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if len(self._numeric) == frame.shape[1]:
            return number_matrix(frame)
        matrix = np.empty((len(self.sources), len(frame)))
        matrix[: len(self._numeric)] = number_matrix(frame.iloc[:, self._numeric])
        for column in self._inputs.labels:
            positions, labels = distinct_labels(frame.iloc[:, column])
            rows = [row for row, source in enumerate(self.sources) if source == column]
            if rows and labels:
                for row, values in zip(rows, self._look_up(column, labels), strict=True):
                    matrix[row] = values[positions]
        return matrix

    def _look_up(self, column: int, labels: list[Label]) -> Floats:
        """One column's features, (features, labels)."""
        known = self._known[column]
        new = [label for label in labels if label not in known]
        for span in spans(len(new), _PROBED_AT_ONCE):
            known.update(zip(new[span], self._probe(column, new[span]), strict=True))
        return np.array([known[label] for label in labels], dtype=np.float64).T

    def _probe(self, column: int, labels: list[Label]) -> list[list[int]]:
        """Each label's features. The other columns hold 0, which is both a number and a label."""
        rows = np.zeros((len(labels), len(self._inputs.names)), dtype=object)
        rows[:, column] = labels
        holds = self._stumps.calc_leaf_indexes(rows)
        values = [
            feature.value(holds[:, np.subtract(feature.splits, self._first)])
            for feature in self._labelled
            if feature.column == column
        ]
        return np.transpose(values).tolist()
