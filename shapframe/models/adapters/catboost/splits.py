"""A model's splits as tests on our features.

The first features are the numeric columns. Then comes one for each one-hot column, which says
which of its tested labels a row holds, and one for each target statistic, which counts the borders
that a label's statistic exceeds. A split that holds sends a row to the right.
"""

from typing import NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.models.adapters.catboost.dumps import Dump, features
from shapframe.models.adapters.rounding import at_most_in_float32


class LabelFeature(NamedTuple):
    column: int
    splits: range
    """Its values of `split_index`."""
    one_hot: bool

    def value(self, holds: Ints) -> Ints:
        """The feature, (labels,), from whether each of its splits holds, (labels, splits)."""
        return holds @ np.arange(1, len(self.splits) + 1) if self.one_hot else holds.sum(axis=1)


class Splits(NamedTuple):
    """The ensemble's fields of these names, for each `split_index`."""

    feature: Ints
    threshold: Floats
    missing_left: Bools
    category_set: Ints
    category_sets: tuple[tuple[int, ...], ...]


def combines_columns(dump: Dump) -> bool:
    """Whether some target statistic reads more than one column."""
    return any(len(statistic["elements"]) > 1 for statistic in features(dump, "ctrs"))


def _borders(dump: Dump) -> list[list[float]]:
    return [record.get("borders") or [] for record in features(dump, "float_features")]


def label_features(dump: Dump) -> list[LabelFeature]:
    """`split_index` runs through numeric borders, one-hot labels, then the statistics' borders."""
    records = features(dump, "categorical_features")
    column = {record["feature_index"]: record["flat_feature_index"] for record in records}
    tested = [(record, record.get("values"), True) for record in records]
    tested += [(ctr["elements"][0], ctr["borders"], False) for ctr in features(dump, "ctrs")]
    labelled, start = [], sum(map(len, _borders(dump)))
    for record, split_values, one_hot in tested:
        if split_values:
            source = column[record["feature_index" if one_hot else "cat_feature_index"]]
            labelled.append(LabelFeature(source, range(start, start + len(split_values)), one_hot))
            start += len(split_values)
    return labelled


def tabulate(dump: Dump, labelled: list[LabelFeature]) -> Splits:
    borders = _borders(dump)
    counts = [*map(len, borders), *(len(feature.splits) for feature in labelled)]
    feature = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    numeric = np.array(
        [border for column_borders in borders for border in column_borders], dtype=np.float32
    )
    threshold = np.zeros(len(feature))
    threshold[: len(numeric)] = at_most_in_float32(numeric)
    nan_holds = [
        position
        for position, record in enumerate(features(dump, "float_features"))
        if record["has_nans"] and record["nan_value_treatment"] == "AsTrue"
    ]
    category_set = np.full(len(feature), -1, dtype=np.int32)
    sets: list[tuple[int, ...]] = []
    for _, splits, one_hot in labelled:
        for rank, split in enumerate(splits):
            if one_hot:
                category_set[split] = len(sets)
                sets.append(tuple(code for code in range(len(splits) + 1) if code != rank + 1))
            else:
                threshold[split] = rank
    return Splits(feature, threshold, ~np.isin(feature, nan_holds), category_set, tuple(sets))
