"""The base class of the methods that look for one equilibrium."""

from abc import ABC, abstractmethod

from sbr_core.schema.arrays import Arrays, Floats

WORK_PER_STEP = 20_000_000
"""Approximately the multiplications in one step."""

type Profile = list[Floats]
"""Each player's padded `[state, action]` policy."""


class Search(ABC):
    """A resumable search on a game with normalized rewards. Its caller certifies candidates."""

    state: Arrays

    @abstractmethod
    def advance(self) -> Profile | None:
        """Run one step, and return a candidate if there is one.

        The search continues if it is called again. Raises `MethodFailed` if it cannot.
        """

    @abstractmethod
    def estimate_progress(self) -> float:
        """Return the completed fraction, from 0 to 1."""


def prefix_keys(prefix: str, state: Arrays) -> Arrays:
    """Return `state` with `prefix` before each key."""
    return {f"{prefix}.{name}": array for name, array in state.items()}
