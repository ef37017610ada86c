"""Which algorithm serves a problem. The explained rows have no say, so batching changes nothing."""

from shapframe.errors import listing
from shapframe.models.model import Linear
from shapframe.solvers.exact import ExactSolver
from shapframe.solvers.hybrids import Hybrids
from shapframe.solvers.linear import LinearSolver
from shapframe.solvers.native import NativeSolver
from shapframe.solvers.problem import Problem, Solver
from shapframe.solvers.sampled import DESIGNS, SampledSolver
from shapframe.solvers.tree import TreeSolver

AFFORDABLE = 65_536
"""Without a budget, "auto" enumerates up to this many model rows for each explained row."""


def choose_solver(problem: Problem) -> Solver:
    readout, algorithm = problem.readout, problem.algorithm
    model = readout.model
    form = model.replica.form if model.replica and not readout.linked else None
    if problem.ensemble and form and algorithm in ("auto", "tree"):
        return TreeSolver(problem, problem.ensemble)
    if problem.method == "path_dependent":
        if model.path_dependent and not readout.linked and algorithm == "auto":
            return NativeSolver(problem, model.path_dependent)
        raise ValueError(f"Path-dependent values come from the tree engine. {_no_trees(problem)}")
    if algorithm == "tree":
        raise ValueError(f"algorithm='tree' does not apply. {_no_trees(problem)}")
    if isinstance(form, Linear) and algorithm in ("auto", "linear"):
        return LinearSolver(problem, form)
    if algorithm == "linear":
        raise ValueError("algorithm='linear' needs a linear model on scale='raw'. Use 'auto'.")
    return _model_agnostic(problem)


def _model_agnostic(problem: Problem) -> Solver:
    readout, algorithm = problem.readout, problem.algorithm
    # Enumeration of a margin is the check on our copy of a model, so it calls the model itself.
    usable = readout.compiled_link is not None if readout.linked else algorithm != "exact"
    hybrids = Hybrids(problem, problem.background, usable and readout.model.replica is not None)
    if algorithm in DESIGNS:
        return SampledSolver(problem, hybrids, algorithm)
    exact = ExactSolver(problem, hybrids)
    if algorithm == "exact":
        exact.require_fit()
    elif not exact.fits(problem.budget or AFFORDABLE):
        return SampledSolver(problem, hybrids, "permutation")
    return exact


def _no_trees(problem: Problem) -> str:
    """Why the tree engine cannot serve, and the way out."""
    model = problem.readout.model
    if problem.readout.linked:
        cause = f"It explains a tree model on scale='raw', not {problem.readout.scale!r}."
    elif model.obstacle:
        cause = f"It cannot represent this {model.kind}, which has {model.obstacle}."
    elif problem.ensemble is None:
        cause = f"It needs a tree model, and {model.kind} is not one."
    else:
        return f"Use algorithm='auto', not {problem.algorithm!r}."
    return f"{cause} Use method='interventional' and algorithm='auto', with a background."


def obstacle_notice(problems: dict[str, Problem], solvers: dict[str, Solver]) -> str:
    """What to tell a caller who left the choice to us, and whose trees the engine cannot take."""
    model = next(iter(problems.values())).readout.model
    chosen = {solvers[label].algorithm for label, p in problems.items() if p.algorithm == "auto"}
    if not (model.obstacle and chosen):
        return ""
    return (
        f"This {model.kind} has {model.obstacle}, which the tree engine cannot represent. It is "
        f"explained by the slower algorithm {listing(sorted(chosen))}."
    )
