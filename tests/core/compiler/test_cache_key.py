"""Which edits change a kernel's cache key. Nothing here compiles."""

import importlib
import pkgutil
import sys

import numba
import pytest

import sbr_core
from sbr_core.compiler import cache_key
from sbr_core.compiler.cache_key import DependencyHasher
from sbr_core.compiler.decorators import Compiled

SOURCES = {
    "__init__": "PACKAGE_CONSTANT = 11\n",
    "constants": "ATTRIBUTE = 12\nUNUSED = 13\n",
    "deferred": "LAZY_CONSTANT = 14\n",
    "helpers": """
import numba
from sbr_core.compiler.decorators import inline_function, ir_inline_function

INDIRECT = 15

@ir_inline_function
def add_indirect(x):
    return x + INDIRECT

@inline_function(allocates=False)
def scale(x, factor=16, *, shift=17):
    return add_indirect(x) * factor + shift

@numba.njit(fastmath=False)
def negate(x):
    return -x

def validate(x):
    raise ValueError("x is invalid")
""",
    "main": """
import math
from enum import IntEnum
from typing import NamedTuple
import numpy as np
import plugin.constants
from plugin import PACKAGE_CONSTANT
from plugin.helpers import negate, scale
lazy from plugin.deferred import LAZY_CONSTANT
from sbr_core.compiler.decorators import kernel
from sbr_core.compiler.lanes import fma

ZERO = 0.0
SERIES = (1, (2, 3))
TABLE = np.zeros(2000)
TABLE[1000] = 18
NESTED = 19

class Mode(IntEnum):
    FAST = 20

class Pair(NamedTuple):
    left: float
    right: float = 21.0

class Argument(NamedTuple):
    low: float
    high: float

def build_kernel(captured):
    @kernel(allocates=True)
    def compute(argument):
        total = scale(argument[0].low) + negate(captured) + 22.5
        def get_nested():
            return NESTED
        if total > ZERO:
            total += plugin.constants.ATTRIBUTE + PACKAGE_CONSTANT + LAZY_CONSTANT
        total += SERIES[1][0] + TABLE[1000] + Pair(1.0, 2.0).left + Mode.FAST
        return fma(math.sin(total), np.sqrt(total), get_nested())
    return compute

compute = build_kernel(23)
ARGUMENT = (Argument(1.0, 2.0), np.zeros(1))
""",
}


@pytest.fixture
def compute_key(tmp_path_factory):
    """Return a function that edits a copy of the package in a new directory and returns its key."""

    def compute(old="", new="", target="processor"):
        assert any(old in source for source in SOURCES.values())
        directory = tmp_path_factory.mktemp("checkout")
        (directory / "plugin").mkdir()
        for name, source in SOURCES.items():
            (directory / "plugin" / f"{name}.py").write_text(source.replace(old, new))
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(directory)
            try:
                main = importlib.import_module("plugin.main")
                hasher = DependencyHasher()
                key = hasher.compute_key(main.compute, [numba.typeof(main.ARGUMENT)], target)
            finally:
                for name in [name for name in sys.modules if name.split(".")[0] == "plugin"]:
                    del sys.modules[name]
        assert hasher.unsupported == []
        return key

    return compute


