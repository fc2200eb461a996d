"""What a translation reads from outside its functions: `self`, globals and modules."""

import builtins
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from sbr_core.compiler.scalar.values import Number

MISSING = object()


def read_global(function: FunctionType, name: str) -> Any:
    """Return the free variable, global or built-in `name` of `function`, or `MISSING`."""
    if function.__closure__ and name in function.__code__.co_freevars:
        with suppress(ValueError):
            return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
        return MISSING
    return function.__globals__.get(name, vars(builtins).get(name, MISSING))


class Dependencies:
    """Records each read, so that a translation is reused only where it would come out the same."""

    def __init__(self, instance: object) -> None:
        self.instance = instance
        self._parameter_names: list[str] = []
        self._attributes: dict[str, object] = {}
        self._constants: list[tuple[Callable[[], Any], object]] = []

    def read_constant(self, read: Callable[[], Any]) -> Any:
        """Return the result of `read`, which the translation treats as a constant."""
        value = read()
        self._constants.append((read, value))
        return _convert_scalar(value)

    def read_attribute(self, name: str) -> Any:
        """Return attribute `name` of the instance, or for a number its entry of `parameters`."""
        value = _convert_scalar(getattr(self.instance, name, MISSING))
        self._attributes[name] = _describe_attribute(value)
        if type(value) not in (bool, int, float):
            return value
        if name not in self._parameter_names:
            self._parameter_names.append(name)
        code = f"parameters[{self._parameter_names.index(name)}]"
        return Number(code, type(value), is_uniform=True)

    def is_valid_for(self, instance: object) -> bool:
        """Return whether translating for `instance` now would give the same code."""
        return all(read() is value for read, value in self._constants) and all(
            _describe_attribute(_convert_scalar(getattr(instance, name, MISSING))) == description
            for name, description in self._attributes.items()
        )

    def get_parameters(self, instance: object) -> tuple[float, ...]:
        """Return the `parameters` argument of the translated functions for `instance`."""
        return tuple(_convert_scalar(getattr(instance, name)) for name in self._parameter_names)


def _convert_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _describe_attribute(value: Any) -> object:
    if type(value) in (bool, int, float):
        return type(value)
    if isinstance(value, MethodType):
        return value.__func__
    # Of any other object, compiled code can use only the truth and the equality.
    return value if isinstance(value, str | FunctionType) else repr(value)
