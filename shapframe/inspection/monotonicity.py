"""Whether a model's prediction ever moves against a feature's expected direction."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights
from shapframe.games.options import Options
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, default_grid, from_numbers
from shapframe.inspection.thresholds import between_thresholds, thresholds
from shapframe.models.guard import evenly_spaced
from shapframe.models.model import FLOAT32, FLOAT64
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.rows import label_index
from shapframe.runtime.progress import Progress, ProgressCallback, progress_bar

_POINTS = 100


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
    offset: Offset = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Raise a feature through its range in each row, and find where the prediction goes wrong.

    Trees are tried on both sides of every threshold. Other models are tried on a grid: 100
    quantiles and 100 even steps. A change within rounding is no violation.

    Parameters
    ----------
    df
        Rows with the model's inputs. All of them are used.
    model
        Any model or function that `explain` takes.
    directions
        For each column, +1 if the prediction should never fall as it rises, or -1 if it should
        never rise. Columns hold numbers, times or ordered categories.
    scale, output, features, offset, n_jobs, progress
        See `explain`.
    weights
        Of the rows: a column's name, a Series or an array.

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
    options = Options.among(locals(), background=df)
    directions = directions.to_dict() if isinstance(directions, pd.Series) else directions
    if not isinstance(directions, Mapping) or not directions:
        raise ValueError("directions must give +1 or -1 for some columns, as in {'income': +1}.")
    for name, direction in directions.items():
        if direction not in (1, -1):
            raise ValueError(f"The direction of {name!r} must be +1 or -1, not {direction!r}.")
    curves = Curves(df, model, list(directions), options)
    grids = {name: _grid(curves, name) for name in directions}
    slack = _rounding(curves)
    with progress_bar(len(grids), "Varying", progress) as advance:
        records = [
            {"direction": int(directions[name]), **record, "exact": exact}
            for name, (grid, exact) in grids.items()
            for record in _scan(curves, grid, directions[name], slack, advance)
        ]
    index = label_index(directions).rename("feature")
    if curves.output.has_output_axis:
        outputs = label_index(curves.output.labels).rename("output")
        index = pd.MultiIndex.from_product([index, outputs])
    dtypes = {"direction": int, "violations": float, "worst_step": float, "exact": bool}
    return pd.DataFrame(records, index, dtype=object).astype(dtypes)


def _grid(curves: Curves, name: Hashable) -> tuple[Values, bool]:
    """Increasing values, and whether they show all that the model can do."""
    values = curves.column(name)
    if columns.kind_of(values) == "label":
        if not (isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered):
            raise ValueError(
                f"The labels of {name!r} have no order. Give them one, with "
                "pd.Categorical(values, categories, ordered=True)."
            )
        levels = pd.Series(values.dtype.categories, dtype=values.dtype, name=name)
        try:
            curves.predict(curves.at({name: levels}))
        except ValueError:  # An encoder that never met one of the categories.
            return default_grid(values, _POINTS), False
        return levels, True
    if (sides := thresholds(curves, name)) is not None:
        return between_thresholds(values, sides), True
    quantiles = default_grid(values, _POINTS)
    numbers = columns.numbers(quantiles)
    if len(numbers) == values.nunique() and not (numbers % 1).any():  # They may be codes.
        return quantiles, False
    numbers = np.append(numbers, np.linspace(numbers[0], numbers[-1], _POINTS))
    return from_numbers(np.sort(numbers), values).drop_duplicates(), False


def _rounding(curves: Curves) -> Floats:
    """For each output, the largest step that rounding may explain."""
    predicted = curves.predict(evenly_spaced(curves.rows))
    size, spread = np.abs(predicted).max(axis=0), np.ptp(predicted, axis=0)
    if curves.compiled:  # Our sums are in float64, but the library rounded its leaves.
        return 16 * FLOAT64 * size + 2 * curves.problem.replica.precision * spread
    single = (predicted.astype(np.float32) == predicted).all() and (predicted % 2**-4).any()
    return 8 * (FLOAT32 if single else FLOAT64) * size + 4 * FLOAT32 * spread


def _scan(
    curves: Curves, grid: Values, direction: int, slack: Floats, advance: ProgressCallback
) -> list[dict[str, Any]]:
    """The findings for each output."""
    shape = (len(curves.rows), len(slack))
    worst, position = np.zeros(shape), np.zeros(shape, np.int64)
    if len(grid) > 1:
        for span, of_rows in curves.individual({grid.name: grid}, advance):
            wrong_way = -direction * np.diff(of_rows, axis=1)
            steps = wrong_way.max(axis=1)
            beyond_rounding = steps > slack + 16 * FLOAT64 * np.abs(of_rows).max(axis=1)
            worst[span], position[span] = steps * beyond_rounding, wrong_way.argmax(axis=1)
    records = []
    for steps, points in zip(worst.T * (curves.weights > 0), position.T, strict=True):
        row = int(steps.argmax())
        example = [None] * 3
        if steps[row]:
            example = [curves.rows.index[row], *grid.iloc[points[row] : points[row] + 2]]
        share = np.average(steps > 0, weights=curves.weights / curves.weights.max())
        records.append(
            {"violations": share, "worst_step": abs(steps[row])}
            | dict(zip(("row", "from_value", "to_value"), example, strict=True))
        )
    return records
