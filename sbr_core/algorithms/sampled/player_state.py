"""The arguments that a learner's compiled functions receive.

Each run stores a row for every state and player: learner-defined entries, of which the first is the
state's value.
"""

from typing import Any, NamedTuple

from sbr_core.algorithms.sampled.environment import FIRST_ACTION_COUNT, get_state_entries
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, fma, get_state_pointer, truncate
from sbr_core.schema.arrays import Floats

VALUE = 0


class Block(NamedTuple):
    """The runs that one vector holds, with the `Environment.states` table."""

    lanes: Lanes
    memory: Floats
    player_offsets: Any
    """The index of each player's first entry."""
    states: Floats
    clock: LanePointer
    shared: LanePointer
    shared_size: int


class PlayerState(NamedTuple):
    """A pointer to one player's entries for one state."""

    entries: LanePointer
    action_count: Lanes
    """The player's number of actions in this state."""
    player: int
    shared: LanePointer
    """The player's entries that are common to all states."""


class Transition(NamedTuple):
    """What one player observes after its action."""

    reward: Lanes
    """If the episode ended, this includes the discounted rewards of the terminal state."""
    continuation: Lanes
    """The discount, or 0 if the episode ended."""
    successor_value: Lanes
    target: Lanes
    """`reward + continuation * successor_value`."""
    successor: PlayerState
    """Read-only. It can be the state that was just played."""
    opponent_action: Lanes
    """0 unless the game has two players."""


@inline_function(allocates=False)
def get_player_state(block: Block, state: Lanes, player: int) -> PlayerState:
    """Return the entries of `player`, counted from 0, for `state` in `block`."""
    entries = get_state_pointer(block.memory, block.lanes, state)
    if player:
        entries = entries + block.player_offsets[player]
    state_entries = get_state_entries(block.states, len(block.player_offsets), state)
    return PlayerState(
        entries,
        truncate(state_entries[FIRST_ACTION_COUNT + player]),
        player,
        block.shared + player * block.shared_size,
    )


@inline_function(allocates=False)
def build_transition(
    reward: Lanes, continuation: Lanes, successor: PlayerState, opponent_action: Lanes
) -> Transition:
    """Return the transition to `successor`, with its value as it is before any update."""
    value = successor.entries[VALUE]
    target = fma(continuation, value, reward)
    return Transition(reward, continuation, value, target, successor, opponent_action)
