"""The seams that a new algorithm relies on."""

from typing import get_args

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.algorithms.value_function import Attribution
from shapframe.binding.partitions import explain_lazily
from shapframe.binding.preparation import prepare
from shapframe.binding.solving import Setup
from shapframe.games.options import Algorithm, Options
from shapframe.models import describe
from shapframe.solvers import Solver
from shapframe.solvers.registry import SOLVERS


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


def test_a_rows_context_reaches_the_solver_and_is_no_player(applicants, credit_model):
    rows, options = applicants[:30], Options(scale="probability", context=("repaid",))
    setup = Setup(prepare(describe(credit_model), options, rows), Residuals)
    lazy = explain_lazily(dd.from_pandas(rows, 3), setup, None)
    for phi in (setup.explain(rows, progress=False), lazy):
        assert phi.feature.values.tolist() == sf.FORM
        assert_allclose(phi[:, 0, 0], rows.repaid - credit_model.proba(rows))


@pytest.mark.parametrize("method", ["interventional", "conditional", "uniform"])
def test_context_changes_no_value_of_a_game_that_ignores_it(method, applicants, credit_model):
    options = {"background": applicants[:60], "algorithm": "permutation", "tol": 0, "budget": 900}
    with_label = Options(**options, context=("repaid",))
    setup = Setup(prepare(describe(credit_model), with_label, applicants, method))
    plain = applicants[:3].xai.explain(credit_model, method=method, **options)
    assert_allclose(setup.explain(applicants[:3], progress=False), plain)
