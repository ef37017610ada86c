"""The text of an expression, parsed by recursive descent into a program for a stack.

The precedence is Python's. No part of the text ever reaches Python's own compiler.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from keyword import iskeyword
from typing import Any, NamedTuple, NoReturn

import numpy as np

from shapframe.core.derivation import operations
from shapframe.core.derivation.operations import COMPARISONS, FUNCTIONS, Operation
from shapframe.errors import listing, require_type, shown

MOST_CHARACTERS = 10_000
MOST_DEPTH = 40
_SHOWN_CHARACTERS = 40
"""An error shows this much of the text on each side of the spot."""

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<word>[^\W\d]\w*)
    | (?P<quoted>`(?:[^`]|``)+`)
    | (?P<text>'[^']*'|"[^"]*")
    | (?P<symbol>\*\*|//|[=!<>]=|\S)""",
    re.VERBOSE,
)
_CONDITIONS = "Multiply conditions for 'and', and take their maximum for 'or'."
_ADVICE = {
    **dict.fromkeys(("&", "|", "and", "or"), _CONDITIONS),
    **dict.fromkeys(("~", "!", "not"), "Subtract a condition from 1 for its opposite."),
    **dict.fromkeys(("'", '"'), "The text is never closed."),
    "`": "The name in backticks is empty, or is never closed.",
    "^": "A power is written **.",
    "=": "A comparison is written ==.",
    "if": "A choice is written where(condition, a, b).",
    "None": "Test for a missing value with isna.",
}
_BACKTICKS = "A name with spaces or other signs, or a keyword of Python, goes in backticks."


class Token(NamedTuple):
    kind: str
    """A group of `_TOKEN`, or "end"."""
    text: str
    start: int


class Instruction(NamedTuple):
    """Pushes a column or a constant, or replaces the stack's top by the result of an operation."""

    token: Token
    column: str | None = None
    constant: Any = None
    operation: Operation | None = None
    keeps_last: bool = False
    """Whether the last operand is pushed again, for the next comparison of a chain."""


