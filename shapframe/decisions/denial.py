"""From applicants, a model and a cutoff to the reasons for each denial."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.binding.methods import Methods
from shapframe.binding.preparation import prepare
from shapframe.binding.solving import Setup
from shapframe.core import columns, links
from shapframe.core.boundary import takes_any_frame
from shapframe.core.files.formats import Location
from shapframe.core.files.urls import StorageOptions
from shapframe.core.players import Groups
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.decisions import policy, saving
from shapframe.decisions.notices import Notices, Records, Settings
from shapframe.decisions.policy import Policy, Reference
from shapframe.decisions.ranking import Names
from shapframe.decisions.wording import MISSING, Phrase
from shapframe.errors import require_count
from shapframe.games.options import Algorithm, Options
from shapframe.models import describe
from shapframe.models.offsets import Offset, with_inputs
from shapframe.models.output import ModelOutput, Scale
from shapframe.runtime.progress import Progress


class DenialReasons:
    """`denial_reasons`, prepared once and then called with applicants. Threads may share it.

    Parameters
    ----------
    model, cutoff, reference, background, weights, offset, top, band, higher_is_worse, groups
        See `denial_reasons`.
    wording, missing, protected, codes, exclude, resamples, method, algorithm, scale, output
        See `denial_reasons`.
    features, tol, budget, seed, n_jobs, progress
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
        top: int | None = 4,
        band: float = 0.05,
        higher_is_worse: bool = False,
        groups: Groups | None = None,
        wording: Mapping[Any, Phrase] | None = None,
        missing: str | Mapping[Any, str] = MISSING,
        protected: Names = (),
        codes: Groups | None = None,
        exclude: Names = (),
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
        arguments = {name: value for name, value in locals().items() if name != "self"}
        self._source: _Source | None = _Source(arguments)
        self._notices: Notices | None = None
        # Path-dependent reasons learn the columns' names from the first applicants.
        if not self._source.on_paths:
            self._notices, self._source = self._source.notices(), None

    @classmethod
    def from_notices(cls, notices: Notices) -> "DenialReasons":
        """For `load_explainer`."""
        prepared = cls.__new__(cls)
        prepared._notices, prepared._source = notices, None
        return prepared

    @takes_any_frame
    def __call__(self, applicants: pd.DataFrame | Records) -> pd.DataFrame:
        """The table of `denial_reasons`, for a frame, a dict or a list of dicts."""
        if self._notices is None:
            assert self._source is not None
            records = [applicants] if isinstance(applicants, Mapping) else applicants
            self._notices = self._source.notices(pd.DataFrame(records))
        return self._notices(applicants)

    def save(self, path: Location, *, storage_options: StorageOptions = None) -> None:
        """Write a file for `load_explainer`. It holds the comparison group's rows.

        Parameters
        ----------
        path
            The file or its URL. One that exists is replaced once the new one is complete.
        storage_options
            For a URL: the options of its fsspec file system, such as keys.
        """
        if self._notices is None:
            raise ValueError("Path-dependent reasons know no columns yet. Call them once first.")
        saving.write(path, self._notices, storage_options)


class _Source:
    """The arguments of `denial_reasons`, checked, and the notices that they describe."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.options, self.method = Options.among(arguments), arguments["method"]
        self.band, self.scale, reference = (arguments[k] for k in ("band", "scale", "reference"))
        policy.require_cutoff(arguments["cutoff"])
        policy.require_band(self.band)
        require_count("resamples", arguments["resamples"] or 0, 0)
        self.model = describe(arguments["model"])
        self.on_paths = policy.follows_paths(self.method, reference)
        name = (
            "training" if self.on_paths else reference if isinstance(reference, str) else "custom"
        )
        given = Settings(**{field: arguments[field] for field in Settings._fields})
        self.settings = given._replace(reference=name)
        options = self.options
        if self.on_paths and (options.weights is not None or options.offset is not None):
            raise ValueError(
                "Path-dependent reasons have no comparison rows to take weights or an offset from. "
                "Use method='interventional'."
            )
        past = self.model.background if options.background is None else options.background
        self.population = None if self.on_paths else policy.population_of(reference, past)

    def notices(self, applicants: pd.DataFrame | None = None) -> Notices:
        """Given applicants of whom none is declined, nobody need be near the cutoff."""
        options, settings = self.options, self.settings
        example = applicants if self.population is None else self.population
        assert example is not None
        population, weights = example.iloc[:0] if self.on_paths else example, options.weights
        masses = np.ones(len(population)) if weights is None else row_weights(population, weights)
        population, masses = population.iloc[np.flatnonzero(masses)], masses[masses > 0]
        reserved = weight_columns(population, weights)
        scored = with_inputs(self.model, example, options.offset, options.features, reserved)
        output = ModelOutput(*scored, "response", options.output, example)
        approval = Policy(output, settings.cutoff, settings.higher_is_worse)
        members: Ints = np.arange(len(population))
        if settings.reference == "near_cutoff" and (
            applicants is None or (approval.room(approval.probability(applicants)) < 0).any()
        ):
            members = approval.near_cutoff(population, self.band)
        if options.groups is None:
            policy.warn_of_dummies(output.select(population))
        options = replace(
            options,
            background=None if self.on_paths else population.iloc[members],
            weights=weights if reserved or weights is None else masses[members],
            scale=self.scale or ("response" if self.model.link == links.SOFTMAX else "raw"),
        )
        return Notices(
            Setup(prepare(self.model, options, example, self.method)), approval, settings
        )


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
    protected: Names = (),
    codes: Groups | None = None,
    exclude: Names = (),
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
    codes
        `{code: [features]}`: reason codes. Each sums its features' contributions, is cited at most
        once, and has its own `wording`. Unlike `groups`, they do not change the players.
    top, wording, missing, protected, exclude
        See `reasons`.
    groups, method, algorithm, output, features, tol, budget, seed, n_jobs, progress
        See `explain`. Each of the `groups` is one player.

    Returns
    -------
    pandas.DataFrame
        The columns of `reasons`, with `row` the position in this frame, and then the applicant's
        `probability`, the comparison group's name in `reference`, and `reference_rows`.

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
    arguments = dict(locals())
    columns.require_frame(df)
    return _Source(arguments).notices(df)(df)
