"""Where a result came from, and whether it adds up."""

import platform
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime
from importlib.metadata import packages_distributions, version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._version import __version__
from shapframe.core.fingerprints import fingerprint
from shapframe.errors import EfficiencyError
from shapframe.plot import selection, wording
from shapframe.reports.page import Table
from shapframe.result import schema
from shapframe.result.features import columns_of
from shapframe.result.frames import check

_LIBRARIES = ("numpy", "pandas", "xarray", "numba")
_METHOD_RECORDS = ("method", "algorithm", "scale", "unit", "link")


class Provenance(NamedTuple):
    records: list[tuple[str, str]]
    methods: Table
    checks: list[tuple[str, str, str]]
    """Each method, its verdict on efficiency, and the reason."""


def provenance(
    phi: xr.DataArray, records: Sequence[tuple[str, str]], modules: Sequence[str] = ()
) -> Provenance:
    """How a result was made, after the `records` that a page gives as pairs of name and text.

    The versions listed include those of the packages that provide `modules`.
    """
    methods, output = schema.labels(phi, "method"), next(iter(schema.labels(phi, "output")), None)
    results = {label: schema.ShapValues.of(phi, label, output) for label in methods}
    seeds = ", ".join(map(str, dict.fromkeys(schema.labels(phi, "seed"))))
    sizes, digests = (schema.labels(phi, f"background_{name}") for name in ("size", "fingerprint"))
    backgrounds = dict.fromkeys(pair for pair in zip(sizes, digests, strict=False) if pair[0])
    adverse = [label for label, result in results.items() if result.higher_is_worse]
    records = [
        *records,
        *(("Background", rows_record(size, digest)) for size, digest in backgrounds),
        ("Higher is worse", ", ".join(map(str, adverse)) if adverse != methods else "Yes"),
        ("Seed", "" if set(schema.labels(phi, "algorithm")) == {"imported"} else seeds),
        ("Versions", _versions(str(phi.attrs.get("version", __version__)), modules)),
        ("Written", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"),
    ]
    rows, checks = [], []
    for label, result in results.items():
        all_outputs = schema.select(phi, label)
        entries = [str(result.record(name) or "unknown") for name in _METHOD_RECORDS]
        rows.append([*entries, _sampling_error(all_outputs, wording.is_percent(result))])
        checks.append((label, *_efficiency(all_outputs)))
    table = Table([*map(str.capitalize, _METHOD_RECORDS), "Sampling error"], rows)
    return Provenance([(name, text) for name, text in records if text], table, checks)


def rows_record(size: int, digest: str) -> str:
    return f"{wording.rows_note(size)}, fingerprint {digest}"


def outcome_name(target: Hashable, output: Any) -> str:
    """What is predicted: "repaid", "Status = good" or, with no target, "the positive class"."""
    is_true = isinstance(output, bool | np.bool_) and bool(output)
    if target is None:
        return "" if output is None else "the positive class" if is_true else f"output {output}"
    return str(target) if output is None or is_true or output == target else f"{target} = {output}"


def explained_rows(phi: xr.DataArray, output: Any) -> str:
    """How many rows were explained, and a fingerprint of their feature values if it has them."""
    result = schema.ShapValues.of(phi, schema.labels(phi, "method")[0], output)
    if not phi.size or not selection.has_feature_values(result):
        return wording.rows_note(len(result))
    values = [pd.DataFrame(columns_of(result.phi, name)) for name in result.features]
    return rows_record(len(result), fingerprint(pd.concat(values, axis=1)))


def _versions(computed_by: str, modules: Sequence[str]) -> str:
    owners = packages_distributions() if modules else {}
    names = [name for module in modules if module != "shapframe" for name in owners.get(module, [])]
    libraries = [f"{name} {version(name)}" for name in dict.fromkeys([*names, *_LIBRARIES])]
    return f"shapframe {computed_by}, {', '.join(libraries)}, Python {platform.python_version()}"


def _sampling_error(phi: xr.DataArray, percent: bool) -> str:
    margins = selection.error_margins(phi)
    if margins is None:
        is_known = "stderr" in phi.coords and "imported" not in schema.labels(phi, "algorithm")
        return "none" if is_known else "none recorded"
    text = f"up to ±{wording.number(float(margins.max()), percent)} (95%)"
    n_unconverged = int((~schema.broadcast_coord(phi, "converged", ("sample", "method"))).sum())
    if n_unconverged:
        text += f"; the budget ran out for {wording.rows_note(n_unconverged)}"
    return text


def _efficiency(phi: xr.DataArray) -> tuple[str, str]:
    """One method's verdict, and the reason for it."""
    if schema.per_method(phi, "scale") == ["delta"]:
        return "does not apply", "Probability effects are not meant to add up."
    if not phi.sizes["sample"]:
        return "does not apply", "There are no rows."
    try:
        gap = check(phi).iloc[0]
    except EfficiencyError as error:
        return "failed", str(error)
    if schema.per_method(phi, "algorithm") == ["imported"]:
        return "not checked", "The values come without a model: their sum is the prediction."
    return "passed", f"The largest gap is {gap:.2g}."
