"""A detached explainer as JSON: each method's problem, and the models and rows that they share."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from shapframe.binding.prepared import PreparedExplainer
from shapframe.core import columns
from shapframe.core.derivation import Derivation
from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json
from shapframe.core.files.formats import EXPLAINER
from shapframe.core.files.locations import Location, StorageOptions, resolved
from shapframe.core.heads import Affine
from shapframe.core.players import Players
from shapframe.games.options import Options
from shapframe.games.problem import Problem
from shapframe.models.composition import Composition
from shapframe.models.model import Calls, Member, Model, Replica, Signature, Task
from shapframe.models.output import ModelOutput
from shapframe.runtime.progress import progress_bar
from shapframe.storage import expression_json, staged_encoders
from shapframe.storage.detaching import detached_problems, on_replica
from shapframe.storage.encoders import LabelColumn
from shapframe.storage.staged_encoders import Encoder, StagedEncoder

_OPTIONS = ["method", "algorithm", "scale", "tol", "budget", "seed", "n_jobs", "progress"]
_OPTIONS += ["conditioner", "offset", "higher_is_worse", "target", "classes"]
_PROBES = 32
"""A file has this many rows with their margins, on which a reader checks its copy of a model."""


def write(
    path: Location,
    prepared: PreparedExplainer,
    kind: str,
    extra: Json,
    example: pd.DataFrame | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Detach an explainer and save it, with the name and the settings of the class that it serves.

    `example` is as in `detaching.detach`.
    """
    resolved(path, storage_options)  # A wrong argument is refused before the work.
    first = next(iter(prepared.solvers.values())).problem
    with progress_bar(None, "Saving", first.options.progress):
        content = _write_problems(detached_problems(prepared, example))
        content["players"] = _write_players(prepared.players) if prepared.several else None
        _read_problems(content)  # No file is written that would not load.
        content |= {"kind": kind, "extra": extra}
        EXPLAINER.write({"content": content}, path, storage_options)


def read(
    path: Location, storage_options: StorageOptions = None
) -> tuple[PreparedExplainer, str, Json]:
    """The explainer, its class's name and its settings, once the file has passed every check."""
    with EXPLAINER.read(path, storage_options) as document:
        content = document["content"]
        problems = _read_problems(content)
        players = content["players"] and _read_players(content["players"])
        return PreparedExplainer(problems, players=players), content["kind"], content["extra"]


def _write_problems(problems: dict[str, Problem]) -> Json:
    content: Json = {"models": [], "backgrounds": [], "problems": []}
    positions: dict[int, int] = {}
    for label, problem in problems.items():
        output, options = problem.model_output, problem.options
        if id(output.model) not in positions:
            positions[id(output.model)] = len(positions)
            model = _write_model(output.model, output.select(problem.background))
            content["models"].append({"inputs": _write_labels(output.inputs)} | model)
        if (background := arrays.frame_to_json(problem.background)) not in content["backgrounds"]:
            content["backgrounds"].append(background)
        entry = {
            "label": label,
            "model": positions[id(output.model)],
            "background": content["backgrounds"].index(background),
            "options": {name: labels.to_json(getattr(options, name)) for name in _OPTIONS},
            "output": labels.to_json(options.output),
            "weights": None if options.weights is None else arrays.to_list(problem.given_weights),
            "players": _write_players(problem.players),
            "target_labels": _write_labels(problem.target_labels),
        }
        content["problems"].append(entry)
    return content


def _read_problems(content: Json) -> dict[str, Problem]:
    models = [_read_model(entry, _read_labels(entry["inputs"])) for entry in content["models"]]
    backgrounds = list(map(arrays.frame_from_json, content["backgrounds"]))
    return {
        p["label"]: _read_problem(p, models[p["model"]], backgrounds[p["background"]])
        for p in content["problems"]
    }


def _read_problem(document: Json, model: Model, background: pd.DataFrame) -> Problem:
    saved = {"classes": None} | document["options"]  # Version 1 has no classes.
    given: dict[str, Any] = {name: labels.from_json(saved[name]) for name in _OPTIONS}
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
        target_labels and list(_read_labels(target_labels)),
    )


def _write_model(model: Model, rows: pd.DataFrame) -> Json:
    """`rows` are the background, in the model's columns. If there are none, probes are made up."""
    replica, terms = model.replica, None
    assert replica is not None
    assert isinstance(replica.encode, Encoder)
    probes = columns.evenly_spaced(rows if len(rows) else _made_up(replica.encode, rows), _PROBES)
    if isinstance(model.structure, Composition):
        members = [_write_member(member, rows) for member in model.structure.members]
        terms = {"members": members, "head": expression_json.head_to_json(model.structure.head)}
    return {
        "kind": model.kind,
        "expression": expression_json.to_json(replica.expression),
        "encoder": staged_encoders.to_json(replica.encode),
        "precision": replica.precision,
        "link": expression_json.link_to_json(model.link),
        "has_response": model.calls.response is not None,
        "outputs": _write_labels(model.outputs),
        "classes": _write_labels(model.classes),
        "target": labels.to_json(model.target),
        "task": model.task,
        "is_function": model.is_function,
        "optional": sorted(map(int, model.signature.optional)),
        "levels": [[int(i), _write_labels(known)] for i, known in model.signature.levels.items()],
        "derivations": [derivation.pairs for derivation in model.signature.derivations],
        "sum": terms,
        "score": model.score and _write_model(model.score, rows),
        "probes": arrays.frame_to_json(probes.reset_index(drop=True)),
        "margins": arrays.to_list(replica.predict(probes).ravel()),
    }


