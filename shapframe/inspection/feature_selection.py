"""Which features a model needs: elimination, in which those that are dropped become shadows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shapframe._types import Bools, Floats, Ints
from shapframe.binding import bind
from shapframe.core import columns, links
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups, Players
from shapframe.core.weights import Weights
from shapframe.errors import listing, shown
from shapframe.games.options import Options
from shapframe.inspection import metrics
from shapframe.inspection.folds import explain_folds
from shapframe.inspection.grids import with_values
from shapframe.inspection.refits import CrossValidation, Split, TrainingData, splits
from shapframe.inspection.scorer import Scorer
from shapframe.result import schema
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import Progress, progress_bar

_PRIOR_SHADOWS, _PRIOR_VARIANCE = 10, 2.0
"""Before any shadow is seen, the z of noise is taken to have a mean of 0 and this variance, the
most that folds can give by training on one another's rows. That belief weighs so many shadows."""
_USEFUL_Z, _USEFUL_PAIR_Z = 3, 4


@takes_any_frame
def select_features(
    df: pd.DataFrame,
    estimator: Any,
    target: NameOrSeries,
    cv: CrossValidation = 5,
    *,
    alpha: float = 0.05,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    cv_groups: NameOrSeries = None,
    weights: Weights = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Find the features whose contributions predict the target on held-out rows, as noise's do not.

    Each round fits a copy of the estimator on every fold, explains the held-out rows, and drops the
    weaker half of the features that fail the test. A dropped feature stays in the table as its own
    shadow, with its rows shuffled, and the shadows show what noise can score. The estimator thus
    always sees the same columns, which a Pipeline or `cat_features=` may name.

    Parameters
    ----------
    df
        The rows, with the candidate features and the target. A Dask or Spark frame is gathered.
    estimator
        A scikit-learn estimator or Pipeline, which is cloned and never changed. Or a function of
        the rows and the target that returns a fitted model, such as `shapframe.fit`.
    target
        The true values: a column's name, or a Series on the frame's index. None may be missing.
    cv
        A number of shuffled folds, which are stratified for classes, a scikit-learn splitter, or
        pairs of training and test positions.
    alpha
        The chance that more than a tenth of the kept features are pure noise. Where fewer than ten
        are kept, that is the chance that any is.
    features
        The candidates. By default, all columns but those of `target`, `weights` and `cv_groups`.
    groups
        `{name: [columns]}`: columns that are kept or dropped together, and have one line.
    cv_groups
        A column's name or a Series, such as a customer's number. Rows that share a value stay in
        one fold and count as one observation. It is given to a splitter such as `GroupKFold`.
    weights
        How much each row counts, in fitting too: a column's name, a Series or an array.
    tol, budget, n_jobs, progress
        See `explain`.
    seed
        The same seed gives the same folds and shadows.

    Returns
    -------
    pandas.DataFrame
        Indexed by feature. Those to `keep` come first, most important first, and the others follow
        from the last to be dropped. The evidence is that of the feature's last `round`.

        - `importance` is its mean absolute contribution to the held-out rows.
        - `z` is how clearly that contribution goes with what the other useful features leave
          unexplained, in standard errors, and `shadow_z` is the highest of any shadow so far.
        - `p_value` is the chance that noise which scores like the shadows reaches that `z`,
          adjusted for the number of features. A feature is kept if it is below `alpha`.

    See Also
    --------
    correlated_groups : Groups of columns that can stand in for one another.
    plot.select_features : The picture of this table.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> from sklearn.linear_model import Ridge
    >>> rng = np.random.default_rng(0)
    >>> df = pd.DataFrame(rng.normal(size=(300, 4)), columns=["a", "b", "c", "d"])
    >>> df["y"] = 2 * df.a - df.c + rng.normal(size=300)
    >>> table = sf.select_features(df, Ridge(), "y")
    >>> table.index[table.keep].tolist()
    ['a', 'c']
    """
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must be above 0 and below 1, not {shown(alpha)}.")
    data = TrainingData.of(df, target, features, weights, cv_groups)
    names = list(data.rows.columns)
    options = Options(
        features=names, groups=groups, tol=tol, budget=budget, seed=seed, n_jobs=n_jobs
    )
    players, folds = Players.of(names, groups), splits(data, cv, seed, stratify=True)
    _require_every_class(data.target, folds)

    rng, is_in = np.random.default_rng([seed, 1]), np.ones(len(players), bool)
    index = label_index(players.names).rename("feature")
    table = pd.DataFrame(np.nan, index, ["importance", "z", "shadow_z", "p_value", "round"])
    shadows, number = np.empty(0), 0
    with progress_bar(len(players), "Selecting", progress) as advance:
        while is_in.any():
            shadowed = replace(data, rows=_with_shadows(data.rows, players, ~is_in, rng))
            held_out = _HeldOut(shadowed, shadowed.cross_fit(estimator, folds), options)
            z, number = held_out.z_given_useful(is_in), number + 1
            shadows = np.append(shadows, z[~is_in & (held_out.importance > 0)])
            p_values = _adjusted(np.where(is_in, _p_values(z, shadows), 1))
            best = np.full(len(z), shadows.max() if len(shadows) else np.nan)
            evidence = np.column_stack([held_out.importance, z, best, p_values, [number] * len(z)])
            table.iloc[is_in] = evidence[is_in]
            failing = np.flatnonzero(is_in & (p_values >= alpha))
            # Features that share their work can all fail, and the last of them then pass alone.
            dropped = failing[z[failing] <= np.median(z[failing]).clip(0)] if len(failing) else []
            is_in[dropped] = False
            advance(len(dropped))
            if len(dropped) == len(failing) and (len(shadows) or not len(failing)):
                break
    table.insert(0, "keep", is_in)
    table = table.astype({"round": "int64"})
    return table.sort_values(["keep", "round", "importance"], ascending=False, kind="stable")


def _require_every_class(target: "pd.Series[Any]", folds: list[Split]) -> None:
    if columns.kind_of(target) != "label":
        return
    codes, classes = columns.distinct(target)
    for train, _ in folds:
        if len(unseen := np.setdiff1d(codes, codes[train])):
            raise ValueError(
                f"A fold has no row of {listing(classes[code] for code in unseen)} to train on. "
                "Drop or merge the rarest classes of the target, or change cv=."
            )


def _with_shadows(
    rows: pd.DataFrame, players: Players, chosen: Bools, rng: np.random.Generator
) -> pd.DataFrame:
    """Return the rows with each chosen feature shuffled. A group's columns move together."""
    shuffled: dict[Hashable, pd.Series[Any]] = {}
    for position in np.flatnonzero(chosen):
        members = columns.select(rows, players.members[players.names[position]])
        shuffled |= dict(members.iloc[rng.permutation(len(rows))].items())
    return with_values(rows, shuffled)


def _p_values(z: Floats, shadows: Floats) -> Floats:
    """Return the share of shadows that score as high, or the chance of that by Student's t."""
    # A shadow that does great harm would widen the spread, and says nothing of the upper tail.
    shadows, count = np.maximum(shadows, -_USEFUL_Z), len(shadows) + _PRIOR_SHADOWS
    mean = shadows.sum() / count
    squares = ((shadows - mean) ** 2).sum() + _PRIOR_SHADOWS * _PRIOR_VARIANCE
    chances = stdtr(count + 2 * _PRIOR_SHADOWS, (mean - z) / np.sqrt(squares / count))
    return np.asarray(np.maximum(chances, (shadows >= z[:, None]).sum(axis=1) / count))


def _adjusted(p_values: Floats) -> Floats:
    """Adjust them by Lehmann and Romano's step-down test, which allows a tenth of false finds."""
    order, ranks = np.argsort(p_values, kind="stable"), np.arange(1, len(p_values) + 1)
    too_many = ranks // 10 + 1
    scaled = p_values[order] * (len(ranks) + too_many - ranks) / too_many
    return np.asarray(np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)])


