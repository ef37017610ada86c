"""From applicants, a model and a cutoff to the reasons for each denial."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal, Self

import pandas as pd

from shapframe._types import Floats
from shapframe.binding import BoundModel, PreparedExplainer, bind, partitions, prepare
from shapframe.binding.bound import description, gathered_background
from shapframe.binding.input_schema import InputSchema
from shapframe.binding.methods import Method, Methods, labelled
from shapframe.binding.tasks import Keys
from shapframe.core import columns, links
from shapframe.core.boundary import takes_any_frame
from shapframe.core.files.locations import Location, StorageOptions
from shapframe.core.kinds import one_hot_sets
from shapframe.core.players import Groups
from shapframe.core.records import Records
from shapframe.core.weights import Weights
from shapframe.decisions.applicants import Assessor, schema_of_whole_background
from shapframe.decisions.extents import Extents
from shapframe.decisions.ranking import Names, Ranking
from shapframe.decisions.sides import COMPARED_ROWS
from shapframe.decisions.wording import MISSING, Phrases
from shapframe.errors import listing, require_choice, require_count, shown, warn
from shapframe.games.options import Algorithm, Options
from shapframe.inspection.grids import encoded_categories
from shapframe.inspection.policy import BAND, TOP, Policy, bind_to_background
from shapframe.models.offsets import Offset
from shapframe.models.output import Scale
from shapframe.result.schema import ShapValues
from shapframe.runtime.progress import Progress

Reference = Literal["near_cutoff", "all"] | pd.DataFrame


class DenialReasons:
    """`denial_reasons`, prepared once and then called with applicants. Threads may share it.

    Parameters
    ----------
    model, cutoff, reference, background, weights, offset, top, band, higher_is_worse, groups
        See `denial_reasons`.
    wording, missing, protected, codes, exclude, resamples, method, algorithm, scale, output
        See `denial_reasons`.
    min_contribution, features, tol, budget, seed, n_jobs, progress
        See `denial_reasons`.

    See Also
    --------
    load_explainer : Read what `save` wrote.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=["income", "late_payments"], n_trees=40)
    >>> reasons = sf.DenialReasons(model, 0.6, reference="all", resamples=0)
    >>> reasons({"income": 55, "late_payments": 4})["reason"].tolist()
    ['late_payments: 4']
    """

    _reference: str
    """The comparison group's name, as the table records it."""
    _resamples: int
    _seed: int
    """Of the resamples."""
    _waits_for_applicants = False
    _prepare_on: Callable[[Records | None], None] | None = None
    """Until they are prepared: what prepares them, given the first applicants."""

    @takes_any_frame
    def __init__(
        self,
        model: object,
        cutoff: float,
        *,
        reference: Reference = "near_cutoff",
        background: pd.DataFrame | None = None,
        weights: Weights = None,
        offset: Offset = None,
        top: int | None = TOP,
        band: float = BAND,
        higher_is_worse: bool = False,
        groups: Groups | None = None,
        wording: Phrases | None = None,
        missing: str | Mapping[Any, str] = MISSING,
        protected: Names = (),
        codes: Groups | None = None,
        exclude: Names = (),
        min_contribution: float | None = None,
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
    ) -> None:
        background = gathered_background(background, model)
        reference = gathered_background(reference, model, "reference")
        options = Options(
            background=_population(reference, background),
            weights=weights,
            offset=offset,
            higher_is_worse=higher_is_worse,
            groups=groups,
            algorithm=algorithm,
            output=output,
            features=features,
            tol=tol,
            budget=budget,
            seed=seed,
            n_jobs=n_jobs,
            progress=progress,
        )
        if not (isinstance(band, Real) and band > 0):
            raise ValueError(
                f"band must be a positive difference in probability, not {shown(band)}."
            )
        require_count("resamples", resamples or 0, 0)
        self._reference = reference if isinstance(reference, str) else "custom"
        label, chosen = _one_method(method, self._reference, options)
        of_method = chosen.applied_to(options)
        self._resamples, self._seed = resamples or 0, of_method.seed
        if of_method.algorithm == "auto":
            options = replace(options, seed=0)  # An applicant's reasons are no matter of luck.
        ranking_of = partial(
            Ranking,
            top=top,
            higher_is_worse=options.higher_is_worse,
            codes=codes,
            wording=wording,
            missing=missing,
            protected=protected,
            exclude=exclude,
            min_contribution=min_contribution,
        )
        arguments = model, background, options, {label: chosen}, scale, cutoff, band, ranking_of
        self._prepare_on = partial(self._prepare, *arguments)
        if chosen.name == "path_dependent":
            self._reference = "training"  # They have no background to learn the columns from.
        elif not self._waits_for_applicants:
            self._prepare_on(None)

    def _prepare(
        self,
        model: object,
        background: pd.DataFrame | None,
        options: Options,
        method: Methods,
        scale: Scale | None,
        cutoff: float,
        band: float,
        ranking_of: Callable[[Mapping[Hashable, list[Hashable]]], Ranking],
        first_applicants: Records | None,
    ) -> None:
        """Choose the comparison group, and prepare the explainer against it."""
        if self._reference == "training":
            bound, past = bind(model, first_applicants, replace(options, background=None)), None
        else:
            bound, past = bind_to_background(model, options)
        policy = Policy.of(bound, cutoff, options.higher_is_worse)
        weights = None if options.weights is None else bound.weights
        backgrounds = [past]
        if self._reference in ("custom", "training"):
            backgrounds[:0] = background, description(bound).background
        if past is not None and self._reference == "near_cutoff":
            is_frame = isinstance(first_applicants, pd.DataFrame)
            applicants = bound.schema.completed(first_applicants) if is_frame else None
            near = policy.near_cutoff(past, band, applicants)
            past, weights = past.iloc[near], None if weights is None else weights[near]
        if past is not None and options.groups is None:
            _warn_of_one_hot_columns(bound)
        scale = scale or ("response" if bound.model.link == links.SOFTMAX else "raw")
        options = replace(bound.options, background=past, weights=weights, scale=scale)
        explainer = prepare(bound, first_applicants, options, method)
        schema = explainer.schema if past is None else schema_of_whole_background(bound)
        ranking = ranking_of(explainer.players.members)
        (solver,) = explainer.solvers.values()
        group = solver.problem.background
        everyone = _first_with_columns([*backgrounds, group], schema)
        if ranking.wording.two_sided:
            compared = (group, solver.problem.weights) if len(group) else (everyone, None)
            _learn_sides(ranking, explainer, *compared)
        extents = Extents.of(everyone, explainer.players)
        if not solver.conditioner:  # What the model never reads may be a name or an id.
            extents = extents.without_labels(solver.problem.unread)
        settings = self._reference, self._resamples, self._seed
        self._serve(Assessor(explainer, schema, policy, ranking, extents, *settings))

    def _serve(self, assessor: Assessor) -> None:
        self._assessor, self.policy, self.problem = assessor, assessor.policy, assessor.problem
        self.ranking, self._prepare_on = assessor.ranking, None

    @takes_any_frame
    def __call__(self, applicants: Records, *, keys: Keys = None) -> pd.DataFrame:
        """The table of `denial_reasons`, for a frame, a dict or a list of dicts."""
        if prepare_on := self._prepare_on:
            prepare_on(applicants)
        assessor, n_jobs = self._assessor, self.problem.options.n_jobs
        table: pd.DataFrame = partitions.table(
            applicants, assessor, assessor.schema, "row", n_jobs, keys
        )
        return table

    def save(self, path: Location, *, storage_options: StorageOptions = None) -> None:
        """Write a file for `load_explainer`. It holds the comparison group's rows.

        Parameters
        ----------
        path
            The file or its URL. One that exists is replaced once the new one is complete.
        storage_options
            For a URL: the options of its fsspec file system, such as keys.
        """
        if self._prepare_on:
            raise ValueError("Path-dependent reasons know no columns yet. Call them once first.")
        self._assessor.save(path, storage_options)

    @classmethod
    def _from_assessor(cls, assessor: Assessor) -> Self:
        reasons = cls.__new__(cls)
        reasons._serve(assessor)
        return reasons

    @classmethod
    def from_notices(cls, notices: "DenialReasons") -> "DenialReasons":
        """Return prepared reasons as they are. Programs for earlier releases may call it."""
        return notices


