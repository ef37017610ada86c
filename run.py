"""Set up a virtual environment, and run one of the project's tasks in it.

quickstart   The quick start.
test         The tests, and the examples in docstrings.
slow         The long tests: of every verb, Dask, processes, the examples and the docs' code.
integrations The tests against torch, Spark and other heavy libraries, and of the pages in Chromium.
lint         ruff, mypy and import-linter.
docs         The documentation site, in build/docs. Any warning fails it.
kernels      The kernels' tests, compiled for AVX2 and for a generic processor.
oldest       The model tests on the oldest supported libraries, under Python 3.11.
newest       All the tests on the newest libraries, under the newest Python that is installed.
"""

import argparse
import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
INSTALL = "python -m pip install --quiet --no-compile"
PYTEST = "python -m pytest -q -n auto --maxprocesses 4"
KERNEL_TESTS = (
    f"{PYTEST} tests/algorithms tests/solvers/test_controlled.py"
    " tests/models/test_kernel_machines.py tests/models/test_ensembles.py"
    " tests/games/test_tracing.py tests/models/test_catboost_combinations.py"
)
AVX2 = "NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,-avx512f"
GENERIC = "NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES="
TARGETS = [AVX2, GENERIC] if platform.machine().lower() in ("x86_64", "amd64") else [GENERIC]
TASKS = {
    "quickstart": (".", ["python examples/quickstart.py"]),
    "test": (".[test]", [f"{PYTEST} -m 'not slow'"]),
    "slow": (".[test]", [f"{PYTEST} -m slow"]),
    "integrations": (".[integrations]", [f"{PYTEST} --dist loadgroup tests/integrations"]),
    "lint": (".[test,lint]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "docs": (".[docs]", ["python -m sphinx -W --keep-going docs build/docs"]),
    "kernels": (".[test]", [f"{target} {KERNEL_TESTS}" for target in TARGETS]),
    "oldest": (".[oldest]", [f"{PYTEST} tests/models"]),
    "newest": (
        ".[newest] --upgrade --upgrade-strategy eager",
        # Without their dependents in view, no other package's cap holds these two back.
        [f"{INSTALL} --upgrade --no-deps scikit-learn xgboost", PYTEST],
    ),
}
OWN_ENVIRONMENT = ("integrations", "oldest", "newest")


def installed_pythons() -> dict[tuple[int, int], Path]:
    """The interpreters on the PATH, and pyenv's, by version."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    pythons = {sys.version_info[:2]: Path(sys.executable)}
    for folder in [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]:
        for path in folder.glob("python3.*"):
            version = re.fullmatch(r"python3\.(\d\d)(\.exe)?", path.name)
            if version and subprocess.run([path, "-V"], capture_output=True).returncode == 0:
                pythons.setdefault((3, int(version[1])), path)
    return pythons


def python_for(task: str) -> Path:
    if task not in ("oldest", "newest"):
        return Path(sys.executable)
    pythons = installed_pythons()
    if task == "oldest" and (3, 11) not in pythons:
        sys.exit("The oldest libraries were built for Python 3.11, which is not installed.")
    return pythons[(3, 11) if task == "oldest" else max(pythons)]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=TASKS)
    task = parser.parse_args().task
    package, commands = TASKS[task]
    environment = ROOT / (f".venv-{task}" if task in OWN_ENVIRONMENT else ".venv")
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    if not programs.exists():
        subprocess.check_call([python_for(task), "-m", "venv", environment])
    for command in [f"{INSTALL} --editable {package}", *commands]:
        print(f"{environment.name}: {command}", flush=True)
        words = shlex.split(command)
        settings = dict(word.split("=") for word in words if word.startswith("NUMBA_"))
        program, *arguments = words[len(settings) :]
        variables = os.environ | settings
        if task == "oldest":  # Its kernels are compiled against another NumPy.
            variables["NUMBA_CACHE_DIR"] = str(environment / "kernels")
        if status := subprocess.call([programs / program, *arguments], cwd=ROOT, env=variables):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
