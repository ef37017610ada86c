"""What a kernel may assume of the batch of rows that it is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

IS_PART = ContextVar("is_part", default=False)
"""The rows are a part of a larger table, so their number must not choose a kernel."""
IS_ONE_OF_MANY = ContextVar("is_one_of_many", default=False)
"""The solver being made is one of many, for as many backgrounds, so it must be quick to prepare."""


@contextmanager
def marked(flag: ContextVar[bool], holds: bool = True) -> Iterator[None]:
    """Raise a flag for the calling thread, if `holds` is true."""
    token = flag.set(holds or flag.get())
    try:
        yield
    finally:
        flag.reset(token)
