"""From a frame to a model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.boosting.binning import Bins, bin_columns
from shapframe.boosting.model import BoostedTrees
from shapframe.boosting.objectives import LOSSES, Objective, SquaredLoss, TrainingLoss, read_target
from shapframe.boosting.options import MIN_LEAF, Settings, feature_names, monotone_signs
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.boundary import takes_any_frame
from shapframe.core.columns import Column, encode, require_frame, select
from shapframe.core.labels import warn_of_untidy_labels
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.errors import listing, warn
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
    weights: Weights = None,
    monotone: Mapping[Any, int] | None = None,
    n_trees: int = 150,
    depth: int = 3,
    learning_rate: float = 0.05,
    l2: float = 1.0,
    min_leaf: int = MIN_LEAF,
    n_bins: int = 32,
    keep_background: int = 10_000,
    weight: Weights = None,
) -> BoostedTrees:
    """Fit gradient-boosted trees to one column of a frame.

    Numbers, times, strings, categoricals and missing values need no preparation. The same input
    gives the same model, bit for bit, on any number of threads. It warns of labels that differ only
    in case or spaces, of a column of text that is nearly all numbers, and of a class of one row.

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
    weights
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
        The fewest rows on each side of a split, whatever their weights. The default gives way to a
        fifth of the rows in a table of fewer than 200, and to a rare flag, label or code whose rows
        clearly differ in the target. A number that you give is kept to, with a warning where it
        hides such rows.
    n_bins
        A numeric column's thresholds are the quantiles that cut it into this many bins.
    keep_background
        The most training rows that the model keeps as the default background of explanations.
        They are a seeded sample that ignores the weights. 0 keeps none.
    weight
        The earlier spelling of `weights`.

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
    if weight is not None and weights is not None:
        raise TypeError("weight= is the earlier spelling of weights=. Pass only one of them.")
    weights = weight if weights is None else weights
    observed = column_or_series(df, target, "target")
    target_name = observed.name if isinstance(target, pd.Series) else target
    names = feature_names(df, features, target_name, weight_columns(df, weights))
    inputs = select(df, names)
    if len(inputs) == 0:
        raise ValueError("The frame has no rows to fit on. Check the filter that made it.")
    weighting = None if weights is None else row_weights(df, weights, "frame")
    if weighting is not None and not weighting.all():
        kept = weighting > 0
        inputs, observed, weighting = inputs.iloc[kept], observed.iloc[kept], weighting[kept]
    settings = settings.for_rows(len(inputs))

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
    loss = LOSSES[outcome.objective](outcome.values, weighting)
    gradients, _ = loss.derivatives(np.repeat(loss.start[:, None], len(inputs), axis=1))
    with progress_bar(None, "Binning"):
        bins = bin_columns(encode(inputs, columns), columns, settings, gradients)
    if n_trees and not settings.adapts:
        _warn_of_barred_splits(bins, names, settings.min_leaf)
    return BoostedTrees(
        columns=columns,
        ensemble=_boost(bins, loss, weighting, signs, settings),
        objective=outcome.objective,
        classes_=outcome.classes,
        target=target_name,
        background=_sample(inputs, keep_background),
    )


def regression_trees(
    matrix: Floats, columns: Sequence[Column], target: Floats, settings: Settings
) -> Ensemble:
    """The trees alone, from an encoded (columns, rows) matrix, with no checks and no warnings."""
    bins, signs = bin_columns(matrix, columns, settings, None), np.zeros(len(columns), np.int64)
    return _boost(bins, SquaredLoss(target, None), None, signs, settings)


def _warn_of_barred_splits(bins: Bins, names: list[Hashable], min_leaf: int) -> None:
    """Say what the caller's own `min_leaf` keeps the model from learning."""
    if (n_rows := len(bins.by_row)) < 2 * min_leaf:
        warn(
            f"With min_leaf={min_leaf}, a split needs {2 * min_leaf:,} rows. There are {n_rows:,}, "
            "so the model is a constant. Lower min_leaf, or leave it out to have it chosen."
        )
    elif hidden := [name for name, rare in zip(names, bins.rare, strict=True) if rare]:
        warn(
            f"Rare values of {listing(hidden)} have a strong effect on the target, but with "
            f"min_leaf={min_leaf} and quantile bins no split can set their rows apart. Leave out "
            "min_leaf, and the model makes room for them."
        )


def _boost(
    bins: Bins, loss: TrainingLoss, weights: Floats | None, signs: Ints, settings: Settings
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
