"""Which algorithm serves a problem. The explained rows have no say, so batching changes nothing."""

from shapframe.solvers.exact import ExactSolver
from shapframe.solvers.problem import Problem, Solver
from shapframe.solvers.tree import TreeSolver


def choose_solver(problem: Problem) -> Solver:
    ensemble, readout = problem.ensemble, problem.readout
    if ensemble and not readout.linked and problem.algorithm in ("auto", "tree"):
        return TreeSolver(problem, ensemble)
    if problem.algorithm == "tree" or problem.method == "path_dependent":
        raise ValueError(
            "The tree engine and path-dependent values need a tree model on scale='raw'."
        )
    exact = ExactSolver(problem, compiled=bool(ensemble and readout.compiled_link))
    exact.require_fit()
    return exact
