"""Values against the parts of a background, held against enumerating each part anew."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.runtime.progress import silent
from shapframe.solvers.parts import deviations
from shapframe.solvers.solver import Batch

FEATURES = ["income", "debt_ratio", "late_payments", "utilization", "savings"]


@pytest.fixture(scope="module")
def model(applicants):
    return applicants.xai.fit("repaid", features=FEATURES, n_trees=20)


def found_and_expected(model, rows, background, n_parts, algorithm):
    """Each is (rows, parts, players). The weights differ."""
    weights = np.random.default_rng(0).uniform(0.5, 3, len(background))
    parts = np.array_split(np.random.default_rng(1).permutation(len(background)), n_parts)

    def exact(positions):
        against = {"background": background.iloc[positions], "weights": weights[positions]}
        return rows.xai.explain(model, scale="probability", algorithm="exact", **against)[..., 0]

    options = {"background": background, "weights": weights, "algorithm": algorithm}
    (solver,) = sf.Explainer(model, scale="probability", **options).setup(rows).solvers.values()
    whole = exact(slice(None)).values
    found = deviations(solver, parts, 0)(Batch.of(solver.problem, rows), whole, silent)
    return found, np.stack([exact(part).values - whole for part in parts], axis=1)


@pytest.mark.parametrize("n_rows", [1, 3, 7])
def test_enumerated_parts_are_exact(applicants, model, n_rows):
    background = applicants[FEATURES].iloc[[*range(100, 125), *range(100, 110)]]
    rows = applicants[FEATURES][:n_rows]
    assert_allclose(*found_and_expected(model, rows, background, 4, "exact"), atol=1e-12)


def test_walked_parts_err_by_little_of_their_spread(applicants, model):
    rows, background = applicants[FEATURES][:70], applicants[FEATURES][100:160]
    found, expected = found_and_expected(model, rows, background, 15, "permutation")
    assert (found - expected).std() < 0.1 * expected.std()
    alone, _ = found_and_expected(model, rows[3:4], background, 15, "permutation")
    assert_allclose(alone[0], found[3], atol=1e-9)


def test_large_parts_keep_their_spread_though_few_references_are_walked(applicants, model):
    rows, background = applicants[FEATURES][:3], applicants[FEATURES][:2000]
    found, expected = found_and_expected(model, rows, background, 50, "permutation")
    assert found.std() == pytest.approx(expected.std(), rel=0.15)
