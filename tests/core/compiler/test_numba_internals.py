"""One test per private numba interface. A failure here means that numba changed that interface."""

from collections import namedtuple

import numba
import numpy as np
import pytest
from llvmlite import binding
from numba.core.errors import NumbaError

from sbr_core.compiler import numba_internals
from sbr_core.compiler.decorators import inline_function, ir_inline_function, kernel

pytestmark = pytest.mark.usefixtures("cache_directory")


class RecordingCache:
    def __init__(self):
        self.calls = []

    def load_overload(self, signature, context):
        self.calls.append("load")
        self.signature, self.context = signature, context

    def save_overload(self, signature, result):
        self.calls.append("save")
        self.result = result


@pytest.fixture(scope="module")
def recorded():
    dispatcher, cache = numba.njit(lambda number: number + 1), RecordingCache()
    numba_internals.install_cache(dispatcher, cache)
    dispatcher(1)
    return cache


def test_dispatcher_calls_the_cache_in_its_private_attribute(recorded):
    assert recorded.calls == ["load", "save"], "numba no longer uses Dispatcher._cache this way"
    assert numba_internals.list_signature_types(recorded.signature) == (None, numba.int64)


def test_compile_result_can_be_serialized_and_rebuilt(recorded):
    assert numba_internals.is_relocatable(recorded.result)
    payload = numba_internals.serialize_result(recorded.result, [])
    assert numba_internals.deserialize_result(payload, [], recorded.context).entry_point(2) == 3


def test_target_description_names_the_processor(recorded):
    target = numba_internals.describe_target(recorded.context)
    assert (numba.config.CPU_NAME or binding.get_host_cpu_name()) in target
    assert binding.get_process_triple() in target


def test_declared_signatures_are_distinguished_from_inferred_ones():
    inferred, declared = numba.njit(lambda: 1), numba.njit("int32()")(lambda: 1)
    inferred()
    assert numba_internals.get_declared_types(inferred) == ({},)
    assert numba_internals.get_declared_types(declared) == ({}, (numba.int32,))


def test_fingerprint_depends_on_types_and_not_on_values():
    pair = namedtuple("Pair", "left right")
    arguments = [pair(1, np.zeros(1)), pair(2, np.ones(3)), pair(1, np.zeros((1, 1)))]
    first, same, different = (numba_internals.compute_type_fingerprint((a,)) for a in arguments)
    assert first == same != different


def test_allocates_false_disables_the_numba_runtime():
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        kernel(allocates=False)(lambda: np.empty(1))()


def test_numba_types_and_inlines_the_proxy():
    increment = inline_function(lambda number: number + 1)
    double = ir_inline_function(lambda number: 2 * number)
    assert kernel(lambda number: double(increment(number)))(3) == 8
    assert double.dispatcher.signatures == [], "numba no longer reads targetoptions and py_func"


def test_inline_function_has_one_overload_for_all_constants_and_no_machine_code():
    increment = inline_function(lambda number: number + 1)
    add_increments = inline_function(lambda number: increment(1) + increment(2) + increment(number))
    assert kernel(lambda number: add_increments(number))(10) == 16
    assert increment.dispatcher.signatures == [(numba.int64,)]
    (result,) = increment.dispatcher.overloads.values()
    assert not result.library.get_pointer_to_function(result.fndesc.mangled_name)
