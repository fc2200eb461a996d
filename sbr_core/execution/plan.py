"""An experiment with its game built, its defaults resolved and its limits checked."""

from functools import cached_property
from itertools import pairwise, starmap
from typing import Annotated, Literal

import numpy as np
from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.process import get_block_width
from sbr_core.algorithms.registry import AnyAlgorithm, get_default_algorithm
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.recorded_algorithm import RecordedAlgorithm
from sbr_core.games.base import Game
from sbr_core.limits import Limits
from sbr_core.schema.base import Spec

# More shards are used only to keep each within MAX_SHARD_SIZE.
MAX_SHARDS = 64
# Fewer steps than this take less time than dispatching them to another worker.
MIN_STEPS_PER_SHARD = 2_000_000
# Sizes are counts of numbers. A shard's covers its state, its result and its checkpoints.
MAX_SHARD_SIZE = 2_000_000
# A larger block of vector lanes is split into single runs, which need no padding.
MAX_BLOCK_SIZE = 32_000_000
MAX_FINAL_STATE_SIZE = 25_000_000
MAX_DEFAULT_HISTORY_SIZE = 4_000_000
MAX_DEFAULT_CURVE_SIZE = 2_000_000
MIN_DEFAULT_CHECKPOINTS = 2
# Default checkpoints may take this fraction of the steps' time, or a negligible time.
MAX_CHECKPOINT_TIME_FRACTION = 0.2
NEGLIGIBLE_NANOSECONDS = 150_000_000
# A trial run takes a few milliseconds at most, and is useful only if it is long enough to converge.
MAX_TRIAL_COST = 3_000_000
MIN_TRIAL_STEPS = 500


