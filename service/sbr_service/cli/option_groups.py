"""Lets several commands share a group of options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def expand_parameter[Output](
    name: str, build_argument: Callable[..., Any]
) -> Callable[[Callable[..., Output]], Callable[..., Output]]:
    """Return a decorator that replaces the parameter `name` with those of `build_argument`.

    The decorated function's own parameters take precedence over any of the same name.
    """

    def decorate(function: Callable[..., Output]) -> Callable[..., Output]:
        own_parameters = inspect.signature(function).parameters
        group = {
            key: parameter
            for key, parameter in inspect.signature(build_argument).parameters.items()
            if key not in own_parameters
        }

        @functools.wraps(function)
        def build_and_call(**options: Any) -> Output:
            argument = build_argument(**{key: options.pop(key) for key in group if key in options})
            return function(**options, **{name: argument})

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for key, own_parameter in own_parameters.items()
            for parameter in (group.values() if key == name else [own_parameter])
        ]
        build_and_call.__dict__["__signature__"] = inspect.Signature(parameters)
        build_and_call.__annotations__ = {item.name: item.annotation for item in parameters}
        return build_and_call

    return decorate
