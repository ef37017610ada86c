"""The weighted mean of absolute values in each group of rows, with its standard error."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis.bins import mean_of_repeats
from shapframe.result import lazy, schema
from shapframe.result.coordinates import repeated_rows


@dataclass(frozen=True)
class Sums:
    """Sums over each group's rows, of weights w and sizes x. Those of two blocks of rows add up.

    The first three are (groups, 1), and the others (groups, cells).
    """

    count: Floats
    w: Floats
    ww: Floats
    wx: Floats
    wwx: Floats
    wwxx: Floats
    w_error: Floats
    """The weighted sum of a sampler's standard errors."""

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*map(add, vars(self).values(), vars(other).values()))

    @property
    def mean(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.wx / self.w

    @property
    def overall_mean(self) -> Floats:
        """The mean of all groups' rows together, (cells,)."""
        with np.errstate(invalid="ignore"):
            return self.wx.sum(axis=0) / self.w.sum()

    @property
    def degrees_of_freedom(self) -> Floats:
        """One less than Kish's effective number of rows, or NaN for a single row."""
        with np.errstate(invalid="ignore"):
            return np.where(self.count > 1, self.w**2 / self.ww - 1, np.nan)

    @property
    def stderr(self) -> Floats:
        """The error of a ratio of sums, as in a survey, together with any sampler's.

        Rows share a sampler's draws, so their mean's error is bounded only by their errors' mean.
        """
        squares = np.maximum(self.wwxx - 2 * self.mean * self.wwx + self.mean**2 * self.ww, 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = squares * (1 + 1 / self.degrees_of_freedom)
            return np.sqrt(variance + self.w_error**2) / self.w


def sums(
    phi: xr.DataArray, groups: Ints, weights: Floats, with_errors: bool, n_groups: int = 1
) -> Sums:
    """The sums of a result, whose cells are all that follows `sample`, flattened.

    Each block of a lazy result is explained once, and sends back only its sums. A row that was
    explained several times counts once. Without `with_errors`, only the means are right. There
    are at least `n_groups`.
    """
    arrays = [phi.variable]
    if with_errors and "stderr" in phi.coords and schema.is_sampled(phi):
        arrays.append(schema.broadcast_coord(phi, "stderr"))
    n_groups, selection = max(int(groups.max(initial=0)) + 1, n_groups), schema.ShapValues(phi)

    def of_block(groups: Ints, weights: Floats, values: Floats, *errors: Floats) -> Sums:
        return _block_sums(n_groups, with_errors, groups, weights, np.abs(values), *errors)

    if (repeats := repeated_rows(phi)) is not None:
        arrays[0] = abs(arrays[0])
        numbers = [weights, *(array.values for array in arrays)]
        means = [mean_of_repeats(part, [groups], repeats) for part in numbers]
        return of_block(means[0][1][0], *(mean for mean, _ in means))
    if phi.chunks is None:
        return of_block(groups, weights, *(array.values for array in arrays))
    starts = np.cumsum(lazy.block_sizes(selection))[:-1]
    blocks: list[Any] = [np.split(groups, starts), np.split(weights, starts)]
    blocks += [lazy.delayed_blocks(selection, array) for array in arrays]
    total: Sums = reduce(add, lazy.map_blocks(of_block, *blocks))
    return total


def _block_sums(
    n_groups: int,
    with_errors: bool,
    groups: Ints,
    weights: Floats,
    sizes: Floats,
    errors: Floats | None = None,
) -> Sums:
    from scipy import sparse

    rows = np.flatnonzero(weights)
    w = sparse.csr_array((weights[rows], (groups[rows], rows)), shape=(n_groups, len(groups)))
    ww, ones = w.power(2), np.ones((len(groups), 1))

    def total(row_weights: Any, cells: Floats) -> Floats:
        matrix = cells.reshape(len(cells), int(np.prod(cells.shape[1:])))
        if n_groups == 1 and len(rows) == len(groups):  # A sparse product would copy the cells.
            return np.einsum("r,rc->c", row_weights.data, matrix)[None]
        return row_weights @ matrix

    wx = total(w, sizes)
    zeros = np.zeros_like(wx)
    wwx, wwxx = (total(ww, sizes), total(ww, sizes**2)) if with_errors else (zeros, zeros)
    w_error = zeros if errors is None else total(w, errors)
    return Sums(w.sign() @ ones, w @ ones, ww @ ones, wx, wwx, wwxx, w_error)