class _HeldOut:
    """The held-out rows' contributions, (rows, features, outputs), beside their outcomes."""

    def __init__(self, data: TrainingData, fits: dict[str, Any], options: Options) -> None:
        rows, weights = data.rows, data.weights
        bound = bind(fits["estimator"][0], rows, options)
        # Other links, such as 1 / x, have a pole that a part of the sum could reach.
        if (linear := bound.on("link")).output.link in (links.EXP, links.LOGISTIC, links.SOFTMAX):
            bound = linear
        scorer, link = Scorer(bound, rows, data.target, weights), bound.output.link
        # A fitted link, such as a calibrator, differs from fold to fold.
        is_shared = link != links.UNKNOWN and not link.parameters
        phi = explain_folds(
            rows,
            fits,
            weights=weights,
            scale=bound.options.scale if is_shared else "response",
            features=options.features,
            groups=options.groups,
            tol=options.tol,
            budget=options.budget,
            seed=options.seed,
            n_jobs=options.n_jobs,
            progress=False,
        )
        at, self.link = phi["row"].values, link if is_shared else links.IDENTITY
        self.values = phi.values.reshape(*phi.shape[:2], -1)
        base = schema.broadcast_coord(phi, "base", schema.row_dims(phi))
        self.base, self.observed = base.values.reshape(len(at), -1), scorer.outcomes[at]
        self.weights, self.units = scorer.weights[at], data.units[at]
        self.importance = np.average(np.abs(self.values).mean(axis=2), 0, self.weights)

    def _z(self, values: Floats, margins: Floats) -> float:
        """Score contributions against the errors that some margins leave."""
        errors = self.observed - self.link(margins)
        errors -= np.average(errors, 0, self.weights)
        return metrics.z_of_products(values, errors, self.weights, self.units)

    def z_given_useful(self, candidates: Bools) -> Floats:
        """Score each contribution against the error that the other useful features leave.

        Given all the others, two like columns of noise that cancel would each look useful.
        """
        useful, pairs = np.zeros_like(candidates), self._cancelling(candidates)
        while True:
            margins = self.base + self.values[:, useful].sum(axis=1)
            features = zip(self.values.transpose(1, 0, 2), useful, strict=True)
            z = np.array([self._z(part, margins - is_in * part) for part, is_in in features])
            more = candidates & ~useful & (z > _USEFUL_Z)
            for pair in pairs[~useful[pairs].any(axis=1)]:
                more[pair] |= self._z(self.values[:, pair].sum(axis=1), margins) > _USEFUL_PAIR_Z
            if not more.any():
                return z
            useful |= more

    def _cancelling(self, candidates: Bools) -> Ints:
        """(pairs, 2) whose sum is smaller than either, as where only a difference matters."""
        products = np.tensordot(self.values, self.values, ((0, 2), (0, 2)))
        squares = products.diagonal()
        cancels = squares[:, None] + 2 * products + squares < np.minimum.outer(squares, squares)
        return np.argwhere(np.triu(cancels & np.outer(candidates, candidates), 1))