def _write_member(member: Member, rows: pd.DataFrame) -> Json:
    model = _write_model(member.model, member.select(rows))
    return {"positions": list(map(int, member.positions)), "model": model}


def _read_model(document: Json, names: Sequence[Hashable]) -> Model:
    encoder = staged_encoders.from_json(document["encoder"], names)
    expression = expression_json.from_json(document["expression"], len(encoder.sources))
    replica = Replica(expression, encoder, encoder.sources, float(document["precision"]))
    outputs = _read_labels(document["outputs"])
    if outputs and len(outputs) != expression.n_outputs:
        raise ValueError(f"it names {len(outputs)} outputs and has {expression.n_outputs}")
    _check_probes(replica, document)
    # Version 1 has a flag in place of the task.
    task: Any = "multilabel" if document.get("multilabel") else document.get("task")
    if task not in (None, *get_args(Task)):
        raise ValueError(f"there is no task {task!r}")
    positions = range(len(names))
    signature = Signature(
        tuple(names),
        optional=frozenset(positions).intersection(document["optional"]),
        levels={positions[i]: _read_labels(known) for i, known in document["levels"]},
        derivations=tuple(map(Derivation.parse, document.get("derivations", ()))),
    )
    model = Model(
        str(document["kind"]),
        Calls(replica.predict),
        signature,
        _read_sum(document["sum"], names, replica) if document["sum"] else replica,
        link=expression_json.link_from_json(document["link"]),
        outputs=outputs,
        classes=_read_labels(document["classes"]) or None,
        task=task,
        target=labels.from_json(document.get("target")),
        score=document["score"] and _read_model(document["score"], names),
        is_function=bool(document.get("is_function")),
    )
    return on_replica(model, bool(document["has_response"]))


def _read_sum(document: Json, names: Sequence[Hashable], joined: Replica) -> Composition:
    members = tuple(
        Member(_read_model(m["model"], [names[i] for i in m["positions"]]), tuple(m["positions"]))
        for m in document["members"]
    )
    n_scores = sum(member.model.n_outputs for member in members)
    head, width = expression_json.head_from_json(document["head"], n_scores)
    if not isinstance(head, Affine) or width != joined.expression.n_outputs:
        raise ValueError("the sum of its members does not fit its outputs")
    return Composition(members, head, width, joined)


def _made_up(encoder: Encoder, empty: pd.DataFrame) -> pd.DataFrame:
    """Rows of known labels and round numbers, with the columns of an empty frame."""
    if isinstance(encoder, StagedEncoder):
        return _made_up_sources(encoder, empty)
    data: dict[int, Any] = dict.fromkeys(range(empty.shape[1]), np.zeros(_PROBES))
    random = np.random.default_rng(0)
    for position, column in encoder.columns.items():
        if isinstance(column, LabelColumn):
            known = pd.Series(list(column.table) or [None], dtype=object).to_numpy()
            data[position] = random.choice(known, _PROBES)
        else:
            numbers = np.clip(5 * 10.0 ** np.arange(-3, 5), column.low, column.high)
            data[position] = random.choice(np.setdiff1d(numbers, column.refused), _PROBES)
    return pd.DataFrame(data).set_axis(empty.columns, axis=1)


def _made_up_sources(encoder: StagedEncoder, empty: pd.DataFrame) -> pd.DataFrame:
    """Rows for an encoder that derives columns. Those that lead to a refused value are dropped."""
    random = np.random.default_rng(0)
    data: dict[int, Any] = {
        i: random.integers(1, 100, _PROBES) if values.dtype.kind in "biuf" else [None] * _PROBES
        for i, (_, values) in enumerate(empty.items())
    }
    for step, inner in encoder.stages:
        for name, values in _made_up(inner, step(empty)).items():
            if name in step.inputs and name not in step.derivation.sources_of:
                data[step.inputs.index(name)] = values.to_numpy()
    rows, taken = pd.DataFrame(data).set_axis(empty.columns, axis=1), []
    for position in range(_PROBES):
        with suppress(ValueError):
            encoder(rows.iloc[[position]])
            taken.append(position)
    if not taken:
        raise ValueError(
            "This model cannot be saved without rows to check it on. Pass background=."
        )
    return rows.iloc[taken]


def _check_probes(replica: Replica, document: Json) -> None:
    matrix = replica.encode(arrays.frame_from_json(document["probes"]))
    margins = replica.expression.predict(matrix, 1)
    stored = arrays.from_list(document["margins"], np.float64).reshape(margins.shape)
    slack = replica.expression.rounding(matrix, stored, 2.0**-44)
    if not (np.abs(margins - stored) <= slack).all():
        raise ValueError("its model does not give the stored predictions for its probe rows")


def _write_labels(values: Iterable[Any] | None) -> list[Any] | None:
    return None if values is None else list(map(labels.to_json, values))


def _read_labels(document: list[Any] | None) -> tuple[Any, ...]:
    return tuple(map(labels.from_json, document or ()))


def _write_players(players: Players) -> list[Any]:
    return [[labels.to_json(name), _write_labels(group)] for name, group in players.members.items()]


def _read_players(document: list[Any]) -> Players:
    return Players({labels.from_json(name): list(_read_labels(group)) for name, group in document})
