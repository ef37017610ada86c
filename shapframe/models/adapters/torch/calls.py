"""Calling a module with a frame: in evaluation mode, without gradients, and with its tensors."""

import inspect
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.errors import listing
from shapframe.runtime.threads import spans

Form = Callable[[pd.DataFrame], Any]
"""Turns a frame into a module's argument, or into a dict of its arguments."""

_BATCH = 8192
_CODE_WORDS = ("cat", "code", "emb", "ids", "ind")
_CATEGORIES = ("cat", "cats", "categ", "categorical", "categories")
"""An optional argument gets the codes only if its name ends so, since it may be a mere switch."""

_LOCK = threading.Lock()
_CALLS: Counter[int] = Counter()
"""How many calls are running through each submodule, by its identity."""
_WAS_TRAINING: dict[int, bool] = {}


@contextmanager
def evaluating(modules: Sequence[Any]) -> Iterator[None]:
    """Set evaluation mode. The last thread to leave a submodule gives it back its own mode."""
    import torch

    parts = {id(part): part for module in modules for part in module.modules()}
    with _LOCK:
        _WAS_TRAINING.update({key: part.training for key, part in parts.items() if not _CALLS[key]})
        _CALLS.update(parts.keys())
    try:
        with _LOCK:
            if any(part.training for part in parts.values()):
                _set_modes(modules, [False] * len(modules))
        with torch.no_grad():
            yield
    finally:
        with _LOCK:
            _CALLS.subtract(parts.keys())
            modes = {key: _WAS_TRAINING.pop(key) for key in parts if not _CALLS[key]}
            for key in modes:
                del _CALLS[key]
            if len(modes) == len(parts) and any(modes.values()):
                _set_modes(modules, [modes[id(module)] for module in modules])
            for key, mode in modes.items():
                parts[key].training = mode


def _set_modes(modules: Sequence[Any], modes: list[bool]) -> None:
    """It goes through `train`, in which a module may do more than set a flag."""
    for module, mode in zip(modules, modes, strict=True):
        with suppress(NotImplementedError):  # An exported program has its mode built in.
            module.train(mode)


def evaluated(module: Any, function: Callable[[Any], Any], argument: Any) -> Any:
    """Call a function that runs through a module, in evaluation mode."""
    with evaluating([module]):
        return function(argument)


def forward(module: Any, inputs: Any) -> Any:
    """Return the module's output. Of several, that is the first, or the one named "logits"."""
    output = module(**inputs) if isinstance(inputs, dict) else module(inputs)
    if isinstance(output, dict) and (len(output) == 1 or "logits" in output):
        return output.get("logits", next(iter(output.values())))
    return output[0] if isinstance(output, tuple | list) else output


def floats_for(module: Any, values: Floats) -> Any:
    """Make a tensor with the dtype and the device of the module's weights."""
    import torch

    stored = (t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point())
    return torch.tensor(np.ascontiguousarray(values)).to(next(stored, torch.empty(0)))


@dataclass(frozen=True, eq=False)
class ModuleCall:
    """A function of a module's inputs, as one of a frame. The first call finds their form."""

    module: Any
    function: Callable[[Any], Any]
    others: Sequence[Any] = ()
    """Further modules whose mode the function may depend on, or change."""
    _accepted: dict[Hashable, Form] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, frame: Any) -> Floats:
        """What is no frame comes from a Pipeline's steps, and is handed on as it is."""
        with evaluating([self.module, *self.others]):
            if not isinstance(frame, pd.DataFrame):
                return _as_rows(self.function(frame))
            key = (*frame.columns, *frame.dtypes.tolist())
            if key in self._accepted:
                return self._in_batches(self._accepted[key], frame)
            errors: dict[str, Exception] = {}
            for name, form in _forms(self.module, frame).items():
                try:
                    outputs = self._in_batches(form, frame)
                except Exception as error:  # torch refuses a tensor with errors of many kinds.
                    errors[name] = error
                else:
                    self._accepted[key] = form
                    return outputs
        (name, first), *later = errors.items()
        kind, given = type(self.module).__name__, listing(frame.columns, 8)
        first.add_note(f"{kind} was to be given the columns {given} as {name}. See features=.")
        for name, other in later:
            first.add_note(f"As {name}, it raised {type(other).__name__}: {str(other)[:200]}")
        raise first

    def _in_batches(self, form: Form, frame: pd.DataFrame) -> Floats:
        batches = (form(frame.iloc[rows]) for rows in spans(max(len(frame), 1), _BATCH))
        return np.concatenate([_as_rows(self.function(batch)) for batch in batches])


