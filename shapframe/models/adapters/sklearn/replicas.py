"""Our copies of scikit-learn's linear models, trees, forests and gradient boosting."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import columns, links
from shapframe.errors import listing
from shapframe.models import composition
from shapframe.models.adapters import installed_version
from shapframe.models.calls import Call, EstimatorCaller
from shapframe.models.estimators import is_a, predicts_as
from shapframe.models.expressions import Linear
from shapframe.models.model import FLOAT32, FLOAT64, Calls, Model, Opaque, Predict, Replica
from shapframe.models.tracing import Levels, merged_levels
from shapframe.trees import LEAF, Ensemble, Tree
from shapframe.trees.nodes import at_most_in_float32

_GLM = "_GeneralizedLinearRegressor"
_LOSS_LINKS = {
    "IdentityLink": links.IDENTITY,
    "LogLink": links.EXP,
    "LogitLink": links.LOGISTIC,
    "HalfLogitLink": links.logistic(2),
    "MultinomialLogit": links.SOFTMAX,
}
_NUMERIC, _BITSET, _HASH = range(3)
"""The values of `tree_.split_kind` at a split."""
_UNKNOWN_SPLIT = Opaque("an unknown kind of split")
_MOST_ROUTES = 1 << 24
"""The most pairs of a split and a category to tabulate."""
_LARGEST_SINGLE = float(at_most_in_float32(np.finfo(np.float32).max))


def read(model: Any, black_box: Model) -> Model:
    """Add the replica and the link to an estimator's description, if we know its kind."""
    described = black_box
    if is_linear(model):
        structure: Replica | Opaque = _linear(model)
        if black_box.classes:
            described = replace(black_box, link=_classifier_link(model))
        elif is_a(model, _GLM):
            described = _with_link(black_box, model._base_loss, "_linear_predictor")
    elif predicts_as(model, "BaseDecisionTree", "ForestClassifier", "ForestRegressor"):
        structure = _forest(model)
    elif predicts_as(model, "BaseGradientBoosting"):
        structure, described = _boosting(model), _with_link(black_box, model._loss, "_raw_predict")
    elif predicts_as(model, "BaseHistGradientBoosting"):
        structure, described = _histogram(model), _with_link(black_box, model._loss, "_raw_predict")
    elif predicts_as(model, "IsolationForest"):
        return _isolation_forest(model, black_box)
    else:
        return black_box
    if isinstance(structure, Replica):
        described = described.with_outputs(structure.expression.n_outputs)
    return replace(described, structure=structure).with_signature(levels=_levels(model))


@dataclass(frozen=True)
class Encoder:
    """Turns a frame into the (features, rows) matrix that an estimator sees.

    It refuses what the estimator refuses, since the guard shows that only a sample of the rows.
    """

    model: Any
    takes_nan: bool = False
    largest: float = float(np.finfo(np.float64).max)
    """The largest magnitude that the estimator accepts."""
    caller: EstimatorCaller | None = None
    """Calls the estimator's own encoder of categories, if it has one."""

    @classmethod
    def of(cls, model: Any, takes_nan: bool, largest: float) -> "Encoder":
        encodes = getattr(model, "_preprocessor", None) is not None
        return cls(model, takes_nan, largest, EstimatorCaller.of(model) if encodes else None)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if self.caller is None:
            matrix = columns.number_matrix(frame)
        elif not len(frame):
            matrix = np.empty(frame.shape[::-1])
        else:
            encoded = self.caller(partial(self.model._preprocess_X, reset=False), frame)
            matrix = np.array(encoded.T, np.float64, order="C")
        highest = np.fmax.reduce if self.takes_nan else np.maximum.reduce
        refused = ~(highest(np.abs(matrix), axis=1, initial=0.0) <= self.largest)
        if refused.any():
            raise ValueError(
                f"{type(self.model).__name__} does not accept "
                f"{'infinity' if self.takes_nan else 'NaN or infinity'}, which its input has in "
                f"{listing(frame.columns[refused], 10)}. Fill or drop those values."
            )
        return matrix


def _levels(model: Any) -> Levels:
    """The labels of each categorical column, by position."""
    if getattr(model, "_preprocessor", None) is None:
        return {}
    encoder = getattr(model, "_categorical_encoder", None)
    categories = (encoder or model._preprocessor.named_transformers_["encoder"]).categories_
    positions = np.flatnonzero(model.is_categorical_)
    return merged_levels(zip(positions, (known.tolist() for known in categories), strict=True))


def _with_link(black_box: Model, loss: Any, margin_method: str) -> Model:
    """A regressor with a link has only a private method for its margin."""
    link, predict = _LOSS_LINKS.get(type(loss.link).__name__, links.UNKNOWN), black_box.calls.raw
    if black_box.classes or link == links.IDENTITY:
        return replace(black_box, link=link)
    assert isinstance(predict, Call)
    calls = Calls(replace(predict, method=margin_method), predict)
    return replace(black_box, calls=calls, link=link)


