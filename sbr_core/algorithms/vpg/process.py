"""Runs of variational policy gradient, with exact or learned opponent models."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbr_core.algorithms.per_player import expand_per_player
from sbr_core.algorithms.process import BatchedProcess, Setup
from sbr_core.algorithms.vpg import bounds, opponent_models
from sbr_core.algorithms.vpg.ascent import (
    Objective,
    Stepsizes,
    VpgState,
    build_conditional_policies,
    run_ascent,
)
from sbr_core.algorithms.vpg.replay import ReplayBuffer, sample_episodes
from sbr_core.compiler.random import create_stream_keys
from sbr_core.games.policies import read_profile
from sbr_core.metrics import gaps
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.adaptive_damping import DAMPING, STATISTIC_COUNT
from sbr_core.numerics.induced_mdp import InducedMdp
from sbr_core.numerics.markov_chain import create_evaluation_workspace
from sbr_core.schema.arrays import Arrays, Floats
lazy from sbr_core.algorithms.vpg.algorithm import Vpg


@dataclass(frozen=True)
class ModelSnapshot(Snapshot):
    errors: dict[str, Floats] = field(default_factory=dict)
    """`[batch]` metrics that depend on the conditional policies, which a snapshot omits."""


class VpgProcess(BatchedProcess):
    """A run of `algorithm` with exact opponent models.

    `alpha_factors`, one number or `[player]`, multiplies `algorithm.alpha`.
    """

    def __init__(self, algorithm: Vpg, setup: Setup, alpha_factors: Floats | float = 1.0) -> None:
        super().__init__(setup)
        self.algorithm = algorithm
        game, is_conditioned = self.game, algorithm.mode == "conditioned"
        self.workspace = create_evaluation_workspace(game)
        ones = np.ones(game.policy_size)
        temperatures = expand_per_player(algorithm.temperature, game, "temperature")
        self.objective = Objective(game.rewards, temperatures, is_conditioned, ones)

        initial_profile = self.build_profile(algorithm.initial_policies)
        played = self.repeat_per_run(initial_profile)
        policy = played
        if is_conditioned:
            policy = self.repeat_per_run(
                build_conditional_policies(self.workspace.layout, initial_profile)
            )
        self.vpg_state = VpgState(
            played=played,
            beliefs=played.copy(),
            policy=policy,
            log_policy=_compute_padded_log(policy),
            q=np.zeros(played.shape),
            values=np.zeros((len(played), game.player_count, game.state_count)),
            converged=np.zeros(len(played)),
        )
        self.stepsizes = Stepsizes(
            factors=np.full(game.player_count, alpha_factors),
            statistics=np.zeros(STATISTIC_COUNT),
            window_start=initial_profile.copy(),
            is_adaptive=bool(algorithm.adaptive),
        )
        self.stepsizes.statistics[DAMPING] = algorithm.alpha
        # These keys are the storage format of a saved run.
        self.state = {
            "played": played,
            "beliefs": self.vpg_state.beliefs,
            "policy": policy,
            "log_policy": self.vpg_state.log_policy,
            "q": self.vpg_state.q,
            "values": self.vpg_state.values,
            "converged": self.vpg_state.converged,
            "damping_statistics": self.stepsizes.statistics,
            "window_start": self.stepsizes.window_start,
        }
        self._run_ascent = run_ascent.bind(
            self.workspace,
            self.objective,
            self.vpg_state,
            self.stepsizes,
            algorithm.joint_entropy,
            algorithm.tolerance,
            not algorithm.is_random,
            ones.copy(),
        )

    def advance(self, start_step: int, stop_step: int) -> int | None:
        step_count = self._run_ascent(stop_step - start_step)
        return start_step + step_count if self.vpg_state.converged[0] else None

    def copy_raw_state(self) -> Arrays:
        return {name: self.state[name].copy() for name in ("played", "q", "values")}

    def build_snapshots(self, raw_states: list[Arrays]) -> Snapshot:
        played, q, values = (
            _concatenate_field(raw_states, name) for name in ("played", "q", "values")
        )
        return Snapshot(
            self.split_profiles(played),
            {"q": self.split_profiles(q), "v": list(values.swapaxes(0, 1))},
        )

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        game, policies = self.game, snapshot.policies
        gains = gaps.compute_all_gains(game, policies)
        metrics = gaps.compute_gap_metrics(game, gains) | {
            "worst_state_gap": gaps.compute_max_gain(gains)
        }
        is_team = all(np.array_equal(game.rewards[0], other) for other in game.rewards[1:])
        potential = game.rewards[0] if game.potential is None and is_team else game.potential
        if potential is not None:
            bonus = -sum(
                temperature * (policy * _compute_padded_log(policy)).sum(axis=2, keepdims=True)
                for temperature, policy in zip(self.objective.temperatures, policies, strict=True)
            )
            mdp = InducedMdp(game, policies, 0)
            stage_rewards = mdp.compute_rewards(potential) + bonus
            metrics["potential"] = mdp.compute_policy_values(stage_rewards).mean(axis=1)
        return metrics

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        extra_fields: list[dict[str, Any]] = [
            {"converged": bool(flag), "smoothed": True} for flag in self.vpg_state.converged
        ]
        if self.stepsizes.is_adaptive:
            extra_fields[0]["final_alpha"] = float(self.stepsizes.statistics[DAMPING])
        if self.algorithm.mode == "plain" and not self.algorithm.joint_entropy:
            entropy_bound = bounds.compute_fixed_point_gap_bound(
                self.game, self.objective.temperatures
            )
            for run, model_bound in zip(extra_fields, self.compute_model_bounds(), strict=True):
                run["fixed_point_gap_bound"] = entropy_bound + float(model_bound)
        return extra_fields

    def compute_model_bounds(self) -> Floats:
        """Return the `[run]` bound on the value error that the opponent models cause."""
        return np.zeros(1)

    def build_profile(self, policies: list[Any] | None) -> Floats:
        """Return `policies`, or uniform policies if `None`, as a flat `[slot]` profile."""
        return np.concatenate(read_profile(self.game, policies), axis=None)

    def split_profiles(self, profiles: Floats) -> list[Floats]:
        """Split `profiles[batch, slot]` into one padded `[batch, state, action]` per player."""
        parts = np.split(profiles, self.workspace.layout.slots[0, 1:], axis=1)
        return [part.reshape(len(part), self.game.state_count, -1).copy() for part in parts]

    def repeat_per_run(self, row: Floats) -> Floats:
        """Return `[run, ...]` with one copy of `row` per run."""
        return np.tile(row, (len(self.setup.run_indices), 1))


class LearnedModelProcess(VpgProcess):
    """Runs that sample episodes and refit a model of every player before each step."""

    def __init__(self, algorithm: Vpg, setup: Setup) -> None:
        super().__init__(algorithm, setup)
        assert algorithm.replay
        self.replay = algorithm.replay
        self._keys = create_stream_keys(setup.seed, setup.run_indices)
        run_count, cell_count = len(setup.run_indices), self.game.rewards.shape[1]
        shape = (
            run_count,
            self.replay.count_stored_episodes(algorithm.budget),
            self.replay.episode_steps,
        )
        self.buffer = ReplayBuffer(np.zeros(shape, np.int64), *np.zeros((2, run_count, cell_count)))
        self.state |= {"episodes": self.buffer.episodes, "counts": self.buffer.counts}
        prior = self.build_profile(algorithm.prior)
        self.vpg_state.beliefs[:] = prior
        self.model = None
        if algorithm.opponent_model == "variational":
            self.model = opponent_models.VariationalModel(
                rewards=np.zeros((run_count, *self.game.rewards.shape)),
                values=np.zeros(self.vpg_state.values.shape),
                frequencies=self.repeat_per_run(self.build_profile(None)),
                log_prior=_compute_padded_log(prior),
                logits=np.empty(len(prior)),
                visits=np.empty(self.game.state_count),
            )
            self._counts = np.zeros(self.vpg_state.played.shape)
            self.state |= {"model_rewards": self.model.rewards, "model_values": self.model.values}

    def advance(self, start_step: int, stop_step: int) -> None:
        episode_count, batch_size = self.replay.episodes, self.replay.batch
        for step in range(start_step, stop_step):
            sample_episodes(
                self.workspace,
                self.vpg_state.played,
                self.buffer,
                self._keys,
                step,
                episode_count,
                batch_size,
            )
            self._refit_models()
            self._run_ascent(1)

    def copy_raw_state(self) -> Arrays:
        return {name: array.copy() for name, array in self.vpg_state._asdict().items()}

    def build_snapshots(self, raw_states: list[Arrays]) -> Snapshot:
        snapshot = super().build_snapshots(raw_states)
        vpg_state = VpgState(*(_concatenate_field(raw_states, name) for name in VpgState._fields))
        return ModelSnapshot(
            snapshot.policies,
            snapshot.estimates | {"model": self.split_profiles(vpg_state.beliefs)},
            self._compute_model_errors(vpg_state),
        )

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        assert isinstance(snapshot, ModelSnapshot)
        return super().compute_metrics(snapshot) | snapshot.errors

    def compute_model_bounds(self) -> Floats:
        return self._compute_model_errors(self.vpg_state)["value_error_bound"]

    def _compute_model_errors(self, vpg_state: VpgState) -> dict[str, Floats]:
        return bounds.compute_model_metrics(self.game, self.workspace, self.objective, vpg_state)

    def _refit_models(self) -> None:
        workspace, model = self.workspace, self.model
        beliefs, ones = self.vpg_state.beliefs, self.objective.ones
        frequencies = model.frequencies if model else beliefs
        opponent_models.count_actions(workspace, self.buffer.counts, ones, True, frequencies)
        if model:
            assert self.algorithm.reward_learning_rate
            learning_rate = self.algorithm.reward_learning_rate
            opponent_models.count_actions(workspace, self.buffer.batch, ones, False, self._counts)
            # The gradient is exact only for models solved for the new frequencies.
            opponent_models.solve_models(workspace, model, beliefs)
            opponent_models.learn_rewards(workspace, model, beliefs, self._counts, learning_rate)
            opponent_models.solve_models(workspace, model, beliefs)


def _concatenate_field(raw_states: list[Arrays], name: str) -> Floats:
    return np.concatenate([raw_state[name] for raw_state in raw_states])


def _compute_padded_log(probabilities: Floats) -> Floats:
    """Return the logarithm of `probabilities`, with 0 for the padding."""
    return np.log(np.where(probabilities > 0, probabilities, 1.0))