def as_numpy(values: Any) -> Floats:
    """Read a tensor on any device, or anything else that NumPy takes."""
    return values.detach().cpu().double().numpy() if hasattr(values, "detach") else np.array(values)


def _as_rows(output: Any) -> Floats:
    if isinstance(output, dict):
        raise TypeError(
            f"The module returns a dict of {listing(output, 8)}. Wrap it in a module that returns "
            "the tensor to explain."
        )
    array = as_numpy(output)
    return array.reshape(len(array), -1) if array.ndim > 2 else np.atleast_1d(array)


def _forms(module: Any, frame: pd.DataFrame) -> dict[str, Form]:
    """List the ways in which `forward` may take these columns, the likeliest first."""
    floats, integers = partial(_floats, module), partial(_integers, module)
    kinds = {name: integers if _holds_codes(values) else floats for name, values in frame.items()}
    arguments, forms = _arguments(module), dict[str, Form]()
    required = [name for name, is_required in arguments.items() if is_required]
    optional_codes = [n for n in arguments if n not in required and n.lower().endswith(_CATEGORIES)]
    pair = required if len(required) > 1 else required + optional_codes
    if len(required) < 2:
        forms = {"one tensor of floats": floats, "one tensor of integers": integers}
    if set(required) <= set(kinds):
        each = {name: (kind, [name]) for name, kind in kinds.items()}
        forms["an argument for each"] = partial(_by_name, each)
    elif len(pair) == len(set(kinds.values())) == 2:
        parts = [(kind, [n for n in kinds if kinds[n] is kind]) for kind in (floats, integers)]
        # Either order may run if the module casts its codes, so the names break the tie.
        pair.sort(key=_is_codes)
        for order in (pair, pair[::-1]):
            description = "floats for {!r} and integers for {!r}".format(*order)
            forms[description] = partial(_by_name, dict(zip(order, parts, strict=True)))
    elif not forms:
        raise TypeError(
            f"The forward of this {type(module).__name__} takes {listing(required)}, and it is not "
            "clear which columns go where. Wrap it in a module that takes one tensor of them all, "
            "and splits that."
        )
    return forms | {"a frame": pd.DataFrame.copy}


def _is_codes(argument: str) -> bool:
    return any(word in argument.lower() for word in _CODE_WORDS)


def _arguments(module: Any) -> dict[str, bool]:
    """Return whether each named argument of `forward` is required."""
    try:
        parameters = inspect.signature(getattr(module, "_orig_mod", module).forward).parameters
    except ValueError:  # TorchScript has a schema in place of a signature.
        arguments = module.forward.schema.arguments[1:]
        return {argument.name: not argument.has_default_value() for argument in arguments}
    named = (p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return {parameter.name: parameter.default is parameter.empty for parameter in named}


def _holds_codes(values: "pd.Series[Any]") -> bool:
    return values.dtype.kind in "iu" or isinstance(values.dtype, pd.CategoricalDtype)


def _floats(module: Any, frame: pd.DataFrame) -> Any:
    return floats_for(module, columns.number_matrix(frame).T)


def _integers(module: Any, frame: pd.DataFrame) -> Any:
    import torch

    matrix = columns.number_matrix(frame)
    if (broken := (np.round(matrix) != matrix).any(axis=1)).any():
        raise ValueError(f"Codes are whole numbers, unlike {listing(frame.columns[broken], 8)}.")
    device = next(module.parameters(), torch.empty(0)).device
    return torch.tensor(np.ascontiguousarray(matrix.T), dtype=torch.int64, device=device)


def _by_name(arguments: Mapping[Any, tuple[Form, list[Hashable]]], frame: pd.DataFrame) -> Any:
    return {name: form(columns.select(frame, names)) for name, (form, names) in arguments.items()}
