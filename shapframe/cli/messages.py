"""The library's errors and warnings, reworded for someone who types flags and not Python."""

import re
from argparse import ArgumentParser
from collections.abc import Iterable

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_KEYWORD = re.compile(r"(?<![\w(-])([a-z_]+)=(?:\0(\d+)\0|(True|[-\d.]*\d)|(?![\w\[{]))")
_PYTHON = re.compile(r"\w=|\w\(|`|\b(?:pd|np|df|sf|phi)\.\w|\b(?:dtype|DataFrame|Series)\b")
_SENTENCE_END = r"(?<=[.?]) (?=[A-Z`\0]|\w+=|--)"
_CLAUSE_START = r"(?=, or |; |: )"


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

    typed = [re.escape(word) for word in arguments if _PYTHON.search(word)]
    text = re.sub("|".join([_QUOTED, *typed]), set_aside, " ".join(message.split()))
    text = re.sub(r"\bframe\b", "table", _KEYWORD.sub(as_flag, text))
    sentences: list[str] = []
    for sentence in re.split(_SENTENCE_END, text):
        clauses = re.split(_CLAUSE_START, sentence)
        if not sentences:
            clauses[0] = clauses[0].replace("=", " ").replace("`", "")
        is_python = [bool(_PYTHON.search(clause)) for clause in clauses]
        if any(is_python):
            kept = "".join(clauses[: max(is_python.index(True), not sentences)])
            sentences += [kept.rstrip(".") + "."] if kept else []
        else:
            sentences.append("".join(clauses))
    return re.sub(r"\0(\d+)\0", lambda match: verbatim[int(match[1])], " ".join(sentences))
