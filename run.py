"""Set up a virtual environment in .venv, and run the quick start, the tests or the linters.

`docs` builds the documentation site in build/docs, and fails on any warning.

`oldest` runs the model tests on the oldest supported libraries, in .venv-oldest. It needs Python
3.11, for which those were built.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TASKS = {
    "quickstart": (".", ["python examples/quickstart.py"]),
    "test": (".[test]", ["python -m pytest -q -n auto --maxprocesses 4"]),
    "lint": (".[test,lint]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "docs": (".[docs]", ["python -m sphinx -W --keep-going docs build/docs"]),
    "oldest": (".[oldest]", ["python -m pytest -q tests/models"]),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    task = parser.parse_args().task
    package, commands = TASKS[task]
    environment = ROOT / (".venv-oldest" if task == "oldest" else ".venv")
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    if not programs.exists():
        venv.create(environment, with_pip=True)
    print(f"Installing {package} into {environment}", flush=True)
    for command in [f"python -m pip install --quiet --no-compile --editable {package}", *commands]:
        program, *arguments = command.split()
        if status := subprocess.call([programs / program, *arguments], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
