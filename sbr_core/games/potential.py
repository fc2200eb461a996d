"""Validation of exact stage potentials."""

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.markov import MarkovGame

POTENTIAL_TOLERANCE = 1e-9


def require_potential(game: MarkovGame) -> None:
    """Raise `InvalidInput` unless `game.potential` is None or an exact potential in every state.

    A unilateral deviation must change the deviating player's reward and the potential equally.
    """
    if (potential := game.potential) is None:
        return
    tolerance = POTENTIAL_TOLERANCE * max(np.abs(game.rewards).max(), np.abs(potential).max())
    sizes = np.diff(game.cell_start)
    cells = np.arange(len(potential))
    offsets = cells - np.repeat(game.cell_start[:-1], sizes)
    for player, rewards in enumerate(game.rewards):
        strides = np.repeat(game.action_counts[:, player + 1 :].prod(axis=1), sizes)
        actions = offsets // strides % np.repeat(game.action_counts[:, player], sizes)
        origins = cells - actions * strides
        gains, changes = rewards - rewards[origins], potential - potential[origins]
        if (is_invalid := np.abs(gains - changes) > tolerance).any():
            cell = int(is_invalid.argmax())
            raise InvalidInput(
                "/potential",
                f"is not a potential: from {game.format_cell(origins[cell])} to "
                f"{game.format_cell(cell)} it changes by {changes[cell]:.12g}, "
                f"but player {player + 1}'s payoff changes by {gains[cell]:.12g}",
            )
