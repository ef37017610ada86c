"""From a frame to a model."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats, Ints
from shapframe.boosting.binning import Bins, bin_columns
from shapframe.boosting.losses import Loss, loss_for
from shapframe.boosting.model import BoostedTrees
from shapframe.boosting.options import Settings, feature_names, monotone_signs
from shapframe.boosting.targets import Objective, is_name, read_target, read_weights
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.boundary import takes_any_frame
from shapframe.core.columns import Column, encode, require_frame, select
from shapframe.core.labels import warn_of_untidy_labels
from shapframe.runtime.progress import progress_bar
from shapframe.trees import Ensemble


@takes_any_frame
def fit(
    df: pd.DataFrame,
    target: NameOrSeries,
    *,
    features: Hashable | Iterable[Hashable] | None = None,
    objective: Objective | None = None,
    positive: Hashable | None = None,
    weight: Hashable | ArrayLike | None = None,
    monotone: Mapping[Any, int] | None = None,
    n_trees: int = 150,
    depth: int = 3,
    learning_rate: float = 0.05,
    l2: float = 1.0,
    min_leaf: int = 80,
    n_bins: int = 32,
    keep_background: int = 10_000,
) -> BoostedTrees:
    """Fit gradient-boosted trees to one column of a frame.

    Numbers, times, strings, categoricals and missing values need no preparation. The same input
    gives the same model, bit for bit, on any number of threads. It warns of labels that differ only
    in case or spaces, and of a column of text that is nearly all numbers.

    Parameters
    ----------
    df
        The training rows, with the features and the target.
    target
        The name of the column to predict, or a Series, which is matched by the index. It may have
        no missing values. A column that is named like the Series is not a feature.
    features
        The columns to learn from. By default, all but the target and the weight column.
    objective
        "binary", "multiclass" or "regression". By default a target with two distinct values is
        binary, other labels are multi-class, and other numbers are a regression.
    positive
        The class whose probability a binary model gives. By default, the last in sorted order.
    weight
        A column's name, a Series, or an array with a weight a row. Rows of weight 0 are left out.
    monotone
        `{column: +1}` lets the prediction only rise with that column, and −1 only fall.
    n_trees
        Boosting rounds. A multi-class model grows a tree for each class in each round.
    depth
        The most splits between a tree's root and a leaf.
    learning_rate
        The share of its Newton step that each leaf takes: above 0 and at most 1.
    l2
        The penalty λ in a leaf's step, −G/(H+λ).
    min_leaf
        The fewest rows on each side of a split, whatever their weights. Lower it for small frames.
    n_bins
        A numeric column's thresholds are the quantiles that cut it into this many bins.
    keep_background
        The most training rows that the model keeps as the default background of explanations.
        They are a seeded sample that ignores the weights. 0 keeps none.

    Returns
    -------
    BoostedTrees
        The model, with `logit`, `proba`, `predict` and `used_features`.

    See Also
    --------
    evaluate : Score a model.
    explain : Explain its predictions.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(500, seed=0)
    >>> sf.fit(df, "repaid", features=sf.LEGIT, monotone={"income": +1}, n_trees=20)
    BoostedTrees(binary, target='repaid', classes=[0, 1], features=5, trees=20)
    """
    require_frame(df)
    settings = Settings(n_trees, depth, learning_rate, l2, min_leaf, n_bins, keep_background)
    observed = column_or_series(df, target, "target")
    target_name = observed.name if isinstance(target, pd.Series) else target
    names = feature_names(df, features, target_name, weight if is_name(weight) else None)
    inputs = select(df, names)
    if len(inputs) == 0:
        raise ValueError("The frame has no rows to fit on. Check the filter that made it.")
    weights = read_weights(df, weight)
    if weights is not None and not weights.all():
        kept = weights > 0
        inputs, observed, weights = inputs.iloc[kept], observed.iloc[kept], weights[kept]

    if target_name is None:
        target_name = observed.name = "target"
    outcome = read_target(observed, objective, positive)
    columns = tuple(
        replace(Column.learn(values), name=name)
        for name, (_, values) in zip(names, inputs.items(), strict=True)
    )
    signs = monotone_signs(monotone, columns, outcome.objective)
    warn_of_untidy_labels(inputs)
    warn_of_untidy_labels(observed.to_frame())
    with progress_bar(None, "Binning"):
        bins = bin_columns(encode(inputs, columns), columns, n_bins, min_leaf)
    return BoostedTrees(
        columns=columns,
        ensemble=_boost(bins, loss_for(outcome, weights), weights, signs, settings),
        objective=outcome.objective,
        classes_=outcome.classes,
        target=target_name,
        background=_sample(inputs, keep_background),
    )


def _boost(
    bins: Bins, loss: Loss, weights: Floats | None, signs: Ints, settings: Settings
) -> Ensemble:
    """Each round, grow a tree for each output on the derivatives at the margins so far."""
    from shapframe.boosting.growing import Grower

    grower = Grower(bins, weights, signs, settings, loss.min_gain)
    margins = np.repeat(loss.start[:, None], len(bins.by_row), axis=1)
    trees = []
    with progress_bar(settings.n_trees * len(margins), "Fitting") as advance:
        for _ in range(settings.n_trees):
            gradients, hessians = loss.derivatives(margins)
            for output in range(len(margins)):
                tree = grower.grow(gradients[output], hessians[output], margins[output], output)
                trees.append(tree)
                advance(1)
    return Ensemble.from_trees(trees, loss.start)


def _sample(inputs: pd.DataFrame, size: int) -> pd.DataFrame | None:
    """A copy of at most `size` rows, in their own order."""
    if size == 0:
        return None
    positions = np.random.default_rng(0).choice(len(inputs), min(size, len(inputs)), replace=False)
    return inputs.iloc[np.sort(positions)].copy()
