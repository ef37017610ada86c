"""Redraw docs/images: run the tutorial, and save the latest figure wherever it shows a picture."""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent
STEPS = re.compile(r"```python\n(.*?)```|\]\((images/\w+\.png)\)", re.DOTALL)

if __name__ == "__main__":
    scope: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for code, picture in STEPS.findall((DOCS / "tutorial.md").read_text("utf-8")):
            exec(code, scope)
            if picture:
                plt.savefig(DOCS / picture, dpi=100)
