"""One attribution for each reference row (Merrick and Taly's single-reference games)."""

from collections.abc import Hashable, Sequence

import pandas as pd
import xarray as xr

from shapframe.core import columns
from shapframe.core.players import Groups
from shapframe.explainers.explainer import Explainer, Output
from shapframe.models.output import Scale
from shapframe.result.assembly import Axis
from shapframe.runtime.progress import Progress
from shapframe.solvers.contrast import ContrastSolver


def contrast(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    algorithm: str = "auto",
    scale: Scale = "raw",
    output: Output = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Each row against each background row: dims (sample, feature, method, reference).

    Its mean over `reference` is the interventional result of `explain`, whose options it shares.
    `base` is each reference's own prediction. `tol` and `budget` hold for each pair of rows.
    """
    columns.require_frame(df)
    setup = Explainer(
        model,
        background=background,
        method="interventional",
        scale=scale,
        output=output,
        features=features,
        groups=groups,
        algorithm=algorithm,
        tol=tol,
        budget=budget,
        seed=seed,
        n_jobs=n_jobs,
    ).setup(df)
    ((label, problem),), frame = setup.problems.items(), setup.admit(df)
    setup.solvers[label] = solver = ContrastSolver(problem)
    assembly = setup.assembly(frame, Axis.of_references(problem.background))
    return setup.fill(assembly, frame, [solver], progress)
