"""Storing and loading compiled kernels. Each new kernel object starts with no code in memory."""

import os
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numba.extending import overload

from sbr_core.compiler.cache import read_entry, write_entry
from sbr_core.compiler.decorators import inline_function, kernel

pytestmark = pytest.mark.usefixtures("cache_directory")


def build_adder(increment):
    @inline_function
    def get_increment():
        return increment

    @kernel
    def add(number):
        return number + get_increment()

    return add


def count_hits(compiled):
    return compiled.dispatcher.stats.cache_hits.total()


def execute_cell(source, namespace=None):
    """Run `source` as a notebook does: it has no file, and its module cannot be imported."""
    namespace = namespace or {"__name__": "cell", "kernel": kernel, "inline": inline_function}
    exec(source, namespace)
    return namespace


def run_script(source, cache_directory, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
    command = [sys.executable, "-c", source, *arguments]
    return subprocess.check_output(command, env=environment, text=True).split()


def test_kernels_from_a_factory_share_an_entry_only_if_their_closures_are_equal():
    adders = [build_adder(increment) for increment in (1, 2, 1, 2)]
    assert [add(10) for add in adders] == [11, 12, 11, 12]
    assert [count_hits(add) for add in adders] == [0, 0, 1, 1]


def test_each_signature_has_its_own_entry():
    assert build_adder(1)(1) == 2
    add = build_adder(1)
    assert (add(0.5), count_hits(add)) == (1.5, 0)
    add = build_adder(1)
    assert (add(1), add(0.5), count_hits(add)) == (2, 1.5, 2)


def test_a_kernel_can_call_a_kernel_that_was_loaded_from_the_cache():
    build_adder(1)(0)
    add = build_adder(1)
    assert kernel(lambda number: 2 * add(number))(3) == 8
    assert count_hits(add) == 1


def test_a_recursive_kernel_without_a_source_file_is_cached():
    source = "@kernel\ndef factorial(n):\n    return 1 if n < 2 else n * factorial(n - 1)"
    kernels = [execute_cell(source)["factorial"] for _ in range(2)]
    assert [(factorial(5), count_hits(factorial)) for factorial in kernels] == [(120, 0), (120, 1)]


def test_a_lazy_import_is_resolved_for_numba():
    source = "lazy from math import tau\n@kernel\ndef get_tau():\n    return tau"
    assert execute_cell(source)["get_tau"]() == 2 * np.pi


def test_code_compiled_before_a_global_changed_is_not_stored_under_the_new_key():
    helper = "LIMIT = {}\n@inline\ndef get_limit():\n    return LIMIT\n"
    caller = "@kernel\ndef read_limit():\n    return get_limit()\n"
    namespace = execute_cell(helper.format(1) + caller)
    assert namespace["read_limit"]() == 1
    execute_cell("LIMIT = 2\n" + caller, namespace)["read_limit"]()
    assert execute_cell(helper.format(2) + caller)["read_limit"]() == 2


def test_entries_from_separate_processes_load_together(cache_directory):
    # Both writers number their functions identically, and the classes differ only in field order.
    source = """
import sys
from collections import namedtuple
from sbr_core.compiler.decorators import kernel

@kernel
def get_low(bounds):
    return bounds.low

assert "numba" not in sys.modules
for fields in sys.argv[1:]:
    Bounds = namedtuple("Bounds", fields)
    print(get_low(Bounds(1, 2)), get_low(Bounds(3, 4)))
print(get_low.dispatcher.stats.cache_hits.total())
"""
    assert run_script(source, cache_directory, "low high") == ["1", "3", "0"]
    assert run_script(source, cache_directory, "high low") == ["2", "4", "0"]
    assert run_script(source, cache_directory, "low high", "high low") == ["1", "3", "2", "4", "2"]


def test_a_kernel_that_returns_a_local_class_is_not_stored(cache_directory):
    bounds_class = namedtuple("LocalBounds", "low high")
    assert type(kernel(lambda: bounds_class(1, 2))()) is bounds_class
    assert not cache_directory.exists()


def test_a_kernel_with_an_unhashable_dependency_is_not_stored(cache_directory):
    def get_answer():
        raise NotImplementedError

    overload(get_answer)(lambda: lambda: 42)
    assert kernel(lambda: get_answer() + 1)() == 43
    assert not cache_directory.exists()


def test_a_kernel_that_embeds_an_address_is_not_stored(cache_directory):
    # numba refers to arrays over one megabyte by address instead of copying them.
    table = np.arange(200_000.0)
    assert kernel(lambda index: table[index])(7) == 7
    assert not cache_directory.exists()


def test_declared_signatures_of_a_numba_function_are_part_of_the_key():
    def build_kernel(signature):
        convert = numba.njit(signature)(lambda number: number)
        return kernel(lambda number: convert(number) + 0.0)

    assert build_kernel("float64(float64)")(1.5) == 1.5
    assert build_kernel("int64(float64)")(1.5) == 1


def test_a_code_generation_setting_is_part_of_the_key(monkeypatch, cache_directory):
    build_adder(1)(0)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    build_adder(1)(0)
    assert len(list(cache_directory.iterdir())) == 2


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "one bit flipped": lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_corrupt_entry_is_a_miss_and_is_replaced(corruption, cache_directory):
    build_adder(1)(0)
    (path,) = cache_directory.iterdir()
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    adders = [build_adder(1), build_adder(1)]
    assert [(add(1), count_hits(add)) for add in adders] == [(2, 0), (2, 1)]


def test_kernels_run_uncached_if_the_directory_cannot_be_created(cache_directory):
    # Unlike permission bits, a regular file at this path also stops the superuser.
    cache_directory.touch()
    adders = [build_adder(1), build_adder(1)]
    assert [(add(1), count_hits(add)) for add in adders] == [(2, 0), (2, 0)]


def test_a_failed_write_leaves_no_temporary_file(tmp_path):
    (tmp_path / "entry.kernel").mkdir()
    write_entry(tmp_path / "entry.kernel", b"payload")
    assert [path.name for path in tmp_path.iterdir()] == ["entry.kernel"]


def test_readers_see_a_complete_entry_during_concurrent_writes(tmp_path):
    path = tmp_path / "entry.kernel"
    payloads = [bytes([index]) * 100_000 * index for index in range(1, 5)]

    def write_and_read(payload):
        write_entry(path, payload)
        return read_entry(path)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, payloads * 25)) <= set(payloads)
    assert list(tmp_path.iterdir()) == [path]
