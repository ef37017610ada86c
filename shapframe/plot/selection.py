"""What of a result fits on a plot: some of its rows, and its leading features."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis.importance import importance
from shapframe.errors import NotFoundError, listing
from shapframe.result import schema

ERROR_NOTE = "error bars: 95% sampling error"

_Z = 1.96
_FEW = 10


def drawable(phi: xr.DataArray, method: Any, output: Any) -> schema.Slice:
    """One method and output, with something to draw."""
    one = schema.Slice.of(phi, method, output)
    require_values(one.phi)
    return one


def require_values(phi: xr.DataArray) -> None:
    if not phi.size:
        raise ValueError("This result is empty, so there is nothing to plot.")


def require_count(option: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def margins(phi: xr.DataArray) -> xr.DataArray | None:
    """A result that holds the half-widths of 95% intervals, or None where values are exact."""
    if "stderr" not in phi.coords or not schema.is_sampled(phi):
        return None
    errors = schema.broadcast_coord(phi, "stderr").compute()
    return schema.with_values(phi, errors * _Z) if errors.values.any() else None


def thinned(count: int, max_points: int, kinds: Ints | None = None) -> Ints:
    """The positions of a fixed random choice of rows, in random order.

    Given each row's kind, the choice holds a few of every kind, so that rare ones stay visible.
    """
    require_count("max_points", max_points, 1)
    order = np.random.default_rng(0).permutation(count)
    if kinds is not None and count > max_points:
        seen = pd.Series(order).groupby(kinds[order]).cumcount().to_numpy()
        order = order[np.argsort(np.minimum(seen, _FEW), kind="stable")]
    return order[:max_points][::-1]


def rows_note(count: int, shown: int | None = None) -> str:
    if shown is not None and shown < count:
        return f"thinned to {shown:,} of {count:,} rows"
    return f"{count:,} row{'s' * (count != 1)}"


def ranking(one: schema.Slice) -> Ints:
    """The features' positions, the most important first."""
    place = {name: i for i, name in enumerate(one.features)}
    return np.array([place[name] for name in importance(one.phi).index])


@dataclass(frozen=True)
class Fold:
    """Positions that keep a place of their own, in order, and the rest, which share the last."""

    kept: Ints
    rest: Ints

    @classmethod
    def of(cls, order: Ints, max_features: int | None) -> "Fold":
        if max_features is None:
            return cls(order, order[:0])
        require_count("max_features", max_features, 2)
        cut = len(order) if len(order) <= max_features else max_features - 1
        return cls(order[:cut], order[cut:])

    def names(self, every: list[Any]) -> list[Any]:
        others = [f"{len(self.rest):,} others"] if len(self.rest) else []
        return [*(every[i] for i in self.kept), *others]

    def apply(self, values: Floats, combine: Any = np.add) -> Floats:
        """Reorder the last axis, and reduce the rest with a ufunc."""
        if not len(self.rest):
            return values[..., self.kept]
        others = combine.reduce(values[..., self.rest], axis=-1, keepdims=True)
        return np.concatenate([values[..., self.kept], others], axis=-1)

    @property
    def note(self) -> str | None:
        return "the others are summed" if len(self.rest) else None


def commonest(counts: Any, limit: int) -> Ints:
    """The positions of the largest counts that are not zero, in their own order."""
    counts = np.asarray(counts)
    return np.sort(np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))])


def has_feature_values(one: schema.Slice) -> bool:
    """Whether any feature's value is known. Values from elsewhere may come without."""
    return any(one.feature_values(feature).notna().any() for feature in one.features)


def position_of(index: "pd.Index[Any]", sample: Any, position: int | None) -> int:
    """The one row that a label or a position names."""
    if position is not None:
        if sample is not None:
            raise ValueError("Choose the row with sample= or with position=, not both.")
        if not isinstance(position, Integral) or not -len(index) <= position < len(index):
            raise ValueError(f"There is no position {position!r} among {len(index):,} rows.")
        return position
    if sample is not None:
        return _find(index, sample)
    if len(index) > 1:
        raise ValueError(
            f"This plot shows one row, but the result has {len(index):,}. Choose one with "
            f"sample=, a label such as {index[:1].tolist()[0]!r}, or with position=."
        )
    return 0


def _find(index: "pd.Index[Any]", sample: Any) -> int:
    try:
        found = np.atleast_1d(np.arange(len(index))[index.get_loc(sample)]).tolist()
    except (KeyError, TypeError, pd.errors.InvalidIndexError):
        found = []
    if not found:
        raise NotFoundError(
            f"No row has the label {sample!r}. The labels start with {listing(index[:3].tolist())}."
            " To count rows instead, use position=."
        )
    if len(found) > 1:
        raise ValueError(
            f"{len(found):,} rows have the label {sample!r}. Choose one with position=: they are "
            f"at {listing(found[:10])}{', …' * (len(found) > 10)}."
        )
    return int(found[0])
