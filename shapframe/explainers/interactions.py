"""Shapley interaction values."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.algorithms import enumeration
from shapframe.core import columns
from shapframe.core.players import Groups
from shapframe.errors import require_choice
from shapframe.explainers.explainer import Explainer, Output
from shapframe.explainers.methods import Methods
from shapframe.models.output import Scale
from shapframe.result.assembly import Axis
from shapframe.runtime.progress import Progress
from shapframe.solvers.pairs import PairSolver


def interactions(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    method: Methods | None = None,
    algorithm: str = "auto",
    scale: Scale = "raw",
    output: Output = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    only: Hashable | Sequence[Hashable] | None = None,
    budget: int | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Exact pairwise interaction values: a DataArray with dims (sample, feature, partner, method).

    It is symmetric, and its sum over `partner` is the result of `explain`. Two features each hold
    half of their interaction, and the diagonal holds the main effects.

    `only` keeps just these features along `feature`, each with all of its partners. The other
    options are those of `explain`. Models that are not trees are enumerated, never sampled.
    """
    columns.require_frame(df)
    setup = Explainer(
        model,
        background=background,
        method=method,
        algorithm=algorithm,
        scale=scale,
        output=output,
        features=features,
        groups=groups,
        budget=budget or enumeration.MAX_MODEL_ROWS,
        n_jobs=n_jobs,
    ).setup(df)
    names = setup.players.names
    if isinstance(only, tuple) and only in names:
        only = [tuple(only)]
    wanted = names if only is None else list(dict.fromkeys(columns.name_list(only)))
    for name in wanted or [only]:
        require_choice("feature", name, names)
    for solver in setup.solvers.values():
        if solver.algorithm not in ("tree", "linear", "exact"):
            raise ValueError(
                f"Interactions are exact, but this takes the {solver.algorithm!r} algorithm. "
                f"They need the tree engine, or a background and at most {enumeration.MAX_PLAYERS} "
                "players whose coalitions × background rows fit the budget. Use groups=, or a "
                "smaller background."
            )
    frame, shown = setup.admit(df), np.array([names.index(name) for name in wanted])
    assembly = setup.assembly(frame, Axis.of_partners(names), wanted)
    solvers = [PairSolver(setup.problems[k], solver, shown) for k, solver in setup.solvers.items()]
    return setup.fill(assembly, frame, solvers, progress)
