"""One offline page about a whole model, for someone who did not build it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapframe.auditing import contributions, sensitivity
from shapframe.auditing.challenger import Challenger, challenge
from shapframe.auditing.directions import monotonicity
from shapframe.auditing.gaps import gaps
from shapframe.auditing.groups import ComparedGroups, by_group
from shapframe.auditing.leaks import leaks
from shapframe.auditing.performance import performance
from shapframe.auditing.population import drift
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import NotApplicableError, Section, series
from shapframe.auditing.weak_spots import weak_spots
from shapframe.binding.bound import gathered_background, in_memory
from shapframe.binding.methods import Method
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.core.files.locations import StorageOptions, Url
from shapframe.core.fingerprints import fingerprint
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.decisions.denial import DenialReasons
from shapframe.errors import require_count, require_type
from shapframe.games.options import Algorithm, MethodName, Options
from shapframe.inspection.groups import Membership, with_columns_for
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
    by: Membership = None,
    baseline: Hashable = None,
    reasons: DenialReasons | None = None,
    challenger: object = None,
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

    It flags a leaked outcome, miscalibration, drift and a low impact ratio, among other things, and
    shows the figures behind each finding. It lists what it left out and why, and claims compliance
    with nothing.

    Parameters
    ----------
    df
        The rows to audit, with their outcomes. The model should not have been trained on them. A
        Dask or Spark DataFrame is gathered, so select its columns first.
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
        As in `denial_reasons`. A cutoff adds approval rates and the reasons for denial. Colours
        follow the polarity.
    by, baseline
        As in `disparity`. Groups add their scores, approval rates, gaps and proxies.
    reasons
        The `DenialReasons` that is served, with its own codes, wording and comparison group. It
        brings its cutoff, polarity and class. By default, those of `denial_reasons` are examined.
    challenger
        Another model of the same outcome, which is compared on the same rows. A function or a
        model that names no columns is given the `features`.
    directions
        `{feature: +1 or -1}`, as in `monotonicity`. By default, each numeric feature with a clear
        trend is tested against that trend, and a break is no finding.
    title
        The page's heading.
    max_rows
        Of more rows than this, a random sample is explained, and the page says so. Scores,
        calibration, PSIs and approval rates use them all. None explains all.
    n_effects
        How many of the leading features have their effect shown.
    method
        One method, for importance and effects. Loss, drift, gaps and reasons are interventional.
    output
        The class to examine. By default, the last.
    weights
        A column's name weighs the rows of each table that has it: the audited rows, the background
        or both. A Series or an array weighs the background's, unless it fits only the audited rows.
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
    background = gathered_background(background, model)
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
    df, by = with_columns_for(df, by)
    df = in_memory(df, model, background)
    if reasons is not None:
        cutoff, options = sensitivity.adopted(reasons, df, cutoff, options)
    if baseline is not None and by is None:
        raise ValueError("baseline= names one of the groups of by=. Pass by= too.")
    with progress_bar(None, "Preparing", progress):
        scope = Scope(df, model, target, options, method, max_rows, by)
        compared = None if by is None else ComparedGroups(scope, by, baseline)
        rival = None if challenger is None else Challenger.of(scope, challenger)
    writers: dict[str, Callable[[Scope], Section] | None] = {
        "Rank ordering and calibration": performance,
        "Importance and its stability": contributions.importance,
        "Leaks of the outcome": leaks,
        "Drift from the background": drift,
        "Approvals and scores by group": partial(by_group, given=compared, cutoff=cutoff),
        "Gaps between groups": partial(gaps, given=compared, cutoff=cutoff),
        "Challenger": rival and partial(challenge, rival=rival, groups=compared, cutoff=cutoff),
        "Effects": partial(contributions.effects, count=n_effects),
        "Monotonicity": partial(monotonicity, directions=expected),
        "Weak spots": weak_spots,
        "Features that raise the held-out loss": contributions.loss,
        "Reasons for denial": partial(sensitivity.reasons, cutoff=cutoff, given=reasons),
    }
    with progress_bar(len(writers), "Auditing", progress) as advance:
        sections, left_out = {}, _beyond_scope(scope)
        for heading, writer in writers.items():
            try:
                sections[heading] = writer(scope) if writer else Section("", [], [])
            except NotApplicableError as reason:
                left_out[heading] = str(reason)
            advance(1)
        outcome = outcome_name(scope.audited.target.name, scope.examined_class)
        records = _records(scope, outcome, weights, cutoff, rival)
        origins = provenance(scope.phi, records, [*_libraries(model), *_libraries(challenger)])
    sampling = (
        f"Scores, calibration, PSIs and approval rates use all {len(df):,} rows. The other "
        f"figures use a random sample of {len(scope.positions):,} of them"
        f"{', with more rows of any small group' * (by is not None)}."
    )
    return write(
        file,
        "auditing/audit.html",
        title=title,
        subtitle=" · ".join(filter(None, [scope.bound.model.kind, outcome, f"{len(df):,} rows"])),
        verdict=_verdict(sections),
        sampling=sampling if scope.is_sampled else "",
        provenance=origins,
        sections={heading: section for heading, section in sections.items() if section.blocks},
        left_out=left_out,
    )


def _verdict(sections: dict[str, Section]) -> str:
    """Count the checks, and name those that are flagged."""
    findings = [finding for section in sections.values() for finding in section.findings]
    checks = {finding.topic for finding in findings if finding.concern is not None}
    flagged = dict.fromkeys(finding.topic.lower() for finding in findings if finding.concern)
    if not flagged:
        return f"Of the {len(checks)} checks, none is flagged."
    verb = "is" if len(flagged) == 1 else "are"
    return f"Of the {len(checks)} checks, {len(flagged)} {verb} flagged: {series(flagged)}."


def _beyond_scope(scope: Scope) -> dict[str, str]:
    """Return what the sections cover only in part, each with the reason."""
    left_out = {}
    if scope.past is None:
        left_out["Performance on the background"] = "The background does not hold the target."
    if scope.bound.model.classifies and not scope.bound.gives_probabilities:
        left_out["The model's ranking"] = (
            "It gives no probabilities, so AUC, Gini, KS and calibration are those of its 0/1 "
            "decisions. To audit its ranking, calibrate it first."
        )
    if scope.classes and len(scope.classes) > 2:
        whole = "Accuracy, AUC and loss cover" if scope.bound.model.classes else "The loss covers"
        left_out["The other classes"] = (
            f"{whole} all {len(scope.classes)} classes. The other measurements are those of the "
            f"class {scope.examined_class}."
        )
    return left_out


def _records(
    scope: Scope, outcome: str, weights: Weights, cutoff: float | None, rival: Challenger | None
) -> list[tuple[str, str]]:
    """Return the lines that identify the model and the data. Those without text are not shown."""
    (rows, target, _), names = scope.audited, scope.bound.players.names
    digest = fingerprint(pd.DataFrame(scope.predict(scope.background).astype("f4")))
    audited, background = (
        "are weighted" if np.ptp(of_rows) else "count equally"
        for of_rows in (scope.audited.weights, scope.bound.weights)
    )
    weighting = f"The audited rows {audited}. The background's rows {background}."
    derived = [pair for each in scope.bound.model.signature.derivations for pair in each.pairs]
    challenger = ""
    if rival is not None:
        challenger = f"{rival.bound.model.kind}, of {', '.join(map(str, rival.bound.inputs))}"
    return [
        ("Model", f"{scope.bound.model.kind}, fingerprint of its background predictions {digest}"),
        ("Predicts", outcome and "The probability of " * scope.scorer.classifies + outcome),
        ("Features", f"{len(names):,}: {', '.join(map(str, names))}"),
        ("Derived from them", "; ".join(f"{name} = {text}" for name, text in derived)),
        ("Decision", scope.rule(cutoff) if cutoff is not None and scope.scorer.classifies else ""),
        ("Challenger", challenger),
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
