"""Rank conditioners without knowing the true conditional distributions."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import columns
from shapframe.core.players import Groups
from shapframe.errors import listing, require_choice
from shapframe.explainers.explainer import Explainer
from shapframe.explainers.methods import CONDITIONERS
from shapframe.games.game import Game
from shapframe.games.interventional import InterventionalGame
from shapframe.models.output import Scale
from shapframe.runtime.progress import Progress, ProgressCallback, progress_bar
from shapframe.runtime.threads import spans
from shapframe.solvers.registry import runs_compiled

_COALITIONS, _DRAWS = 128, 32


def rank_conditioners(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    conditioners: Sequence[str] | None = None,
    scale: Scale = "raw",
    output: Hashable | None = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Each conditioner's `msev` on these held-out rows, best first (MSEv, as in R's shapr).

    That is the mean squared gap between a row's prediction and a coalition's value, which the
    true conditional expectation makes smallest. `gap` is the excess over the best, and each has
    its standard error. By default every conditioner that takes the background competes, beside
    "independence", which is the interventional game. The other options are those of `explain`.
    """
    from shapframe.games.conditional.game import UnsuitedError, conditional_game

    columns.require_frame(df)
    setup = Explainer(
        model,
        background=background,
        method="interventional",
        scale=scale,
        output=output,
        features=features,
        groups=groups,
        n_jobs=n_jobs,
    ).setup(df)
    (problem,), frame = setup.problems.values(), setup.admit(df)
    if len(frame) < 2 or len(setup.players) < 2:
        raise ValueError("Ranking conditioners takes at least two rows and two players.")
    every = [*CONDITIONERS[1:], "independence"]
    games: dict[str, Game] = {}
    for name in every if conditioners is None else map(str, columns.name_list(conditioners)):
        require_choice("conditioner", name, every)
        try:
            games[name] = (
                InterventionalGame(problem, problem.background, runs_compiled(problem))
                if name == "independence"
                else conditional_game(replace(problem, conditioner=name), runs_compiled(problem))
            )
        except UnsuitedError:
            if conditioners is not None:
                raise
    if not games:
        raise ValueError(f"conditioners is empty. Choose from {listing(every)}.")

    rng, n = np.random.default_rng(seed), len(setup.players)
    coalitions = rng.random((_COALITIONS, n)).argsort(axis=1) < rng.integers(1, n, (_COALITIONS, 1))
    references = rng.integers(len(problem.background), size=_COALITIONS * _DRAWS)
    with progress_bar(len(games) * len(frame), "Scoring", progress) as advance:
        errors = pd.DataFrame(
            {name: _errors(g, frame, coalitions, references, advance) for name, g in games.items()}
        )
    gaps = errors.sub(errors[errors.mean().idxmin()], axis=0)
    table = {
        "msev": errors.mean(),
        "stderr": errors.sem(),
        "gap": gaps.mean(),
        "gap_stderr": gaps.sem(),
    }
    return pd.DataFrame(table).sort_values("msev").rename_axis("conditioner")


def _errors(
    game: Game, frame: pd.DataFrame, coalitions: Bools, references: Ints, advance: ProgressCallback
) -> Floats:
    """Each row's mean squared gap, less the part that is only the noise of a few draws."""
    worths = game.play(frame)(coalitions[:, game.active].repeat(_DRAWS, axis=0), references)
    own, errors = game.outputs(frame), np.empty(len(frame))
    for rows in spans(len(frame), max(1, game.batch // len(references))):
        drawn = worths(np.arange(rows.start, rows.stop)).reshape(
            _COALITIONS, _DRAWS, *own[rows].shape
        )
        squares = (drawn.mean(axis=1) - own[rows]) ** 2 - drawn.var(axis=1, ddof=1) / _DRAWS
        errors[rows] = squares.mean(axis=(0, 2))
        advance(rows.stop - rows.start)
    return errors
