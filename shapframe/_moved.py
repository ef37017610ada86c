"""The first release's module paths, which pickles and users' imports may name."""

import sys

_MODULES = {
    "columns": "core.columns",
    "credit": "datasets.credit",
    "explainer": "explainers.explainer",
    "methods": "explainers.methods",
    "interaction": "explainers.interactions",
    "contrasts": "explainers.contrasts",
    "conditioners": "explainers.conditioners",
    "scoring": "inspection.scoring",
    "denial": "decisions.denial",
    "analysis.reasons": "decisions.reasons",
    "analysis.spread": "analysis.contrasts",
    "boosting.storage": "boosting.model",
    "result.foreign": "result.importing",
}


def keep_importable() -> None:
    """Let each old path stand for the module that holds its public names today."""
    plots = [name.removeprefix("shapframe.") for name in sys.modules if "shapframe.plot" in name]
    for old, new in (_MODULES | {name.replace("plot", "plots", 1): name for name in plots}).items():
        module = sys.modules[f"shapframe.{old}"] = sys.modules[f"shapframe.{new}"]
        if "." not in old:
            setattr(sys.modules["shapframe"], old, module)
