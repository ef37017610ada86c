"""Every Python block of the README and the docs runs, and the site leaves out no public name."""

import re
from pathlib import Path

import pytest

import shapframe as sf
from shapframe.accessors import FrameAccessor, PlotAccessor, ResultAccessor

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_page_runs(page):
    namespace = {"__name__": "page"}
    exec(compile("\n".join(blocks(page)), page.name, "exec"), namespace)
    assert "sf" in namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def public(accessor):
    return [name for name in vars(accessor) if not name.startswith("_")]


def test_every_public_name_is_in_the_reference():
    reference = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.md"))
    listed = set(re.findall(r"^(?:   |\| `)([\w.]+)", reference, re.MULTILINE))
    names = {
        *(name for name in sf.__all__ if name != "plot"),
        *(f"plot.{name}" for name in [*sf.plot.__all__, *public(PlotAccessor)]),
        *(f"DataFrame.xai.{name}" for name in public(FrameAccessor)),
        *(f"DataArray.xai.{name}" for name in public(ResultAccessor)),
    }
    assert names - listed == set()


def test_the_gallery_draws_every_plot():
    drawn = re.findall(r"\.plot\.(\w+)\(", "\n".join(blocks(ROOT / "docs" / "gallery.md")))
    assert {getattr(sf.plot, name) for name in drawn} == {
        getattr(sf.plot, name) for name in sf.plot.__all__
    }
