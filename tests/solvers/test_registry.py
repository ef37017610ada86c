"""The seams that a new algorithm relies on."""

from typing import get_args

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.algorithms.value_function import Attribution
from shapframe.binding.lazy_results import explain_lazily
from shapframe.binding.prepared import PreparedExplainer, problems_of
from shapframe.games.options import Algorithm, Options
from shapframe.solvers import Solver
from shapframe.solvers.registry import SOLVERS
from shapframe.solvers.solver import GameSolver, LeafSolver


def test_every_option_names_a_solver():
    assert set(get_args(Algorithm)) - {solver.algorithm for solver in SOLVERS} == {"auto"}


@pytest.mark.parametrize("algorithm", ["tree", "exact", "permutation", "kernel"])
def test_a_result_that_lost_its_errors_passes_for_exact_only_if_it_is(
    algorithm, applicants, credit_model
):
    options = {"background": applicants[:20], "algorithm": algorithm, "tol": 0.1}
    phi = applicants[:2].xai.explain(credit_model, **options)
    if phi.stderr.any():
        with pytest.raises(ValueError, match="lost its 'stderr'"):
            phi.drop_vars("stderr").xai.reasons()
    else:
        assert not phi.drop_vars("stderr").xai.reasons()["stderr"].any()


class Residuals(Solver):
    """Gives the first player each row's label less its prediction."""

    algorithm, exact, uses_replica, chunk = "residuals", True, False, 7

    def __call__(self, frame, advance):
        residuals = frame["repaid"].to_numpy() - self.problem.model_output.predict(frame).T
        values = np.zeros((1, len(self.problem.players), len(frame)))
        values[:, 0] = residuals
        return Attribution(values, np.zeros((1, 1)), residuals)


def test_a_rows_target_reaches_the_solver_and_is_no_player(applicants, credit_model):
    rows, options = applicants[:30], Options(scale="loss", target="repaid")
    setup = PreparedExplainer(problems_of(credit_model, rows, options), Residuals)
    lazy = explain_lazily(dd.from_pandas(rows, 3), setup, None)
    for phi in (setup.explain(rows, progress=False), lazy):
        assert phi.feature.values.tolist() == sf.FORM
        assert_allclose(phi[:, 0, 0], rows.repaid - credit_model.proba(rows))


def test_the_registry_lists_every_algorithm_for_a_leaf_or_a_game():
    def descendants(cls):
        return {d for child in cls.__subclasses__() for d in (child, *descendants(child))}

    solvers = descendants(LeafSolver) | descendants(GameSolver)
    named = {solver for solver in solvers if "algorithm" in vars(solver)}
    assert named <= set(SOLVERS)
