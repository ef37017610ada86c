"""The `shapframe` command."""

import io
import sys
import warnings
from collections.abc import Sequence

from shapframe.cli.arguments import in_flags, parser
from shapframe.errors import ShapframeWarning

_REFUSALS = (ValueError, TypeError, OSError, ImportError, MemoryError)
"""What bad input raises. Any other exception is a bug, and keeps its traceback."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return the exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = parser()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe's encoding may lack a name's letters.
            stream.reconfigure(errors="backslashreplace")

    def tell(kind: str, message: object) -> None:
        print(f"shapframe: {kind}: {in_flags(str(message), command, words)}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("default", ShapframeWarning)
        warnings.showwarning = lambda message, *_: tell("warning", message)
        try:
            options = command.parse_args(words)
            command = options.command
            options.run(options)
            if options.out:
                print(f"\nWrote {options.out}")
        except KeyboardInterrupt:
            return 130
        except _REFUSALS as error:
            tell("error", str(error) or type(error).__name__)
            return 1
    return 0
