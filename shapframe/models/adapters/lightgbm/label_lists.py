"""A frame as a LightGBM model reads it, which takes finding the column of each list of labels."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.errors import listing
from shapframe.models.adapters import boosters
from shapframe.models.adapters.lightgbm.text_dump import ZERO, SavedTrees


class LightGBMInputs:
    """LightGBM stores the labels of each categorical column in turn, but not which columns."""

    def __init__(self, trees: SavedTrees, labels: list[list[Any]]) -> None:
        infos = trees.header["feature_infos"].split()
        self.labels = tuple(map(tuple, labels))
        self.coded, self.zero_missing = trees.coded, trees.zero_missing
        needed = [_levels_needed(info) for info in infos]
        self.fits = np.array([len(levels) for levels in labels])[:, None] >= needed
        """(label lists, columns): whether a column's training values could be the list's codes."""
        if _earliest(self.fits) is None:  # Further training on other data rewrites the ranges.
            self.fits[:] = True
        self.positions = _only_placement(self.fits)
        """The column of each list, where the model alone settles it."""
        binned = np.array([info != "none" and not info.startswith("[") for info in infos])
        likely = self.positions or _only_placement(self.fits & binned)
        self.levels = dict(zip(likely, self.labels, strict=True)) if likely else {}
        """The lists by column. Where there is doubt, those binned by category are taken."""

    def native(self, frame: pd.DataFrame) -> Any:
        """Return what the library predicts from. It is left to match labels to codes itself."""
        if not self.labels and boosters.is_plain(frame):
            return frame.to_numpy(dtype=np.float64)
        converters = {i: partial(_categorical, c) for i, c in self._labelled(frame).items()}
        return boosters.converted_frame(frame, converters)

    def encode(self, frame: pd.DataFrame) -> Floats:
        """Return the replica's (features, rows) matrix."""
        converters = {i: column.encode for i, column in self._labelled(frame).items()}
        matrix = boosters.converted_matrix(frame, converters)
        for position in self.coded:
            np.trunc(matrix[position], out=matrix[position])
        if not self.zero_missing:
            return matrix
        copies = matrix[list(self.zero_missing)]
        copies[np.abs(copies) <= ZERO] = np.nan
        return np.concatenate([matrix, copies])

    def warning(self, frame: pd.DataFrame) -> str:
        """Point out numbers in a column whose labels are all text: they are probably its codes."""
        dtypes = frame.dtypes.tolist() if self.positions else []
        for position, levels in zip(self.positions or (), self.labels, strict=False):
            if isinstance(dtypes[position], pd.CategoricalDtype | pd.StringDtype):
                continue
            values = frame.iloc[:, position]
            numeric = columns.kind_of(values) == "number" and values.count()
            if numeric and levels and all(isinstance(level, str) for level in levels):
                return (
                    f"Column {values.name!r} holds numbers where the model knows labels such as "
                    f"{levels[0]!r}, so they count as missing. Give it the labels, not their codes."
                )
        return ""

    def _labelled(self, frame: pd.DataFrame) -> dict[int, columns.Column]:
        """Find the categorical columns of training. The frame's dtypes settle any doubt."""
        positions = self._placement(frame) if self.positions is None else self.positions
        if positions is None:
            candidates = frame.columns[np.flatnonzero(self.fits.any(axis=0))]
            raise ValueError(
                f"This model was fitted with {len(self.labels)} of the columns "
                f"{listing(candidates)} as categoricals, and LightGBM does not record which. "
                "Give those, and only those, the dtype 'category'."
            )
        return {
            position: columns.Column(frame.columns[position], "label", levels)
            for position, levels in zip(positions, self.labels, strict=True)
        }

    def _placement(self, frame: pd.DataFrame) -> tuple[int, ...] | None:
        """Find each list's column. One with no values may be of either kind, whatever its dtype."""
        labelled = np.array([columns.kind_of(values) == "label" for _, values in frame.items()])
        blank = frame.isna().all().to_numpy()
        categorical = np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes])
        if positions := _only_placement(self.fits & labelled & (categorical | ~blank)):
            return positions
        required = labelled & ~blank & self.fits.any(axis=0)
        possible = _possible(self.fits & (labelled | blank), required)
        for position in np.flatnonzero(required).tolist():
            # Of the lists that a column could have, those that know its labels must agree.
            lists = np.flatnonzero(possible[:, position])
            codes = np.array(
                [columns.codes(frame.iloc[:, position], self.labels[k]) for k in lists]
            )
            known = [not np.isnan(row).all() for row in codes]
            if any(known):
                if len(np.unique(np.nan_to_num(codes[known], nan=-1), axis=0)) > 1:
                    return None
                possible[lists, position] = known
        possible = _possible(possible, required)
        return tuple(earliest) if (earliest := _earliest(possible)) else None


def _categorical(column: columns.Column, values: "pd.Series[Any]") -> "pd.Categorical[Any]":
    """Make a categorical of the labels that the model knows, in their order of arrival."""
    known = values[~np.isnan(column.encode(values))].unique().tolist()
    return boosters.categorical(columns.codes(values, known), pd.Index(known, dtype=object))


def _levels_needed(info: str) -> float:
    """Count the fewest labels whose codes could explain a column's range or its list of codes."""
    if info == "none":
        return 0
    seen = [float(number) for number in info.strip("[]").split(":")]
    lowest = 0 if info.startswith("[") else -1
    are_codes = all(number.is_integer() and number >= lowest for number in seen)
    return max(seen) + 1 if are_codes else np.inf


def _earliest(fits: Bools) -> list[int] | None:
    """Choose increasing columns, one that fits each row, as far left as can be, if any do."""
    positions, start = [], 0
    for row in fits:
        if not row[start:].any():
            return None
        positions.append(start + int(row[start:].argmax()))
        start = positions[-1] + 1
    return positions


def _possible(fits: Bools, required: Bools) -> Bools:
    """Keep the fits that are in some choice of increasing columns that has all the required."""
    before, after = _prefixes(fits, required), _prefixes(fits[::-1, ::-1], required[::-1])
    return fits & before & after[::-1, ::-1]


def _prefixes(fits: Bools, required: Bools) -> Bools:
    """At [k, j]: whether the rows before k can take columns before j, with all the required."""
    reached = np.zeros(fits.shape, dtype=np.bool_)
    reached[0, 0] = True
    for column in range(fits.shape[1] - 1):
        reached[:, column + 1] = reached[:, column] & ~required[column]
        reached[1:, column + 1] |= reached[:-1, column] & fits[:-1, column]
    return reached


def _only_placement(fits: Bools) -> tuple[int, ...] | None:
    """Choose increasing columns, one that fits each row, if there is exactly one such choice."""
    first, mirrored = _earliest(fits), _earliest(fits[::-1, ::-1])
    if first is None or mirrored is None:
        return None
    last = [fits.shape[1] - 1 - position for position in reversed(mirrored)]
    return tuple(first) if first == last else None
