"""Keep right-to-left text from reordering what stands beside it (Unicode Standard Annex 9)."""

from unicodedata import bidirectional

_FSI, _PDI = "\N{FIRST STRONG ISOLATE}", "\N{POP DIRECTIONAL ISOLATE}"
_LRE, _RLE = "\N{LEFT-TO-RIGHT EMBEDDING}", "\N{RIGHT-TO-LEFT EMBEDDING}"
_PDF, _LRM = "\N{POP DIRECTIONAL FORMATTING}", "\N{LEFT-TO-RIGHT MARK}"


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and any(bidirectional(letter) in ("R", "AL") for letter in text)


def isolate(text: str) -> str:
    """Text that takes its direction from itself alone, and lends it to no neighbour."""
    return f"{_FSI}{text}{_PDI}"


def isolate_if_needed(text: str) -> str:
    """Isolate a part of a left-to-right line, if that part has right-to-left letters."""
    return isolate(text) if has_right_to_left(text) else text


def embed(line: str) -> str:
    """Isolate a line with older control characters, since Matplotlib's font lacks the newer."""
    line = line.replace(_FSI, _LRM).replace(_PDI, _LRM)
    if not has_right_to_left(line):
        return line
    first = next(kind for kind in map(bidirectional, line) if kind in ("L", "R", "AL"))
    return f"{_LRM}{_LRE if first == 'L' else _RLE}{line}{_PDF}{_LRM}"