@dataclass(frozen=True)
class Definition:
    """A derived column's name and expression. Making one raises a ValueError for a faulty text."""

    name: str
    text: str
    program: tuple[Instruction, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        require_type("A derived column's name", self.name, str, "a text")
        require_type(self.name, self.text, str, "an expression as text, such as 'loan / price'")
        if len(self.text) > MOST_CHARACTERS:
            raise ValueError(
                f"The expression of {self.name!r} has {len(self.text):,} characters, and the limit "
                f"is {MOST_CHARACTERS:,}. Derive its parts first, under names of their own."
            )
        object.__setattr__(self, "program", _Parser(self).parse())

    @cached_property
    def reads(self) -> dict[str, Token]:
        """The names in the expression, each with a place where it stands."""
        return {step.column: step.token for step in self.program if step.column is not None}

    def evaluate(self, column: Callable[[str], Any]) -> Any:
        """Return an array, or a scalar if no column is read. `column` gives each operand."""
        stack: list[Any] = []
        for token, name, constant, operation, keeps_last in self.program:
            if operation is None:
                stack.append(constant if name is None else column(name))
                continue
            operands = [stack.pop() for _ in range(operation.n_operands)][::-1]
            try:
                values = operation.function(*operands)
            except (ValueError, TypeError) as error:
                self.refuse(token, f"cannot apply {token.text!r}", f"Here {error}.")
            stack.append(values if np.ndim(values) else np.ravel(values).tolist()[0])
            if keeps_last:
                stack.append(operands[-1])
        return stack[0]

    def refuse(
        self, token: Token, fault: str, advice: str = "", kind: type[ValueError] = ValueError
    ) -> NoReturn:
        """Raise an error whose first line is complete, and whose others point at the token."""
        first = max(0, token.start - _SHOWN_CHARACTERS)
        excerpt = re.sub(r"\s", " ", self.text[first : token.start + _SHOWN_CHARACTERS])
        carets = "^" * min(len(token.text) or 1, _SHOWN_CHARACTERS)
        cause = f"The expression of {self.name!r} {fault} at character {token.start + 1}. {advice}"
        pointer = " " * (token.start - first) + carets
        raise kind(f"{cause.rstrip()}\n    {excerpt}\n    {pointer}") from None


_Term = Token | None
"""Of a part that is parsed, the text constant that it may come to, if any."""


class _Parser:
    def __init__(self, definition: Definition) -> None:
        self.refuse, self.depth, text = definition.refuse, 0, definition.text
        tokens = [Token(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.pending = [Token("end", "", len(text)), *reversed(tokens)]
        self.program: list[Instruction] = []

    def parse(self) -> tuple[Instruction, ...]:
        term = self.comparison()
        self.expect("")
        if len(self.program) == 1:
            self.require_number(term)
        return tuple(self.program)

    def take(self, *symbols: str) -> Token | None:
        """Consume the next token if it is one of these."""
        return self.pending.pop() if self.pending[-1].text in symbols else None

    def expect(self, symbol: str) -> None:
        if self.take(symbol) is None:
            self.unexpected(self.pending[-1], f"It lacks a {symbol!r}.")

    def unexpected(self, token: Token, at_end: str) -> NoReturn:
        if token.kind == "end":
            self.refuse(token, "ends too early", at_end)
        may_be_a_name = token.kind in ("word", "number") or token.text in ".$#@?:"
        advice = _ADVICE.get(token.text, _BACKTICKS if may_be_a_name else "")
        self.refuse(token, f"has an unexpected {shown(token.text)}", advice)

    def require_number(self, term: _Term) -> None:
        if term:
            self.refuse(
                term,
                f"has the text {shown(term.text[1:-1])} in place of a number",
                "Text can be compared by == and !=, or chosen by where. A column's name goes in "
                "backticks.",
            )

    def pushed(self, token: Token, column: str | None = None, constant: Any = None) -> _Term:
        self.program.append(Instruction(token, column, constant))
        return token if token.kind == "text" else None

    def applied(
        self, token: Token, operation: Operation, *operands: _Term, keeps_last: bool = False
    ) -> _Term:
        for position, operand in enumerate(operands):
            if position not in operation.text_operands:
                self.require_number(operand)
        self.program.append(Instruction(token, operation=operation, keeps_last=keeps_last))
        return next(filter(None, operands), None) if token.text == "where" else None

    def comparison(self) -> _Term:
        """As in Python, `a < b < c` means that both hold."""
        left, links = self.sum(), []
        while token := self.take(*COMPARISONS):
            right, goes_on = self.sum(), self.pending[-1].text in COMPARISONS
            self.applied(token, COMPARISONS[token.text], left, right, keeps_last=goes_on)
            left = right
            links.append(token)
        for token in links[1:]:
            self.applied(token, operations.BOTH)
        return None if links else left

    def sum(self) -> _Term:
        return self.from_the_left(operations.SUMS, self.product)

    def product(self) -> _Term:
        return self.from_the_left(operations.PRODUCTS, self.factor)

    def from_the_left(self, table: Mapping[str, Operation], operand: Callable[[], _Term]) -> _Term:
        term = operand()
        while token := self.take(*table):
            term = self.applied(token, table[token.text], term, operand())
        return term

    def factor(self) -> _Term:
        """Every way of nesting passes through here."""
        self.depth += 1
        if self.depth > MOST_DEPTH:
            self.refuse(self.pending[-1], f"is nested more than {MOST_DEPTH} deep")
        if sign := self.take(*operations.SIGNS):
            term = self.applied(sign, operations.SIGNS[sign.text], self.factor())
        else:
            term = self.atom()
            if power := self.take("**"):
                term = self.applied(power, operations.POWER, term, self.factor())
        self.depth -= 1
        return term

    def atom(self) -> _Term:
        token = self.pending.pop()
        kind, text, _ = token
        if text == "(":
            term = self.comparison()
            self.expect(")")
            return term
        if kind == "number":
            number = float(text)
            is_whole = text.replace("_", "").isdigit() and number < 2**53
            return self.pushed(token, constant=int(number) if is_whole else number)
        if kind == "text":
            return self.pushed(token, constant=text[1:-1])
        if text in ("True", "False"):
            return self.pushed(token, constant=text == "True")
        if kind == "quoted":
            return self.pushed(token, text[1:-1].replace("``", "`"))
        if kind != "word" or iskeyword(text):
            self.unexpected(token, "A name or a number must follow.")
        return self.call(token) if self.take("(") else self.pushed(token, text)

    def call(self, name: Token) -> _Term:
        if (function := FUNCTIONS.get(name.text)) is None:
            fault = f"has the unknown function {shown(name.text)}"
            self.refuse(name, fault, f"Choose from {listing(FUNCTIONS)}.")
        operands = [] if self.pending[-1].text == ")" else [self.comparison()]
        while self.take(","):
            operands.append(self.comparison())
        self.expect(")")
        if (count := len(operands)) != function.n_operands:
            fault = f"gives {name.text!r} {count} argument{'s' * (count != 1)}"
            self.refuse(name, fault, f"It takes {function.n_operands}.")
        return self.applied(name, function, *operands)
