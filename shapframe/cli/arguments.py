"""The command's flags and help."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NoReturn, get_args

from shapframe._version import __version__
from shapframe.cli import commands
from shapframe.games.options import MethodName


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See {self.prog} --help.")


def parser() -> ArgumentParser:
    """The parser. Its result's `run` is the function of the chosen command."""
    root = _Parser(prog="shapframe", description="Explain a model of a table with Shapley values.")
    root.add_argument("--version", action="version", version=f"shapframe {__version__}")
    subparsers = root.add_subparsers(title="commands", required=True)

    def command(run: Any, *parents: _Parser) -> Any:
        name, summary = run.__name__.replace("_", "-"), run.__doc__
        subparser = subparsers.add_parser(name, help=summary, description=summary, parents=parents)
        subparser.set_defaults(run=run, command=subparser, by=None)
        return subparser.add_argument

    add = command(commands.explain, _shared())
    add("--out", type=Path, help="a result (.nc, .zarr), report (.html) or table (.csv, .xlsx...)")
    add("--method", choices=get_args(MethodName), help="what removing a feature means")
    add("--scale", choices=("raw", "link", "response", "probability"), default="raw")

    add = command(commands.audit, _shared())
    add("--out", type=Path, default="audit.html", help="the page (default: audit.html)")
    add("--cutoff", type=float, help="adds the reasons for denial at this probability")
    add("--by", metavar="COLUMN", help="adds the gaps between this column's groups")

    add = command(commands.reasons, _shared())
    add("--out", type=Path, help="a table: .csv, .tsv, .parquet or .xlsx")
    add("--cutoff", type=float, required=True, help="rows below this probability are declined")
    add("--top", type=int, default=4, help="the most reasons for a row (default: 4)")
    add("--reference", choices=("near_cutoff", "all"), default="near_cutoff")

    command(commands.warm_up)
    return root


def _shared() -> _Parser:
    shared = _Parser(add_help=False)
    shared.add_argument("table", type=Path, help="a CSV, TSV, Parquet or Excel file")
    names: dict[str, Any] = {"metavar": "COLUMN", "nargs": "+", "action": "extend", "default": []}

    add = shared.add_argument_group("the model").add_argument
    add("--target", metavar="COLUMN", help="the outcome; without --model, a model of it is fitted")
    add("--model", type=Path, help="shapframe's, XGBoost's, LightGBM's or CatBoost's own file")
    add("--background", type=Path, help="a table of reference rows, such as the training data")
    add("--class", dest="output", metavar="LABEL", help="the class to explain")
    add("--higher-is-worse", action="store_true", help="that class is the bad outcome")
    add("--ignore", **names, help="columns that are not features")
    add("--features", **names, help="the features, in the order of training (default: the rest)")

    add = shared.add_argument_group("reading the tables").add_argument
    add("--id", metavar="COLUMN", help="the column that names the rows")
    add("--labels", **names, help="columns to read as labels, though they look like numbers")
    add("--names", **names, help="the columns' names, for a file without a header")
    add("--header", type=int, metavar="LINE", help="the header's line, from 1 (default: detected)")
    add(
        "--missing",
        metavar="TEXT",
        nargs="+",
        action="extend",
        help="what stands for a missing value, such as '?'; among labels, in place of NA and NULL",
    )
    add("--sep", help="the field separator (default: detected)")
    add("--quote", default='"', help='the quotation mark (default: ")')
    add("--decimal", default=".", help="the decimal mark (default: .)")
    add("--thousands", default="", help="the mark between thousands (default: none)")
    add("--encoding", default="utf-8", help="the text encoding (default: utf-8)")
    add("--sheet", help="the worksheet's name (default: the first)")
    return shared
