"""One offline page about a whole model, for someone who did not build it."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from shapframe.auditing.evidence import gather
from shapframe.auditing.sections import sections
from shapframe.auditing.subject import Subject
from shapframe.binding.methods import Method
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.core.files.urls import StorageOptions, Url, remote
from shapframe.core.fingerprints import fingerprint
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.errors import require_count
from shapframe.games.options import Algorithm, MethodName
from shapframe.inspection.cohorts import By
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.reports.page import destination, write
from shapframe.reports.provenance import outcome_name, provenance, rows_record
from shapframe.runtime.progress import Progress


@takes_any_frame
def audit(
    df: pd.DataFrame,
    model: object,
    path: str | PathLike[str],
    *,
    target: NameOrSeries,
    background: pd.DataFrame,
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
        The reference rows, such as the training data, used whole.
    cutoff, higher_is_worse
        As in `denial_reasons`. A cutoff adds the section on reasons. Colours follow the polarity.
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
    weights, offset, algorithm, scale, features, groups, tol, budget, seed, n_jobs, progress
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
    options = {name: value for name, value in locals().items() if name in _EXPLAIN_OPTIONS}
    require_count("n_effects", n_effects, 0)
    file: Any = remote(path, storage_options) or destination(path)
    subject = Subject.of(df, model, target, background, max_rows, options)
    evidence = gather(
        subject, df, cutoff=cutoff, higher_is_worse=higher_is_worse, by=by, directions=directions
    )
    outcome = outcome_name(subject.truth.name, subject.positive_class)
    kind, n_explained = subject.described.kind, len(subject.sample)
    predictions = pd.DataFrame(subject.predict(subject.background).astype("f4"))
    records = [
        ("Model", f"{kind}, fingerprint of its background predictions {fingerprint(predictions)}"),
        ("Predicts", outcome and "The probability of " * bool(subject.classes) + outcome),
        ("Features", f"{len(subject.players):,}: {', '.join(map(str, subject.players.names))}"),
        ("Audited rows", rows_record(len(df), fingerprint(subject.rows))),
        (
            "Their outcomes",
            f"fingerprint {fingerprint(subject.rows.assign(**{'': subject.truth}))}",
        ),
        ("Rows explained", "All" if n_explained == len(df) else f"{n_explained:,}, at random"),
    ]
    sampling = (
        f"Discrimination and calibration use all {len(df):,} rows. Everything else uses a random "
        f"sample of {n_explained:,} of them."
    )
    return write(
        file,
        "auditing/audit.html",
        title=title,
        subtitle=" · ".join(filter(None, [kind, outcome, f"{len(df):,} rows"])),
        sampling=sampling if n_explained < len(df) else "",
        provenance=provenance(subject.phi, records, _libraries(model)),
        sections=sections(evidence, n_effects),
        left_out=evidence.left_out,
    )


_EXPLAIN_OPTIONS = (
    *("weights", "offset", "method", "algorithm", "scale", "output", "features", "groups"),
    *("higher_is_worse", "tol", "budget", "seed", "n_jobs", "progress"),
)


def _libraries(model: Any) -> list[str]:
    """The packages of a model and of the estimators that it wraps."""
    parameters = model.get_params() if hasattr(model, "get_params") else {}
    members = [model, *(value for value in parameters.values() if hasattr(value, "fit"))]
    return [type(member).__module__.partition(".")[0] for member in members]
