"""Shapley values of a frame's rows."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, cast

import pandas as pd
import xarray as xr

from shapframe.binding.comparison import prepare_each
from shapframe.binding.methods import Methods
from shapframe.binding.preparation import first_background, options_by_method, prepare
from shapframe.binding.solving import Setup
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series, require_name
from shapframe.core.boundary import takes_any_frame
from shapframe.core.files.formats import Location
from shapframe.core.files.urls import StorageOptions
from shapframe.core.players import Groups
from shapframe.core.records import Records
from shapframe.core.weights import Weights
from shapframe.games.options import Algorithm, Options
from shapframe.models import describe
from shapframe.models.guard import evenly_spaced
from shapframe.models.model import Model
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.runtime.progress import Progress

_TARGET = "(target)"


class Explainer:
    """`explain`, prepared once and then called with frames.

    Parameters
    ----------
    model, background, weights, offset, method, algorithm, scale, output, features, groups
        See `explain`.
    target, higher_is_worse, tol, budget, seed, n_jobs, progress
        See `explain`. The target is a column's name.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    >>> explainer = sf.Explainer(model)
    >>> explainer(df[:1]).shape
    (1, 5, 1)
    """

    _example: pd.DataFrame | None = None
    """The first rows that it was given, where no background shows what the columns hold."""

    @takes_any_frame
    def __init__(
        self,
        model: object,
        *,
        background: pd.DataFrame | None = None,
        weights: Weights = None,
        offset: Offset = None,
        target: Hashable = None,
        method: Methods | None = None,
        algorithm: Algorithm = "auto",
        scale: Scale = "raw",
        output: Output = None,
        higher_is_worse: bool = False,
        features: Sequence[Hashable] | None = None,
        groups: Groups | None = None,
        tol: float = 0.01,
        budget: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self._options = Options.among(locals())
        require_name(target, "target of an Explainer")
        self._several, self._method = isinstance(model, Mapping), method
        named = model.items() if isinstance(model, Mapping) else [("", model)]
        self._models = {str(name): describe(entry) for name, entry in named}
        settled = [options_by_method(m, self._options, method) for m in self._models.values()]
        by_method = settled[0] if settled else {}
        self._labels = list(self._models if self._several else by_method)
        self._setup: Setup | None = None
        # Without a background, the columns' names are known only from the first frame.
        example = first_background(by_method)
        if example is not None and all(first_background(o) is not None for o in settled):
            self.setup(example)

    @takes_any_frame
    def __call__(self, frame: Records) -> xr.DataArray:
        """The Shapley values of a frame, a dict or a list of dicts: (sample, feature, method)."""
        if isinstance(frame, Mapping | list | tuple):
            records = [frame] if isinstance(frame, Mapping) else frame
            frame = (self._setup or self.setup(pd.DataFrame(records))).frame_of(records)
        frame = cast(pd.DataFrame, frame)
        if columns.is_dask_frame(frame):
            from shapframe.binding.partitions import explain_lazily

            return explain_lazily(frame, self.setup(cast(Any, frame)._meta), self._options.n_jobs)
        return self.setup(frame).explain(frame, self._options.progress)

    @classmethod
    def from_setup(cls, setup: Setup) -> Self:
        """The explainer of problems that are already prepared, such as those of a file."""
        explainer = cls.__new__(cls)
        problems = {label: solver.problem for label, solver in setup.solvers.items()}
        models = {label: problem.model_output.model for label, problem in problems.items()}
        first = next(iter(problems))
        explainer._models = models if len(setup.validators) > 1 else {"": models[first]}
        explainer._options, explainer._labels = problems[first].options, list(problems)
        explainer._setup = setup
        return explainer

    def save(self, path: Location, *, storage_options: StorageOptions = None) -> None:
        """Write a file that `load_explainer` reads without the model's library.

        It holds the background's rows. A model that it cannot hold is refused with a ValueError.

        Parameters
        ----------
        path
            Of the JSON file, or its URL. One that exists is replaced once the new one is complete.
        storage_options
            For a URL: the options of its fsspec file system, such as keys.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import shapframe as sf
        >>> model = sf.make_credit(500, seed=0).xai.fit("repaid", features=sf.LEGIT, n_trees=5)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sf.Explainer(model).save(pathlib.Path(folder, "explainer.json"))
        """
        from shapframe.storage import explainers as saving

        setup = self._setup or copy(self).setup(_empty_frame(self._models.values()))
        saving.write(path, setup, "Explainer", {}, self._example, storage_options)

    def __repr__(self) -> str:
        kinds = ", ".join(model.kind for model in self._models.values())
        return f"Explainer({kinds}, method={self._labels})"

    def setup(self, frame: pd.DataFrame) -> Setup:
        """The players and solvers that serve this frame."""
        columns.require_frame(frame)
        if self._setup is None:
            arguments = self._options, frame, self._method
            if self._several:
                problems, players = prepare_each(self._models, *arguments)
                self._setup = Setup(problems, players=players)
            else:
                self._setup = Setup(prepare(self._models[""], *arguments))
            if not all(len(solver.problem.background) for solver in self._setup.solvers.values()):
                self._example = evenly_spaced(frame).copy()
            self._options = replace(self._options, background=None, weights=None)
        return self._setup


@takes_any_frame
def explain(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    weights: Weights = None,
    offset: Offset = None,
    target: NameOrSeries = None,
    method: Methods | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    higher_is_worse: bool = False,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Shapley values of each row.

    Parameters
    ----------
    df
        The rows to explain, in pandas, polars or Arrow. A Dask DataFrame gives a lazy result.
    model
        A fitted model, or a function of a DataFrame. A dict of them puts the models along `method`,
        by their names. Each gives 0 to the features that only the others read.
    background
        The reference rows, used whole. `BoostedTrees` brings its own.
    weights
        How much each background row counts: a column's name, a Series on the background's index,
        or an array. A weight of 2 is that row twice, and 0 drops it.
    offset
        A column that adds to the margin and is a player, such as the logarithm of exposure:
        XGBoost's `base_margin`, LightGBM's `init_score`, CatBoost's baseline or a GLM's offset.
        The background needs it too. Several margins take a list, with a column for each.
    target
        For scale="loss": the rows' true outcome, as a column's name or a Series.
    method
        What removing a feature means: "interventional", "conditional", "path_dependent",
        "joint_marginal" or "uniform". It takes a name, a list of names, or a dict from label to
        `Method`. The default is "interventional" given a background, else "path_dependent".
    algorithm
        "tree", "linear", "exact" (enumeration), "permutation", "kernel" or "surrogate". "auto"
        takes the fastest exact one that is affordable, and else samples permutations, in compiled
        code for a link over trees or additive terms. "surrogate" spares a slow black box's calls.
    scale
        "raw" explains the margin. "response", or "probability" for a classifier, explains the
        output after the link. "link" explains the score before the last monotone step, such as a
        calibrator or a GLM's inverse link. For a bare booster that is "raw". "loss" explains
        each row's log loss or squared error, so that a negative value helps.
    output
        A class or target. A list adds a last dimension, `output`. The default is a binary
        model's positive class, and every output of other models.
    higher_is_worse
        Whether the explained output is the bad outcome, such as default. The result records it, and
        reasons, comparisons, colours and reports follow it.
    features
        The players, by default the model's columns or, for a function, the background's. It may
        add columns that the model does not read.
    groups
        `{player: [columns]}`: columns that are present or absent together.
    tol
        Sampling stops once a row's largest standard error is this share of the range of its
        values. With 0 it spends the whole budget.
    budget
        The most model rows to evaluate for each explained row.
    seed
        Of the samplers. Every row sees the same draws, so batching changes nothing.
    n_jobs
        Threads, by default one for each core, or one for each partition of a Dask DataFrame.
    progress
        "auto" shows a bar once the work has taken two seconds.

    Returns
    -------
    xarray.DataArray
        With dims (sample, feature, method), and `base`, `prediction` and `stderr` as coordinates.

    See Also
    --------
    Explainer : The same, prepared once for many calls.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=20)
    >>> phi = df.xai.explain(model)
    >>> phi.dims
    ('sample', 'feature', 'method')
    >>> bool(abs(phi.base + phi.sum("feature") - phi.prediction).max() < 1e-12)
    True
    """
    options = {name: value for name, value in locals().items() if name not in ("df", "model")}
    if not columns.is_dask_frame(df):
        columns.require_frame(df)
    if isinstance(target, pd.Series):
        df, options["target"] = _with_target(df, target)
    return Explainer(model, **options)(df)


def _with_target(df: pd.DataFrame, target: "pd.Series[Any]") -> tuple[pd.DataFrame, Hashable]:
    """The frame with the Series as a column, and that column's name."""
    values = column_or_series(df, target, "target")
    if target.name in df.columns and df[target.name].equals(values):
        return df, target.name
    return df.assign(**{_TARGET: values.array}), _TARGET


def _empty_frame(models: Iterable[Model]) -> pd.DataFrame:
    """The columns that the models name, with the labels that they know."""
    data = {}
    for model in models:
        if not isinstance(model.columns, tuple):
            raise ValueError(
                f"This {model.kind} does not name its columns, so it cannot be saved without rows "
                "that show them. Pass background=, or explain some rows first."
            )
        for position, name in enumerate(model.columns):
            levels = model.levels.get(position)
            data[name] = pd.Series(dtype=pd.CategoricalDtype(list(levels)) if levels else float)
    return pd.DataFrame(data)
