"""Prepared denial reasons as an explainer file, which also holds their settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shapframe.binding.solving import Setup
from shapframe.core import columns
from shapframe.core.files import labels
from shapframe.core.files.formats import Location
from shapframe.core.files.urls import StorageOptions
from shapframe.decisions.notices import Notices, Settings
from shapframe.decisions.policy import Policy, require_cutoff
from shapframe.errors import FileFormatError, listing, require_count
from shapframe.models.output import ModelOutput
from shapframe.storage import explainers as saving

KIND = "DenialReasons"
_POLICY = "(policy)"
"""The label of a second problem, which keeps the whole model where only its score is explained."""


def write(path: Location, notices: Notices, storage_options: StorageOptions) -> None:
    settings, setup = notices.settings, notices.setup
    missing = settings.missing if isinstance(settings.missing, Mapping) else {}
    phrases = [*(settings.wording or {}).items(), *missing.items()]
    if functions := [name for name, phrase in phrases if callable(phrase)]:
        raise ValueError(
            f"The wording of {listing(functions)} is a function, which a file cannot hold. Use a "
            "template such as 'Income of {value:.0f}k'."
        )
    problem = notices.solver.problem
    if problem.options.scale == "link" and notices.policy.model_output.model.score:
        options = replace(problem.options, scale="response", algorithm="auto", budget=None)
        whole = replace(problem, options=options, model_output=notices.policy.model_output)
        setup = Setup({notices.method: problem, _POLICY: whole})
    saving.write(path, setup, KIND, _to_json(settings), storage_options=storage_options)


def notices_of(setup: Setup, extra: dict[str, Any], path: Location) -> Notices:
    problems = {label: solver.problem for label, solver in setup.solvers.items()}
    whole = problems.pop(_POLICY, None)
    ((_, problem),) = problems.items()
    saved = (whole or problem).model_output
    output = ModelOutput(
        saved.model, saved.inputs, "response", problem.options.output, problem.background
    )
    try:
        settings = _from_json(extra)
        policy = Policy(output, settings.cutoff, settings.higher_is_worse)
        return Notices(setup if whole is None else Setup(problems), policy, settings)
    except (LookupError, TypeError, ValueError) as error:
        raise FileFormatError(f"The settings in {str(path)!r} are damaged: {error}") from error


def _to_json(settings: Settings) -> dict[str, Any]:
    def names(given: Any) -> list[Any]:
        return [labels.to_json(name) for name in columns.name_list(() if given is None else given)]

    def pairs(mapping: Mapping[Any, Any] | None) -> list[Any]:
        return [[labels.to_json(name), text] for name, text in (mapping or {}).items()]

    return {
        "cutoff": float(settings.cutoff),
        "higher_is_worse": bool(settings.higher_is_worse),
        "top": settings.top and int(settings.top),
        "codes": pairs(
            {code: names(features) for code, features in (settings.codes or {}).items()}
        ),
        "exclude": names(settings.exclude),
        "protected": names(settings.protected),
        "wording": pairs(settings.wording),
        "missing": settings.missing
        if isinstance(settings.missing, str)
        else pairs(settings.missing),
        "resamples": int(settings.resamples or 0),
        "reference": settings.reference,
    }


def _from_json(saved: dict[str, Any]) -> Settings:
    def texts(pairs: list[Any]) -> dict[Any, str]:
        return {labels.from_json(name): str(text) for name, text in pairs}

    require_cutoff(saved["cutoff"])
    require_count("resamples", saved["resamples"], 0)
    codes = {labels.from_json(c): list(map(labels.from_json, names)) for c, names in saved["codes"]}
    return Settings(**saved)._replace(
        exclude=list(map(labels.from_json, saved["exclude"])),
        protected=list(map(labels.from_json, saved["protected"])),
        codes=codes,
        wording=texts(saved["wording"]),
        missing=saved["missing"] if isinstance(saved["missing"], str) else texts(saved["missing"]),
    )