class _ReasonsForOneCall(DenialReasons):
    """They see the applicants before they choose the comparison group, which may be needless."""

    _waits_for_applicants = True


@takes_any_frame
def denial_reasons(
    df: pd.DataFrame,
    model: object,
    cutoff: float,
    *,
    reference: Reference = "near_cutoff",
    background: pd.DataFrame | None = None,
    keys: Keys = None,
    weights: Weights = None,
    offset: Offset = None,
    top: int | None = TOP,
    band: float = BAND,
    higher_is_worse: bool = False,
    groups: Groups | None = None,
    wording: Phrases | None = None,
    missing: str | Mapping[Any, str] = MISSING,
    protected: Names = (),
    codes: Groups | None = None,
    exclude: Names = (),
    min_contribution: float | None = None,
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
        The applicants, approved or not. A Dask or Spark DataFrame gives a lazy table.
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
    keys
        The columns that identify an applicant, which become the table's first columns. A Spark
        DataFrame needs them, and has them in place of `sample` and `row`.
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
    codes
        `{code: [features]}`: reason codes. Each sums its features' contributions, is cited at most
        once, and has its own `wording`. Unlike `groups`, they do not change the players.
    top, wording, missing, protected, exclude, min_contribution
        See `reasons`. Values are low or high against the comparison group.
    seed
        Of the resamples. Where contributions must be sampled, the draws are always the same, so
        that the reasons do not depend on it. Only an `algorithm` that you name draws from it.
    groups, method, algorithm, output, features, tol, budget, n_jobs, progress
        See `explain`. Each of the `groups` is one player.

    Returns
    -------
    pandas.DataFrame
        The columns of `reasons`, with `row` the position in this frame, and then the applicant's
        `probability`, the comparison group's name in `reference`, its size in `reference_rows`,
        the `good_class`, which is the outcome that was taken as good, and `unusual`, which marks a
        value outside what the whole background held.

    See Also
    --------
    DenialReasons : The same, prepared once for serving.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    >>> table = df.xai.denial_reasons(model, cutoff=0.5, top=2)
    >>> int(table["rank"].max()), bool((table["probability"] < 0.5).all())
    (2, True)
    """
    reasons = _ReasonsForOneCall(
        model,
        cutoff,
        reference=reference,
        background=background,
        weights=weights,
        offset=offset,
        top=top,
        band=band,
        higher_is_worse=higher_is_worse,
        groups=groups,
        wording=wording,
        missing=missing,
        protected=protected,
        codes=codes,
        exclude=exclude,
        min_contribution=min_contribution,
        resamples=resamples,
        method=method,
        algorithm=algorithm,
        scale=scale,
        output=output,
        features=features,
        tol=tol,
        budget=budget,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    return reasons(df, keys=keys)


def _population(reference: Reference, background: pd.DataFrame | None) -> pd.DataFrame | None:
    """The rows from which the comparison group comes. They are never the applicants."""
    if isinstance(reference, str):
        require_choice("reference", reference, ["near_cutoff", "all"])
        return background
    columns.require_frame(reference, "reference")
    if not len(reference):
        raise ValueError("The reference is empty. Pass at least one row to compare with.")
    return reference


def _one_method(method: Methods | None, reference: str, options: Options) -> tuple[str, Method]:
    """The method and its label, if it can compare applicants with that group."""
    methods = labelled("interventional" if method is None else method)
    if len(methods) > 1:
        raise ValueError(f"Denial reasons need one method, not {listing(methods)}. Choose one.")
    ((label, chosen),) = methods.items()
    if chosen.background is not None:
        raise ValueError("The method has a background of its own. Pass that frame as reference=.")
    if chosen.weights is not None:
        raise ValueError("The method has weights of its own. Pass them as weights=.")
    if chosen.name == "path_dependent" and reference != "all":
        raise ValueError(
            "Path-dependent values compare with all the training rows, and can take no other "
            "group. Pass reference='all', or use method='interventional'."
        )
    if chosen.name == "path_dependent" and not (options.weights is options.offset is None):
        raise ValueError(
            "Path-dependent reasons have no comparison rows to take weights or an offset from. "
            "Use method='interventional'."
        )
    return label, chosen


def _first_with_columns(frames: list[pd.DataFrame | None], schema: InputSchema) -> pd.DataFrame:
    """The schema's columns, from the first of the frames that has them all."""
    completed = (schema.completed(rows) for rows in frames if isinstance(rows, pd.DataFrame))
    first = next(rows for rows in completed if set(schema.columns) <= set(rows.columns))
    return columns.select(first, schema.columns, "background")


def _learn_sides(
    ranking: Ranking, explainer: PreparedExplainer, rows: pd.DataFrame, weights: Floats | None
) -> None:
    """Explain some of the rows against which a value is low or high."""
    if not len(rows):
        raise ValueError(
            f"The wording of {listing(ranking.wording.two_sided)} tells low from high, but "
            "path-dependent reasons have no rows to compare with. Pass background=."
        )
    taken = columns.even_positions(len(rows), min(len(rows), COMPARED_ROWS))
    result = ShapValues.of(explainer.solve(rows.iloc[taken], progress=False))
    ranking.compare_with(result, None if weights is None else weights[taken])


def _warn_of_one_hot_columns(bound: BoundModel) -> None:
    if sets := encoded_categories(bound.example, bound):
        rows = bound.output.select(bound.example)
        groups = {one_hot.name: one_hot.columns for one_hot in sets}
        advice = "sf.dummy_groups(background)" if sets == one_hot_sets(rows, "_") else groups
        warn(
            f"The columns of {listing(groups)} look one-hot encoded, so a reason may cite a level "
            f"that the applicant lacks. Pass groups={advice}, or groups={{}} to keep them apart."
        )
