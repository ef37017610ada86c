"""One offline page about a whole model, for someone who did not build it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapframe.analysis.bins import By
from shapframe.auditing import contributions, sensitivity
from shapframe.auditing.performance import performance
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import NotApplicableError, Section
from shapframe.binding.methods import Method
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.core.files.locations import StorageOptions, Url
from shapframe.core.fingerprints import fingerprint
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.errors import require_count, require_type
from shapframe.games.options import Algorithm, MethodName, Options
from shapframe.inspection.monotonicity import checked_directions
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.reports.page import destination, write
from shapframe.reports.provenance import outcome_name, provenance, rows_record
from shapframe.runtime.progress import Progress, progress_bar


@takes_any_frame
def audit(
    df: pd.DataFrame,
    model: object,
    path: str | PathLike[str],
    *,
    target: NameOrSeries,
    background: pd.DataFrame | None = None,
    cutoff: float | None = None,
    by: By = None,
    higher_is_worse: bool = False,
    directions: Mapping[Any, int] | None = None,
    title: str = "Model audit",
    max_rows: int | None = 2000,
    n_effects: int = 6,
    weights: Weights = None,
    offset: Offset = None,
    method: MethodName | Method | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "link",
    output: Hashable = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    storage_options: StorageOptions = None,
) -> Path | Url:
    """Write one offline HTML file about a model, which opens with its findings in plain words.

    It goes on to provenance, discrimination and calibration, importance and its stability, effects,
    monotonicity, features that raise the loss, gaps between groups, and reasons for denial. It
    lists what it left out and why, and claims compliance with nothing.

    Parameters
    ----------
    df
        The rows to audit, with their outcomes. The model should not have been trained on them.
    model
        A fitted model, or a function of a DataFrame, that predicts one target.
    path
        The file to write, in a folder that exists, or an fsspec URL.
    target
        The true values: a column's name, or a Series on the frame's index. If the background has
        that column too, the model is also scored there.
    background
        The reference rows, such as the training data, used whole. `BoostedTrees` brings its own.
    cutoff, higher_is_worse
        As in `denial_reasons`. A cutoff adds a section on the reasons that it serves by default.
        Colours follow the polarity.
    by
        As in `gaps`. It adds the section on gaps.
    directions
        `{feature: +1 or -1}`, as in `monotonicity`. By default, each numeric feature with a clear
        trend is tested against that trend.
    title
        The page's heading.
    max_rows
        Of more rows than this, a random sample is explained, and the page says so. Discrimination
        and calibration use them all. None explains all.
    n_effects
        How many of the leading features have their effect shown.
    method
        One method, for importance and effects. Loss, gaps and reasons are interventional.
    output
        The class to examine. By default, the last.
    weights
        A column's name weighs the rows of each table that has it: the audited rows, the background
        or both. A Series or an array weighs the background's.
    groups
        As in `explain`. By default, each set of one-hot columns is one feature, except in reasons.
    offset, algorithm, scale, features, tol, budget, seed, n_jobs, progress
        See `explain`. The default scale, "link", is exact for a calibrated model too.
    storage_options
        For a URL: the options of its fsspec file system, such as keys.

    Returns
    -------
    pathlib.Path
        The path of the file. For a URL, an object whose `str` is that URL.

    See Also
    --------
    report : A page about one result, which needs no model or target.

    Examples
    --------
    >>> import shapframe as sf
    >>> from tempfile import TemporaryDirectory
    >>> past, recent = sf.make_credit(300, seed=0), sf.make_credit(100, seed=1)
    >>> model = past.xai.fit("repaid", features=sf.LEGIT, n_trees=10)
    >>> with TemporaryDirectory() as folder:
    ...     path = sf.audit(
    ...         recent, model, f"{folder}/audit.html", target="repaid", background=past, n_effects=0
    ...     )
    ...     "Findings" in path.read_text("utf-8")
    True
    """
    require_count("n_effects", n_effects, 0)
    require_type("title", title, str, "a text")
    is_unset = directions is None or (isinstance(directions, Mapping) and not directions)
    expected = None if is_unset else checked_directions(directions)
    file = destination(path, storage_options)
    options = Options(
        background=background,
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
    writers: dict[str, Callable[[Scope], Section]] = {
        "Discrimination and calibration": performance,
        "Importance and its stability": contributions.importance,
        "Effects": partial(contributions.effects, count=n_effects),
        "Monotonicity": partial(sensitivity.monotonicity, directions=expected),
        "Features that raise the held-out loss": contributions.loss,
        "Gaps between groups": partial(contributions.gaps, df=df, by=by),
        "Reasons for denial": partial(sensitivity.reasons, cutoff=cutoff),
    }
    with progress_bar(len(writers) + 1, "Auditing", progress) as advance:
        scope = Scope(df, model, target, options, method, max_rows)
        sections, left_out = {}, _beyond_scope(scope)
        for heading, writer in writers.items():
            advance(1)
            try:
                sections[heading] = writer(scope)
            except NotApplicableError as reason:
                left_out[heading] = str(reason)
        outcome = outcome_name(scope.audited.target.name, scope.examined_class)
        origins = provenance(scope.phi, _records(scope, outcome, weights), _libraries(model))
    sampling = (
        f"Discrimination and calibration use all {len(df):,} rows. Everything else uses a random "
        f"sample of {len(scope.positions):,} of them."
    )
    return write(
        file,
        "auditing/audit.html",
        title=title,
        subtitle=" · ".join(filter(None, [scope.bound.model.kind, outcome, f"{len(df):,} rows"])),
        sampling=sampling if scope.is_sampled else "",
        provenance=origins,
        sections={heading: section for heading, section in sections.items() if section.blocks},
        left_out=left_out,
    )


def _beyond_scope(scope: Scope) -> dict[str, str]:
    """Return what the sections cover only in part, each with the reason."""
    left_out = {}
    if scope.past is None:
        left_out["Performance on the background"] = "The background does not hold the target."
    if scope.classes and len(scope.classes) > 2:
        whole = "Accuracy, AUC and loss cover" if scope.bound.model.classes else "The loss covers"
        left_out["The other classes"] = (
            f"{whole} all {len(scope.classes)} classes. The other measurements are those of the "
            f"class {scope.examined_class}."
        )
    return left_out


def _records(scope: Scope, outcome: str, weights: Weights) -> list[tuple[str, str]]:
    """Return the lines that identify the model and the data. Those without text are not shown."""
    (rows, target, _), names = scope.audited, scope.bound.players.names
    digest = fingerprint(pd.DataFrame(scope.predict(scope.background).astype("f4")))
    audited, background = (
        "are weighted" if np.ptp(of_rows) else "count equally"
        for of_rows in (scope.audited.weights, scope.bound.weights)
    )
    weighting = f"The audited rows {audited}. The background's rows {background}."
    return [
        ("Model", f"{scope.bound.model.kind}, fingerprint of its background predictions {digest}"),
        ("Predicts", outcome and "The probability of " * scope.scorer.classifies + outcome),
        ("Features", f"{len(names):,}: {', '.join(map(str, names))}"),
        ("Audited rows", rows_record(len(rows), fingerprint(rows))),
        ("Their outcomes", f"fingerprint {fingerprint(rows.assign(**{'': target}))}"),
        ("Rows explained", f"{len(scope.positions):,}, at random" if scope.is_sampled else "All"),
        ("Weights", "" if weights is None else weighting),
    ]


def _libraries(model: Any) -> list[str]:
    """Return the packages of a model and of the estimators that it wraps."""
    parameters = model.get_params() if hasattr(model, "get_params") else {}
    members = [model, *(value for value in parameters.values() if hasattr(value, "fit"))]
    return [type(member).__module__.partition(".")[0] for member in members]
