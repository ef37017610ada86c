"""Our copies of support vector machines, kernel ridge and Gaussian processes with RBF kernels."""

from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import sparse

from shapframe._types import Floats
from shapframe.algorithms.radial import RadialBasis
from shapframe.core import links
from shapframe.models import composition
from shapframe.models.adapters.sklearn.replicas import Encoder
from shapframe.models.estimators import predicts_as
from shapframe.models.model import FLOAT32, FLOAT64, Calls, Model, Replica

_MOST_VALUES = 1 << 25
"""Sparse centres that would be more numbers than this, as those of a text are, stay a black box."""


def read(model: Any, black_box: Model) -> Model | None:
    """Add the replica to an estimator's description, or return None if it has no RBF kernel."""
    if predicts_as(model, "GaussianProcessRegressor") and hasattr(model, "X_train_"):
        return _gaussian_process(model, black_box)
    is_ridge = predicts_as(model, "KernelRidge")
    if not (is_ridge or predicts_as(model, "BaseLibSVM")) or model.kernel != "rbf":
        return None
    centres = model.X_fit_ if is_ridge else model.support_vectors_
    if sparse.issparse(centres) and np.prod(centres.shape) > _MOST_VALUES:
        return None
    if is_ridge:
        return _margin(model, *_ridge(model)).attached_to(black_box)
    coefficients = _dense(model.dual_coef_).T
    if several := len(getattr(model, "classes_", ())) > 2:
        coefficients = _by_pair(coefficients, model.n_support_)
    gammas = np.full(model.n_features_in_, float(model._gamma))
    leaf = RadialBasis(_dense(centres), gammas, coefficients, _dense(model.intercept_))
    margin = _margin(model, leaf)
    if black_box.classes is None:  # Then the margins of several classes are those of their pairs.
        return margin.attached_to(black_box)
    if not several:
        return margin.attached_to(replace(black_box, link=_platt(model) or links.STEP))
    of_classes = margin.then(_platt(model) or links.VOTES)
    return replace(of_classes, n_outputs=len(black_box.classes)).attached_to(black_box)


def _dense(matrix: Any) -> Floats:
    return np.array(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def _margin(model: Any, leaf: RadialBasis, precision: float = FLOAT64) -> composition.Composition:
    replica = Replica(leaf, Encoder(model), tuple(range(len(leaf.gammas))), precision)
    part = Model(type(model).__name__, Calls(replica.predict), structure=replica)
    return composition.margin(part.with_outputs(leaf.n_outputs), len(leaf.gammas))


def _by_pair(coefficients: Floats, n_support: Any) -> Floats:
    """Give each pair of classes a column. libsvm gives a vector one for each class but its own."""
    classes = np.repeat(np.arange(len(n_support)), n_support)
    return np.column_stack(
        [
            (classes == first) * coefficients[:, second - 1]
            + (classes == second) * coefficients[:, first]
            for first, second in combinations(range(len(n_support)), 2)
        ]
    )


def _platt(model: Any) -> links.Link | None:
    """The link to its probabilities. scikit-learn turns the sign of libsvm's binary margin."""
    if not hasattr(model, "predict_proba"):
        return None
    sign = 1 if len(model.classes_) == 2 else -1
    return links.coupled(sign * model._probA, -model._probB)


def _ridge(model: Any) -> tuple[RadialBasis, float]:
    """Return the leaf, and the precision of the library's own arithmetic."""
    centres, n_features = _dense(model.X_fit_), model.n_features_in_
    gammas = np.full(n_features, 1 / n_features if model.gamma is None else float(model.gamma))
    coefficients = _dense(model.dual_coef_).reshape(len(centres), -1)
    leaf = RadialBasis(centres, gammas, coefficients, np.zeros(coefficients.shape[1]))
    # It finds distances from squared lengths, which lose digits far from the origin.
    lost = float(np.finfo(np.float64).eps * (centres**2 @ gammas).max())
    return leaf, max(lost, FLOAT32 if model.X_fit_.dtype == np.float32 else FLOAT64)


def _gaussian_process(model: Any, black_box: Model) -> Model | None:
    """Its mean is a leaf for each term of its kernel."""
    if not (terms := _expanded(model.kernel_)):
        return None
    centres = _dense(model.X_train_)
    weights = _dense(model.alpha_).reshape(len(centres), -1) * model._y_train_std
    zeros, no_intercept = np.zeros(centres.shape[1]), np.zeros(weights.shape[1])
    constant = sum(height for height, gammas in terms if not np.any(gammas))
    leaves = [
        RadialBasis(centres, zeros + gammas, height * weights, no_intercept)
        for height, gammas in terms
        if np.any(gammas)
    ]
    if not leaves:
        return None
    intercept = model._y_train_mean + constant * weights.sum(axis=0)
    # Before NumPy 2, it divides float32 columns by one length scale in float32.
    precision = FLOAT32 if np.lib.NumpyVersion(np.__version__) < "2.0.0" else FLOAT64
    # It adds the constant to every entry of the kernel, which leaves the others fewer digits.
    precision *= 1 + constant / sum(height for height, gammas in terms if np.any(gammas))
    parts = [_margin(model, leaf, precision) for leaf in leaves]
    return composition.total(parts, 1.0, intercept).attached_to(black_box)


def _expanded(kernel: Any) -> list[tuple[float, Floats | float]] | None:
    """Multiply a kernel out into terms of a height and gammas, or return None if it has others.

    White noise is 0 between a new row and a training row, even if they are equal.
    """
    name = type(kernel).__name__ if type(kernel).__module__.startswith("sklearn.") else ""
    if name == "RBF" or (name == "Matern" and kernel.nu == np.inf):
        return [(1.0, 0.5 / _dense(kernel.length_scale).ravel() ** 2)]
    if name == "ConstantKernel":
        return [(float(kernel.constant_value), 0.0)]
    if name == "WhiteKernel":
        return []
    if name not in ("Sum", "Product"):
        return None
    left, right = _expanded(kernel.k1), _expanded(kernel.k2)
    if left is None or right is None:
        return None
    if name == "Sum":
        return left + right
    return [(first[0] * second[0], first[1] + second[1]) for first, second in product(left, right)]
