"""Several models, side by side along `method`."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from shapframe.binding.methods import Methods
from shapframe.binding.preparation import prepare
from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.games.options import Options
from shapframe.games.problem import Problem
from shapframe.models.model import Model


def prepare_each(
    models: Mapping[str, Model], options: Options, frame: pd.DataFrame, method: Methods | None
) -> tuple[dict[str, Problem], Players]:
    """The problems, as "model" or "model/method", and the players of all the models together."""
    if not models:
        raise ValueError("The dict of models is empty. Pass at least one.")
    problems = {}
    for name, model in models.items():
        by_method = prepare(model, replace(options, groups=None), frame, method)
        for label, problem in by_method.items():
            problems[name if len(by_method) == 1 else f"{name}/{label}"] = problem
    names = dict.fromkeys(name for problem in problems.values() for name in problem.players.columns)
    players = Players.of(list(names), options.groups)
    return {label: _grouped(problem, players) for label, problem in problems.items()}, players


def _grouped(problem: Problem, every: Players) -> Problem:
    """The problem with those parts of the players that its model has."""
    has = set(problem.players.columns)
    members = {player: [n for n in names if n in has] for player, names in every.members.items()}
    players = Players({player: names for player, names in members.items() if names})
    background = columns.select(problem.background, players.columns)
    return replace(problem, players=players, background=background)
