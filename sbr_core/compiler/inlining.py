"""Compiles inline functions to LLVM IR only.

numba fully optimizes every function and generates its machine code, and repeats that in each of
its callers. For a function that is always inlined, only the outermost kernel needs either.
This module subclasses numba's private classes, and `test_numba_internals.py` checks them.
"""

from types import FunctionType
from typing import Any

from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _InlineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A module that other modules link, and that is never added to the execution engine."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Inline the callees and remove numba's stack slots, so that callers receive little IR."""
        passes = binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InlineCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: FunctionType) -> Any:
        context = self.state.targetctx
        self.state.flags.no_compile = True
        self.state.library = _InlineLibrary(context.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        result.library.finalize()
        # numba identifies an overload by its entry point, which must be a built-in function.
        entry_point = object().__dir__
        context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


class InlineDispatcher(CPUDispatcher):  # type: ignore[misc]
    """The dispatcher of `function`, which only compiled code calls, with numba's `options`."""

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        options = options | {"nopython": True}
        super().__init__(function, targetoptions=options, pipeline_class=_InlineCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # numba would compile one overload for each constant argument, which LLVM folds anyway.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)
