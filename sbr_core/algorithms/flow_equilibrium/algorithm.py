"""Flow equilibrium on acyclic graphs, by a damped iteration or from sampled episodes."""

from abc import abstractmethod
from typing import Any, Literal, Self

import numpy as np

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.flow_equilibrium import damping
from sbr_core.algorithms.flow_equilibrium.trajectory_balance import (
    TrajectoryBalanceState,
    run_trajectory_balance,
)
from sbr_core.algorithms.process import BatchedProcess, Process, Setup
from sbr_core.compiler.random import create_stream_keys
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.builder import MAX_VALUE
from sbr_core.games.graph import GraphGame
from sbr_core.metrics.graph import GraphProfileMetrics, compute_terminal_utilities
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics import graph_passes
from sbr_core.numerics.adaptive_damping import DAMPING
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Count, Positive, PositiveFraction

DEFAULT_MAX_STEPS = 5000
# Adaptive damping can become tiny and need many steps, so small graphs get a higher step limit.
ADAPTIVE_OPERATION_BUDGET = 100_000_000
MAX_ADAPTIVE_STEPS = 1_000_000
SAMPLING_DEFAULTS = {"steps": 20_000, "learning_rate": 0.1, "decay_steps": 2000.0}


class FlowEquilibrium(Algorithm):
    """Policies on a graph that make each player's terminal distribution proportional to its reward,
    as closely as the other players' policies allow.
    """

    name: Literal["flow_equilibrium"] = "flow_equilibrium"
    method: Literal["fixed_point", "trajectory_balance"] = "fixed_point"
    steps: Count | None = None
    """The iteration limit, at least 5,000 by default; or the episode count, by default 20,000."""
    temperature: Positive = 1.0
    """Each player's target is proportional to its reward to the power 1 / temperature."""
    tolerance: Positive = 1e-12
    """The residual at which a run has converged."""
    damping: PositiveFraction | None = None
    """For `fixed_point`: the weight of the response in each step. Adaptive by default."""
    learning_rate: PositiveFraction | None = None
    """For `trajectory_balance`: the initial stepsize. By default 0.1."""
    decay_steps: Positive | None = None
    """For `trajectory_balance`: the episodes until the stepsize has halved. By default 2,000."""

    observes = "the game"
    game_kinds = ("graph",)

    def resolve(self, game: Game) -> Self:
        max_utility = float(np.abs(self.require_game(game, GraphGame).utilities).max())
        if max_utility > MAX_VALUE * self.temperature:
            minimum = max_utility / MAX_VALUE
            detail = f"{self.temperature} must be at least {minimum:.3g} for these rewards"
            raise InvalidInput("/temperature", detail)
        for field in ["damping"] if self.is_random else ["learning_rate", "decay_steps"]:
            if getattr(self, field) is not None:
                raise InvalidInput(f"/{field}", f"is not used by the {self.method} method")
        adaptive_steps = int(
            np.clip(ADAPTIVE_OPERATION_BUDGET // game.size, DEFAULT_MAX_STEPS, MAX_ADAPTIVE_STEPS)
        )
        fixed_point_defaults = {"steps": DEFAULT_MAX_STEPS if self.damping else adaptive_steps}
        defaults = SAMPLING_DEFAULTS if self.is_random else fixed_point_defaults
        return self.model_copy(
            update={field: getattr(self, field) or value for field, value in defaults.items()}
        )

    @property
    def budget(self) -> int:
        assert self.steps
        return self.steps

    @property
    def is_random(self) -> bool:
        return self.method == "trajectory_balance"

    @property
    def may_end_early(self) -> bool:
        return not self.is_random

    def estimate_step_cost(self, game: Game) -> int:
        return game.player_count * min(game.state_count, 100) if self.is_random else game.size

    def start(self, setup: Setup) -> Process:
        return (TrajectoryBalanceProcess if self.is_random else FixedPointProcess)(self, setup)


class FlowProcess(BatchedProcess):
    """The metrics and result fields that both methods report."""

    game: GraphGame

    def __init__(self, algorithm: FlowEquilibrium, setup: Setup) -> None:
        super().__init__(setup)
        self.algorithm = algorithm
        self.scores = self.game.utilities / algorithm.temperature
        self.uniform_profile = self.game.join_policies(
            [self.game.get_uniform_policy(player)[None] for player in range(self.game.player_count)]
        )

    @abstractmethod
    def copy_raw_state(self) -> Floats:
        """Return a copy of the `[run, slot]` profiles."""

    def build_snapshots(self, raw_states: list[Floats]) -> Snapshot:
        return Snapshot(self.game.split_profiles(np.concatenate(raw_states)))

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        profile_metrics = GraphProfileMetrics(self.game, snapshot.policies)
        distances, bounds = profile_metrics.compute_distances_and_bounds(self.algorithm.temperature)
        return profile_metrics.compute_gaps() | {
            "exploitability_bound": bounds.max(axis=1),
            "residual": profile_metrics.compute_residuals(self.algorithm.temperature),
            "target_distance": distances.max(axis=1),
        }

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        return GraphProfileMetrics(self.game, snapshot.policies).get_root_values()

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        profile_metrics = GraphProfileMetrics(self.game, snapshot.policies)
        distances, bounds = profile_metrics.compute_distances_and_bounds(self.algorithm.temperature)
        return [
            {
                **convergence_fields,
                "smoothed": True,
                "terminal_distribution": self.game.format_terminals(
                    profile_metrics.terminal_probabilities[run]
                ),
                "target_distances": distances[run],
                "gains": profile_metrics.gains[run],
                "gain_bounds": bounds[run],
            }
            for run, convergence_fields in enumerate(self.get_convergence_fields(profile_metrics))
        ]

    @abstractmethod
    def get_convergence_fields(self, profile_metrics: GraphProfileMetrics) -> list[dict[str, Any]]:
        """Return each run's `converged` and related result fields, given its `profile_metrics`."""


class FixedPointProcess(FlowProcess):
    """The damped iteration. On private graphs it runs on the one-move game over the terminals."""

    def __init__(self, algorithm: FlowEquilibrium, setup: Setup) -> None:
        super().__init__(algorithm, setup)
        self.graph_arrays, profile = self.game.arrays, self.uniform_profile[0].copy()
        if self.game.is_private:
            counts = self.game.terminal_counts
            self.graph_arrays, profile = self.game.one_move_arrays, np.repeat(1 / counts, counts)
        self.fixed_point_state = damping.FixedPointState(
            profile, profile.copy(), np.zeros(damping.STATISTIC_COUNT)
        )
        self.fixed_point_state.statistics[DAMPING] = algorithm.damping or damping.INITIAL_DAMPING
        # These keys are the storage format of a saved run.
        self.state = {
            "profile": profile,
            "anchor": self.fixed_point_state.window_start,
            "gauges": self.fixed_point_state.statistics,
        }

    def advance(self, start_step: int, stop_step: int) -> int | None:
        is_adaptive, tolerance = self.algorithm.damping is None, self.algorithm.tolerance
        step_count = damping.iterate_fixed_point(
            self.graph_arrays,
            self.scores,
            self.fixed_point_state,
            is_adaptive,
            tolerance,
            stop_step - start_step,
        )
        return (
            start_step + step_count
            if self.fixed_point_state.statistics[damping.CONVERGED]
            else None
        )

    def copy_raw_state(self) -> Floats:
        profiles = self.fixed_point_state.profile[None].copy()
        if not self.game.is_private:
            return profiles
        scores = compute_terminal_utilities(self.game, profiles) / self.algorithm.temperature
        return graph_passes.compute_soft_responses(self.game.arrays, self.uniform_profile, scores)

    def get_convergence_fields(self, profile_metrics: GraphProfileMetrics) -> list[dict[str, Any]]:
        converged, final_damping = self.fixed_point_state.statistics[
            [damping.CONVERGED, DAMPING]
        ].tolist()
        return [{"converged": bool(converged), "damping": final_damping}]


class TrajectoryBalanceProcess(FlowProcess):
    """Runs of sampled trajectory balance, with one episode per step."""

    def __init__(self, algorithm: FlowEquilibrium, setup: Setup) -> None:
        super().__init__(algorithm, setup)
        self._keys = create_stream_keys(setup.seed, setup.run_indices)
        profiles = np.tile(self.uniform_profile, (len(setup.run_indices), 1))
        log_totals = np.zeros((len(profiles), self.game.player_count))
        self.balance_state = TrajectoryBalanceState(profiles, np.zeros(profiles.shape), log_totals)
        # These keys are the storage format of a saved run.
        self.state = {
            "profiles": profiles,
            "logits": self.balance_state.logits,
            "log_totals": log_totals,
        }

    def advance(self, start_step: int, stop_step: int) -> None:
        learning_rate, decay_steps = self.algorithm.learning_rate, self.algorithm.decay_steps
        assert learning_rate
        assert decay_steps
        graph_arrays, counts = self.game.arrays, self.game.terminal_counts
        run_trajectory_balance(
            graph_arrays,
            counts,
            self.scores,
            self.balance_state,
            self._keys,
            learning_rate,
            decay_steps,
            start_step,
            stop_step,
        )

    def copy_raw_state(self) -> Floats:
        return self.balance_state.profiles.copy()

    def get_convergence_fields(self, profile_metrics: GraphProfileMetrics) -> list[dict[str, Any]]:
        residuals = profile_metrics.compute_residuals(self.algorithm.temperature)
        return [{"converged": bool(residual <= self.algorithm.tolerance)} for residual in residuals]
