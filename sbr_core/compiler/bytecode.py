"""Normalized forms of Python code, without docstrings, comments or line numbers."""

import ast
import dis
import inspect
from functools import cache
from types import CodeType
from typing import NamedTuple

_IGNORED_OPERATIONS = {"NOP", "EXTENDED_ARG", "NOT_TAKEN"}
_INLINE_CACHE = dis.opmap["CACHE"]
_JUMPS = {dis.opname[opcode] for opcode in dis.hasjump}
_NAME_OPERATIONS = {dis.opname[opcode] for opcode in dis.hasname}
_SIGNATURE_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR


class Reference(NamedTuple):
    """A read of a global or a free variable, and the attribute reads that directly follow it."""

    name: str
    is_global: bool
    attributes: list[str]


class NormalizedCode(NamedTuple):
    """`text` lists the instructions. Their operands that are objects are in the other fields."""

    text: str
    constants: list[object]
    references: list[Reference]


def decode_instructions(code: CodeType) -> list[tuple[str, int]]:
    """Return the name and operand of each instruction of `code`, omitting no-op instructions.

    A jump's operand is the index of its target in the list, because line breaks can add no-ops.
    This is several times faster than `dis.get_instructions`, and runs on every start.
    """
    words = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    encoded = [(offset, *word) for offset, word in enumerate(words) if word[0] != _INLINE_CACHE]
    end_offsets = [offset for offset, _, _ in encoded[1:]] + [len(code.co_code) // 2]
    instructions: list[tuple[str, int]] = []
    indices_by_offset = {}
    operand_prefix = 0
    for position, (offset, opcode, byte) in enumerate(encoded):
        indices_by_offset[offset] = len(instructions)
        name, operand = dis.opname[opcode], operand_prefix | byte
        operand_prefix = operand << 8 if name == "EXTENDED_ARG" else 0
        if name in _JUMPS:
            # Jumps are relative to the end of the instruction's inline cache.
            next_offset = end_offsets[position]
            operand = next_offset - operand if "BACKWARD" in name else next_offset + operand
        if name not in _IGNORED_OPERATIONS:
            instructions.append((name, operand))
    return [
        (name, indices_by_offset[operand] if name in _JUMPS else operand)
        for name, operand in instructions
    ]


@cache
def normalize_code(code: CodeType) -> NormalizedCode:
    """Return the instructions of `code`, independent of its layout and its variables' names."""
    first_free_index = len({*code.co_varnames, *code.co_cellvars})
    operations: list[tuple[str, object]] = []
    constants: list[object] = []
    references: list[Reference] = []
    attributes: list[str] = []
    for name, operand in decode_instructions(code):
        normalized_operand: object = operand
        if name != "LOAD_ATTR":
            attributes = []
        # The lowest bit of these two operands is a flag that marks a call.
        if name == "LOAD_ATTR":
            normalized_operand = code.co_names[operand >> 1]
            attributes.append(code.co_names[operand >> 1])
        elif name == "LOAD_GLOBAL":
            normalized_operand = operand & 1
            references.append(Reference(code.co_names[operand >> 1], True, attributes))
        elif name == "LOAD_DEREF" and operand >= first_free_index:
            variable = code.co_freevars[operand - first_free_index]
            references.append(Reference(variable, False, attributes))
        elif name == "LOAD_CONST":
            normalized_operand = 0
            constants.append(code.co_consts[operand])
        elif name in _NAME_OPERATIONS:
            normalized_operand = operand, code.co_names
        operations.append((name, normalized_operand))

    parameter_count = code.co_argcount + code.co_kwonlyargcount
    header = (
        # Callers can pass arguments by name.
        code.co_varnames[:parameter_count],
        code.co_argcount,
        code.co_flags & _SIGNATURE_FLAGS,
        code.co_exceptiontable,
    )
    return NormalizedCode(repr((header, operations)), constants, references)


def normalize_source(source: str) -> str:
    """Return the syntax tree of the module `source` as text."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ast.dump(tree)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
