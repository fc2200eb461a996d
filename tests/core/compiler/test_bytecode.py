"""The bytecode decoder against `dis`, on the code of a large standard library module."""

import argparse
import bisect
import dis
import inspect
from types import CodeType

import pytest

from sbr_core.compiler.bytecode import decode_instructions, normalize_code


def list_code_objects(code):
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [code, *(descendant for child in nested for descendant in list_code_objects(child))]


@pytest.fixture(scope="module")
def disassembled():
    module = compile(inspect.getsource(argparse), "argparse", "exec")
    no_ops = {"NOP", "EXTENDED_ARG", "NOT_TAKEN"}
    return [
        (code, [item for item in dis.get_instructions(code) if item.opname not in no_ops])
        for code in list_code_objects(module)
    ]


def test_instructions_and_jump_targets_match_dis(disassembled):
    for code, instructions in disassembled:
        offsets = [instruction.offset for instruction in instructions]
        decoded = decode_instructions(code)
        for (name, operand), expected in zip(decoded, instructions, strict=True):
            assert name == expected.opname
            if expected.opcode in dis.hasjump:
                assert operand == bisect.bisect_left(offsets, expected.argval)
            elif expected.arg is not None:
                assert operand == expected.arg


def test_constants_and_references_match_dis(disassembled):
    for code, instructions in disassembled:
        _, constants, references = normalize_code(code)
        assert constants == [item.argval for item in instructions if item.opcode in dis.hasconst]
        assert [reference.name for reference in references] == [
            item.argval
            for item in instructions
            if item.opname == "LOAD_GLOBAL"
            or (item.opname == "LOAD_DEREF" and item.argval in code.co_freevars)
        ]
