"""Sphinx's settings. `python run.py docs` builds the site in build/docs."""

import re
import textwrap

import sphinx_autosummary_accessors

import shapframe

project = html_title = "shapframe"
release = shapframe.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_autosummary_accessors",
    "matplotlib.sphinxext.plot_directive",
]
templates_path = ["_templates", sphinx_autosummary_accessors.templates_path]
exclude_patterns = ["_templates"]

default_role = "literal"  # A docstring's `backticks` are code, as in Markdown.
smartquotes_action = "De"  # Quotes stay straight, since options like "loss" get copied.
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {"exclude-members": "from_setup, from_notices, setup"}
napoleon_google_docstring = False
napoleon_use_param = napoleon_use_rtype = False
napoleon_use_ivar = True

plot_include_source = True
plot_formats = [("png", 100)]
plot_html_show_formats = plot_html_show_source_link = False

html_theme = "pydata_sphinx_theme"
html_show_copyright = html_show_sourcelink = False


def draw_gallery(app, page, source):
    """Give the gallery's Python blocks to the plot directive, so the page stays plain Markdown."""

    def directive(block):
        # Each eval-rst block counts its figures from 1, so name the files (Matplotlib 3.11).
        options = f":context: close-figs\n:filename-prefix: gallery-{block.start()}"
        body = textwrap.indent(f"{options}\n\n{block[1]}", "   ")
        return f"```{{eval-rst}}\n.. plot::\n{body}```"

    if page == "gallery":
        source[0] = re.sub(r"```python\n(.*?)```", directive, source[0], flags=re.DOTALL)


def omit_receiver(app, what, name, function, options, lines):
    """An accessor's method shares its function's docstring, but is not passed `df` or `phi`."""
    if ".xai." in name:
        entry = r"^(df|phi)\n(    .*\n)+"
        lines[:] = re.sub(entry, "", "\n".join(lines), count=1, flags=re.MULTILINE).split("\n")


def setup(app):
    app.connect("autodoc-process-docstring", omit_receiver, priority=400)  # Before Napoleon.
    app.connect("source-read", draw_gallery)
