"""Shapley interaction values."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.algorithms import enumeration
from shapframe.binding.bound import gathered_background
from shapframe.binding.methods import Methods
from shapframe.binding.prepared import PreparedExplainer, problems_of
from shapframe.binding.tasks import Keys
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.errors import require_choice
from shapframe.explainers.results import result_of
from shapframe.games.options import Algorithm, Options
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.assembly import Axis
from shapframe.runtime.progress import Progress
from shapframe.solvers.pairs import pair_solver


@takes_any_frame
def interactions(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    keys: Keys = None,
    weights: Weights = None,
    offset: Offset = None,
    method: Methods | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    higher_is_worse: bool = False,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    only: Hashable | Sequence[Hashable] | None = None,
    budget: int | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Exact pairwise interaction values. Models that are not trees are enumerated, never sampled.

    Parameters
    ----------
    df, model, background, keys, weights, offset, method, algorithm, scale, output, features
        See `explain`.
    only
        Keep just these features along `feature`, each with all of its partners.
    groups, higher_is_worse, budget, n_jobs, progress
        See `explain`.

    Returns
    -------
    xarray.DataArray
        With dims (sample, feature, partner, method). It is symmetric, and its sum over `partner`
        is the result of `explain`. Two features each hold half of their interaction, and the
        diagonal holds the main effects.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    >>> dict(df[:10].xai.interactions(model, only="income").sizes)
    {'sample': 10, 'feature': 1, 'partner': 5, 'method': 1}
    """
    options = Options(
        background=gathered_background(background, model),
        weights=weights,
        offset=offset,
        algorithm=algorithm,
        scale=scale,
        output=output,
        higher_is_worse=higher_is_worse,
        features=features,
        groups=groups,
        n_jobs=n_jobs,
        progress=progress,
        budget=enumeration.MAX_MODEL_ROWS if budget is None else budget,
    )
    problems = problems_of(model, df, options, method)
    names = next(iter(problems.values())).players.names
    if isinstance(only, tuple) and only in names:
        only = [tuple(only)]
    wanted = names if only is None else list(dict.fromkeys(columns.name_list(only)))
    for name in wanted or [only]:
        require_choice("feature", name, names)
    solver_for = partial(pair_solver, shown=np.array([names.index(name) for name in wanted]))
    prepared = PreparedExplainer(problems, solver_for, Axis.of_partners(names), wanted)
    return result_of(df, prepared, keys, n_jobs, progress)
