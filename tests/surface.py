"""The public surface as plain data. Run this file to record it: `python surface.py > out.json`."""

import inspect
import json

import pandas as pd
import xarray as xr

import shapframe as sf
from shapframe import errors, testing


def parameters(function):
    """[name, kind, default] of each parameter. A required one has the default None."""
    return [
        [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(function).parameters.values()
    ]


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def members():
    """Every public object, by the name that a user would type."""
    namespaces = {
        "sf": (sf, sf.__all__),
        "sf.plot": (sf.plot, sf.plot.__all__),
        "sf.testing": (testing, testing.__all__),
        "sf.errors": (errors, [name for name in public(errors) if name[0].isupper()]),
    }
    owners = {
        "df.xai": pd.DataFrame().xai,
        "phi.xai": xr.DataArray().xai,
        "phi.xai.plot": xr.DataArray().xai.plot,
        "BoostedTrees": sf.BoostedTrees,
        "Explainer": sf.Explainer,
        "Method": sf.Method,
        "DenialReasons": sf.DenialReasons,
        "Formula": sf.Formula,
    }
    namespaces |= {prefix: (owner, public(owner)) for prefix, owner in owners.items()}
    return {
        f"{prefix}.{name}": getattr(owner, name)
        for prefix, (owner, names) in namespaces.items()
        for name in names
        if prefix != "sf.errors" or getattr(owner, name).__module__ == errors.__name__
    }


def surface():
    """For each name: its parameters, a list's items, and the module that defines it."""
    entries = {}
    for name, member in members().items():
        entries[name] = entry = {}
        if isinstance(member, list):
            entry["items"] = member
        elif isinstance(member, type) and issubclass(member, Exception):
            entry["bases"] = [base.__name__ for base in member.__mro__]
        elif callable(member):
            entry["parameters"] = parameters(member)
        if name.startswith("sf.") and callable(member):
            entry["defined"] = [member.__module__, member.__name__]
    return entries


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
