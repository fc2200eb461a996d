"""An algorithm's policies and estimates at one step, for a batch of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sbr_core.schema.arrays import Floats


@dataclass(frozen=True)
class Snapshot:
    """Every list has one entry per player, and the first axis of every array is the batch."""

    policies: list[Floats]
    """Padded `[batch, state, action]`."""
    estimates: dict[str, list[Floats]] = field(default_factory=dict)
    """Such as `q`, `[batch, state, action]`, and `v`, `[batch, state]`."""

    def __len__(self) -> int:
        return len(self.policies[0])

    def take_last(self, count: int) -> Self:
        """Return the last `count` entries of the batch."""
        estimates = {
            name: [array[-count:] for array in profile] for name, profile in self.estimates.items()
        }
        return type(self)([policy[-count:] for policy in self.policies], estimates)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the snapshots in `parts` along the batch axis."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            _concatenate_profiles([part.policies for part in parts]),
            {
                name: _concatenate_profiles([part.estimates[name] for part in parts])
                for name in parts[0].estimates
            },
        )


def _concatenate_profiles(profiles: list[list[Floats]]) -> list[Floats]:
    return [np.concatenate(arrays) for arrays in zip(*profiles, strict=True)]
