"""From a described model and a verb's options to a problem for each method. Nothing is solved."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shapframe.binding.methods import Method, Methods, labelled
from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.core.weights import row_weights, weight_columns
from shapframe.errors import listing
from shapframe.games.options import Options
from shapframe.games.problem import Problem
from shapframe.models.guard import evenly_spaced
from shapframe.models.linking import LINK_ROWS, with_true_link
from shapframe.models.model import Model
from shapframe.models.offsets import offset_columns, with_inputs
from shapframe.models.output import ModelOutput, Scale

_NO_WEIGHTS_ON_PATHS = (
    "Path-dependent values take no background, and so no weights=: they follow the weights of "
    "training. Use method='interventional'."
)


def options_by_method(model: Model, options: Options, method: Methods | None) -> dict[str, Options]:
    """Each method's options under its label, with the model's own defaults filled in."""
    if method is None:
        lacking = options.background is None and model.background is None
        on_paths = lacking and options.scale != "loss" and model.on_scale(options.scale).has_paths
        method = "path_dependent" if on_paths else "interventional"
    methods = labelled(method)
    for entry in methods.values():
        _require_rows_for_weights(options, entry)
    if options.background is None:
        options = replace(options, background=model.background)
    by_method = {
        label: _with_checked_background(model, entry.applied_to(options))
        for label, entry in methods.items()
    }
    if options.target is not None and all(o.scale != "loss" for o in by_method.values()):
        raise ValueError("target= is for scale='loss'.")
    if options.weights is not None and first_background(by_method) is None:
        raise ValueError(_NO_WEIGHTS_ON_PATHS)
    return by_method


def _require_rows_for_weights(options: Options, method: Method) -> None:
    """Refuse weights that would go unused, or be matched with rows that they were not made for."""
    if method.name == "path_dependent" and method.weights is not None and options.offset is None:
        raise ValueError(_NO_WEIGHTS_ON_PATHS)
    merged = method.applied_to(options)
    if merged.weights is not None and merged.background is None:
        raise ValueError("weights= are those of the background's rows. Pass background= too.")
    if options.weights is None or method.weights is not None or options.background is None:
        return
    by_label = isinstance(options.weights, pd.Series) or weight_columns(
        options.background, options.weights
    )
    if merged.background is not options.background and not by_label:
        raise ValueError(
            "A method has a background of its own, which an array of weights for another cannot "
            "serve. Give that Method its weights=, or name a column."
        )


def _with_checked_background(model: Model, options: Options) -> Options:
    if options.scale == "loss" and options.target is None:
        raise ValueError("scale='loss' is for `explain`, and needs target=, each row's outcome.")
    if options.scale == "loss" and options.method == "path_dependent":
        raise ValueError("A loss has no path-dependent values. Use method='interventional'.")
    if options.method == "path_dependent":
        if options.offset is None:
            return replace(options, background=None, weights=None)
        if options.background is None or not model.on_scale(options.scale).has_paths:
            raise ValueError(
                "An offset is compared with its values in a background, and path-dependent values "
                "are those of trees alone. Pass background=, with the offset's column, and for "
                "other models method='interventional'."
            )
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
    if features is not None:
        features += [name for name in offset_columns(options.offset) if name not in features]
    reserved = [name for o in by_method.values() for name in weight_columns(example, o.weights)]
    reserved += [] if options.target is None else [options.target]
    model, inputs = with_inputs(model, example, options.offset, features, reserved, role)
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
        weights = None
        if options.weights is not None:
            weights = row_weights(background, options.weights)
            kept = np.flatnonzero(weights / weights.max())
            background, weights = background.iloc[kept], weights[kept]
        scale: Scale = "response" if options.scale == "loss" else options.scale
        labels = None
        if options.target is not None and options.target in background:
            labels = (
                columns.select(background, [options.target]).iloc[:, 0].dropna().unique().tolist()
            )
        return Problem(
            # The background's other columns need not reach the workers.
            replace(options, background=None, weights=weights),
            ModelOutput(model, inputs, scale, options.output, example),
            players,
            columns.select(background, players.columns, "background").copy(),
            labels,
        )

    return {label: problem(options) for label, options in by_method.items()}
