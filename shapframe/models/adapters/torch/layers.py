"""Our copy of a module that is a chain of dense layers.

The module is run once, and the functions of torch that it calls are recorded. So it does not matter
whether they are in a `Sequential`, in a `forward` of its own or in a hook. It is a chain if each
function is known, and takes the result of the one before and nothing else that the input has made.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats
from shapframe.algorithms.dense import Activation, Layer
from shapframe.core import links
from shapframe.models.adapters.sklearn.replicas import Encoder
from shapframe.models.adapters.torch.calls import as_numpy, evaluating, floats_for, forward
from shapframe.models.expressions import network
from shapframe.models.model import FLOAT32, FLOAT64, Replica

_PROBE_ROWS, _MOST_WIDTHS = 3, 4
_ABOUT_SHAPE = {"__get__", "dim", "size", "len", "numel", "is_floating_point"}
_RESHAPES = {"flatten", "view", "reshape", "squeeze", "unsqueeze"}
_COPIES = {"clone", "contiguous", "detach", "double", "float", "to", "type_as"}
_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "leaky_relu": "leaky_relu",
    "elu": "elu",
    "tanh": "tanh",
    "sigmoid": "logistic",
    "gelu": "gelu",
    "silu": "silu",
    "softplus": "softplus",
}
_PARAMETERS = {
    "linear": ("weight", "bias"),
    "batch_norm": ("running_mean", "running_var"),
    "leaky_relu": ("negative_slope",),
    "elu": ("alpha",),
    "softplus": ("beta", "threshold"),
    "softmax": ("dim",),
    **dict.fromkeys(["dropout", "alpha_dropout"], ("p", "training")),
    **dict.fromkeys(["add", "sub", "mul", "div"], ("other",)),
}
"""The names of the arguments that may follow the input by position."""


class Network(NamedTuple):
    replica: Replica
    link: links.Link
    """A last sigmoid or softmax, which the replica leaves out."""


class _NotAChainError(Exception):
    """The module does something that dense layers do not."""


class _Chain:
    """The layers that have led from a probe to the latest tensor."""

    def __init__(self, probe: Any) -> None:
        self.tensors, self.width = [probe], probe.shape[1]
        self.layers: list[Layer] = []
        self.link = links.IDENTITY
        self.is_broken = False

    def follow(self, name: str, arguments: Any, keywords: dict[str, Any], result: Any) -> None:
        """Take in a call of one of torch's functions."""
        latest, given = self.tensors[-1], _flat([*arguments, *keywords.values()])
        n_derived = sum(any(value is tensor for tensor in self.tensors) for value in given)
        if not n_derived or (name in _ABOUT_SHAPE and not hasattr(result, "dtype")):
            return
        if n_derived > 1 or not arguments or arguments[0] is not latest:
            raise _NotAChainError
        if getattr(result, "dtype", None) != latest.dtype or result.shape[:1] != (_PROBE_ROWS,):
            raise _NotAChainError
        self.tensors.append(result)
        if name not in _RESHAPES | _COPIES and (name, self.width) != ("getitem", 1):
            if latest.ndim > 2 or result.ndim != latest.ndim:
                raise _NotAChainError
            by_position = zip(_PARAMETERS.get(name, ()), arguments[1:], strict=False)
            self._add(name, dict(by_position) | keywords)
        if result.numel() != _PROBE_ROWS * self.width:
            raise _NotAChainError

    def _add(self, name: str, options: dict[str, Any]) -> None:
        if name in ("dropout", "alpha_dropout") and not options.get("training", True):
            return
        if self.link != links.IDENTITY:
            raise _NotAChainError
        if name == "softmax" and options.get("dim") in (1, -1, None) and self.width > 1:
            self.link = links.SOFTMAX
            return
        self.layers.append(_layer(name, options, self.width))
        self.width = len(self.layers[-1].bias)


def _flat(values: Any) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, list | tuple) else [value]


def _layer(name: str, options: dict[str, Any], width: int) -> Layer:
    def numbers(key: str, default: float) -> Floats:
        value: Any = default if options.get(key) is None else options[key]
        return as_numpy(value).astype(np.float64)

    def scaling(factors: Floats | float, shifts: Floats | float) -> Layer:
        return Layer(np.eye(width) * np.ravel(factors), np.zeros(width) + np.ravel(shifts))

    match name:
        case "linear":
            weights = numbers("weight", 1).T
            return Layer(weights, np.zeros(weights.shape[1]) + numbers("bias", 0))
        case "batch_norm" if not options.get("training", True):
            factors = numbers("weight", 1) / np.sqrt(numbers("running_var", 1) + options["eps"])
            return scaling(factors, numbers("bias", 0) - factors * numbers("running_mean", 0))
        case "add" | "sub" if set(options) == {"other"}:
            return scaling(1, numbers("other", 0) * (1 if name == "add" else -1))
        case "mul" | "div" if set(options) == {"other"}:
            return scaling(numbers("other", 1) ** (1 if name == "mul" else -1), 0)
        case "softplus" if numbers("beta", 1) != 1 or numbers("threshold", 20) < 20:
            raise _NotAChainError
        case "gelu" if options.get("approximate") == "tanh":
            return Layer.of_activation("gelu_tanh", width)
        case _ if name in _ACTIVATIONS:
            alpha = numbers("negative_slope", 0.01) if name == "leaky_relu" else numbers("alpha", 1)
            return Layer.of_activation(_ACTIVATIONS[name], width, float(alpha))
    raise _NotAChainError


def record(module: Any) -> Network | None:
    """Copy a module's layers, or return None if it is more than a chain of those that we know."""
    module = getattr(module, "_orig_mod", module)  # What torch.compile was given.
    widths = (part.in_features for part in module.modules() if hasattr(part, "in_features"))
    for width in list(dict.fromkeys(widths))[:_MOST_WIDTHS]:
        try:
            chain = _follow(module, width)
        except Exception:  # It is not the width of its input, or it wants other tensors.
            continue
        return None if chain.is_broken else _network(module, chain)
    return None


def _follow(module: Any, width: int) -> _Chain:
    from torch.overrides import TorchFunctionMode

    class Recorder(TorchFunctionMode):  # type: ignore[misc]
        """It sees the calls of this thread only."""

        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = func(*args, **(kwargs or {}))
            name = func.__name__ if func.__name__ == "__get__" else func.__name__.strip("_")
            try:
                chain.follow(name, args, kwargs or {}, result)
            except _NotAChainError:
                chain.is_broken = True
            return result

    chain = _Chain(probe := floats_for(module, np.zeros((_PROBE_ROWS, width))))
    with evaluating([module]), Recorder():
        output = forward(module, probe)
    chain.is_broken |= output is not chain.tensors[-1] or probe.element_size() < 4
    return chain


def _network(module: Any, chain: _Chain) -> Network | None:
    layers, link, probe = chain.layers, chain.link, chain.tensors[0]
    if not layers or not all(
        np.isfinite(x.weights).all() & np.isfinite(x.bias).all() for x in layers
    ):
        return None
    if link == links.IDENTITY and layers[-1].activation == "logistic":
        layers[-1], link = replace(layers[-1], activation="identity"), links.LOGISTIC
    # torch's softplus becomes the identity at 20, where the two differ by 2e-9.
    is_coarse = probe.element_size() == 4 or any(x.activation == "softplus" for x in layers)
    sources = tuple(range(probe.shape[1]))
    precision = FLOAT32 if is_coarse else FLOAT64
    return Network(Replica(network(layers), Encoder(module), sources, precision), link)
