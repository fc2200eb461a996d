"""Base classes of `dsbr` and `omwu`, which use exact expected payoffs against the opponent."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.full_information.softmax_play import ARRAY_COUNT, POLICIES
from sbr_core.algorithms.process import Process, Setup
from sbr_core.compiler.arithmetic import LOG2_E
from sbr_core.compiler.memory import allocate_aligned
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.games.policies import Policy, read_profile
from sbr_core.games.ranges import find_max_magnitude, find_offset
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.action_lanes import LANE_COUNT, ActionMemory, pad_table
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Count

# At a scale of 2 to this power a softmax equals an argmax, but sums of logits stay far from
# PADDING_LOGIT.
MAX_SCALE_EXPONENT = 700


class FullInformationLearner(Algorithm):
    """The common parameters of `dsbr` and `omwu`."""

    steps: Count | None = None
    """By default 100,000, and fewer, down to 1,000, for tables of more than 10,000 payoffs."""
    initial_policies: Annotated[list[Policy], Field(min_length=2, max_length=2)] | None = None
    """One policy per player. Uniform by default."""

    observes = "policies"

    @property
    def budget(self) -> int:
        assert self.steps is not None
        return self.steps

    @property
    def is_anytime(self) -> bool:
        return True

    def require_matrix(self, game: Game) -> MarkovGame:
        """Return `game` if it is a constant-sum matrix game that matches `initial_policies`.

        Raise `InvalidInput` otherwise.
        """
        markov = self.require_constant_sum(game)
        if not markov.is_matrix:
            raise InvalidInput("/name", f"{self.name} supports only matrix games; use vi_sbr")
        with prefix_error_pointers("/initial_policies"):
            read_profile(markov, self.initial_policies)
        return markov

    def resolve_steps(self, game: MarkovGame) -> int:
        """Return `steps`, or its default for the size of `game`."""
        return self.steps or int(np.clip(10**9 // game.get_table(0).size // 1000, 1, 100)) * 1000


class FullInformationProcess(Process):
    def __init__(self, setup: Setup, initial_policies: list[Any] | None) -> None:
        super().__init__(setup)
        self.arrays = ActionMemory(self.game.max_action_counts, ARRAY_COUNT)
        # Both dynamics are shift-invariant, and scaling by a power of two is exact.
        self._offset = find_offset(self.game.rewards[0])
        self._exponent = math.frexp(find_max_magnitude(self.game.rewards[0] - self._offset))[1]
        shape = self.arrays.group_counts[0], LANE_COUNT, -1, LANE_COUNT
        tiles = pad_table(self.scale_table()).reshape(shape).swapaxes(1, 2)
        self.tiles = allocate_aligned(tiles.shape)
        """`[row group, column group, row, lane]`: player 1's payoffs, in access order."""
        self.tiles[...] = tiles

        self.initial_profile = [policy[0] for policy in read_profile(self.game, initial_policies)]
        self.state = {"policies": self.arrays.write(POLICIES, self.initial_profile)}

    def scale_table(self) -> Floats:
        """Return player 1's `[row, column]` payoffs in the units of `tiles`, from -1 to 1."""
        shifted = self.game.get_table(0) - self._offset
        scaled: Floats = np.ldexp(shifted, -self._exponent, out=shifted)
        return scaled

    def compute_logit_scale(self, factor: float, divisor: float) -> float:
        """Return the multiplier from `tiles` units to base-2 logits `payoff * factor / divisor`."""
        (numerator, numerator_exponent), (denominator, denominator_exponent) = (
            math.frexp(factor),
            math.frexp(divisor),
        )
        exponent = self._exponent + numerator_exponent - denominator_exponent
        return math.ldexp(
            LOG2_E * numerator / denominator,
            int(np.clip(exponent, -MAX_SCALE_EXPONENT, MAX_SCALE_EXPONENT)),
        )

    def take_snapshot(self) -> Snapshot:
        policies = self.arrays.read(POLICIES)
        # omwu stores weights, and in dsbr rounding error accumulates over many small steps.
        return Snapshot([(policy / policy.sum())[None, None] for policy in policies])
