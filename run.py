"""Set up a virtual environment in .venv, and run the quick start, the tests or the linters."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "quickstart": (".", ["examples/quickstart.py"]),
    "test": (".[test]", ["-m pytest -q -n auto --maxprocesses 4"]),
    "lint": (".[test,lint]", ["-m ruff check", "-m ruff format --check", "-m mypy"]),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    package, commands = TASKS[parser.parse_args().task]
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing {package} into {ENVIRONMENT}", flush=True)
    for command in [f"-m pip install --quiet --no-compile --editable {package}", *commands]:
        if status := subprocess.call([PYTHON, *command.split()], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
