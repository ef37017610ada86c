"""Make hybrids: rows that take some values from one row, and the rest from another."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shapframe._types import Ints
from shapframe.core import columns


class Pool:
    """The references and then the rows, from which each column of a hybrid is picked.

    Both are frames, arrays or sparse matrices, and so are the hybrids. `slots` has each column's
    row in the picks, which is its player's.
    """

    def __init__(self, references: Any, rows: Any, slots: Ints) -> None:
        self.slots = slots
        self.names: Any = getattr(references, "columns", None)
        self.matrix: Any = None
        self.blocks: dict[int, Any] = {}
        self.series: list[pd.Series[Any]] = []
        if sparse.issparse(references):
            stacked = sparse.vstack([references, rows], format="csr")
            self.blocks = {slot: stacked[:, slots == slot] for slot in np.unique(slots).tolist()}
        elif self.names is None or _is_one_block(references, rows):
            self.matrix = np.hstack([np.asarray(references).T, np.asarray(rows).T])
        else:
            pairs = zip(references.items(), rows.items(), strict=True)
            self.series = [stack(first, second) for (_, first), (_, second) in pairs]

    def take(self, picks: Ints) -> Any:
        """Return the hybrids of these picks, (players, hybrids)."""
        if self.blocks:
            parts = [block[picks[slot]] for slot, block in self.blocks.items()]
            order = np.argsort(np.argsort(self.slots, kind="stable"))
            return sparse.hstack(parts, format="csr")[:, order].sorted_indices()
        if self.matrix is not None:
            block = np.empty((len(self.matrix), picks.shape[1]), self.matrix.dtype)
            for values, slot, taken in zip(self.matrix, self.slots, block, strict=True):
                values.take(picks[slot], out=taken, mode="clip")
            is_array = self.names is None
            return block.T if is_array else pd.DataFrame(block.T, None, self.names, copy=False)
        taken = map(_taken, self.series, (picks[slot] for slot in self.slots))
        hybrids = pd.DataFrame(dict(enumerate(taken)), copy=False)
        hybrids.columns = self.names
        return hybrids


def _taken(values: "pd.Series[Any]", picks: Ints) -> Any:
    """A bare array is quicker to frame, but pandas would infer another dtype for objects."""
    if columns.only_numpy_numbers({values.dtype}):
        return values.to_numpy().take(picks)
    return pd.Series(values.array.take(picks), dtype=values.dtype, copy=False)


def _is_one_block(references: pd.DataFrame, rows: pd.DataFrame) -> bool:
    dtypes = {*references.dtypes.tolist(), *rows.dtypes.tolist()}
    return len(dtypes) == 1 and columns.only_numpy_numbers(dtypes)


def _survives(values: "pd.Series[Any]", dtype: Any) -> bool:
    """Whether a column's values are the same in another dtype, other than `object`."""
    if dtype == np.dtype(object):
        return False
    try:
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
        same_gaps = np.array_equal(converted.isna(), values.isna())
        return same_gaps and converted.dropna().tolist() == values.dropna().tolist()
    except (TypeError, ValueError, OverflowError):
        return False


def stack(references: "pd.Series[Any]", rows: "pd.Series[Any]") -> "pd.Series[Any]":
    """Put two columns end to end, in the dtype of either if that loses nothing.

    Otherwise it is one that holds both, and stays categorical if either is.
    """
    parts = [references, rows]
    if references.dtype == rows.dtype:
        return pd.concat(parts, ignore_index=True)
    categorical = [part for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    if categorical:
        known = categorical[0].cat
        seen = [label for part in parts for label in part.dropna().unique().tolist()]
        levels = list(dict.fromkeys([*known.categories, *seen]))
        dtype = pd.CategoricalDtype(levels, known.ordered)
        return pd.concat([part.astype(object).astype(dtype) for part in parts], ignore_index=True)
    kinds = {columns.kind_of(part) for part in parts if part.notna().any()}
    if len(kinds) > 1:
        raise ValueError(
            f"Column {rows.name!r} is {references.dtype} in the background but {rows.dtype} in "
            f"the explained rows, which hold {rows.dropna().iloc[0]!r}. Give both the same type."
        )
    for either in (rows.dtype, references.dtype):
        if all(_survives(part, either) for part in parts):
            return pd.concat([part.astype(either) for part in parts], ignore_index=True)
    joined = pd.concat(parts, ignore_index=True)
    if kinds == {"number"} and joined.dtype == object:
        return pd.Series(np.concatenate([columns.numbers(part) for part in parts]))
    return joined
