"""The exceptions that sbr raises for expected failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class SbrError(Exception):
    """The base class of sbr's exceptions. Its message is safe to show to a user."""


class Problem(NamedTuple):
    pointer: str
    """The JSON pointer of the cause, such as `/game/transitions/1/0/1`."""
    detail: str


class InvalidInput(SbrError, ValueError):
    """Invalid input. `problems` lists each cause with its JSON pointer."""

    def __init__(self, pointer: str, detail: str, *more: Problem) -> None:
        super().__init__(pointer, detail, *more)
        self.problems = [Problem(pointer, detail), *more]

    def __str__(self) -> str:
        return "; ".join(
            f"{pointer}: {detail}" if pointer else detail for pointer, detail in self.problems
        )


class MethodFailed(SbrError):
    """An algorithm could not compute a finite or certified result."""


@contextmanager
def prefix_error_pointers(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the JSON pointers of any `InvalidInput` raised in the block."""
    try:
        yield
    except InvalidInput as error:
        first, *more = (Problem(prefix + pointer, detail) for pointer, detail in error.problems)
        raise InvalidInput(*first, *more) from None