def is_linear(model: Any) -> bool:
    """Whether its margin is `X @ coef_.T + intercept_`."""
    if predicts_as(model, "BaseSVC", "SVR", "NuSVR"):
        return model.kernel == "linear" and len(getattr(model, "classes_", ())) <= 2
    return predicts_as(model, "LinearModel", "LinearClassifierMixin", "BaseSGDRegressor", _GLM)


def _linear(model: Any) -> Replica:
    stored = model.coef_
    weights = np.atleast_2d(stored.toarray() if hasattr(stored, "toarray") else stored)
    intercept = np.zeros(len(weights)) + np.ravel(model.intercept_)
    # libsvm sums over support vectors, whose large terms mostly cancel.
    low_precision = weights.dtype == np.float32 or is_a(model, "BaseLibSVM")
    return Replica(
        Linear(np.array(weights.T, dtype=np.float64), intercept),
        Encoder(model),
        tuple(range(weights.shape[1])),
        FLOAT32 if low_precision else FLOAT64,
    )


def _classifier_link(model: Any) -> links.Link:
    binary = len(model.classes_) == 2
    if not hasattr(model, "predict_proba"):
        return links.STEP if binary else links.UNKNOWN
    if is_a(model, "SGDClassifier"):
        return links.LOGISTIC if binary and model.loss == "log_loss" else links.UNKNOWN
    if not is_a(model, "LogisticRegression", "LinearDiscriminantAnalysis"):
        return links.UNKNOWN
    scheme = getattr(model, "multi_class", None)  # An option until scikit-learn 1.8.
    if binary:
        return links.logistic(2) if scheme == "multinomial" else links.LOGISTIC
    two_class_solver = model.solver == "liblinear" or (
        model.solver == "newton-cholesky" and installed_version("sklearn") < (1, 6)
    )
    # One class against the rest gives sigmoids divided by their sum, which is no softmax.
    return links.UNKNOWN if scheme == "ovr" or two_class_solver else links.SOFTMAX


def _forest(model: Any) -> Replica | Opaque:
    """Copy a forest, or one tree."""
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    trees = [_tree(tree, _leaf_values(tree) / len(members)) for tree in members]
    ensemble = _joined(trees, np.zeros(np.shape(trees[0].value)[1]))
    copy = _with_categories(ensemble, model, members)
    if isinstance(copy, Opaque):
        return copy
    encode = Encoder.of(model, takes_nan=True, largest=_LARGEST_SINGLE)
    return Replica(copy, encode, tuple(range(model.n_features_in_)))


def _leaf_values(tree: Any) -> Floats:
    """Return (nodes, outputs), with each target's value or class fractions in turn."""
    return np.hstack([tree.value[:, target, :n] for target, n in enumerate(tree.n_classes)])


def _boosting(model: Any) -> Replica | Opaque:
    if model.init not in (None, "zero"):
        return Opaque("a custom init estimator", "With the default init it would be fast.")
    trees = []
    for (_, output), member in np.ndenumerate(model.estimators_):
        if np.any(getattr(member.tree_, "split_kind", _NUMERIC) > _NUMERIC):
            return _UNKNOWN_SPLIT
        trees.append(_tree(member.tree_, model.learning_rate * member.tree_.value[:, 0, 0], output))
    intercept = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
    encode = Encoder.of(model, takes_nan=False, largest=_LARGEST_SINGLE)
    return Replica(_joined(trees, intercept), encode, tuple(range(model.n_features_in_)))


def _tree(tree: Any, value: Floats, output: int = 0) -> Tree:
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=tree.threshold,
        missing_left=tree.missing_go_to_left,
        value=value,
        cover=tree.weighted_n_node_samples,
        output=output,
    )


def _joined(trees: list[Tree], intercept: Floats) -> Ensemble:
    """These trees round a value to float32, and compare it with a float64 threshold."""
    ensemble = Ensemble.from_trees(trees, intercept)
    splits, threshold = ensemble.left >= 0, np.zeros_like(ensemble.threshold)
    threshold[splits] = at_most_in_float32(ensemble.threshold[splits])
    return replace(ensemble, threshold=threshold)


