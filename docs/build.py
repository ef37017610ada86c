"""Rewrite the generated parts of the docs: api.md from docstrings, and the tutorial's pictures."""

import contextlib
import inspect
import re
import tempfile
from pathlib import Path

import shapframe as sf

DOCS = Path(__file__).resolve().parent
INTRODUCTION = """# API reference

A function whose first argument is `df` is also a method of `df.xai`, and one whose first argument
is `phi` of `phi.xai`. [Plots](plots.md) and [the test kit](testing.md) have pages of their own.
`sf.FORM` and `sf.LEGIT` list [the credit world's](credit-world.md) columns.

`python docs/build.py` writes this page from the docstrings.
"""


def entry(name: str, thing: object) -> str:
    text = re.sub(r"\n([\w ]+)\n-{3,}\n", r"\n\1:\n\n", inspect.getdoc(thing) or "")
    text, _, examples = text.partition("Examples:\n")
    text = re.sub(r"^(\S.*)\n    (?=\S)", r"- `\1`: ", text, flags=re.MULTILINE)
    text += re.sub(r"^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", examples, flags=re.MULTILINE)
    if inspect.isclass(thing) and (issubclass(thing, Exception) or thing is sf.BoostedTrees):
        return f"### `{name}`\n\n{text}\n"
    signature = inspect.signature(thing)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    arguments = inspect.Signature([one for one in bare if one.name != "self"])
    return f"### `{name}`\n\n`{name}{arguments}`\n\n{text}\n"


def api() -> str:
    sections = {"On a DataFrame": [], "On a result": [], "Other functions": [], "Classes": []}
    for name in sf.__all__:
        if inspect.isfunction(thing := getattr(sf, name)):
            subject = next(iter(inspect.signature(thing).parameters))
            title = {"df": "On a DataFrame", "phi": "On a result"}.get(subject, "Other functions")
            sections[title].append(entry(name, thing))
        elif inspect.isclass(thing):
            methods = inspect.getmembers(thing, inspect.isfunction)
            public = [entry(f"{name}.{own}", f) for own, f in methods if not own.startswith("_")]
            sections["Classes"] += [
                entry(name, thing),
                *(public if thing is sf.BoostedTrees else []),
            ]
    parts = [f"## {title}\n\n" + "\n".join(entries) for title, entries in sections.items()]
    return "\n".join([INTRODUCTION, *parts])


def draw_pictures() -> None:
    """Run the tutorial, and save the latest figure wherever it shows a picture."""
    import matplotlib.pyplot as plt

    steps = r"```python\n(.*?)```|\]\((images/\w+\.png)\)"
    scope: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for code, picture in re.findall(
            steps, (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL
        ):
            exec(code, scope)
            if picture:
                plt.savefig(DOCS / picture, dpi=100)


if __name__ == "__main__":
    (DOCS / "api.md").write_text(api(), "utf-8")
    draw_pictures()
