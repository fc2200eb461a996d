"""The regularized Nash gap: the sum of best-response gains when payoffs include policy entropy."""

import math

import numpy as np

from sbr_core.compiler.decorators import kernel
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics import gaps
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Floats, Ints


def compute_action_payoffs(game: MarkovGame, snapshot: Snapshot) -> list[Floats]:
    """Return each player's `[batch, state, action]` payoffs against the others' policies.

    Each player's continuation values are its estimate `v` in `snapshot`, if there is one.
    """
    values = snapshot.estimates.get("v", [None] * game.player_count)
    return [
        gaps.compute_action_values(game, snapshot.policies, player, values[player])
        for player in range(game.player_count)
    ]


def compute_regularized_nash_gap(
    game: MarkovGame, snapshot: Snapshot, temperature: float
) -> Floats:
    """Return the `[batch]` gap of `snapshot` at `temperature`.

    It is the maximum over the stage games of `game` that the estimates `v` define.
    """
    gains = np.zeros((len(snapshot), game.state_count))
    for player, payoffs in enumerate(compute_action_payoffs(game, snapshot)):
        # Copies have one layout, so that the kernel is compiled once.
        policy, counts = snapshot.policies[player].copy(), game.action_counts[:, player].copy()
        _add_regularized_gains(gains, payoffs.copy(), policy, counts, float(temperature))
    max_gap: Floats = gains.max(axis=1)
    return max_gap


@kernel
def _add_regularized_gains(
    gains: Floats, payoffs: Floats, policy: Floats, action_counts: Ints, temperature: float
) -> None:
    """Add to `gains` tau logsumexp(x / tau) - pi . x - tau H(pi), for `payoffs` x."""
    for row in range(len(gains)):
        for state in range(len(action_counts)):
            best_payoff = -math.inf
            for action in range(action_counts[state]):
                best_payoff = max(best_payoff, payoffs[row, state, action])
            weight_sum = entropy = mean_regret = 0.0
            for action in range(action_counts[state]):
                regret = best_payoff - payoffs[row, state, action]
                weight_sum += math.exp(-regret / temperature)
                probability = policy[row, state, action]
                if probability > 0:
                    entropy -= probability * math.log(probability)
                    mean_regret += probability * regret
            gain = mean_regret + temperature * (math.log(weight_sum) - entropy)
            gains[row, state] += np.maximum(gain, 0.0)