class Plan(Spec):
    """The complete input of a worker, with every default resolved."""

    game: Annotated[Game, GetPydanticSchema(lambda *_: core_schema.any_schema())]
    algorithm: AnyAlgorithm
    state_version: int
    """The algorithm's `state_version` when the plan was built."""
    runs: int
    seed: int
    checkpoints: int
    checkpoint_spacing: Literal["linear", "log"]
    keep_policies: bool
    record_samples: int
    max_trial_steps: int = 0
    """The step limit of a trial run, which finds where a run ends so checkpoints can span it."""
    target_gap: float | None = None
    earlier_budget: int = 0
    """The budget of the job from whose final states the shards may continue, or 0 if none."""
    fixed_checkpoint_steps: list[int] | None = None
    """Set with `earlier_budget`, as is `fixed_shard_starts`, to match that job."""
    fixed_shard_starts: list[int] | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether the algorithm has changed since the plan was stored, or is not installed."""
        is_recorded = isinstance(self.algorithm, RecordedAlgorithm)
        return is_recorded or self.state_version != self.algorithm.state_version

    @cached_property
    def checkpoint_steps(self) -> list[int]:
        """The step of each checkpoint, in ascending order."""
        budget, count = self.algorithm.budget, self.checkpoints
        if self.fixed_checkpoint_steps:
            return self.fixed_checkpoint_steps
        if not self.algorithm.has_curve:
            return [budget]
        if self.checkpoint_spacing == "linear":
            return [budget * index // count for index in range(count + 1)]
        # Where the geometric series is denser than the integers, use consecutive integers.
        steps = np.maximum(np.geomspace(1, budget, count).round(), np.arange(1, count + 1))
        return [0, *map(int, steps[:-1]), budget]

    def compute_checkpoint_steps(self, final_step: int) -> list[int]:
        """Return evenly spaced checkpoint steps for a run that ends early, at `final_step`."""
        budget = self.algorithm.budget
        if 2 * final_step > budget:
            return self.checkpoint_steps
        stride = max(1, -(-2 * final_step // self.checkpoints))
        return [0, *range(stride, final_step, stride), budget]

    @property
    def profile_size(self) -> int:
        """The number of entries in one run's policies and estimates."""
        return self.game.policy_size + self.algorithm.count_estimate_entries(self.game)

    @property
    def state_size(self) -> int:
        """The number of entries in one run's state."""
        return max(self.profile_size, self.algorithm.count_state_entries(self.game))

    @property
    def history_size(self) -> int:
        """The number of entries that `keep_policies` adds to the job's output."""
        return self.runs * (self.checkpoints + 1) * self.profile_size

    @property
    def output_size(self) -> int:
        """The number of entries that the job stores, besides its final state."""
        sample_size = 4 + 2 * self.game.player_count
        return self.runs * (self._run_output_size + sample_size * self.record_samples)

    @property
    def step_cost(self) -> int:
        """The cost of all steps of all runs, in sampled moves."""
        return self.runs * self.algorithm.budget * self.algorithm.estimate_step_cost(self.game)

    @property
    def keeps_final_state(self) -> bool:
        """Whether finished shards keep the state from which an extension continues."""
        algorithm = self.algorithm
        is_small = self.runs * self.state_size <= MAX_FINAL_STATE_SIZE
        return is_small and algorithm.is_anytime and not algorithm.may_end_early

    def count_lanes(self, run_count: int) -> int:
        """Return the number of runs whose state a shard of `run_count` allocates, with padding."""
        block_width = self._get_block_width(run_count)
        return -(-run_count // block_width) * block_width

    def split_into_shards(self) -> list[range]:
        """Return the run indices of each shard. The split never affects the result."""
        starts = self.fixed_shard_starts or self._choose_shard_starts()
        return list(starmap(range, pairwise([*starts, self.runs])))

    @property
    def _run_output_size(self) -> int:
        """The number of entries in one run's result and checkpoints."""
        profile_size = self.profile_size
        checkpoint_size = self.algorithm.count_curves(self.game) + profile_size * self.keep_policies
        return profile_size + (self.checkpoints + 1) * checkpoint_size

    def _get_block_width(self, run_count: int) -> int:
        return get_block_width(self.game, run_count) if self.algorithm.is_vectorized else 1

    def _choose_shard_starts(self) -> list[int]:
        if self.runs == 1:
            return [0]
        block_width = self._get_block_width(self.runs)
        run_size = self.state_size + self._run_output_size
        if block_width * run_size > MAX_BLOCK_SIZE:
            block_width = 1
        block_count = -(-self.runs // block_width)
        total_cost = self.step_cost + self.runs * self.checkpoints * self.game.size
        max_blocks_per_shard = max(1, MAX_SHARD_SIZE // (block_width * run_size))
        shard_count = max(
            min(block_count, MAX_SHARDS, total_cost // MIN_STEPS_PER_SHARD),
            -(-block_count // max_blocks_per_shard),
        )
        return [block_count * index // shard_count * block_width for index in range(shard_count)]


def build_plan(experiment: Experiment, limits: Limits, game: Game | None = None) -> Plan:
    """Plan `experiment` within `limits`, or raise `InvalidInput`.

    `game` is the experiment's built game, if the caller already has it. A reference to a stored
    game must have been replaced by that game's spec.
    """
    limits.check("max_runs", experiment.runs, "/runs", "runs")
    limits.check("max_checkpoints", experiment.checkpoints or 0, "/checkpoints", "checkpoints")
    with prefix_error_pointers("/game"):
        game = game or experiment.game.build(limits)
    with prefix_error_pointers("/algorithm"):
        algorithm = experiment.algorithm or get_default_algorithm(game)
        algorithm.check_game_kind(game)
        algorithm = algorithm.resolve(game)
    limits.check("max_steps", algorithm.budget, "/algorithm/steps", "steps")
    if experiment.record_samples and not algorithm.records_samples:
        raise InvalidInput(
            "/record_samples",
            f"must be 0, not {experiment.record_samples:,}: "
            f"{algorithm.name} has no samples to record",
        )

    run_count = experiment.runs if algorithm.is_random else 1
    checkpoint_count = experiment.checkpoints or _choose_checkpoint_count(
        game, algorithm, run_count
    )
    checkpoint_count = min(checkpoint_count, algorithm.budget) if algorithm.has_curve else 1
    has_default_steps = experiment.checkpoints is None and experiment.checkpoint_spacing == "linear"
    plan = Plan(
        game=game,
        algorithm=algorithm,
        state_version=algorithm.state_version,
        runs=run_count,
        seed=experiment.seed,
        checkpoints=checkpoint_count,
        checkpoint_spacing=experiment.checkpoint_spacing,
        keep_policies=bool(experiment.keep_policies),
        record_samples=min(experiment.record_samples, algorithm.budget),
        target_gap=experiment.target_gap,
        max_trial_steps=_choose_max_trial_steps(game, algorithm) if has_default_steps else 0,
    )
    if experiment.keep_policies is None:
        max_history_size = min(MAX_DEFAULT_HISTORY_SIZE, limits.max_output_size - plan.output_size)
        plan = plan.model_copy(update={"keep_policies": plan.history_size <= max_history_size})
    unit = "numbers to store for these runs, checkpoints and samples"
    limits.check("max_output_size", plan.output_size, "/runs", unit)
    state_size = plan.count_lanes(max(map(len, plan.split_into_shards()))) * plan.state_size
    unit = "numbers of working state for these runs"
    limits.check("max_output_size", state_size, "/algorithm", unit)
    return plan


def _choose_max_trial_steps(game: Game, algorithm: Algorithm) -> int:
    step_count = MAX_TRIAL_COST // algorithm.estimate_step_cost(game)
    is_useful = algorithm.may_end_early and step_count >= MIN_TRIAL_STEPS
    return min(step_count, algorithm.budget // 2) if is_useful else 0


def _choose_checkpoint_count(game: Game, algorithm: Algorithm, run_count: int) -> int:
    """Return a count of at most 100, so that checkpoints take little time and storage."""
    if algorithm.may_end_early:
        return 100  # One of its steps costs about as much as a checkpoint.
    if algorithm.is_random:
        count = _count_affordable_checkpoints(game, algorithm, run_count)
    else:
        # Each step reads the whole table, as a checkpoint does.
        count = 100 if game.size <= 1000 else max(10, algorithm.budget // (game.size // 50))
    storable_count = MAX_DEFAULT_CURVE_SIZE // (run_count * algorithm.count_curves(game))
    count = min(count, max(10, storable_count), 100)
    return count // 10 * 10 or max(MIN_DEFAULT_CHECKPOINTS, count)


def _count_affordable_checkpoints(game: Game, algorithm: Algorithm, run_count: int) -> int:
    """Return how many checkpoints fit in a small fraction of a sampled job's time.

    The times are fitted estimates, never measured here, so that plans are reproducible.
    """
    if game.state_count == 1:
        step_nanoseconds = 4 + game.policy_size // 4
        checkpoint_nanoseconds = 1000 + 100 * game.policy_size + game.size // 2
    else:
        # A checkpoint makes many value-iteration passes over the tables.
        step_nanoseconds, checkpoint_nanoseconds = 25, 2000 + 100 * game.size
    step_nanoseconds *= algorithm.estimate_step_cost(game)
    allowed_nanoseconds = max(
        MAX_CHECKPOINT_TIME_FRACTION * algorithm.budget * step_nanoseconds,
        NEGLIGIBLE_NANOSECONDS / run_count,
    )
    return int(allowed_nanoseconds // checkpoint_nanoseconds)
