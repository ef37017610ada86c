"""Set up a virtual environment in .venv, and run the quick start, the tests or the linters."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "quickstart": (".", ["python examples/quickstart.py"]),
    "test": (".[test]", ["python -m pytest -q -n auto --maxprocesses 4"]),
    "lint": (".[test,lint]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    package, commands = TASKS[parser.parse_args().task]
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing {package} into {ENVIRONMENT}", flush=True)
    for command in [f"python -m pip install --quiet --no-compile --editable {package}", *commands]:
        program, *arguments = command.split()
        if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
