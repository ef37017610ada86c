"""Digests that tell whether two tables hold the same rows."""

import pandas as pd

from shapframe._types import Floats


def row_digests(frame: pd.DataFrame) -> "pd.Series[int]":
    try:
        return pd.util.hash_pandas_object(frame, index=False)
    except TypeError:  # Cells that hold arrays.
        return pd.util.hash_pandas_object(frame.astype(str), index=False)


def fingerprint(frame: pd.DataFrame, weights: Floats | None = None) -> str:
    """A digest of the values and of each row's share, whatever the rows' order and labels."""
    digests = row_digests(frame)
    if weights is not None:  # Rounded, so that their scale and order leave no trace.
        digests = row_digests(pd.DataFrame({"row": digests.array, "share": weights.astype("f4")}))
    return f"{digests.to_numpy().sum():016x}"