def _with_categories(ensemble: Ensemble, model: Any, members: list[Any]) -> Ensemble | Opaque:
    """Turn the splits on categories, by bitset or by hash, into sets of codes."""
    if not hasattr(members[0], "split_kind"):
        return ensemble
    kind = np.concatenate([tree.split_kind for tree in members])
    nodes = np.flatnonzero((ensemble.left >= 0) & (kind != _NUMERIC))
    if not len(nodes):
        return ensemble
    if not np.isin(kind[nodes], [_BITSET, _HASH]).all():
        return _UNKNOWN_SPLIT
    counts = model._categorical_counts
    if counts[ensemble.feature[nodes]].sum() > _MOST_ROUTES:
        return Opaque("too many splits on too many categories")

    bitsets = np.concatenate([tree._left_cat_bitset for tree in members])
    sets: list[tuple[int, ...]] = []
    category_set = ensemble.category_set.copy()
    for feature, split in np.unique([ensemble.feature[nodes], kind[nodes]], axis=1).T:
        group = nodes[(ensemble.feature[nodes] == feature) & (kind[nodes] == split)]
        route = _in_bitsets if split == _BITSET else _hashed_left
        group_sets, inverse = _distinct_sets(route(bitsets[group], counts[feature]))
        category_set[group] = len(sets) + inverse
        sets += group_sets
    threshold = np.where(category_set >= 0, 0.0, ensemble.threshold)
    return replace(
        ensemble, threshold=threshold, category_set=category_set, category_sets=tuple(sets)
    )


def _in_bitsets(bitsets: Ints, n_codes: int) -> Bools:
    """Return (splits, codes): whether each code's bit is set, in rows of 32-bit words."""
    codes = np.arange(n_codes, dtype=np.uint32)
    return (bitsets[:, codes // 32] >> (codes % 32)) & 1 == 1


def _hashed_left(bitsets: Ints, n_codes: int) -> Bools:
    """Return (splits, codes): the last bit of the lowbias32 hash of a code and a split's seed."""
    state = bitsets[:, :1] ^ np.arange(n_codes, dtype=np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        state = (state ^ (state >> shift)) * np.uint32(factor)
    return (state ^ (state >> 16)) & 1 == 1


def _distinct_sets(left: Bools) -> tuple[list[tuple[int, ...]], Ints]:
    """The distinct rows as sets of codes, and each row's position among them."""
    packed = np.ascontiguousarray(np.packbits(left, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return [tuple(np.flatnonzero(row).tolist()) for row in left[first]], inverse


def _histogram(model: Any) -> Replica:
    trees = [
        _histogram_tree(predictor, output)
        for iteration in model._predictors
        for output, predictor in enumerate(iteration)
    ]
    sources = np.arange(model.n_features_in_)
    if getattr(model, "_preprocessor", None) is not None:
        sources = np.argsort(~model.is_categorical_, kind="stable")  # Categories come first.
    ensemble = Ensemble.from_trees(trees, np.ravel(model._baseline_prediction))
    encode = Encoder.of(model, takes_nan=True, largest=np.inf)
    return Replica(ensemble, encode, tuple(sources.tolist()))


def _histogram_tree(predictor: Any, output: int) -> Tree:
    nodes = predictor.nodes
    leaves = nodes["is_leaf"] == 1
    by_category = np.flatnonzero(~leaves & (nodes["is_categorical"] == 1))
    bitsets = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][by_category]]
    left_codes = map(np.flatnonzero, _in_bitsets(bitsets, 32 * bitsets.shape[1]))
    return Tree(
        left=np.where(leaves, LEAF, nodes["left"].astype(np.int32)),
        right=nodes["right"],
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        value=nodes["value"],
        cover=nodes["count"],
        output=output,
        categories=dict(zip(by_category.tolist(), left_codes, strict=True)),
    )


def _isolation_forest(model: Any, black_box: Model) -> Model:
    """Its decision function is −2^(−h / c) less an offset, for the mean path length h."""
    from sklearn.ensemble._iforest import _average_path_length

    typical, trees = float(_average_path_length([model._max_samples])[0]), []
    if typical == 0:
        return black_box
    for i, member in enumerate(model.estimators_):
        lengths = model._decision_path_lengths[i] + model._average_path_length_per_tree[i] - 1.0
        tree = _tree(member.tree_, lengths / len(model.estimators_))
        if len(features := np.asarray(model.estimators_features_[i])) < model.n_features_in_:
            tree = replace(tree, feature=features[np.maximum(tree.feature, 0)])
        trees.append(tree)
    encode = Encoder(model, takes_nan=True, largest=np.inf)
    replica = Replica(_joined(trees, np.zeros(1)), encode, tuple(range(model.n_features_in_)))
    link = links.scaled(links.EXP, -np.log(2) / typical, 0, -1, -model.offset_)
    calls = Calls(partial(_path_length, black_box.calls.raw, model.offset_, typical))
    score = replace(black_box, calls=calls, structure=replica, link=link, outputs=(0,))
    output = composition.margin(score, model.n_features_in_).then(link)
    return replace(output.attached_to(black_box), score=score)


def _path_length(decide: Predict, offset: float, typical: float, frame: pd.DataFrame) -> Floats:
    return -typical * np.log2(-(np.asarray(decide(frame)) + offset))
