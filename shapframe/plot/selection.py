"""What of a result fits on a plot: some of its rows, and its leading features."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis.importance import importance
from shapframe.errors import NotFoundError, listing, require_count
from shapframe.result import edits, schema

ERROR_NOTE = "error bars: 95% sampling error"

_Z_95 = 1.96
_MIN_PER_STRATUM = 10


def nonempty_slice(phi: xr.DataArray, method: Any, output: Any) -> schema.Slice:
    """One method and output, with something to draw."""
    result = schema.Slice.of(phi, method, output)
    require_values(result.phi)
    return result


def one_feature(result: schema.Slice, feature: Any) -> schema.Slice:
    return schema.Slice(result.phi.isel(feature=[result.position(feature)]))


def require_values(phi: xr.DataArray) -> None:
    """Something to draw, in the unit that the axis will name."""
    require_nonempty(phi)
    edits.warn_if_rescaled(phi)


def require_nonempty(phi: xr.DataArray) -> None:
    if not phi.size:
        raise ValueError("This result is empty, so there is nothing to plot.")


def error_margins(phi: xr.DataArray) -> xr.DataArray | None:
    """A result that holds the half-widths of 95% intervals, or None where values are exact."""
    if "stderr" not in phi.coords or not schema.is_sampled(phi):
        return None
    errors = schema.broadcast_coord(phi, "stderr").compute()
    return schema.with_values(phi, errors * _Z_95) if errors.values.any() else None


def subsample(count: int, max_points: int, strata: Ints | None = None) -> Ints:
    """The positions of a fixed random choice of rows, in random order.

    Given each row's stratum, the choice holds a few rows of each, so that rare ones stay visible.
    """
    require_count("max_points", max_points, 1)
    order = np.random.default_rng(0).permutation(count)
    if strata is not None and count > max_points:
        rank_in_stratum = pd.Series(order).groupby(strata[order]).cumcount().to_numpy()
        order = order[np.argsort(np.minimum(rank_in_stratum, _MIN_PER_STRATUM), kind="stable")]
    return order[:max_points][::-1]


def rows_note(count: int, shown: int | None = None) -> str:
    if shown is not None and shown < count:
        return f"thinned to {shown:,} of {count:,} rows"
    return f"{count:,} row{'s' * (count != 1)}"


def ranking(result: schema.Slice) -> Ints:
    """The features' positions, the most important first."""
    schema.require_distinct(result.phi, "feature")
    positions = {name: i for i, name in enumerate(result.features)}
    return np.array([positions[name] for name in importance(result.phi).index])


@dataclass(frozen=True)
class TopFeatures:
    """The positions of the features shown singly, in order, and of the rest, shown together."""

    kept: Ints
    rest: Ints

    @classmethod
    def of(cls, order: Ints, max_features: int | None) -> "TopFeatures":
        if max_features is None:
            return cls(order, order[:0])
        require_count("max_features", max_features, 2)
        cut = len(order) if len(order) <= max_features else max_features - 1
        return cls(order[:cut], order[cut:])

    def names(self, all_names: list[Any]) -> list[Any]:
        others = [f"{len(self.rest):,} others"] if len(self.rest) else []
        return [*(all_names[i] for i in self.kept), *others]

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
    """The positions of the largest counts that are not zero, in ascending order of position."""
    counts = np.asarray(counts)
    return np.sort(np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))])


def has_feature_values(result: schema.Slice) -> bool:
    """Whether any feature's value is known. Values from elsewhere may come without."""
    return "value" in result.phi.coords and any(
        result.feature_values(feature).notna().any() for feature in result.features
    )


def position_of(index: "pd.Index[Any]", sample: Any, position: int | None) -> int:
    """The one row that a label or a position names."""
    if position is not None:
        if sample is not None:
            raise ValueError("Choose the row with sample= or with position=, not both.")
        if not isinstance(position, Integral) or not -len(index) <= position < len(index):
            raise ValueError(f"There is no position {position!r} among {len(index):,} rows.")
        return position
    if sample is not None:
        return _position_of_label(index, sample)
    if len(index) > 1:
        raise ValueError(
            f"This plot shows one row, but the result has {len(index):,}. Choose one with "
            f"sample=, a label such as {index[:1].tolist()[0]!r}, or with position=."
        )
    return 0


def _position_of_label(index: "pd.Index[Any]", sample: Any) -> int:
    try:
        positions = np.atleast_1d(np.arange(len(index))[index.get_loc(sample)]).tolist()
    except (KeyError, TypeError, pd.errors.InvalidIndexError):
        positions = []
    if not positions:
        raise NotFoundError(
            f"No row has the label {sample!r}. The labels start with {listing(index[:3].tolist())}."
            " To count rows instead, use position=."
        )
    if len(positions) > 1:
        raise ValueError(
            f"{len(positions):,} rows have the label {sample!r}. Choose one with position=: "
            f"they are at {listing(positions[:10])}{', …' * (len(positions) > 10)}."
        )
    return int(positions[0])
