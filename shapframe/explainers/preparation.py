"""From a described model and a verb's options to a problem for each method. Nothing is solved."""

from dataclasses import replace

import pandas as pd

from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.errors import listing
from shapframe.explainers.methods import Methods, labelled
from shapframe.games.options import Options
from shapframe.games.problem import Problem
from shapframe.models.guard import evenly_spaced
from shapframe.models.inputs import input_names
from shapframe.models.linking import LINK_ROWS, with_true_link
from shapframe.models.model import Model
from shapframe.models.output import ModelOutput


def options_by_method(model: Model, options: Options, method: Methods | None) -> dict[str, Options]:
    """Each method's options under its label, with the model's own defaults filled in."""
    if options.background is None:
        options = replace(options, background=model.background)
    if method is None:
        on_paths = options.background is None and model.on_scale(options.scale).has_paths
        method = "path_dependent" if on_paths else "interventional"
    return {
        label: _with_checked_background(entry.applied_to(options))
        for label, entry in labelled(method).items()
    }


def _with_checked_background(options: Options) -> Options:
    if options.method == "path_dependent":
        return replace(options, background=None)
    if options.background is None:
        raise ValueError(
            f"method={options.method!r} needs a background: pass background=, a frame of reference "
            "rows such as the training data."
        )
    columns.require_frame(options.background, "background")
    if not len(options.background):
        raise ValueError("The background is empty. Pass at least one reference row.")
    return options


def first_background(by_method: dict[str, Options]) -> pd.DataFrame | None:
    backgrounds = (options.background for options in by_method.values())
    return next((frame for frame in backgrounds if frame is not None), None)


def prepare(
    model: Model, options: Options, frame: pd.DataFrame, method: Methods | None = "interventional"
) -> dict[str, Problem]:
    """A problem for each method. `frame` names the columns if no method has a background."""
    columns.require_frame(frame)
    by_method = options_by_method(model, options, method)
    example, role = first_background(by_method), "background"
    if example is None:
        example, role = frame, "frame"
    elif example is model.background:
        role = "model's own background, which background= replaces,"
    features = None if options.features is None else columns.name_list(options.features)
    inputs = input_names(model, example, features)
    if features is not None and (dropped := [name for name in inputs if name not in features]):
        raise ValueError(
            f"features leaves out {listing(dropped)}, which the model reads. Explain them "
            "all and select afterwards, or join them into one player with groups=."
        )
    players = Players.of(inputs if features is None else features, options.groups)
    example = columns.select(example, players.columns, role)

    model = with_true_link(
        ModelOutput(model, inputs, "raw", None, example), evenly_spaced(example, LINK_ROWS)
    )

    def problem(options: Options) -> Problem:
        background = example.iloc[:0] if options.background is None else options.background
        return Problem(
            replace(options, background=None),  # Its other columns need not reach the workers.
            ModelOutput(model, inputs, options.scale, options.output, example),
            players,
            columns.select(background, players.columns, "background").copy(),
        )

    return {label: problem(options) for label, options in by_method.items()}
