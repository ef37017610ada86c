"""Whether a model's prediction ever moves against a feature's expected direction."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.binding import bind, partitions
from shapframe.binding.tasks import Keys, key_names
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.kinds import FEW_ROWS, Domain
from shapframe.core.weights import Weights, weight_columns
from shapframe.errors import require_type, shown, warn
from shapframe.games.options import Options
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import (
    Feature,
    Points,
    Values,
    default_grid,
    from_numbers,
    require_values,
)
from shapframe.inspection.grouped_rows import require_groupable
from shapframe.inspection.thresholds import thresholds
from shapframe.inspection.varied_rows import VariedRows
from shapframe.models.model import FLOAT32, FLOAT64
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import Progress, ProgressCallback, part_of, progress_bar

_POINTS = 100
_COLUMNS = ["direction", "violations", "worst_step", "row", "from_value", "to_value"]


@takes_any_frame
def monotonicity(
    df: pd.DataFrame,
    model: object,
    directions: Mapping[Any, int],
    *,
    scale: Scale = "raw",
    output: Output = None,
    features: Sequence[Hashable] | None = None,
    weights: Weights = None,
    keys: Keys = None,
    offset: Offset = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Raise a feature through its range in each row, and find where the prediction goes wrong.

    Trees are tried on both sides of every threshold. Other models are tried on a grid: 100
    quantiles and 100 even steps. A change within rounding is no violation. Values that cannot
    occur are not tried, and nor are special codes such as 999, which have no place in the order.

    Parameters
    ----------
    df
        Rows with the model's inputs. All of them are used. Of a Dask or Spark DataFrame, only the
        varied columns and the weights are gathered.
    model
        Any model or function that `explain` takes.
    directions
        For each column, +1 if the prediction should never fall as it rises, or -1 if it should
        never rise. Columns hold numbers, times or ordered categories.
    scale, output, features, offset, n_jobs, progress
        See `explain`.
    weights
        How much each row counts: a column's name, a Series or an array.
    keys
        The columns that identify a row, for `row`. A Spark DataFrame needs them.

    Returns
    -------
    pandas.DataFrame
        By feature, and by output if there are several: the `direction`; `violations`, the share of
        rows whose prediction ever moves the wrong way; `worst_step`, the size of the largest such
        move between neighbouring values, or 0; the label of the `row` that shows it, as the feature
        goes `from_value` `to_value`; and whether the search was `exact`.

    See Also
    --------
    partial_dependence : With `kind="individual"`, the rows' curves.

    Examples
    --------
    >>> import shapframe as sf
    >>> import pandas as pd
    >>> df = pd.DataFrame({"x": [1, 2, 3, 4], "z": [2, 1, 0, -1]})
    >>> table = sf.monotonicity(df, lambda rows: rows.x * rows.z, {"x": +1})
    >>> table.loc["x", ["violations", "worst_step", "row"]].astype(float).tolist()
    [0.25, 1.0, 3.0]
    """
    directions = checked_directions(directions)
    require_groupable(df, weights)
    partitions.require_labels(df, keys)
    options = Options(scale=scale, output=output, features=features, offset=offset, n_jobs=n_jobs)
    with progress_bar(100 * len(directions), "Varying", progress) as percent:
        bound = bind(model, df, options, [*weight_columns(df, weights), *key_names(keys)])
        rows = VariedRows(df, bound, list(directions), weights, keys)
        curves, scans = rows.curves(list(directions)), []
        slack = _rounding(curves)
        for name, direction in directions.items():
            feature = Feature.of(rows.known, name, bound)
            grid, exact = _grid(curves, feature)
            if len(grid) == 1 and not exact:
                warn(f"{name!r} has one value in these rows, so it is not tested. Pass more rows.")
            scans.append(_Scan(feature.points(grid), grid, direction, exact))
        parts, masses = rows.summaries(curves, partial(_lines, scans, slack), part_of(percent, 100))
    lines = [_merged(of_parts, masses) for of_parts in zip(*parts, strict=True)]
    index = label_index(directions).rename("feature")
    if curves.output.has_output_axis:
        outputs = label_index(curves.output.labels).rename("output")
        index = pd.MultiIndex.from_product([index, outputs])
    dtypes = {"direction": int, "violations": float, "worst_step": float, "exact": bool}
    return pd.DataFrame(lines, index, [*_COLUMNS, "exact"], dtype=object).astype(dtypes)


def checked_directions(directions: Any) -> dict[Hashable, int]:
    """Return `directions=` as a dict, or refuse it."""
    takes = "a dict of +1 or -1 for some columns, such as {'income': +1}"
    require_type("directions", directions, Mapping | pd.Series, takes)
    if not len(directions):
        raise ValueError(f"directions is empty. It takes {takes}.")
    for name, direction in directions.items():
        if np.ndim(direction) or direction not in (1, -1):
            raise ValueError(f"The direction of {name!r} must be +1 or -1, not {shown(direction)}.")
    return {name: int(direction) for name, direction in directions.items()}


def unordered_codes(domain: Domain) -> Floats:
    """Return the special codes that have no place in the order. A 0 far below the rest has one."""
    return domain.special[domain.special != 0]


