"""Shapley values of a frame's rows."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import pandas as pd
import xarray as xr

from shapframe.binding import partitions
from shapframe.binding.bound import BoundModel, description, gathered_background
from shapframe.binding.methods import Methods, first_background, options_by_method
from shapframe.binding.prepared import PreparedExplainer, depends_on_rows, prepare, prepare_each
from shapframe.binding.tasks import Keys
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series, is_column, require_name
from shapframe.core.boundary import takes_any_frame
from shapframe.core.files.locations import Location, StorageOptions
from shapframe.core.players import Groups
from shapframe.core.records import Records
from shapframe.core.weights import Weights
from shapframe.errors import listing
from shapframe.explainers.results import result_of
from shapframe.games.options import Algorithm, Options
from shapframe.models.model import Model
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.runtime.progress import Progress
from shapframe.storage import explainers as saving
from shapframe.storage.detaching import detach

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
        higher_is_worse: bool | Mapping[Any, bool] = False,
        features: Sequence[Hashable] | None = None,
        groups: Groups | None = None,
        tol: float = 0.01,
        budget: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        options = Options(
            background=gathered_background(background, model),
            weights=weights,
            offset=offset,
            target=target,
            algorithm=algorithm,
            scale=scale,
            output=output,
            features=features,
            groups=groups,
            tol=tol,
            budget=budget,
            seed=seed,
            n_jobs=n_jobs,
            progress=progress,
        )
        self._several, self._method = isinstance(model, Mapping), method
        self._models = _named_models(model, options, higher_is_worse)
        described = [(description(m), of_model) for m, of_model in self._models.values()]
        settled = [
            {} if depends_on_rows(m, given, method) else options_by_method(m, given, method)
            for m, given in described
        ]
        self._kinds = [m.kind for m, _ in described]
        self._labels = list(self._models if self._several else settled[0])
        self._n_jobs, self._progress = options.n_jobs, options.progress
        self._prepared: PreparedExplainer | None = None
        # Without a background, the columns' names are known only from the first frame.
        if all(first_background(by_method) is not None for by_method in settled):
            self._prepare(None)

    @takes_any_frame
    def __call__(self, frame: Records, *, keys: Keys = None) -> xr.DataArray:
        """The result of `explain` for a frame, a dict or a list of dicts, with its `keys`."""
        prepared = self.setup(frame)
        return result_of(frame, prepared, keys, self._n_jobs, self._progress, self._example)

    @classmethod
    def from_setup(cls, setup: PreparedExplainer) -> Self:
        """The explainer of problems that are already prepared, such as those of a file."""
        explainer = cls.__new__(cls)
        problems = [solver.problem for solver in setup.solvers.values()]
        kinds = [problem.model_output.model.kind for problem in problems]
        explainer._kinds = kinds if setup.several else kinds[:1]
        explainer._labels, explainer._prepared = list(setup.solvers), setup
        options = problems[0].options
        explainer._n_jobs, explainer._progress = options.n_jobs, options.progress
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
        saving.write(
            path, self._prepared_for_saving(), "Explainer", {}, self._example, storage_options
        )

    def detach(self) -> Self:
        """The explainer that `save` and `load_explainer` would give, without a file between.

        It needs no model library, so a worker or a service that receives it need not have one.

        Returns
        -------
        Explainer

        Examples
        --------
        >>> import shapframe as sf
        >>> df = sf.make_credit(500, seed=0)
        >>> model = df.xai.fit("repaid", features=sf.LEGIT, n_trees=5)
        >>> sf.Explainer(model).detach()(df[:2]).shape
        (2, 5, 1)
        """
        return self.from_setup(detach(self._prepared_for_saving(), self._example))

    def __repr__(self) -> str:
        return f"Explainer({', '.join(self._kinds)}, method={self._labels})"

    def setup(self, frame: Records) -> PreparedExplainer:
        """The players and solvers that serve this frame."""
        if self._prepared is not None:
            return self._prepared
        rows = partitions.first_rows(frame, [description(m) for m, _ in self._models.values()])
        prepared = self._prepare(rows)
        self._example = columns.evenly_spaced(rows).copy()
        return prepared

    def _prepare(self, rows: pd.DataFrame | None) -> PreparedExplainer:
        models = self._models
        if self._prepared is None:
            if self._several:
                self._prepared = prepare_each(models, rows, self._method)
            else:
                self._prepared = prepare(models[""][0], rows, models[""][1], self._method)
            self._models = {}  # The problems hold all that is still needed of the background.
        return self._prepared

    def _prepared_for_saving(self) -> PreparedExplainer:
        """An explainer that has seen no rows is saved with the columns that its models name."""
        if self._prepared is not None:
            return self._prepared
        return copy(self).setup(_empty_frame(description(m) for m, _ in self._models.values()))


@takes_any_frame
def explain(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    keys: Keys = None,
    weights: Weights = None,
    offset: Offset = None,
    target: NameOrSeries = None,
    method: Methods | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    higher_is_worse: bool | Mapping[Any, bool] = False,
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
        The rows to explain, in pandas, polars or Arrow, or as a dict or a list of dicts. A Dask
        DataFrame gives a lazy result, and a Spark DataFrame a lazy Spark DataFrame.
    model
        A fitted model, the path of an ONNX file, or a function of a DataFrame. A dict of them puts
        the models along `method`, by their names. Each gives 0 to the features that only the others
        read.
    background
        The reference rows, used whole. `BoostedTrees` brings its own. A Dask or Spark DataFrame of
        up to 100,000 rows is gathered.
    keys
        The columns that identify a row. They become the labels along `sample`, or the first columns
        of a Spark DataFrame.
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
        "tree", "linear", "quadrature" (for RBF kernels), "exact" (enumeration), "permutation",
        "kernel" or "surrogate". "auto" takes the fastest exact one that is affordable, and else
        samples permutations, in compiled code for a model whose inside can be read. "surrogate"
        spares a slow black box's calls.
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
        reasons, comparisons, colours and reports follow it. Beside a dict of models it may be a
        dict with the same keys.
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
        Threads, by default one for each core, or one for each partition in Dask or Spark.
    progress
        "auto" shows a bar once the work has taken two seconds.

    Returns
    -------
    xarray.DataArray
        With dims (sample, feature, method), and `base`, `prediction` and `stderr` as coordinates.
        A Spark DataFrame has them as columns, and the values in the struct `phi`.

    See Also
    --------
    Explainer : The same, prepared once for many calls.
    from_spark : Bring a result from Spark into memory.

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
    if isinstance(target, pd.Series):
        df, target = _with_target(df, target)
    require_name(target, "target")
    explainer = Explainer(
        model,
        background=background,
        weights=weights,
        offset=offset,
        target=target,
        algorithm=algorithm,
        scale=scale,
        output=output,
        features=features,
        groups=groups,
        tol=tol,
        budget=budget,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
        method=method,
        higher_is_worse=higher_is_worse,
    )
    return explainer(df, keys=keys)


def _named_models(
    model: object, options: Options, higher_is_worse: bool | Mapping[Any, bool]
) -> dict[str, tuple[object, Options]]:
    """Each model, described, with its own options. A single model's name is empty."""
    models = dict(model) if isinstance(model, Mapping) else {"": model}
    if not models:
        raise ValueError("The dict of models is empty. Pass at least one.")
    polarities: dict[Any, Any] = dict.fromkeys(models, higher_is_worse)
    if isinstance(model, Mapping) and isinstance(higher_is_worse, Mapping):
        if higher_is_worse.keys() != models.keys():
            raise ValueError(
                f"higher_is_worse names {listing(higher_is_worse)}, but the models are "
                f"{listing(models)}. Give True or False for each."
            )
        polarities = dict(higher_is_worse)
    return {
        str(name): (
            entry if isinstance(entry, BoundModel) else description(entry, options.progress),
            replace(options, higher_is_worse=polarities[name]),
        )
        for name, entry in models.items()
    }


def _with_target(df: pd.DataFrame, target: "pd.Series[Any]") -> tuple[pd.DataFrame, Hashable]:
    """The frame with the Series as a column, and that column's name."""
    if library := columns.partitioned_by(df):
        raise TypeError(f"target takes a column's name, if the frame is a {library} one.")
    values = column_or_series(df, target, "target")
    if is_column(df, values):
        return df, target.name
    return df.assign(**{_TARGET: values.array}), _TARGET


def _empty_frame(models: Iterable[Model]) -> pd.DataFrame:
    """The columns that the models name, with the labels that they know."""
    data = {}
    for model in models:
        if not isinstance(model.columns, tuple):
            raise ValueError(
                f"This {model.kind} does not name its columns, so it cannot be saved or served "
                "without rows that show them. Pass background=, or explain some rows first."
            )
        for position, name in enumerate(model.columns):
            levels = model.signature.levels.get(position)
            data[name] = pd.Series(dtype=pd.CategoricalDtype(list(levels)) if levels else float)
    return pd.DataFrame(data)
