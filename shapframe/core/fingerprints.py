"""Digests that tell whether two tables hold the same rows."""

import pandas as pd


def row_digests(frame: pd.DataFrame) -> "pd.Series[int]":
    try:
        return pd.util.hash_pandas_object(frame, index=False)
    except TypeError:  # Cells that hold arrays.
        return pd.util.hash_pandas_object(frame.astype(str), index=False)


def fingerprint(frame: pd.DataFrame) -> str:
    """A digest of the values, whatever the rows' order and labels."""
    return f"{row_digests(frame).to_numpy().sum():016x}"
