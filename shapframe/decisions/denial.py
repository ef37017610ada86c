"""From applicants, a model and a cutoff to the reasons for each denial."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.analysis.collapse import dummy_groups
from shapframe.core import columns, links
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.decisions.reasons import flagged, reasons, require_top
from shapframe.decisions.stability import stability
from shapframe.decisions.wording import MISSING, Phrase
from shapframe.errors import listing, require_choice, require_count, warn
from shapframe.explainers.methods import Method, Methods, labelled
from shapframe.explainers.preparation import prepare
from shapframe.explainers.solving import Setup
from shapframe.games.options import Algorithm, Options
from shapframe.models import describe
from shapframe.models.offsets import Offset, with_inputs
from shapframe.models.output import ModelOutput, Scale
from shapframe.result import schema
from shapframe.runtime.progress import Progress

Reference = Literal["near_cutoff", "all"] | pd.DataFrame

_FEW_ROWS = 20
"""Fewer rows near the cutoff say little about the group, or about stability."""


@takes_any_frame
def denial_reasons(
    df: pd.DataFrame,
    model: object,
    cutoff: float,
    *,
    reference: Reference = "near_cutoff",
    background: pd.DataFrame | None = None,
    weights: Weights = None,
    offset: Offset = None,
    top: int | None = 4,
    band: float = 0.05,
    higher_is_worse: bool = False,
    groups: Groups | None = None,
    wording: Mapping[Any, Phrase] | None = None,
    missing: str | Mapping[Any, str] = MISSING,
    protected: Hashable | Iterable[Hashable] = (),
    resamples: int = 500,
    method: Methods | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale | None = None,
    output: Hashable = None,
    features: Sequence[Hashable] | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """The ranked adverse reasons of each declined applicant, as a long table.

    Parameters
    ----------
    df
        The applicants, approved or not.
    model
        A fitted classifier, or a function of a DataFrame that returns a probability.
    cutoff
        Applicants whose probability is below it are declined. With `higher_is_worse`, the
        probability is that of the bad outcome, and those above it are.
    reference
        The comparison group. "near_cutoff" is the background's approved rows within `band` of the
        cutoff, "all" is the whole background, and a frame is used as it is.
    background
        Past applicants, such as the training data. `BoostedTrees` brings its own.
    weights
        As in `explain`: of the background's rows, or of those of a frame given as `reference`.
    offset
        As in `explain`. The probability includes it, and it may be a reason.
    band
        How far from the cutoff, in probability, "near_cutoff" reaches.
    higher_is_worse
        Whether the model predicts the bad outcome.
    resamples
        Of the comparison group, for `stability`: the share of them in which a reason stays among
        the top. 0 skips it, and so do methods other than "interventional".
    scale
        By default "raw", or "response" under softmax, where one margin does not decide.
    top, wording, missing, protected
        See `reasons`.
    groups, method, algorithm, output, features, tol, budget, seed, n_jobs, progress
        See `explain`. Each of the `groups` is one player.

    Returns
    -------
    pandas.DataFrame
        The columns of `reasons`, with `row` the position in this frame, and then the applicant's
        `probability`, the comparison group's name in `reference`, and `reference_rows`.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    >>> table = df.xai.denial_reasons(model, cutoff=0.5, top=2)
    >>> int(table["rank"].max()), bool((table["probability"] < 0.5).all())
    (2, True)
    """
    options = Options.among(locals())
    columns.require_frame(df)
    _require_options(cutoff, band, top, resamples)
    described = describe(model)
    on_paths = _follows_paths(method, reference)
    past = described.background if background is None else background
    population = df.iloc[:0] if on_paths else _population(reference, past)
    if on_paths and (weights is not None or offset is not None):
        raise ValueError(
            "Path-dependent reasons have no comparison rows to take weights or an offset from. "
            "Use method='interventional'."
        )
    example = df if on_paths else population
    masses = np.ones(len(population)) if weights is None else row_weights(population, weights)
    population, masses = population.iloc[np.flatnonzero(masses)], masses[masses > 0]
    reserved = weight_columns(population, weights)
    scored, inputs = with_inputs(described, example, offset, features, reserved)
    model_output = ModelOutput(scored, inputs, "response", output, example)
    policy = _Policy(model_output, cutoff, higher_is_worse)
    probability = policy.probability(df)
    declined = np.flatnonzero(policy.room(probability) < 0)

    name = "training" if on_paths else reference if isinstance(reference, str) else "custom"
    near = name == "near_cutoff" and len(declined) > 0
    members = policy.near_cutoff(population, band) if near else np.arange(len(population))
    group = population.iloc[members]
    if groups is None:
        _warn_of_dummies(model_output.select(population))
    options = replace(
        options,
        background=None if on_paths else group,
        weights=weights if reserved or weights is None else masses[members],
        scale=scale or ("response" if described.link == links.SOFTMAX else "raw"),
    )
    setup = Setup(prepare(described, options, df, method))
    players = setup.players
    protected = list(compress(players.names, flagged(players.members, protected)))
    read = df.columns.isin(players.columns)  # In the frame's own order, which is checked.
    frame = df.iloc[declined, read]
    phi = setup.explain(frame, progress)
    table = reasons(
        phi,
        top=top,
        higher_is_worse=higher_is_worse,
        wording=wording,
        missing=missing,
        protected=protected,
    )

    (solver,) = setup.solvers.values()
    if resamples and solver.problem.options.method == "interventional":
        shares = stability(
            solver,
            columns.select(frame, players.columns),
            schema.Slice.of(phi).values,
            sign=1.0 if higher_is_worse else -1.0,
            top=top,
            resamples=resamples,
            progress=progress,
        )
        table["stability"] = _for_lines(table, shares, players.names)
    row = declined[table["row"].to_numpy()]
    return table.assign(
        row=row,
        probability=probability[row],
        reference=name,
        reference_rows=len(group),
    )


@dataclass(frozen=True)
class _Policy:
    """Who is approved."""

    model_output: ModelOutput
    cutoff: float
    higher_is_worse: bool

    def probability(self, frame: pd.DataFrame) -> Floats:
        model_output = self.model_output
        if model_output.has_output_axis:
            raise ValueError(
                f"The cutoff applies to one output, not to {listing(model_output.labels)}. "
                "Choose one with output=."
            )
        probability = model_output.predict(frame)[:, 0]
        if not ((probability >= 0) & (probability <= 1)).all():
            raise ValueError(
                f"The cutoff applies to a probability, but {model_output.model.kind} predicts "
                f"values from {probability.min():.4g} to {probability.max():.4g}. For another kind "
                "of score, explain the declined rows and call reasons()."
            )
        return probability

    def room(self, probability: Floats) -> Floats:
        """How far each is on the approved side of the cutoff."""
        return self.cutoff - probability if self.higher_is_worse else probability - self.cutoff

    def near_cutoff(self, population: pd.DataFrame, band: float) -> Ints:
        """The positions of those who were just approved."""
        room = self.room(self.probability(population))
        near = np.flatnonzero((room >= 0) & (room <= band))
        where = f"approved within {band:g} of the cutoff {self.cutoff:g}"
        way_out = "Widen band=, pass a larger background, or use reference='all'."
        if not len(near):
            raise ValueError(f"Nobody in the background is {where}. {way_out}")
        if len(near) < _FEW_ROWS:
            warn(f"The comparison group is small: {len(near)} {where}. {way_out}")
        return near


def _require_options(cutoff: Any, band: Any, top: object, resamples: Any) -> None:
    require_top(top)
    if not (isinstance(cutoff, Real) and 0 < float(cutoff) < 1):
        raise ValueError(f"cutoff must be a probability between 0 and 1, not {cutoff!r}.")
    if not (isinstance(band, Real) and float(band) > 0):
        raise ValueError(f"band must be a positive difference in probability, not {band!r}.")
    require_count("resamples", resamples or 0, 0)


def _follows_paths(method: Methods | None, reference: Reference) -> bool:
    """Whether the one method is path-dependent, which has the training rows built in."""
    methods = labelled(Method("interventional") if method is None else method)
    if len(methods) > 1:
        raise ValueError(f"Denial reasons need one method, not {listing(methods)}. Choose one.")
    (chosen,) = methods.values()
    if chosen.background is not None:
        raise ValueError("The method has a background of its own. Pass that frame as reference=.")
    if chosen.weights is not None:
        raise ValueError("The method has weights of its own. Pass them as weights=.")
    if chosen.name == "path_dependent" and not (isinstance(reference, str) and reference == "all"):
        raise ValueError(
            "Path-dependent values compare with all the training rows, and can take no other "
            "group. Pass reference='all', or use method='interventional'."
        )
    return chosen.name == "path_dependent"


def _population(reference: Reference, background: pd.DataFrame | None) -> pd.DataFrame:
    """The rows from which the comparison group comes. They are never the applicants."""
    role, rows = "background", background
    if isinstance(reference, str):
        require_choice("reference", reference, ["near_cutoff", "all"])
    else:
        role, rows = "reference", reference
    if rows is None:
        raise ValueError(
            f"reference={reference!r} needs a background: pass background=, a frame of past "
            "applicants such as the training data."
        )
    columns.require_frame(rows, role)
    if not len(rows):
        raise ValueError(f"The {role} is empty. Pass at least one row to compare with.")
    return rows


def _warn_of_dummies(population: pd.DataFrame) -> None:
    if len(population) >= _FEW_ROWS and (dummies := dummy_groups(population)):
        warn(
            f"The columns of {listing(dummies)} look one-hot encoded, so a reason may cite a level "
            "that the applicant lacks. Pass groups=sf.dummy_groups(background), or groups={} to "
            "keep them apart."
        )


def _for_lines(table: pd.DataFrame, shares: Floats, names: list[Hashable]) -> Floats:
    """Each line's entry of a (rows, players) matrix, or NaN where it cites no feature."""
    position = columns.codes(table["feature"], names)
    cited = shares[table["row"].to_numpy(), np.nan_to_num(position).astype(np.int64)]
    return np.where(np.isnan(position), np.nan, cited)
