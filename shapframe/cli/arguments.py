"""The command's flags and help, and the library's messages in terms of those flags."""

import re
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn, get_args

from shapframe._version import __version__
from shapframe.cli import commands
from shapframe.games.options import MethodName
from shapframe.service import MAX_BYTES

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_KEYWORD = re.compile(r"(?<![\w(-])([a-z_]+)=(?:\0(\d+)\0|(True|[-\d.]*\d)|(?![\w\[{]))")
_PYTHON = re.compile(r"\w=|\w\(|`|\b(?:pd|np|df|sf|phi)\.\w|\b(?:dtype|DataFrame|Series)\b")
_POINTER = re.compile(r"\n.*\n +\^+$")
"""The two lines that point into an expression. The line before them has the position too."""
_SENTENCE_END = r"(?<=[.?]) (?=[A-Z`\0]|\w+=|--)"
_CLAUSE_START = r"(?=, or |; |: )"
_NAMES: dict[str, Any] = {"metavar": "COLUMN", "nargs": "+", "action": "extend", "default": []}
_TABLE = {"type": Path, "help": "a table: .csv, .tsv, .parquet or .xlsx"}
_CUTOFF = {"type": float, "required": True, "help": "rows below this probability are declined"}
_SCALE = {"choices": ("raw", "link", "response", "probability"), "default": "raw"}
_WEIGHTS: dict[str, Any] = {"metavar": "COLUMN", "help": "the column of how much each row counts"}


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
        subparser.set_defaults(run=run, command=subparser, by=None, out=None)
        subparser.set_defaults(memberships=[], weights=None, reasons=None, challenger=None)
        return subparser.add_argument

    add = command(commands.explain, _shared())
    add("--out", type=Path, help="a result (.nc, .zarr), report (.html) or table (.csv, .xlsx...)")
    meaning = "the rows that a report's picker holds, by their names, or all (up to 5,000)"
    add("--show", **_NAMES | {"metavar": "ROW"}, dest="rows", help=meaning)
    add("--method", choices=get_args(MethodName), help="what removing a feature means")
    add("--scale", **_SCALE | {"default": None})

    add = command(commands.audit, _shared(), _groups())
    add("--out", type=Path, default="audit.html", help="the page (default: audit.html)")
    add("--cutoff", type=float, help="adds approval rates and reasons at this probability")
    add("--reasons", type=Path, help="the file of the DenialReasons that is served")
    add("--challenger", type=Path, help="another model's file, to compare on the same rows")
    add("--rising", **_NAMES, help="features with which the prediction should never fall")
    add("--falling", **_NAMES, help="features with which the prediction should never rise")

    add = command(commands.disparity, _shared(), _groups())
    add("--out", **_TABLE)
    add("--cutoff", **_CUTOFF)

    add = command(commands.reasons, _shared())
    add("--out", **_TABLE)
    add("--cutoff", **_CUTOFF | {"required": False})
    add("--top", type=int, help="the most reasons for a row (default: 4)")
    add("--min-contribution", type=float, metavar="SIZE", help="a smaller one is no reason")
    add("--reference", choices=("near_cutoff", "all"), help="(default: near_cutoff)")

    add = command(commands.drift, _shared())
    add("--out", **_TABLE)
    add("--by", metavar="COLUMN", help="the column of periods (default: the table is one)")
    add("--every", choices=commands.PERIODS, help="makes periods of the dates in --by")
    add("--weights", **_WEIGHTS)
    add("--scale", **_SCALE)

    add = command(commands.serve, _reading())
    add("model", type=Path, metavar="FILE", help="a saved Explainer or DenialReasons")
    add("--rows", type=Path, metavar="TABLE", help="the rows that the page lists")
    add("--ignore", **_NAMES, help="columns of that table to keep off the page")
    add("--port", type=int, default=8000, help="(default: 8000; 0 takes a free one)")
    add("--host", default="127.0.0.1", help="the address; all but loopback need a token")
    add("--token", help="what every request must bring (default: $SHAPFRAME_TOKEN)")
    meaning = "a name by which the service is reached, as through a proxy"
    add("--allow-host", **_NAMES | {"metavar": "NAME"}, dest="hosts", help=meaning)
    meaning = f"the longest body of a request (default: {MAX_BYTES:,})"
    add("--max-bytes", type=int, default=MAX_BYTES, metavar="N", help=meaning)

    command(commands.warm_up)
    return root