RELEVANT_EDITS = {
    "operator": ("total > ZERO", "total >= ZERO"),
    "literal": ("22.5", "22.25"),
    "branch extent": ("        total += SERIES", "            total += SERIES"),
    "attribute name": ("argument[0].low", "argument[0].high"),
    "sign of zero": ("ZERO = 0.0", "ZERO = -0.0"),
    "constant type": ("ZERO = 0.0", "ZERO = 0"),
    "nested tuple": ("(2, 3)", "(2, 4)"),
    "array element": ("= 18", "= 0"),
    "array dtype": ("np.zeros(2000)", "np.zeros(2000, int)"),
    "package constant": ("= 11", "= 0"),
    "module attribute": ("= 12", "= 0"),
    "lazy import": ("= 14", "= 0"),
    "transitive constant": ("= 15", "= 0"),
    "transitive body": ("x + INDIRECT", "x - INDIRECT"),
    "default": ("=16", "=0"),
    "keyword default": ("=17", "=0"),
    "global of a nested function": ("= 19", "= 0"),
    "enum value": ("= 20", "= 0"),
    "tuple class default": ("= 21.0", "= 0.0"),
    "tuple class fields": ("left: float\n    right", "right: float\n    left"),
    "argument class fields": ("low: float\n    high", "high: float\n    low"),
    "argument field type": ("Argument(1.0, 2.0)", "Argument(1.0, 2)"),
    "argument dimensions": ("np.zeros(1)", "np.zeros((1, 1))"),
    "closure cell": ("(23)", "(0)"),
    "library function": ("math.sin", "math.cos"),
    "kernel option": ("allocates=True", "allocates=False"),
    "callee option": ("allocates=False", "allocates=True"),
    "njit body": ("return -x", "return +x"),
    "njit option": ("fastmath=False", "fastmath=True"),
    "njit local type": ("fastmath=False", "fastmath=False, locals={'x': numba.float32}"),
}
IRRELEVANT_EDITS = {
    "directory and modification time": ("", ""),
    "kernel docstring": ("compute(argument):\n", 'compute(argument):\n        """Text."""\n'),
    "callee docstring": ("add_indirect(x):\n", 'add_indirect(x):\n    """Text."""\n'),
    "class docstring": ("Pair(NamedTuple):\n", 'Pair(NamedTuple):\n    """Text."""\n'),
    "comment": ("        if total", "        # Text.\n\n        if total"),
    "line numbers": ("import math", "\n\n\nimport math"),
    "line break": ("total > ZERO:", "(\n total\n > ZERO\n):"),
    "no-op statement": ("ZERO:\n", "ZERO:\n            pass\n"),
    "annotation": ("negate(x):", "negate(x: float) -> float:"),
    "error message": ("x is invalid", "x must be positive"),
    "unused attribute": ("= 13", "= 0"),
    "local name": ("total", "result"),
    "constant name": ("INDIRECT", "OFFSET"),
}


@pytest.mark.parametrize("edit", RELEVANT_EDITS)
def test_key_changes_with(edit, compute_key):
    assert compute_key(*RELEVANT_EDITS[edit]) != compute_key()


@pytest.mark.parametrize("edit", IRRELEVANT_EDITS)
def test_key_does_not_change_with(edit, compute_key):
    assert compute_key(*IRRELEVANT_EDITS[edit]) == compute_key()


def test_key_changes_with_the_target(compute_key):
    assert compute_key(target="another processor") != compute_key()


@pytest.mark.parametrize("package", ["numba", "llvmlite", "numpy"])
def test_key_changes_with_a_library_version(package, compute_key, monkeypatch):
    original_key = compute_key()
    monkeypatch.setattr(f"{package}.__version__", "0.0.1")
    assert compute_key() != original_key


@pytest.mark.parametrize(
    ("old", "new", "is_relevant"),
    [('"fadd"', '"fsub"', True), ('"""Align', '"""\n\nAlways align', False)],
)
def test_key_covers_lowering_code_but_not_its_docstrings(
    old, new, is_relevant, compute_key, monkeypatch
):
    original_key = compute_key()
    sources = [source.replace(old, new) for source in cache_key._LOWERING_SOURCES]
    assert sources != cache_key._LOWERING_SOURCES
    monkeypatch.setattr(cache_key, "_LOWERING_SOURCES", sources)
    monkeypatch.setattr(cache_key, "_hash_lowering", cache_key._hash_lowering.__wrapped__)
    assert (compute_key() != original_key) == is_relevant


def test_every_kernel_of_the_core_is_cacheable():
    for module in pkgutil.walk_packages(sbr_core.__path__, "sbr_core."):
        importlib.import_module(module.name)
    hasher = DependencyHasher()
    digests = [
        hasher.hash_function(value)
        for name, module in list(sys.modules.items())
        if name.startswith("sbr_core.")
        for value in list(vars(module).values())
        if isinstance(value, Compiled)
    ]
    assert digests
    assert hasher.unsupported == []
