"""Check the input, choose the algorithms, and assemble the result."""

from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.core import columns, links
from shapframe.core.players import Groups, Players
from shapframe.errors import listing, warn
from shapframe.explainers.methods import Method, Methods, labelled
from shapframe.models import describe
from shapframe.models.guard import Guard
from shapframe.models.output import ModelOutput, Scale, input_names
from shapframe.result.assembly import Assembly, Axis, MethodRecord, Outputs
from shapframe.runtime.progress import Progress, part_of, progress_bar
from shapframe.runtime.threads import spans, thread_count
from shapframe.solvers import Problem, Solver, choose_solver, fallback_notice

Output = Hashable | Sequence[Hashable] | None


class Explainer:
    """`explain`, prepared once and then called with frames. See `explain` for the options."""

    def __init__(
        self,
        model: object,
        *,
        background: pd.DataFrame | None = None,
        method: Methods | None = None,
        algorithm: str = "auto",
        scale: Scale = "raw",
        output: Output = None,
        features: Sequence[Hashable] | None = None,
        groups: Groups | None = None,
        tol: float = 0.01,
        budget: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        thread_count(n_jobs)
        self._model = describe(model)
        self._features = None if features is None else columns.name_list(features)
        self._output, self._groups, self._n_jobs, self._progress = output, groups, n_jobs, progress
        if background is None:
            background = self._model.background
        defaults = Method(
            "path_dependent" if background is None and self._model.has_paths else "interventional",
            background=background,
            algorithm=algorithm,
            scale=scale,
            tol=tol,
            budget=budget,
            seed=seed,
        )
        methods = labelled(defaults if method is None else method)
        self._methods = {label: one.over(defaults) for label, one in methods.items()}
        backgrounds = [_background(one) for one in self._methods.values()]
        # Without a background, the columns' names are known only from the first frame.
        first = next((frame for frame in backgrounds if frame is not None), None)
        self._setup = None if first is None else self._prepare(first, "background")

    def __call__(self, frame: pd.DataFrame) -> xr.DataArray:
        """The Shapley values of the frame's rows: (sample, feature, method)."""
        if columns.is_dask_frame(frame):
            from shapframe.explainers.partitions import explain_lazily

            return explain_lazily(frame, self.setup, self._n_jobs)
        return self.setup(frame).explain(frame, self._progress)

    def __repr__(self) -> str:
        return f"Explainer({self._model.kind}, method={list(self._methods)})"

    def setup(self, frame: pd.DataFrame) -> "Setup":
        """The players and solvers that serve this frame."""
        columns.require_frame(frame)
        if self._setup is None:
            self._setup = self._prepare(frame, "frame")
        return self._setup

    def _prepare(self, example: pd.DataFrame, role: str) -> "Setup":
        inputs = input_names(self._model, example, self._features)
        features = inputs if self._features is None else self._features
        if dropped := [name for name in inputs if name not in features]:
            raise ValueError(
                f"features leaves out {listing(dropped)}, which the model reads. Explain them "
                "all and select afterwards, or join them into one player with groups=."
            )
        players = Players.of(features, self._groups)
        if example is self._model.background:
            role = "model's own background, which background= replaces,"
        example = columns.select(example, players.columns, role)
        problems = {}
        for label, method in self._methods.items():
            background = _background(method)
            background = example.iloc[:0] if background is None else background
            problems[label] = Problem(
                method.name,
                ModelOutput(self._model, inputs, cast(Scale, method.scale), self._output, example),
                players,
                columns.select(background, players.columns, "background").copy(),
                method.algorithm or "auto",
                method.tol or 0.0,
                None if method.budget is None else int(method.budget),
                method.seed or 0,
                self._n_jobs,
                method.conditioner or "auto",
            )
        return Setup(players, problems)


def _background(method: Method) -> pd.DataFrame | None:
    """The method's background, checked, or None if it uses none."""
    if method.name == "path_dependent":
        return None
    if method.background is None:
        raise ValueError(
            f"method={method.name!r} needs a background: pass background=, a frame of reference "
            "rows such as the training data."
        )
    columns.require_frame(method.background, "background")
    if not len(method.background):
        raise ValueError("The background is empty. Pass at least one reference row.")
    return method.background


class Setup:
    """A problem and its solver for each method."""

    def __init__(self, players: Players, problems: dict[str, Problem]) -> None:
        self.players, self.problems = players, problems
        self.solvers: dict[str, Solver] = {}
        self._guards: dict[bool, Guard] = {}
        for label, problem in problems.items():
            self.solvers[label] = solver = choose_solver(problem)
            if solver.uses_replica:
                guard = self._guards[problem.model_output.linked] = Guard(
                    problem.model_output, problem.replica
                )
                guard(problem.background, "background")
        if notice := fallback_notice(problems, self.solvers):
            warn(notice)

    def admit(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The players' columns, once our copy of the model has been checked on these rows."""
        frame = columns.select(frame, self.players.columns)
        for guard in self._guards.values():
            guard(frame, "explained")
        return frame

    def assembly(
        self, frame: pd.DataFrame, axis: Axis | None = None, shown: list[Hashable] | None = None
    ) -> Assembly:
        """An empty result for these rows, of every player or of those shown."""
        model_output = next(iter(self.problems.values())).model_output
        records = [self._record(label) for label in self.problems]
        players = self.players
        if shown is not None:
            players = Players({name: players.members[name] for name in shown})
        named = model_output.model.classes is not None or len(model_output.all_outputs) > 1
        outputs = Outputs(model_output.labels, model_output.has_output_axis, named)
        assembly = Assembly(frame, players, records, outputs, axis)
        assembly.attrs["model"] = model_output.model.kind
        if model_output.model.link == links.SOFTMAX:
            assembly.attrs["n_classes"] = len(model_output.all_outputs)
        return assembly

    def _record(self, label: str) -> MethodRecord:
        problem, solver = self.problems[label], self.solvers[label]
        return MethodRecord(
            label,
            problem.model_output.scale,
            problem.model_output.link.name,
            problem.model_output.unit,
            solver.algorithm,
            solver.conditioner,
            len(problem.background),
            problem.fingerprint,
            problem.seed,
        )

    def explain(self, frame: pd.DataFrame, progress: Progress) -> xr.DataArray:
        frame = self.admit(frame)
        return self.fill(self.assembly(frame), frame, list(self.solvers.values()), progress)

    def fill(
        self, assembly: Assembly, frame: pd.DataFrame, solvers: Sequence[Solver], progress: Progress
    ) -> xr.DataArray:
        """Run a solver for each method on admitted rows."""
        for notice in dict.fromkeys(filter(None, (solver.notice(frame) for solver in solvers))):
            warn(notice)
        with progress_bar(len(frame) * len(solvers), "Explaining", progress) as advance:
            for position, solver in enumerate(solvers):
                for rows in spans(len(frame), solver.chunk):
                    chunk = frame if len(frame) <= solver.chunk else frame.iloc[rows]
                    assembly.put(position, rows, solver(chunk, part_of(advance, len(chunk))))
        late = ~assembly.converged[[problem.tol > 0 for problem in self.problems.values()]]
        if late.any():
            warn(
                f"The budget ran out before the standard errors reached tol for "
                f"{np.count_nonzero(late.any(axis=0))} of {len(frame)} rows. See the result's "
                "`converged` and `stderr`, or raise budget= or tol=."
            )
        return assembly.finish()


def explain(
    df: pd.DataFrame,
    model: object,
    *,
    background: pd.DataFrame | None = None,
    method: Methods | None = None,
    algorithm: str = "auto",
    scale: Scale = "raw",
    output: Output = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Shapley values of each row: a DataArray with dims (sample, feature, method).

    A Dask DataFrame gives a lazy result.

    Parameters
    ----------
    model
        A fitted model, or a function of a DataFrame.
    background
        The reference rows, used whole. `BoostedTrees` brings its own.
    method
        What removing a feature means: "interventional", "conditional", "path_dependent",
        "joint_marginal" or "uniform". It takes a name, a list of names, or a dict from label to
        `Method`. The default is "interventional" given a background, else "path_dependent".
    algorithm
        "tree", "linear", "exact" (enumeration), "permutation" or "kernel". "auto" takes the
        fastest exact one that is affordable, and else samples permutations.
    scale
        "raw" explains the margin. "response", or "probability" for a classifier, explains the
        output after the link.
    output
        A class or target. A list adds a last dimension, `output`. The default is a binary
        model's positive class, and every output of other models.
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
    """
    if not columns.is_dask_frame(df):
        columns.require_frame(df)
    return Explainer(
        model,
        background=background,
        method=method,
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
    )(df)
