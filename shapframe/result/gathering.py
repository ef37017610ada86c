"""Bring a lazy result into memory once, for a verb that reads all of it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import xarray as xr

Verb = TypeVar("Verb", bound=Callable[..., Any])


def gathers(verb: Verb) -> Verb:
    """Compute the verb's result first. Else each array that it reads explains the rows anew."""

    @wraps(verb)
    def gathering(phi: xr.DataArray, *args: Any, **kwargs: Any) -> Any:
        is_lazy = isinstance(phi, xr.DataArray) and phi.chunks is not None
        return verb(phi.compute() if is_lazy else phi, *args, **kwargs)

    return cast(Verb, gathering)
