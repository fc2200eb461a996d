"""The source and the local names of one inlined call."""

import ast
import inspect
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from sbr_core.compiler.scalar import library
from sbr_core.compiler.scalar.emitter import Location, TranslationError
from sbr_core.compiler.scalar.values import Value, Variable


class Source(NamedTuple):
    definition: ast.FunctionDef
    lines: dict[int, str]
    assignment_counts: Counter[str]
    """How many statements or parameters bind each local name."""


@cache
def read_source(code: CodeType, path: str) -> Source:
    """Parse the function of `code`. Equal code objects can come from files with another `path`."""
    try:
        lines, first_line = inspect.getsourcelines(code)
        # Unlike dedenting, an enclosing statement accepts any indentation of comments and strings.
        module = ast.parse("if 1:\n" * lines[0][0].isspace() + "".join(lines))
    except OSError, SyntaxError:
        raise TranslationError(
            f"the source of {code.co_name} is not available from {path}; "
            "define it with def, in a file or a notebook cell"
        ) from None
    definition = module.body[0].body[0] if isinstance(module.body[0], ast.If) else module.body[0]
    if not isinstance(definition, ast.FunctionDef) or definition.name != code.co_name:
        raise TranslationError(f"{code.co_name} at {path}:{first_line} must be defined with def")
    ast.increment_lineno(definition, first_line - 1 - lines[0][0].isspace())
    counts = Counter(
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(definition)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )
    return Source(definition, dict(enumerate(lines, first_line)), counts)


def has_node(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    """Return whether the tree of `node` has an instance of one of `kinds`."""
    return any(isinstance(child, kinds) for child in ast.walk(node))


@dataclass
class Frame:
    """One inlined call of `function`. Its variables' names in the output start with `prefix`."""

    function: FunctionType
    prefix: str
    bindings: dict[str, Value | Variable] = field(default_factory=dict)
    """The local names that are assigned on every path to the current statement."""
    suspended_names: frozenset[str] = frozenset()
    """The names that hold values for lanes that wait for the end of an `else` block."""
    loop_flags: list[tuple[str, str]] = field(default_factory=list)
    """For each enclosing loop, the variables of the lanes that ran `break` and `continue`."""
    return_types: set[bool] = field(default_factory=set)
    """For each `return` so far, whether it has a value."""

    @property
    def source(self) -> Source:
        return read_source(self.function.__code__, self.function.__code__.co_filename)

    @property
    def is_library(self) -> bool:
        """Whether errors belong to the caller's line."""
        return self.function.__module__ == library.__name__

    @property
    def return_flag(self) -> str:
        """The variable of the lanes that have returned."""
        return f"returned_{self.prefix}"

    @property
    def result_name(self) -> str:
        return f"result_{self.prefix}"

    def get_location(self, line_number: int) -> Location:
        """Return the location of `line_number`, without the directory, which can be private."""
        code = self.function.__code__
        text = self.source.lines[line_number].strip()
        return Location(Path(code.co_filename).name, line_number, code.co_name, text)
