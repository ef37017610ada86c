"""What makes the values Shapley values, for every registered solver, scale and kind of model."""

from functools import cache
from inspect import isabstract
from typing import get_args

import brute
import numpy as np
import pytest
from axiom_cases import (
    ALGORITHMS,
    BACKGROUND,
    CASES,
    FEATURES,
    FEW,
    GAME_SOLVERS,
    MANY,
    NOISY_DUMMY,
    OUTPUTS,
    ROWS,
    SAMPLERS,
    WITH_A_DEFINITION,
    Case,
    fitted,
    worths,
)
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.games.options import Algorithm, MethodName
from shapframe.models.output import Scale
from shapframe.solvers.contrast import ContrastSolver
from shapframe.solvers.pairs import PairSolver
from shapframe.solvers.registry import SOLVERS
from shapframe.solvers.sampled import SamplingSolver
from shapframe.solvers.solver import Solver
from shapframe.testing import assert_dummy, assert_efficiency

EXPECTED_WARNINGS = ["the library's own algorithm", "neither trees nor additive", "rows match no"]
pytestmark = [
    pytest.mark.usefixtures("small_surrogate"),
    *(pytest.mark.filterwarnings(f"ignore:.*{words}") for words in EXPECTED_WARNINGS),
]
ROUNDING = 1e-7
OF_LOSSES = ["trees", "pipeline", "black_box"]
"""A loss is slow to prepare a second time. These have a log loss or a squared error."""


def for_each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


@cache
def explainer_of(case):
    return case.explainer()


@cache
def explained(case):
    return explainer_of(case)(ROWS)


def values_and_errors(phi):
    """Two arrays of (rows, players, ...). An exact result's errors are 0."""
    phi = phi.isel(method=0)
    return phi.values, np.nan_to_num(phi.stderr.broadcast_like(phi).values)


def assert_within_errors(actual, expected, stderr):
    np.testing.assert_array_less(abs(actual - expected), 5 * stderr + ROUNDING)


@for_each(CASES)
def test_values_add_up_to_the_librarys_own_output(case):
    assert_efficiency(explained(case), case.prediction(), atol=ROUNDING)


@for_each(WITH_A_DEFINITION)
def test_values_equal_the_definition_within_small_errors(case):
    (values, stderr), (truth, base) = values_and_errors(explained(case)), case.definition()
    assert_within_errors(values, truth, stderr)
    assert stderr.max() < 0.1 * np.ptp(truth)  # Wide errors would excuse anything.
    assert_allclose(base - explained(case).base.squeeze().values, 0, atol=ROUNDING)


@for_each([case for case in CASES if case.method != "conditional"])
def test_a_column_that_cannot_change_the_output_gets_zero(case):
    # Path-dependent values compare with the training rows, among which `constant` varies.
    dummies = ["ignored"] if case.method == "path_dependent" else ["ignored", "constant"]
    if case.algorithm in NOISY_DUMMY:
        values, stderr = values_and_errors(explained(case).sel(feature=dummies))
        assert_within_errors(values, 0, stderr)
    else:
        assert_dummy(explained(case), dummies, atol=1e-10)


@for_each(CASES)
def test_a_row_alone_gets_what_it_gets_among_others(case):
    alone = values_and_errors(explainer_of(case)(ROWS[-1:]))
    assert_allclose(alone, values_and_errors(explained(case)[-1:]), atol=1e-10)


@for_each([case for case in WITH_A_DEFINITION if case.scale != "loss" or case.model in OF_LOSSES])
def test_a_players_place_among_the_players_does_not_matter(case):
    """This is symmetry for any model: interchangeable players differ only in their places."""
    turned = case.explainer(features=FEATURES[::-1])(ROWS[:1])
    assert list(turned.feature.values) == FEATURES[::-1]
    first, first_errors = values_and_errors(explained(case)[:1])
    second, second_errors = values_and_errors(turned.sel(feature=FEATURES))
    assert_within_errors(first, second, np.hypot(first_errors, second_errors))


