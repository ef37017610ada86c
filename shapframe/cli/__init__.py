"""The `shapframe` command."""

import sys
import warnings
from collections.abc import Sequence

from shapframe.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return the exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _tell("warning", message)
        try:
            options = parser().parse_args(arguments)
            options.run(options)
        except KeyboardInterrupt:
            return 130
        except Exception as error:  # Each reader and model library has classes of its own.
            _tell("error", str(error) or type(error).__name__)
            return 1
    return 0


def _tell(kind: str, message: object) -> None:
    print(f"shapframe: {kind}:", *str(message).split(), file=sys.stderr)
