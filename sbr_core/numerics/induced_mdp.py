"""The Markov decision process that one player faces when the others' policies are fixed.

Values come from value iteration, which stops on bounds that enclose the true values. Batch entries
that do not converge in `MAX_VALUE_ITERATIONS` fall back to policy iteration with exact linear
solves.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sbr_core.compiler.memory import allocate_aligned
from sbr_core.errors import MethodFailed
from sbr_core.games.chain_solver import ROUNDING_TOLERANCE
from sbr_core.games.chains import compute_joint_policy
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics import value_iteration
from sbr_core.numerics.cancellation import MAX_ENTRIES_PER_CALL, check_cancellation
from sbr_core.numerics.grouped_transitions import (
    NO_TRANSITIONS,
    GroupedTransitions,
    group_transitions,
)
from sbr_core.numerics.matrix_payoffs import compute_action_payoffs, reduce_payoffs
from sbr_core.numerics.policy_evaluation import MAX_DENSE_STATES, has_long_episodes, solve_values
from sbr_core.numerics.value_estimation import estimate_values
from sbr_core.numerics.value_propagation import propose_policy
from sbr_core.schema.arrays import Floats, Ints

MAX_VALUE_ITERATIONS = 300
MAX_POLICY_IMPROVEMENTS = 500
# Below this game size, an estimate costs more than the iterations that it saves.
MIN_ESTIMATED_SIZE = 1000
MAX_ESTIMATION_ENTRIES = 5 * MAX_ENTRIES_PER_CALL
# Up to this state count, a linear solve evaluates a policy faster than value iteration.
MAX_DIRECT_SOLVE_STATES = 8
# In longer episodes, changes below the rounding error of one iteration can add up to a large one.
MAX_ITERATED_EPISODE_LENGTH = 1e4
# A policy iteration that is still improving after this many steps is probably on a long chain.
MIN_IMPROVEMENTS_BEFORE_PROPOSALS = 2
VECTOR_LANES, SCALAR_LANES = tuple(range(16)), (0,)
_EMPTY, _NO_STATES = np.zeros(0), np.zeros(0, bool)


class InducedMdp:
    """The MDPs of `player` in `game`, for a batch of profiles.

    `policies` holds one padded `[batch, state, action]` array per player. In the methods, `rewards`
    is `[cell]` or `[batch, state, action]`, and `guess` is an optional `[batch, state]` estimate of
    the values, up to a constant, that saves iterations.
    """

    def __init__(self, game: MarkovGame, policies: list[Floats], player: int) -> None:
        self.game = game
        self.policies = [np.ascontiguousarray(policy) for policy in policies]
        self.policy = self.policies[player]
        self.player = player
        others = [other for other in range(game.player_count) if other != player]
        self.others = compute_joint_policy(game, self.policies, others)
        self._transitions: dict[int | None, GroupedTransitions] = {}

    def compute_rewards(self, table: Floats) -> Floats:
        """Return the `[batch, state, action]` mean of `table[cell]` over the others' actions."""
        return self.compute_action_values(table, None)

    def compute_action_values(self, rewards: Floats, values: Floats | None) -> Floats:
        """Return `[batch, state, action]`: `rewards` plus the discounted next `values`, if any."""
        if self.game.is_matrix:
            if rewards.ndim > 1:
                return rewards.copy()
            return compute_action_payoffs(self.game, self.player, rewards, self.others)
        q = np.zeros(self.policy.shape)
        self._iterate_values(rewards, values, 1, q=q)
        return q

    def compute_policy_values(self, rewards: Floats, guess: Floats | None = None) -> Floats:
        """Return the `[batch, state]` values of `rewards` under the player's policy."""
        if self.game.is_matrix:
            return reduce_payoffs(self._to_action_rewards(rewards), self.policy)
        if self.game.discount > 0 and self.game.state_count <= MAX_DIRECT_SOLVE_STATES:
            return self._solve_policy_values(self.policy, self._to_action_rewards(rewards))
        values, unconverged = self._iterate_values(
            rewards, guess, MAX_VALUE_ITERATIONS, policy=self.policy
        )
        if len(unconverged):
            rewards = self._to_action_rewards(rewards)[unconverged]
            values[unconverged] = self._select_entries(unconverged)._solve_policy_values(
                self.policy[unconverged], rewards
            )
        return values

    def compute_best_values(self, rewards: Floats, guess: Floats | None = None) -> Floats:
        """Return the `[batch, state]` values of `rewards` under a best response."""
        if self.game.is_matrix:
            return reduce_payoffs(self._to_action_rewards(rewards), None)
        values, unconverged = self._iterate_values(rewards, guess, MAX_VALUE_ITERATIONS)
        if len(unconverged):
            values[unconverged] = self._select_entries(unconverged)._run_policy_iteration(
                self._to_action_rewards(rewards)[unconverged], values[unconverged]
            )
        return values

    def estimate_values(
        self, rewards: Floats, policy_values: Floats | None = None
    ) -> Floats | None:
        """Return a `guess` for a batch of one profile, where that is faster than value iteration.

        It estimates a best response's values if `policy_values` is given, or else the policy's.
        """
        game = self.game
        if game.is_episodic or not game.discount or game.size < MIN_ESTIMATED_SIZE:
            return policy_values
        guess = np.zeros((1, game.state_count)) if policy_values is None else policy_values.copy()
        estimate_values(
            self._get_transitions(0),
            game.action_counts[:, self.player].copy(),
            self._to_action_rewards(rewards)[0],
            game.discount,
            self.policy[0].copy(),
            policy_values is not None,
            min(MAX_VALUE_ITERATIONS * game.size, MAX_ESTIMATION_ENTRIES),
            guess[0],
        )
        return guess

    def get_greedy_policy(self, q: Floats) -> Floats:
        """Return the policy that plays the first legal maximizer of `q[batch, state, action]`."""
        best = np.where(self.game.get_action_mask(self.player), q, -np.inf).argmax(axis=2)
        return np.asarray(np.arange(q.shape[2]) == best[..., None], dtype=np.float64)

    def _run_policy_iteration(self, rewards: Floats, values: Floats) -> Floats:
        """Return the optimal values by policy iteration, starting from `values`.

        Value iteration runs between policy updates so that values propagate along long state
        chains. On longer ones, `propose_policy` does that in one step.
        """
        best_values, active_entries, mdp = np.empty(values.shape), np.arange(len(values)), self
        policy = self.get_greedy_policy(self.compute_action_values(rewards, values))
        stop_probability = self.game.stop_probability
        for improvement in range(MAX_POLICY_IMPROVEMENTS):
            best_values[active_entries] = values = mdp._solve_policy_values(policy, rewards)
            q = mdp.compute_action_values(rewards, values)
            best, magnitude = self.get_greedy_policy(q), np.abs(values).max(axis=1, keepdims=True)
            advantage = compute_expectation(best - policy, q)
            switches = advantage > magnitude * max(
                value_iteration.TOLERANCE * stop_probability, ROUNDING_TOLERANCE
            )
            policy = np.where(switches[..., None], best, policy)
            # Re-selecting among near ties can lose this much, which could undo a smaller gain.
            has_large_advantage = (
                advantage > magnitude * ROUNDING_TOLERANCE / stop_probability
            ).any(axis=1)
            if has_large_advantage.any():
                if (
                    improvement >= MIN_IMPROVEMENTS_BEFORE_PROPOSALS
                    and self.game.state_count > MAX_DENSE_STATES
                ):
                    for entry in np.flatnonzero(
                        has_large_advantage & switches.any(axis=1)
                    ).tolist():
                        values[entry] = mdp._raise_values_by_proposal(
                            entry,
                            rewards[entry],
                            policy[entry],
                            values[entry] + advantage[entry],
                            switches[entry],
                        )
                iterated_values = mdp._iterate_values(rewards, values, 4 << min(improvement, 8))[0]
                q = mdp.compute_action_values(rewards, iterated_values)
                policy[has_large_advantage] = self.get_greedy_policy(q)[has_large_advantage]
            changed_entries = np.flatnonzero(switches.any(axis=1))
            if not len(changed_entries):
                return best_values
            active_entries = active_entries[changed_entries]
            mdp = mdp._select_entries(changed_entries)
            rewards, policy = rewards[changed_entries], policy[changed_entries]
        raise MethodFailed(
            f"policy iteration found no best response in {MAX_POLICY_IMPROVEMENTS} improvements "
            f"(discount={self.game.discount})"
        )

    def _raise_values_by_proposal(
        self, entry: int, rewards: Floats, policy: Floats, values: Floats, is_improved: Any
    ) -> Floats:
        """Return the maximum of `values` and those of `propose_policy`, for one batch `entry`.

        A policy that is greedy for the maximum is at least as good as both.
        """
        proposal = propose_policy(
            self.game,
            self._get_transitions(entry),
            rewards,
            policy,
            values,
            is_improved,
        )
        mdp = self._select_entries(np.array([entry]))
        proposal_values: Floats = mdp._solve_policy_values(proposal[None], rewards[None])[0]
        return np.maximum(values, proposal_values)

    def _solve_policy_values(self, policy: Floats, rewards: Floats) -> Floats:
        profile = self.policies.copy()
        profile[self.player] = policy
        game, state_rewards = self.game, compute_expectation(policy, rewards)
        if game.horizon is not None and game.state_count > MAX_DIRECT_SOLVE_STATES:
            action_rewards = np.repeat(state_rewards[..., None], game.max_action_counts[0], axis=2)
            return InducedMdp(game, profile, 0).compute_policy_values(action_rewards)
        return solve_values(game, profile, state_rewards)

    def _select_entries(self, entries: Ints) -> InducedMdp:
        return InducedMdp(self.game, [policy[entries] for policy in self.policies], self.player)

    def _get_transitions(self, entry: int | None) -> GroupedTransitions:
        """Return the transitions, weighted for one batch `entry` unless it is None."""
        if entry not in self._transitions:
            others = None if entry is None else self.others[entry]
            self._transitions[entry] = group_transitions(self.game, self.player, others)
        return self._transitions[entry]

    def _to_action_rewards(self, rewards: Floats) -> Floats:
        return self.compute_rewards(rewards) if rewards.ndim == 1 else rewards

    def _iterate_values(
        self,
        rewards: Floats,
        guess: Floats | None,
        max_iterations: int,
        policy: Floats = _EMPTY,
        q: Floats = _EMPTY,
    ) -> tuple[Floats, Ints]:
        """Return the values, and the indices of the batch entries that did not converge."""
        game, (batch_size, state_count, action_count) = self.game, self.policy.shape
        values, converged = np.zeros((batch_size, state_count)), np.zeros(batch_size)
        if guess is not None:
            values[:] = guess
        is_terminal = game.is_terminal if game.is_episodic else _NO_STATES
        # Action values without next values read no transitions.
        discount = 0.0 if guess is None and q.size else game.discount
        sources = (rewards, _EMPTY) if rewards.ndim == 1 else (_EMPTY, rewards.ravel())
        scratch_size = state_count * (
            4 + self.others.shape[2] + action_count * (2 if policy.size else 1)
        )
        for lanes, entries, iterations_per_call in _split_batch(
            batch_size, game.size, max_iterations
        ):
            entry = entries.start if lanes is SCALAR_LANES else None
            transitions = self._get_transitions(entry) if discount else NO_TRANSITIONS
            scratch = (allocate_aligned if entry is None else np.zeros)((scratch_size, len(lanes)))
            for iteration in range(0, max_iterations, iterations_per_call):
                check_cancellation()
                value_iteration.iterate_values(
                    lanes,
                    entries.start,
                    entries.stop,
                    game.action_counts,
                    transitions,
                    discount,
                    game.stop_probability,
                    game.typical_rewards[self.player],
                    is_terminal,
                    self.player,
                    action_count,
                    min(iterations_per_call, max_iterations - iteration),
                    (self.others.ravel(), *sources, policy.ravel()),
                    values,
                    q.ravel(),
                    converged,
                    scratch,
                )
                if iterations_per_call < max_iterations and converged[entries].all():
                    break
        if has_long_episodes(game, MAX_ITERATED_EPISODE_LENGTH):
            converged[:] = 0
        return values, (converged == 0).nonzero()[0]


def _split_batch(
    batch_size: int, game_size: int, max_iterations: int
) -> Iterator[tuple[tuple[int, ...], slice, int]]:
    """Yield the lanes, batch entries and iterations per call that bound a kernel call's work."""
    # A remainder of one or two entries is faster in the scalar kernel.
    remainder = batch_size % len(VECTOR_LANES)
    split = batch_size - remainder if remainder <= 2 else batch_size
    iterations_per_call = max(1, MAX_ENTRIES_PER_CALL // (game_size * len(VECTOR_LANES)))
    entries_per_call = len(VECTOR_LANES) * max(1, iterations_per_call // max_iterations)
    for index in range(0, split, entries_per_call):
        yield VECTOR_LANES, slice(index, min(index + entries_per_call, split)), iterations_per_call
    for index in range(split, batch_size):
        yield SCALAR_LANES, slice(index, index + 1), max(1, MAX_ENTRIES_PER_CALL // game_size)


def compute_expectation(weights: Floats, data: Floats) -> Floats:
    """Sum `weights * data` along the last axis, in an order independent of the batch size."""
    total: Floats = (weights * data).sum(axis=-1)
    return total
