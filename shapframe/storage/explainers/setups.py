"""The file: each method's problem, and the models and backgrounds that they share."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shapframe.binding.solving import Setup
from shapframe.core import columns, links
from shapframe.core.files import arrays, frames, labels
from shapframe.core.files.arrays import Json
from shapframe.core.files.formats import EXPLAINER
from shapframe.core.files.locations import Location, StorageOptions
from shapframe.core.players import Players
from shapframe.games.options import Options
from shapframe.games.problem import Problem
from shapframe.models.model import Model
from shapframe.models.output import ModelOutput
from shapframe.storage.encoders import NotPortableError
from shapframe.storage.explainers import models
from shapframe.storage.explainers.models import read_labels, write_labels

_OPTIONS = ["method", "algorithm", "scale", "tol", "budget", "seed", "n_jobs", "progress"]
_OPTIONS += ["conditioner", "offset", "higher_is_worse", "target", "context"]


def write(
    path: Location,
    setup: Setup,
    kind: str,
    extra: Json,
    example: pd.DataFrame | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Save a setup with any JSON. `example` shows the columns' dtypes, where no background does."""
    if setup.axis is not None:
        raise ValueError("A setup with a further axis, as for interactions, cannot be saved.")
    problems = {label: solver.problem for label, solver in setup.solvers.items()}
    shared: Json = {"models": [], "backgrounds": []}
    saved: dict[tuple[int, bool], int] = {}
    entries = []
    for label, problem in problems.items():
        output = problem.model_output
        if (key := (id(output.model.raw), output.scale == "link")) not in saved:
            saved[key] = len(shared["models"])
            shared["models"].append(_write_model(output, list(problems.values()), example))
        if output.linked and output.model.link == links.UNKNOWN:
            raise _refusal(output.model, "an unknown link to its response")
        background = frames.to_json(problem.background.reset_index(drop=True))
        if background not in shared["backgrounds"]:
            shared["backgrounds"].append(background)
        references = {"model": saved[key], "background": shared["backgrounds"].index(background)}
        entries.append({"label": label} | references | _write_problem(problem))
    several = len(setup.validators) > 1
    content = shared | {"kind": kind, "extra": extra, "problems": entries}
    content["players"] = _write_players(setup.players) if several else None
    _read_setup(content)  # No file is written that would not load.
    EXPLAINER.write({"content": content}, path, storage_options)


def read(path: Location, storage_options: StorageOptions = None) -> tuple[Setup, str, Json]:
    """The setup, its kind and its extra JSON, once the file has passed every check."""
    with EXPLAINER.read(path, storage_options) as document:
        content = document["content"]
        problems, players = _read_setup(content)
        return Setup(problems, players=players), content["kind"], content["extra"]


def _refusal(model: Model, part: object) -> ValueError:
    return ValueError(
        f"This {model.kind} cannot be saved: it has {part}. A file holds trees, additive models "
        "and their sums and links, behind common encoders, scalers and imputers."
    )


def _write_model(
    output: ModelOutput, problems: list[Problem], example: pd.DataFrame | None
) -> Json:
    backgrounds = [p.background for p in problems if {*output.inputs} <= {*p.background.columns}]
    parts = [output.select(background) for background in backgrounds if len(background)]
    private = not parts
    if private and example is not None and len(example):
        parts = [example.reindex(columns=output.inputs)]
    rows = pd.concat(parts, ignore_index=True) if parts else _plain_row(output, backgrounds[0])
    try:
        model = models.to_json(output.model, rows, private)
    except NotPortableError as part:
        raise _refusal(output.model, part) from None
    if output.scale == "link" and output.model.link != links.IDENTITY:
        model["has_response"] = True  # The score stands for the model around it, too.
    return {"inputs": write_labels(output.inputs)} | model


def _plain_row(output: ModelOutput, empty: pd.DataFrame) -> pd.DataFrame:
    """A row of ones and known labels, in the dtypes of a frame that has no rows."""
    data = {}
    for i, (_, values) in enumerate(output.select(empty).items()):
        is_category = isinstance(values.dtype, pd.CategoricalDtype)
        known = list(values.cat.categories if is_category else output.model.levels.get(i, ()))
        data[i] = pd.Series(known[:1], dtype=values.dtype) if known else pd.Series([1.0])
    row = pd.DataFrame(data).set_axis(output.select(empty).columns, axis=1)
    try:
        output.model.raw(row.copy())
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"This {output.model.kind} does not record what its columns hold, so it cannot be "
            "saved without rows that show it. Pass background=, or explain some rows first."
        ) from error
    return row


def _write_problem(problem: Problem) -> Json:
    output, options = problem.model_output, problem.options
    chosen = output.labels if output.has_output_axis else output.labels[0]
    return {
        "options": {name: labels.to_json(getattr(options, name)) for name in _OPTIONS},
        "output": labels.to_json(chosen),
        "weights": None if options.weights is None else arrays.to_list(problem.given_weights),
        "players": _write_players(problem.players),
        "target_labels": write_labels(problem.target_labels),
    }


def _read_setup(content: Json) -> tuple[dict[str, Problem], Players | None]:
    loaded = [models.from_json(entry, _names(entry["inputs"])) for entry in content["models"]]
    backgrounds = list(map(frames.from_json, content["backgrounds"]))
    problems = {
        entry["label"]: _read_problem(
            entry, loaded[entry["model"]], backgrounds[entry["background"]]
        )
        for entry in content["problems"]
    }
    return problems, content["players"] and _read_players(content["players"])


def _read_problem(document: Json, model: Model, background: pd.DataFrame) -> Problem:
    given: dict[str, Any] = {name: labels.from_json(document["options"][name]) for name in _OPTIONS}
    options = Options(**given, output=labels.from_json(document["output"]))
    if document["weights"] is not None:
        weights = arrays.from_list(document["weights"], np.float64)
        if len(weights) != len(background) or not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError("its weights are not one positive number for each background row")
        options = replace(options, weights=weights)
    assert isinstance(model.columns, tuple)
    scale = "response" if options.scale == "loss" else options.scale
    players, target_labels = _read_players(document["players"]), document["target_labels"]
    return Problem(
        options,
        ModelOutput(model, list(model.columns), scale, options.output, background),
        players,
        columns.select(background, players.columns, "background"),
        target_labels and _names(target_labels),
    )


def _names(document: list[Any]) -> list[Hashable]:
    return list(read_labels(document) or ())


def _write_players(players: Players) -> list[Any]:
    return [[labels.to_json(name), write_labels(group)] for name, group in players.members.items()]


def _read_players(document: list[Any]) -> Players:
    return Players({labels.from_json(name): _names(group) for name, group in document})
