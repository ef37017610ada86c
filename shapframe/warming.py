"""Compile every kernel ahead of its first use."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.combinations import ABOVE, CombinedTrees
from shapframe.algorithms.dense import Dense, Layer
from shapframe.algorithms.radial import RadialBasis
from shapframe.binding import prepare
from shapframe.binding.methods import Method
from shapframe.boosting import fit
from shapframe.core import links
from shapframe.explainers.explainer import explain
from shapframe.explainers.interactions import interactions
from shapframe.games.options import Options
from shapframe.inspection.partial_dependence import partial_dependence
from shapframe.models.derived import derive
from shapframe.models.expressions import Expression, Linear
from shapframe.models.model import Calls, Model, Replica, Signature

_QUIET: dict[str, Any] = {"n_jobs": 1, "progress": False}
_SAMPLED: dict[str, Any] = {"algorithm": "permutation", "tol": 1.0, **_QUIET}


def warm_up() -> None:
    """Compile every kernel and cache it on disk, so that no later call waits for the compiler.

    Run it when building a deployment image. It needs no model library. Once the cache is filled,
    it only loads the kernels into the process.

    Examples
    --------
    >>> import shapframe as sf
    >>> sf.warm_up()
    """
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("x")
    df["label"] = rng.choice(["a", "b", "c"], len(df))
    noise = rng.normal(size=len(df))
    outcome = df["x0"] + (df["label"] == "a") + noise > 0
    shallow = fit(df.assign(y=outcome), "y", n_trees=3)
    # The engine makes tables of shallow trees, and walks deep ones.
    deep = fit(df.assign(y=noise), "y", n_trees=2, depth=16, min_leaf=1)
    background = df[:100]

    # A lone row has kernels of its own.
    for model, rows in product((shallow, deep), (df[:1], df[:2])):
        explain(rows, model, background=background, **_QUIET)
        explain(rows, model, method="path_dependent", **_QUIET)
        interactions(rows, model, background=background, **_QUIET)
        interactions(rows, model, method="path_dependent", **_QUIET)
    rows = df[:2]
    explain(rows, shallow, background=background, method="joint_marginal", **_QUIET)
    explain(rows.assign(y=0), deep, background=background, scale="loss", target="y", **_SAMPLED)
    for sampled in (rows, df[:64]):
        explain(sampled, shallow, background=background, scale="probability", **_SAMPLED)
    for width in (2, 9):  # A coalition takes one byte, or two.
        few = fit(df.iloc[:, :width].assign(y=outcome), "y", n_trees=12, min_leaf=1)
        explain(rows, few, background=background, scale="probability", algorithm="exact", **_QUIET)
    sources = background.drop(columns="x0")
    explain(sources[:8], derive(deep, x0="x1 / x2"), background=sources, **_SAMPLED)
    explain(
        rows, shallow, background=df, method=Method("conditional", conditioner="tree"), **_SAMPLED
    )
    for kind in ("average", "individual"):
        partial_dependence(background, shallow, "x0", kind=kind, **_QUIET)
    # With few players, the quadrature needs no bound.
    radial = RadialBasis(np.ones((1, 12)), np.ones(12), np.ones((1, 1)), np.zeros(1))
    # One layer of ReLUs has a kernel of its own.
    relus = Layer.of_activation("relu", 1)
    for classifier in (
        _classifier(Linear(np.ones((2, 1)), np.zeros(1))),
        _classifier(_combined_stump()),
        _classifier(Dense.of([relus]), 1),
        _classifier(Dense.of([relus, relus]), 1),
        _classifier(radial, 12, links.coupled([1.0], [0.0])),
    ):
        options = Options(background=background, scale="probability", **_SAMPLED)
        explainer = prepare(classifier, rows, options, "interventional")
        for sampled in (rows, df[:8]):
            explainer.explain(sampled, False)


def _classifier(expression: Expression, width: int = 2, link: links.Link = links.LOGISTIC) -> Model:
    """A binary model of the first columns, of a kind that only a library could fit."""

    def encode(frame: pd.DataFrame) -> Floats:
        return np.ascontiguousarray(frame.to_numpy().T)

    def margin(frame: pd.DataFrame) -> Floats:
        return expression.predict(encode(frame))

    return Model(
        "warm-up",
        Calls(margin, lambda frame: link(margin(frame))),
        Signature(tuple(f"x{i}" for i in range(width))),
        Replica(expression, encode, tuple(range(width))),
        link=link,
        outputs=(1,),
        classes=(0, 1),
    )


def _combined_stump() -> CombinedTrees:
    """One split, on whether the first feature is positive, in the form of CatBoost's trees."""
    return CombinedTrees(
        feature=np.array([0]),
        kind=np.array([ABOVE]),
        operand=np.array([0.0]),
        missing_above=np.array([False]),
        first_element=np.array([0, 1]),
        first_key=np.array([0, 0]),
        first_split=np.array([0, 1]),
        keys=np.empty(0, dtype=np.uint64),
        first_bucket=np.array([0, 2]),
        holds=np.array([False, True]),
        first_level=np.array([0, 1]),
        first_leaf=np.array([0, 2]),
        split=np.array([0]),
        value=np.array([[-1.0, 1.0]]),
    )
