"""The entry point of the translator."""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sbr_core.compiler.decorators import Compiled, inline_function
from sbr_core.compiler.scalar.dependencies import Dependencies
from sbr_core.compiler.scalar.emitter import Emitter
from sbr_core.compiler.scalar.runtime import build_namespace
from sbr_core.compiler.scalar.statements import Translator
from sbr_core.compiler.scalar.values import DataType, Instance, Number, Value


@dataclass(frozen=True)
class IndexResult:
    """Requires a function to return an integer from 0 to `length - 1`, or fail with `detail`."""

    length: Number
    detail: str


class Program:
    """Translations of methods of `instance`, which share their parameters and error messages."""

    def __init__(self, instance: object) -> None:
        self.dependencies = Dependencies(instance)
        self.messages: list[str] = []
        """By the argument of a `CheckError`."""

    def translate_method(
        self,
        method: FunctionType,
        signature: str,
        arguments: list[Value],
        result: IndexResult | None = None,
    ) -> Compiled[..., Any]:
        """Return `method` as an inline function on lanes, or raise `TranslationError`.

        `signature` is its name and parameters, which must include `parameters`. `arguments` are the
        method's arguments after `self`, in terms of those. It returns nothing without `result`.
        """
        dtypes: dict[str, DataType] = {}
        message_count, previous_dtypes = len(self.messages), None
        # A later assignment can widen a variable, and with it the expressions that read it.
        while dtypes != previous_dtypes:
            previous_dtypes = dict(dtypes)
            del self.messages[message_count:]
            emitter = Emitter(dtypes, self.messages)
            translator = Translator(emitter, self.dependencies)
            translator.result_check = _build_result_check(emitter, result) if result else None
            value = translator.inline_call(method, [Instance(), *arguments], {})
        if result:
            emitter.emit(f"return {emitter.require_number(value).code}")
        namespace = build_namespace()
        exec(emitter.build_source(signature), namespace)
        return inline_function(allocates=False)(namespace[signature.partition("(")[0]])


def _build_result_check(emitter: Emitter, result: IndexResult) -> Callable[[Value], Value]:
    return lambda value: emitter.check_index(
        emitter.require_integer(value, "the returned value"), result.length, result.detail
    )
