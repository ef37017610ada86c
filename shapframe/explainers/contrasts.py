"""One attribution for each reference row (Merrick and Taly's single-reference games)."""

from collections.abc import Hashable, Sequence

import pandas as pd
import xarray as xr

from shapframe.binding.bound import gathered_background
from shapframe.binding.prepared import PreparedExplainer, problems_of
from shapframe.binding.tasks import Keys
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.explainers.results import result_of
from shapframe.games.options import Algorithm, Options
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.result.assembly import Axis
from shapframe.runtime.progress import Progress
from shapframe.solvers.contrast import ContrastSolver


@takes_any_frame
def contrast(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    keys: Keys = None,
    weights: Weights = None,
    offset: Offset = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    higher_is_worse: bool = False,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Each row against each background row by itself.

    Parameters
    ----------
    df, model, background, keys, weights, offset
        See `explain`.
    algorithm, scale, output, higher_is_worse, features, groups, seed, n_jobs, progress
        See `explain`.
    tol, budget
        As in `explain`, for each pair of rows.

    Returns
    -------
    xarray.DataArray
        With dims (sample, feature, method, reference). Its mean over `reference` is the
        interventional result of `explain`. `base` is each reference's own prediction. With
        `weights`, that mean is weighted by the coordinate `reference_weight`.

    See Also
    --------
    contrast_summary, contrast_clusters

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    >>> dict(df[:2].xai.contrast(model, background=df[:50]).sizes)
    {'sample': 2, 'feature': 5, 'method': 1, 'reference': 50}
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
        tol=tol,
        budget=budget,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    problems = problems_of(model, df, options, "interventional")
    problem = problems["interventional"]
    axis = Axis.of_references(
        problem.background, None if weights is None else problem.given_weights
    )
    prepared = PreparedExplainer(problems, ContrastSolver, axis)
    return result_of(df, prepared, keys, n_jobs, progress)