def _grid(curves: Curves, feature: Feature) -> tuple[Values, bool]:
    """Return increasing values, and whether they show all that the model can do."""
    values, name, domain = feature.known, feature.values.name, feature.domain
    if domain.kind == "category":
        return _ordered_labels(curves, feature.values)
    if domain.kind == "flag" and len(domain.seen) == 2:
        return default_grid(values, 2), True
    require_values(values, domain)
    if len(codes := unordered_codes(domain)):
        warn(
            f"{name!r} seems to use {', '.join(f'{code:.0f}' for code in codes)} as a special "
            "code, not as an amount. Like a missing value, a code is left out of the order."
        )
    if (sides := thresholds(curves, name, domain)) is not None:
        numbers = _between_thresholds(*sides, domain, len(values) >= FEW_ROWS)
    else:
        numbers = domain.quantiles(_POINTS)
        if not (domain.whole and len(numbers) == len(domain.seen)):  # Those may be codes.
            steps = np.linspace(domain.ordinary[0], domain.ordinary[-1], _POINTS)
            numbers = np.append(numbers, domain.round_up(steps))
    return from_numbers(np.setdiff1d(numbers, codes), values).drop_duplicates(), sides is not None


def _ordered_labels(curves: Curves, values: Values) -> tuple[Values, bool]:
    if not (isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered):
        raise ValueError(
            f"The labels of {values.name!r} have no order. Give them one, with "
            "pd.Categorical(values, categories, ordered=True)."
        )
    levels = pd.Series(values.dtype.categories, dtype=values.dtype, name=values.name)
    try:
        curves.predict(curves.at({values.name: levels}))
    except ValueError:  # An encoder that never met one of the categories.
        return default_grid(values, _POINTS), False
    return levels, True


def _between_thresholds(below: Floats, above: Floats, domain: Domain, is_complete: bool) -> Floats:
    """Pick a value from each interval between thresholds: one of the column's, where it has any.

    If the domain was learnt from enough rows to be complete, only values that can occur are picked.
    """
    seen = np.setdiff1d(domain.seen, unordered_codes(domain), assume_unique=True)
    if not len(below):
        return seen[:1]
    points = np.concatenate([below[:1], (above[:-1] + below[1:]) / 2, above[-1:]])
    if is_complete:
        points = np.append(np.floor(below[0]), np.ceil(above)) if domain.whole else points
        within = (points >= domain.seen[0]) & (points <= domain.seen[-1])
        points[within] = domain.round_up(points[within])
    intervals, firsts, counts = np.unique(
        np.searchsorted(below, seen), return_index=True, return_counts=True
    )
    points[intervals] = seen[firsts + counts // 2]
    return points


def _rounding(curves: Curves) -> Floats:
    """Return, for each output, the largest step that rounding may explain."""
    predicted = curves.predict(columns.evenly_spaced(curves.rows))
    size, spread = np.abs(predicted).max(axis=0), np.ptp(predicted, axis=0)
    if curves.compiled:  # Our sums are in float64, but the library rounded its leaves.
        return 16 * FLOAT64 * size + 2 * curves.problem.replica.precision * spread
    single = columns.fits_float32(predicted).all() and (predicted % 2**-4).any()
    return 8 * (FLOAT32 if single else FLOAT64) * size + 4 * FLOAT32 * spread


class _Scan(NamedTuple):
    """What to try of one feature."""

    points: Points
    grid: Values
    direction: int
    exact: bool


def _lines(
    scans: list[_Scan], slack: Floats, curves: Curves, advance: ProgressCallback
) -> list[list[Any]]:
    return [line for scan in scans for line in _scan(curves, scan, slack, advance)]


def _merged(lines: Sequence[list[Any]], masses: list[float]) -> list[Any]:
    """Join the partitions' lines for one feature and output. The first worst step is shown."""
    direction, _, *worst = max(lines, key=lambda line: line[2])
    return [direction, np.average([line[1] for line in lines], weights=masses), *worst]


def _scan(curves: Curves, scan: _Scan, slack: Floats, advance: ProgressCallback) -> list[list[Any]]:
    """Walk every row along the grid, and return a line of the table for each output."""
    grid, direction = scan.grid, scan.direction
    shape = (len(curves.rows), len(slack))
    worst, position = np.zeros(shape), np.zeros(shape, np.int64)
    if len(grid) > 1:
        shifted = curves.up_to_constants(scan.points)
        for span, of_rows in shifted.individual(scan.points, advance):
            before, after = of_rows[:, :-1], of_rows[:, 1:]
            wrong_way = before - after if direction > 0 else after - before
            position[span] = wrong_way.argmax(axis=1)
            steps = np.take_along_axis(wrong_way, position[span, None], axis=1)[:, 0]
            worst[span] = steps * (steps > slack + 16 * FLOAT64 * np.abs(of_rows).max(axis=1))
    lines = []
    for steps, points in zip(worst.T * (curves.weights > 0), position.T, strict=True):
        row = int(steps.argmax())
        example = [None] * 3
        if steps[row]:
            example = [curves.rows.index[row], *grid.iloc[points[row] : points[row] + 2]]
        share = np.average(steps > 0, weights=curves.weights / curves.weights.max())
        lines.append([direction, share, abs(steps[row]), *example, scan.exact])
    return lines
