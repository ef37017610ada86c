"""Dense networks: layers of weights and biases, each followed by an activation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from shapframe._types import Floats, Ints
from shapframe.core.leaves import Json, Leaf, ReadArray, WriteArray, read_finite
from shapframe.runtime.sums import in_blocks
from shapframe.runtime.threads import spans

Activation = Literal[
    "identity",
    "relu",
    "leaky_relu",
    "elu",
    "tanh",
    "logistic",
    "gelu",
    "gelu_tanh",
    "silu",
    "softplus",
]
"""The name "gelu_tanh" is the approximation of GELU by a hyperbolic tangent."""

ACTIVATIONS: dict[Activation, Callable[[Floats, float], Floats]] = {
    "identity": lambda x, _: x,
    "relu": lambda x, _: np.maximum(x, 0, out=x),
    "leaky_relu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "tanh": lambda x, _: np.tanh(x, out=x),
    "logistic": lambda x, _: special.expit(x, out=x),
    "gelu": lambda x, _: x * special.ndtr(x),
    "gelu_tanh": lambda x, _: x * special.expit(np.sqrt(8 / np.pi) * x * (1 + 0.044715 * x * x)),
    "silu": lambda x, _: x * special.expit(x),
    "softplus": lambda x, _: np.logaddexp(0, x),
}
"""Each is a function of the units' sums, which it may overwrite, and of `Layer.alpha`."""
_CACHED_VALUES = 1 << 16
"""A prediction takes so many rows at once that its widest layer holds about this many numbers."""


@dataclass(frozen=True, eq=False)
class Layer:
    """The function `activation(inputs @ weights + bias)`."""

    weights: Floats
    """(inputs, units)"""
    bias: Floats
    """(units,)"""
    activation: Activation = "identity"
    alpha: float = 1.0
    """The factor of the negative side, for "leaky_relu" and "elu"."""

    @classmethod
    def of_activation(cls, activation: Activation, n_units: int, alpha: float = 1.0) -> "Layer":
        """Make a layer that only applies an activation."""
        return cls(np.eye(n_units), np.zeros(n_units), activation, alpha)

    def __call__(self, inputs: Floats) -> Floats:
        """Turn (rows, inputs) into (rows, units)."""
        sums = in_blocks(inputs, self.weights)
        sums += self.bias
        return ACTIVATIONS[self.activation](sums, self.alpha)


@dataclass(frozen=True, eq=False)
class Dense(Leaf):
    """Layers, one after another. The last alone has the identity as its activation."""

    saved_as = "dense"

    layers: tuple[Layer, ...]

    @classmethod
    def of(cls, layers: Iterable[Layer]) -> "Dense":
        """Make a network of any layers, by folding each that has no activation into the next."""
        given = list(layers)
        folded: list[Layer] = []
        for layer in [*given, Layer.of_activation("identity", len(given[-1].bias))]:
            weights, bias = np.array(layer.weights, np.float64), np.array(layer.bias, np.float64)
            if folded and folded[-1].activation == "identity":
                before = folded.pop()
                weights, bias = before.weights @ weights, before.bias @ weights + bias
            folded.append(replace(layer, weights=weights, bias=bias, alpha=float(layer.alpha)))
        return cls(tuple(folded))

    @property
    def n_outputs(self) -> int:
        return len(self.layers[-1].bias)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        margins = np.empty((matrix.shape[1], self.n_outputs))
        widest = max(len(layer.bias) for layer in self.layers)
        for rows in spans(len(margins), max(_CACHED_VALUES // widest, 64)):
            units = matrix[:, rows].T
            for layer in self.layers:
                units = layer(units)
            margins[rows] = units
        return margins

    def used_features(self, n_features: int) -> Ints:
        return np.flatnonzero(self.layers[0].weights.any(axis=1))

    def rounding(self, matrix: Floats, outputs: Floats, precision: float) -> Floats:
        """Each layer rounds its sums, and passes on its inputs' errors as independent ones."""
        units, errors = matrix.T, np.zeros(matrix.T.shape)
        for layer in self.layers:
            sizes = np.abs(units) @ np.abs(layer.weights) + np.abs(layer.bias)
            # A library's approximation of a curved activation has an absolute error.
            sizes += layer.activation not in ("identity", "relu", "leaky_relu")
            largest = errors.max(axis=1, keepdims=True, initial=precision)
            errors = largest * np.sqrt((errors / largest) ** 2 @ layer.weights**2)
            errors += precision * (16 + 4 * np.sqrt(len(layer.weights))) * sizes
            units, errors = layer(units), errors * max(abs(layer.alpha), 1)
        return errors

    def to_json(self, write: WriteArray) -> Json:
        return {
            "layers": [
                {
                    "weights": write(layer.weights.ravel()),
                    "bias": write(layer.bias),
                    "activation": layer.activation,
                    "alpha": layer.alpha,
                }
                for layer in self.layers
            ]
        }

    @classmethod
    def from_json(cls, document: Json, read: ReadArray, n_features: int) -> "Dense":
        layers, n_inputs = [], n_features
        for entry in document["layers"]:
            if entry["activation"] not in ACTIVATIONS:
                raise ValueError(f"there is no activation {entry['activation']!r}")
            weights, bias = (read_finite(entry[key], read) for key in ("weights", "bias"))
            alpha = read_finite([entry["alpha"]], read).item()
            layers.append(
                Layer(weights.reshape(n_inputs, len(bias)), bias, entry["activation"], alpha)
            )
            n_inputs = len(bias)
        if not all(len(layer.bias) for layer in layers) or all(
            layer.activation == "identity" for layer in layers
        ):
            raise ValueError("a network has a layer without units, or no hidden layer")
        return cls.of(layers)
