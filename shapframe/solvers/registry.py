"""Which algorithm serves a problem. The explained rows have no say, so batching changes nothing."""

from shapframe.algorithms.enumeration import MAX_MODEL_ROWS, MAX_PLAYERS
from shapframe.errors import listing
from shapframe.games import marginals
from shapframe.games.game import Game
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem, Solver
from shapframe.models.model import Linear
from shapframe.solvers.exact import ExactSolver
from shapframe.solvers.linear import LinearSolver
from shapframe.solvers.native import NativeSolver
from shapframe.solvers.sampled import DESIGNS, SampledSolver
from shapframe.solvers.tree import TreeSolver
from shapframe.trees import Ensemble

AFFORDABLE = 65_536
"""Without a budget, "auto" enumerates up to this many model rows for each explained row."""


def choose_solver(problem: Problem) -> Solver:
    model_output, algorithm, method = problem.model_output, problem.algorithm, problem.method
    model = model_output.model
    direct = not model_output.linked and method != "conditional"
    form = model.replica.expression if model.replica and direct else None
    if isinstance(form, Ensemble) and algorithm in ("auto", "tree"):
        return TreeSolver(problem, form)
    if method == "path_dependent":
        if model.path_dependent and not model_output.linked and algorithm == "auto":
            return NativeSolver(problem, model.path_dependent)
        raise ValueError(f"Path-dependent values come from the tree engine. {_no_trees(problem)}")
    if algorithm == "tree":
        raise ValueError(f"algorithm='tree' does not apply. {_no_trees(problem)}")
    if isinstance(form, Linear) and algorithm in ("auto", "linear"):
        return LinearSolver(problem, form)
    if algorithm == "linear":
        raise ValueError(
            "algorithm='linear' needs a linear model on scale='raw', and not method='conditional'."
        )
    if method == "conditional":
        return _conditional(problem)
    return _marginal(problem) if method in marginals.MARGINAL else _interventional(problem)


def runs_compiled(problem: Problem) -> bool:
    """Whether hybrids go to our copy of the model.

    Enumeration of a margin is the independent check on that copy, so it calls the model itself.
    """
    model_output = problem.model_output
    usable = (
        model_output.compiled_link is not None
        if model_output.linked
        else problem.algorithm != "exact"
    )
    return usable and model_output.model.replica is not None


def _interventional(problem: Problem) -> Solver:
    game = InterventionalGame(problem, problem.background, runs_compiled(problem))
    exact = ExactSolver(game)
    return exact if _enumerates(problem, len(game.active), exact.n_references) else _sampled(game)


def _marginal(problem: Problem) -> Solver:
    factors, compiled = marginals.factors(problem), runs_compiled(problem)
    if _enumerates(problem, len(problem.active), marginals.grid_size(factors)):
        references, weights = marginals.grid(problem, factors)
        return ExactSolver(InterventionalGame(problem, references, compiled), weights)
    game = InterventionalGame(problem, marginals.synthetic(problem, factors), compiled)
    return _sampled(game, drawn=len(game.active) > 1)


def _conditional(problem: Problem) -> Solver:
    from shapframe.games.conditional.game import conditional_game
    from shapframe.solvers.conditional import ConditionalEnumerator, MatchingEnumerator

    game = conditional_game(problem, runs_compiled(problem))
    if game.conditioner == "matching":  # It calls the model only to fall back.
        matcher = MatchingEnumerator(game)
        if _enumerates(problem, len(game.active), matcher.n_references, 256 * AFFORDABLE):
            return matcher
    elif _enumerates(problem, len(game.active), len(game.references)):
        return ConditionalEnumerator(game)
    return _sampled(game)


def _sampled(game: Game, drawn: bool = False) -> Solver:
    return SampledSolver(game, game.problem.algorithm.replace("auto", "permutation"), drawn)


def _enumerates(
    problem: Problem, n_players: int, n_references: float, affordable: int = AFFORDABLE
) -> bool:
    """Whether to enumerate. Where that is asked for and too large, it is refused."""
    if problem.algorithm in DESIGNS:
        return False
    insists = problem.algorithm == "exact"
    limit = problem.budget or (MAX_MODEL_ROWS if insists else affordable)
    fits = n_players <= MAX_PLAYERS and 2**n_players * n_references <= limit
    if insists and not fits:
        raise ValueError(
            f"Enumeration over {n_players} players and {n_references:,.0f} distinct "
            f"background rows takes 2^{n_players} × {n_references:,.0f} model rows for "
            f"each explained row. The limits are {MAX_PLAYERS} players and a "
            f"budget of {limit:,} model rows. Use "
            "algorithm='auto', fewer players through groups=, or a smaller background."
        )
    return fits


def _no_trees(problem: Problem) -> str:
    """Why the tree engine cannot serve, and the way out."""
    model = problem.model_output.model
    if problem.method == "conditional":
        return "Conditional values do not run on the tree engine. Use algorithm='auto'."
    if problem.model_output.linked:
        cause = f"It explains a tree model on scale='raw', not {problem.model_output.scale!r}."
    elif model.unsupported_reason:
        cause = f"It cannot represent this {model.kind}, which has {model.unsupported_reason}."
    elif problem.ensemble is None:
        cause = f"It needs a tree model, and {model.kind} is not one."
    else:
        return f"Use algorithm='auto', not {problem.algorithm!r}."
    return f"{cause} Use method='interventional' and algorithm='auto', with a background."


def fallback_notice(problems: dict[str, Problem], solvers: dict[str, Solver]) -> str:
    """What to tell a caller who left the choice to us, and whose trees the engine cannot take."""
    model = next(iter(problems.values())).model_output.model
    chosen = {solvers[label].algorithm for label, p in problems.items() if p.algorithm == "auto"}
    if not (model.unsupported_reason and chosen):
        return ""
    return (
        f"This {model.kind} has {model.unsupported_reason}, which the tree engine cannot represent. It is "
        f"explained by the slower algorithm {listing(sorted(chosen))}."
    )