def _shared() -> _Parser:
    shared = _Parser(add_help=False, parents=[_reading()])
    shared.add_argument("table", type=Path, help="a CSV, TSV, Parquet or Excel file")

    add = shared.add_argument_group("the model").add_argument
    add("--target", metavar="COLUMN", help="the outcome; without --model, a model of it is fitted")
    add("--model", type=Path, help="a file of shapframe, XGBoost, LightGBM, CatBoost or ONNX")
    add("--background", type=Path, help="a table of reference rows, such as the training data")
    add("--class", dest="output", metavar="LABEL", help="the class to explain")
    add("--higher-is-worse", action="store_true", help="that class is the bad outcome")
    add("--ignore", **_NAMES, help="columns that are not features")
    add("--features", **_NAMES, help="the features, in the order of training (default: the rest)")
    meaning = "a column that the model reads, computed from others, such as 'ltv=loan / price'"
    add("--derive", metavar="NAME=EXPRESSION", nargs="+", action="extend", default=[], help=meaning)
    return shared


def _reading() -> _Parser:
    reading = _Parser(add_help=False)
    add = reading.add_argument_group("reading the tables").add_argument
    add("--id", metavar="COLUMN", help="the column that names the rows")
    add("--labels", **_NAMES, help="columns to read as labels, though they look like numbers")
    add("--names", **_NAMES, help="the columns' names, for a file without a header")
    add("--header", type=int, metavar="LINE", help="the header's line, from 1 (default: detected)")
    meaning = "what stands for a missing value, such as '?'; among labels, in place of NA and NULL"
    add("--missing", metavar="TEXT", nargs="+", action="extend", help=meaning)
    add("--sep", help="the field separator (default: detected)")
    add("--quote", default='"', help='the quotation mark (default: ")')
    add("--decimal", default=".", help="the decimal mark (default: .)")
    add("--thousands", default="", help="the mark between thousands (default: none)")
    add("--encoding", default="utf-8", help="the text encoding (default: utf-8)")
    add("--sheet", help="the worksheet's name (default: the first)")
    return reading


def _groups() -> _Parser:
    groups = _Parser(add_help=False)
    section = groups.add_argument_group("the groups")
    add = section.add_mutually_exclusive_group().add_argument
    add("--by", metavar="COLUMN", help="the column of each row's group")
    add("--memberships", **_NAMES, help="the columns of each row's probability of each group")
    add = section.add_argument
    add("--baseline", metavar="LABEL", help="the group to compare with (default: the largest)")
    add("--weights", **_WEIGHTS)
    return groups


def in_flags(message: str, command: ArgumentParser, arguments: Iterable[str] = ()) -> str:
    """The message on one line, with flags for keywords and without advice that needs Python.

    A keyword such as `scale='link'` becomes `--scale link` if the command has a flag with that
    destination and that choice. A sentence then ends before its first clause that still holds
    Python. The opening clause states the cause, so it always stays. Quoted text and the command
    line's `arguments` are the user's own, and are never taken for Python.
    """
    flags = {action.dest: action for action in command._actions if action.option_strings}
    verbatim: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        verbatim.append(match[0])
        return f"\0{len(verbatim) - 1}\0"

    def as_flag(match: re.Match[str]) -> str:
        flag = flags.get(match[1])
        value = verbatim[int(match[2])].strip("'\"") if match[2] else match[3]
        if flag is None or (value and flag.choices and value not in flag.choices):
            return match[0]
        return flag.option_strings[0] + (f" {value}" if value and flag.nargs != 0 else "")

    message = _POINTER.sub("", message)
    typed = [re.escape(word) for word in arguments if _PYTHON.search(word)]
    text = re.sub("|".join([_QUOTED, *typed]), set_aside, " ".join(message.split()))
    text = re.sub(r"\bframe\b", "table", _KEYWORD.sub(as_flag, text))
    sentences: list[str] = []
    for sentence in re.split(_SENTENCE_END, text):
        clauses = re.split(_CLAUSE_START, sentence)
        if not sentences:
            clauses[0] = re.sub(r"(?<=\w)= ?", " ", clauses[0]).replace("`", "")
        is_python = [bool(_PYTHON.search(clause)) for clause in clauses]
        if any(is_python):
            kept = "".join(clauses[: max(is_python.index(True), not sentences)])
            sentences += [kept.rstrip(".") + "."] if kept else []
        else:
            sentences.append("".join(clauses))
    return re.sub(r"\0(\d+)\0", lambda match: verbatim[int(match[1])], " ".join(sentences))
