"""Reports a missing optional dependency."""

from importlib.util import find_spec

from sbr_core.errors import SbrError


def require_pettingzoo(function_name: str) -> None:
    """Raise `SbrError`, naming `function_name`, unless the extra `pettingzoo` is installed."""
    if not find_spec("pettingzoo"):
        raise SbrError(
            f"{function_name} needs PettingZoo; install it with: scripts/setup --extra pettingzoo"
        )
