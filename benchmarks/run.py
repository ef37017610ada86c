"""Measure every published figure, and write the tables into docs/performance.md.

That page describes each measurement. This needs the `bench` extra and a quiet machine.
"""

import argparse
import os
import platform
import re
import sys
import time
import traceback
from importlib.metadata import distributions
from pathlib import Path
from pkgutil import resolve_name

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "performance.md"

# These are imported late, because Numba reads its target from the environment as it loads.
SECTIONS = {
    "probabilities": "sampled:probabilities",
    "coverage": "sampled:coverage",
    "loss": "sampled:loss",
    "beyond_trees": "sampled:beyond_trees",
    "trees": "trees:cells",
    "serving": "verbs:serving",
    "stability": "verbs:stability",
    "dependence": "verbs:dependence",
    "recourse": "verbs:recourse",
    "service": "service:service",
    "selection": "selection:selection",
    "conditional": "estimators:conditional",
    "torch": "deep:network",
    "surrogate": "estimators:surrogate",
    "sampling": "estimators:sampling",
    "fitting": "trees:fitting",
    "first_call": "trees:first_call",
    "dask": "trees:cluster",
    "spark": "spark:spark",
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,-avx512f",
}
PEERS = ["shap", "captum", "shapiq", "woodelf-explainer", "dice-ml", "powershap", "probatus"]
LIBRARIES = ["xgboost", "lightgbm", "catboost", "scikit-learn", "numba", "numpy", "pandas", "dask"]
LIBRARIES += ["pyspark"]


def processor():
    listing = Path("/proc/cpuinfo")
    name = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return name[1] if name else platform.processor()


def target():
    """The vector instructions that kernels are compiled for, and LLVM's name of the processor."""
    from numba.core.registry import cpu_target

    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    known = {"+avx512bw": "AVX-512", "+avx2": "AVX2"}
    widest = next((known[flag] for flag in known if flag in features.split(",")), None)
    return f"{widest or platform.machine()} ({name})"


def machine():
    from joblib import cpu_count

    installed = {one.name.lower().replace("_", "-"): one.version for one in distributions()}

    def versions(names):
        return ", ".join(f"{name} {installed.get(name, 'absent')}" for name in names)

    return (
        f"- Processor: {processor()}, {cpu_count()} cores, under {platform.system()}\n"
        f"- Kernels compiled for: {target()}\n"
        f"- Python: {platform.python_version()}\n"
        f"- Peers: {versions(PEERS)}\n"
        f"- Libraries: {versions(LIBRARIES)}"
    )


def markdown(lines):
    """A table of dicts, whose keys are the headings."""
    headings = sorted(dict.fromkeys(key for line in lines for key in line), key="Note".__eq__)
    body = [[str(line.get(heading, "")) for heading in headings] for line in lines]
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *body]
    )


def publish(name, text, write):
    """Print the text, and put it between the page's two comments of this name."""
    print(f"\n## {name}\n\n{text}", flush=True)
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = PAGE.read_text(encoding="utf-8").split(opening)
    _, after = rest.split(closing)
    if write:
        PAGE.write_text(f"{before}{opening}\n\n{text}\n\n{closing}{after}", encoding="utf-8")


def measure(names, write):
    """Publish each section as it ends, and return the names of those that failed."""
    publish("machine", machine(), write)
    failed = []
    for name in names:
        start = time.perf_counter()
        try:
            tables = [markdown(table) for table in resolve_name(SECTIONS[name])()]
        except Exception:  # The other sections are still worth their time.
            traceback.print_exc()
            failed.append(name)
            continue
        # Sections can be run apart, so each names its own machine.
        caption = f"*{processor()}, with kernels compiled for {target()}.*"
        publish(name, "\n\n".join([*tables, caption]), write)
        print(f"\nThis section took {time.perf_counter() - start:.0f} s.", flush=True)
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    parser.add_argument("--avx2", action="store_true", help="compile for AVX2, on any x86 machine")
    parser.add_argument("--smoke", action="store_true", help="use tiny sizes, and write nothing")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="FOLDER",
        help="print our times beside those of the checkout in FOLDER, and write nothing",
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    if options.against and not (options.against / "shapframe").is_dir():
        parser.error(f"{options.against} is not a checkout of shapframe")

    sys.path.insert(1, str(ROOT))
    if options.avx2:
        os.environ.update(AVX2)
    if options.smoke:
        os.environ["BENCHMARK_SMOKE"] = "1"
    else:
        os.environ.pop("OMP_NUM_THREADS", None)  # Each measurement sets its own threads.

    names = options.sections or list(SECTIONS)
    if options.against:
        print(machine(), end="\n\n")
        failed = resolve_name("against:compare")(ROOT, options.against.resolve(), names)
    else:
        failed = measure(names, write=not options.smoke)
    if failed:
        sys.exit(f"These failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