@for_each(
    [
        case
        for case in WITH_A_DEFINITION
        if (case.scale, case.n_references) == ("raw", MANY) and fitted(case.model).target != "grade"
    ]
)
def test_values_of_a_weighted_sum_are_the_weighted_sum_of_values(case):
    other = Case("voting_regressor", "raw")
    first, second = (sf.member(fitted(part.model).model, FEATURES) for part in (case, other))
    of_sum, errors = values_and_errors(case.explainer(3 * first - second)(ROWS[:1]))
    of_first, first_errors = values_and_errors(explained(case)[:1])
    expected = 3 * of_first - values_and_errors(explained(other)[:1])[0]
    assert_within_errors(of_sum, expected, np.hypot(errors, 3 * first_errors))


PREDICTIONS = [Case(*output, n_references=FEW) for output in OUTPUTS if output[1] != "loss"]


@for_each(PREDICTIONS)
def test_interactions_equal_the_definition(case):
    pairs = sf.interactions(ROWS[:1], fitted(case.model).model, **case.options())
    worth = worths(case.model, case.scale, FEW)[0]
    for position, matrix in enumerate(np.moveaxis(np.atleast_3d(pairs[0, :, :, 0]), -1, 0)):
        of_output = {players: np.ravel(value)[position] for players, value in worth.items()}
        assert_allclose(matrix, brute.shapley_interactions(of_output, FEATURES), atol=ROUNDING)


@for_each(
    PREDICTIONS + [Case("trees", "probability", algorithm, FEW) for algorithm in ALGORITHMS[1:]]
)
def test_contrasts_average_to_the_definition(case):
    phi = sf.contrast(ROWS, fitted(case.model).model, tol=0, **case.options())
    values, stderr = values_and_errors(phi.transpose("reference", ...))
    assert_within_errors(values.mean(axis=0), case.definition()[0], stderr.mean(axis=0))


def solvers_of(case):
    """The case's solver, and all those that it wraps."""
    solvers = list(explainer_of(case).setup(ROWS).solvers.values())
    for solver in solvers:  # The list grows.
        solvers += getattr(solver, "solvers", [])
    return solvers


def final_subclasses(kind):
    children = [c for c in kind.__subclasses__() if c.__module__.startswith("shapframe.")]
    return set().union(*map(final_subclasses, children)) if children else {kind}


def test_every_solver_serves_some_case():
    served = {type(solver) for case in CASES for solver in solvers_of(case)}
    served |= {PairSolver, ContrastSolver}  # Each is the only solver of a verb that is tried above.
    registered = {solver for solver in SOLVERS if not isabstract(solver)}  # Others have subclasses.
    assert registered | final_subclasses(Solver) <= served


def test_every_scale_method_and_algorithm_has_a_case():
    assert {case.scale for case in WITH_A_DEFINITION} == set(get_args(Scale))
    assert {case.method for case in CASES} == set(get_args(MethodName))
    recorded = {explained(case).algorithm.item() for case in WITH_A_DEFINITION}
    assert recorded >= set(get_args(Algorithm)) - {"auto"}


@pytest.mark.parametrize("scale", get_args(Scale))
@pytest.mark.parametrize("kind", GAME_SOLVERS)
def test_every_solver_of_games_serves_every_scale(kind, scale):
    cases = (case for case in WITH_A_DEFINITION if case.scale == scale)
    assert any(isinstance(solver, kind) for case in cases for solver in solvers_of(case))


@for_each([case for case in WITH_A_DEFINITION if case.algorithm in SAMPLERS])
def test_samplers_meet_more_references_than_draws_and_fewer(case):
    draws = [s.n_draws for s in solvers_of(case) if isinstance(s, SamplingSolver)]
    assert draws
    assert all((n < len(BACKGROUND)) if case.n_references == MANY else (n > 2 * FEW) for n in draws)
