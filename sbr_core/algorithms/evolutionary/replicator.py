"""The replicator equation with mutation, integrated by the classical Runge-Kutta method."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from sbr_core.algorithms.normal_form import NormalFormAlgorithm
from sbr_core.algorithms.per_player import (
    PerPlayer,
    collapse_per_player,
    compute_payoff_units,
    expand_per_player,
    normalize_rewards,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import fma, where
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import Game
from sbr_core.games.policies import Policy, read_profile
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.action_lanes import ActionMemory, sum_lanes
from sbr_core.numerics.payoff_field import (
    PayoffField,
    PayoffTables,
    build_payoff_tables,
    compute_payoffs,
    get_array,
    get_field,
    get_groups,
    is_small_game,
)
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Count

# Stepsizes times the payoff range plus `mutation`. Up to the maximum, probabilities stay positive.
DEFAULT_RELATIVE_STEPSIZE, MAX_RELATIVE_STEPSIZE = 0.1, 1.0
MIN_DEFAULT_STEPS, MAX_DEFAULT_STEPS, OPERATION_BUDGET = 1000, 10_000, 10**10
# The equation never takes a positive probability to 0, from which it could not recover.
MIN_PROBABILITY = 1e-200
STAGES = (1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0)
PROFILE, POINT, TOTAL, PAYOFFS, INFLOWS, OUTFLOW_RATES = range(ARRAY_COUNT := 6)


class Replicator(NormalFormAlgorithm):
    """Each action's probability grows at the rate by which its payoff exceeds the player's mean.

    It models evolution in one-move games with any payoffs. It may cycle instead of converging.
    """

    name: Literal["replicator"] = "replicator"
    steps: Count | None = None
    """By default 10,000, and fewer, down to 1,000, for games of more than a million payoffs."""
    stepsize: PerPlayer | None = None
    """The time per step. By default 0.1 / (the player's payoff range + `mutation`)."""
    mutation: Annotated[float, Field(strict=True, ge=0, le=1e300)] = 0.0
    """The rate, per unit of time, at which individuals switch to a uniformly random action."""
    initial_policies: Annotated[list[Policy], Field(max_length=MAX_PLAYERS)] | None = None
    """One policy per player. Uniform by default."""

    observes = "policies"

    def resolve(self, game: Game) -> Self:
        markov = self.require_normal_form(game)
        with prefix_error_pointers("/initial_policies"):
            read_profile(markov, self.initial_policies)
        stepsize = self.stepsize
        if stepsize is None:
            rates = compute_payoff_units(markov) + self.mutation
            stepsize = collapse_per_player(DEFAULT_RELATIVE_STEPSIZE / rates)
        max_rates = (np.ptp(markov.rewards, axis=1) + self.mutation).tolist()
        for player, value in enumerate(expand_per_player(stepsize, markov, "stepsize").tolist()):
            if value * max_rates[player] > MAX_RELATIVE_STEPSIZE:
                detail = (
                    f"{value} must be at most 1 / (payoff range + mutation) = "
                    f"{MAX_RELATIVE_STEPSIZE / max_rates[player]:.6g} for player {player + 1}"
                )
                raise InvalidInput("/stepsize", detail)
        default_steps = min(
            max(OPERATION_BUDGET // game.size // 1000 * 1000, MIN_DEFAULT_STEPS), MAX_DEFAULT_STEPS
        )
        return self.model_copy(update={"steps": self.steps or default_steps, "stepsize": stepsize})

    @property
    def budget(self) -> int:
        assert self.steps
        return self.steps

    @property
    def is_anytime(self) -> bool:
        return True

    def estimate_step_cost(self, game: Game) -> int:
        return game.size

    def start(self, setup: Setup) -> Process:
        return ReplicatorProcess(self, setup)


class ReplicatorProcess(Process):
    """Measures time in steps: payoffs and mutation rates are multiplied by the stepsizes."""

    def __init__(self, algorithm: Replicator, setup: Setup) -> None:
        super().__init__(setup)
        game, counts = self.game, self.game.max_action_counts
        stepsizes = expand_per_player(algorithm.stepsize, game, "stepsize")
        rewards = normalize_rewards(game)
        rewards *= (compute_payoff_units(game) * stepsizes)[:, None]
        self.arrays = ActionMemory(counts, ARRAY_COUNT)
        self.arrays.write(OUTFLOW_RATES, algorithm.mutation * stepsizes)
        self.arrays.write(INFLOWS, algorithm.mutation * stepsizes / counts)
        profile = [policy[0] for policy in read_profile(game, algorithm.initial_policies)]
        self.state = {"padded_profile": self.arrays.write(PROFILE, profile)}
        self._integrate = _integrate.bind(build_payoff_tables(rewards, counts), self.arrays.memory)

    def advance(self, start_step: int, stop_step: int) -> None:
        self._integrate(stop_step - start_step)

    def take_snapshot(self) -> Snapshot:
        return Snapshot([policy[None, None] for policy in self.arrays.read(PROFILE)])


@kernel(allocates=False)
def _integrate(tables: PayoffTables, memory: Floats, step_count: int) -> None:
    if is_small_game(tables):
        _run_steps(get_field(tables, memory, True), step_count)
    else:
        _run_steps(get_field(tables, memory, False), step_count)


@inline_function(allocates=False)
def _run_steps(field: PayoffField, step_count: int) -> None:
    """Advance `PROFILE` by `step_count` Runge-Kutta steps."""
    profile, point, total = (
        get_array(field, PROFILE),
        get_array(field, POINT),
        get_array(field, TOTAL),
    )
    for _ in range(step_count):
        for group in range(field.group_count):
            point[group] = total[group] = profile[group]
        for stage, (weight, next_offset) in enumerate(STAGES):
            compute_payoffs(field, POINT, PAYOFFS, stage & 1 == 1)
            _run_stage(field, weight, next_offset)
        for player in range(field.player_count):
            masses = field.lanes * -0.0
            for group in range(*get_groups(field, player)):
                masses += total[group]
            # The mass is 1 but for rounding, so this equals its inverse.
            normalizer = 2.0 - sum_lanes(masses)
            for group in range(*get_groups(field, player)):
                floor = where(profile[group] > 0.0, MIN_PROBABILITY, 0.0)
                profile[group] = maximum(total[group] * normalizer, floor)


@inline_function(allocates=False)
def _run_stage(field: PayoffField, weight: float, next_offset: float) -> None:
    """Add the velocity at `POINT`, times `weight`, to `TOTAL`, and set the next `POINT`."""
    profile, point, total = (
        get_array(field, PROFILE),
        get_array(field, POINT),
        get_array(field, TOTAL),
    )
    payoffs, inflows = get_array(field, PAYOFFS), get_array(field, INFLOWS)
    outflow_rates = get_array(field, OUTFLOW_RATES)
    for player in range(field.player_count):
        products = field.lanes * -0.0
        for group in range(*get_groups(field, player)):
            products = fma(point[group], payoffs[group], products)
        mean = sum_lanes(products)
        for group in range(*get_groups(field, player)):
            growth = fma(point[group], payoffs[group] - outflow_rates[group], inflows[group])
            velocity = fma(-1.0 * point[group], mean, growth)
            total[group] = fma(weight, velocity, total[group])
            point[group] = fma(next_offset, velocity, profile[group])
