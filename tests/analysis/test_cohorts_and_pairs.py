import brute
import numpy as np
import pandas as pd
import pytest

import shapframe as sf
from shapframe.analysis.pairs import strongest_pairs

DF = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))


def score(X):
    return 3 * X.a * X.b + X.b * X.c + X.c


def test_cohorts_have_their_own_means_and_a_bootstraps_errors():
    phi, rng = sf.explain(DF, score, background=DF[:20]), np.random.default_rng(0)
    by = pd.Series(np.where(DF.a > 0, "up", None), name="side")
    table = sf.importance(phi, by=by[::-1])
    assert table.index.unique("side").tolist() == ["up", "missing"]
    for label, rows in (("up", by.notna()), ("missing", by.isna())):
        sizes, cohort = np.abs(phi.values[rows, :, 0]), table.loc[label].loc[list("abc")]
        draws = rng.choice(sizes, (2000, len(sizes))).mean(axis=1)
        np.testing.assert_allclose(cohort.importance, sizes.mean(axis=0))
        np.testing.assert_allclose(cohort.stderr, draws.std(axis=0), rtol=0.1)
        np.testing.assert_allclose(
            cohort[["low", "high"]].T, np.quantile(draws, [0.025, 0.975], 0), rtol=0.1
        )


def test_cohorts_of_a_binned_feature_keep_outputs_apart():
    phi = sf.explain(DF, lambda X: np.c_[score(X), X.a], background=DF[:20])
    table = sf.importance(phi, by="a", by_bins=[-9, 0, 9])
    upper = table.importance.iloc[6:].droplevel(0).unstack()
    expected = sf.importance(phi[(DF.a > 0).to_numpy()])
    np.testing.assert_allclose(upper.loc[expected.index], expected)


def test_pairs_are_ranked_by_their_whole_interaction():
    rows, background = DF[:5], DF[5:15]
    worths = [brute.interventional_worth(score, rows[i : i + 1], background) for i in range(5)]
    halves = np.abs([brute.shapley_interactions(w, list("abc")) for w in worths]).mean(axis=0)
    phi = sf.interactions(rows, score, background=background)
    table = strongest_pairs(phi)
    assert table.index.tolist() == [("a", "b"), ("b", "c"), ("a", "c")]
    np.testing.assert_allclose(table.strength, 2 * halves[[0, 1, 0], [1, 2, 2]], atol=1e-12)
    only = sf.interactions(rows, score, background=background, only="c")
    assert strongest_pairs(only, 1).index.tolist() == [("c", "b")]
    with pytest.raises(ValueError, match="strongest_pairs"):
        sf.importance(phi)
