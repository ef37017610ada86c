"""Module paths of earlier releases, which pickles and users' imports may name."""

import sys

_MODULES = {
    "columns": "core.columns",
    "credit": "datasets.credit",
    "explainer": "explainers.explainer",
    "methods": "binding.methods",
    "interaction": "explainers.interactions",
    "contrasts": "explainers.contrasts",
    "conditioners": "explainers.conditioners",
    "scoring": "inspection.scoring",
    "denial": "decisions.denial",
    "decisions.policy": "inspection.policy",
    "analysis.reasons": "decisions.reasons",
    "analysis.spread": "analysis.contrasts",
    "boosting.storage": "boosting.model",
    "result.foreign": "result.importing",
    "result.storage": "storage.results",
    "explainers.methods": "binding.methods",
    "plots.report": "reports.report",
    "plot.report": "reports.report",
    "plot.reports": "reports",
    "plot.reports.audit": "auditing.page",
}


def keep_importable() -> None:
    """Let each old path stand for the module that holds its public names today."""
    plots = sorted(n.removeprefix("shapframe.") for n in sys.modules if "shapframe.plot" in n)
    moves = {name.replace("plot", "plots", 1): name for name in plots} | _MODULES
    for old, new in moves.items():
        module = sys.modules[f"shapframe.{old}"] = sys.modules[f"shapframe.{new}"]
        parent, _, name = f"shapframe.{old}".rpartition(".")
        vars(sys.modules[parent]).setdefault(name, module)
