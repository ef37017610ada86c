"""Rank conditioners without knowing the true conditional distributions."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.binding import BoundModel, bind, partitions
from shapframe.binding.bound import gathered_background
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.errors import listing, require_choice
from shapframe.games import GAMES
from shapframe.games.conditional import UnsuitedError, conditional_game
from shapframe.games.game import Game
from shapframe.games.options import Conditioner, Options
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.runtime.progress import Progress, ProgressCallback, progress_bar
from shapframe.runtime.threads import spans

_COALITIONS, _DRAWS = 128, 32
_TOO_FEW = "Ranking conditioners takes at least two rows and two players."


@takes_any_frame
def rank_conditioners(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    weights: Weights = None,
    offset: Offset = None,
    conditioners: Sequence[Conditioner | Literal["independence"]] | None = None,
    scale: Scale = "raw",
    output: Hashable | None = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Score each conditioner on held-out rows, by MSEv as in R's shapr.

    That is the mean squared gap between a row's prediction and a coalition's value, which the
    true conditional expectation makes smallest.

    Parameters
    ----------
    df
        Rows that are not in the background. Of a Dask or Spark DataFrame, only their errors are
        gathered.
    conditioners
        By default every one that takes the background, and "independence", which is the
        interventional game.
    model, background, weights, offset, scale, output, features, groups, seed, n_jobs, progress
        See `explain`.

    Returns
    -------
    pandas.DataFrame
        A row for each conditioner, best first: its `msev`, the `gap` to the best, and the standard
        error of each.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    >>> df[:20].xai.rank_conditioners(model, background=df[20:500]).columns.tolist()
    ['msev', 'stderr', 'gap', 'gap_stderr']
    """
    options = Options(
        background=gathered_background(background, model),
        weights=weights,
        offset=offset,
        scale=scale,
        output=output,
        features=features,
        groups=groups,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    bound = bind(model, None, options)
    problem = bound.problem
    if len(problem.players) < 2:
        raise ValueError(_TOO_FEW)
    every = [*get_args(Conditioner)[1:], "independence"]
    games: dict[str, Game] = {}
    for name in every if conditioners is None else map(str, columns.name_list(conditioners)):
        require_choice("conditioner", name, every)
        try:
            games[name] = (
                GAMES["interventional"](problem)
                if name == "independence"
                else conditional_game(problem.with_options(conditioner=name))
            )
        except UnsuitedError:
            if conditioners is not None:
                raise
    if not games:
        raise ValueError(f"conditioners is empty. Choose from {listing(every)}.")

    rng, n = np.random.default_rng(options.seed), len(problem.players)
    coalitions = rng.random((_COALITIONS, n)).argsort(axis=1) < rng.integers(1, n, (_COALITIONS, 1))
    if weights is None:
        drawn = rng.integers(len(problem.background), size=_COALITIONS * _DRAWS)
        shares = (drawn + 0.5) / len(problem.background)
    else:
        shares = rng.random(_COALITIONS * _DRAWS)
    score = partial(_of_partition, bound, games, coalitions, shares)
    errors = pd.concat(partitions.summary(df, score, list, bound.schema, n_jobs=n_jobs))
    if len(errors) < 2:
        raise ValueError(_TOO_FEW)
    gaps = errors - errors[[errors.mean().idxmin()]].to_numpy()
    table = {
        "msev": errors.mean(),
        "stderr": errors.sem(),
        "gap": gaps.mean(),
        "gap_stderr": gaps.sem(),
    }
    return pd.DataFrame(table).sort_values("msev").rename_axis("conditioner")


def _of_partition(
    bound: BoundModel, games: dict[str, Game], coalitions: Bools, shares: Floats, rows: pd.DataFrame
) -> pd.DataFrame:
    """Each row's error under each conditioner."""
    frame = bound.check(rows)
    if not len(frame):
        return pd.DataFrame(columns=list(games), dtype=float)
    with progress_bar(len(games) * len(frame), "Scoring", bound.options.progress) as advance:
        return pd.DataFrame(
            {name: _errors(g, frame, coalitions, shares, advance) for name, g in games.items()}
        )


def _errors(
    game: Game, frame: pd.DataFrame, coalitions: Bools, shares: Floats, advance: ProgressCallback
) -> Floats:
    """Each row's mean squared gap, less the part that is only the noise of a few draws.

    Each draw's reference lies at its share of the references' total weight.
    """
    references = np.searchsorted(np.cumsum(game.weights)[:-1], shares, "right")
    value_function = game.value_function(frame)
    plan = value_function.plan(coalitions[:, game.active].repeat(_DRAWS, axis=0), references)
    outputs, errors = game.outputs(frame), np.empty(len(frame))
    for rows in spans(len(frame), max(1, game.batch // len(references))):
        values = value_function(plan, np.arange(rows.start, rows.stop))
        values = values.reshape(_COALITIONS, _DRAWS, *outputs[rows].shape)
        squares = (values.mean(axis=1) - outputs[rows]) ** 2 - values.var(axis=1, ddof=1) / _DRAWS
        errors[rows] = squares.mean(axis=(0, 2))
        advance(rows.stop - rows.start)
    return errors
