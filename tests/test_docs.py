"""The examples run, and so does every Python block of the README and the docs."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted(set((ROOT / "examples").glob("*.py")) - {ROOT / "examples/explain_csv.py"})


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(script, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [str(script), *arguments])
        return runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_page_runs(page):
    namespace = {"__name__": "page"}
    exec(compile("\n".join(blocks(page)), page.name, "exec"), namespace)
    assert "sf" in namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda p: p.name)
def test_example_runs(script, capsys):
    run(script)
    assert capsys.readouterr().out


def test_csv_example_explains_real_data(real_credit, capsys):
    real_credit.to_csv("loans.csv", index=False)
    run(ROOT / "examples/explain_csv.py", "loans.csv", "Status")
    assert re.search(r"Income +0\.\d+", capsys.readouterr().out)
    with pytest.raises(SystemExit, match="lacks the column 'status'"):
        run(ROOT / "examples/explain_csv.py", "loans.csv", "status")
