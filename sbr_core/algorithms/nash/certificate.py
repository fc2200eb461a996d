"""Payoff normalization, and the best-response gains that certify an equilibrium."""

import numpy as np

from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.cancellation import check_cancellation
from sbr_core.numerics.induced_mdp import InducedMdp
from sbr_core.schema.arrays import Floats

MAX_ENTRIES_PER_BATCH = 4_000_000


def normalize_rewards(game: MarkovGame) -> tuple[MarkovGame, Floats]:
    """Return `game` with each player's rewards mapped onto [0, 1], and each player's range.

    Where the episode length varies, a shift would change the game, so rewards are only scaled.
    """
    cell_count = count_reported_cells(game)
    low = game.rewards[:, :cell_count].min(axis=1)
    ranges = game.rewards[:, :cell_count].max(axis=1) - low
    rewards = game.rewards - low[:, None] * (game.horizon is not None or game.discount < 1)
    rewards[:, cell_count:] = 0
    rewards /= np.where(ranges > 0, ranges, 1.0)[:, None]
    return replace_rewards(game, rewards), ranges


def count_reported_cells(game: MarkovGame) -> int:
    """Return the number of cells that precede a horizon's end state."""
    return len(game.rewards[0]) - (game.horizon is not None)


def replace_rewards(game: MarkovGame, rewards: Floats) -> MarkovGame:
    """Return `game` with `rewards`. Unlike `model_copy`, this drops its cached properties."""
    fields = {name: getattr(game, name) for name in MarkovGame.model_fields}
    fields["rewards"] = rewards
    return MarkovGame(**fields)


def compute_values(game: MarkovGame, policies: list[Floats]) -> Floats:
    """Return the `[player, batch, state]` values of the `[batch, state, action]` `policies`.

    Unlike `gaps`, this never rounds a nearly constant sum, which a large shift would produce.
    """
    return _evaluate_batches(game, policies, is_best_response=False)


def compute_gains(game: MarkovGame, policies: list[Floats]) -> Floats:
    """Return the `[player, batch, state]` gains from a best response to `policies`."""
    best_values = _evaluate_batches(game, policies, is_best_response=True)
    gains: Floats = np.maximum(best_values - compute_values(game, policies), 0)
    return gains


def _evaluate_batches(game: MarkovGame, policies: list[Floats], is_best_response: bool) -> Floats:
    values = np.zeros((game.player_count, len(policies[0]), game.state_count))
    batch_size = max(1, MAX_ENTRIES_PER_BATCH // game.rewards.shape[1])
    for start in range(0, len(policies[0]), batch_size):
        check_cancellation()
        batch = slice(start, start + batch_size)
        for player, rewards in enumerate(game.rewards):
            mdp = InducedMdp(game, [policy[batch] for policy in policies], player)
            evaluate = mdp.compute_best_values if is_best_response else mdp.compute_policy_values
            values[player, batch] = evaluate(rewards)
    return values
