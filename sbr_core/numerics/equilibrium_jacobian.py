"""The residuals and the Jacobian of the equations in `equilibrium_equations`."""

import math

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.games.markov import Transitions
from sbr_core.schema.arrays import Floats, Ints

# Keeps the Nash Jacobian regular where equilibria are not isolated. It does not move a solution.
PROXIMAL_WEIGHT = 1e-9


@kernel
def linearize_equations(
    layout: tuple[Ints, Ints, Ints, Ints],
    rewards: Floats,
    transitions: Transitions,
    point: Floats,
    values: Floats,
    is_logit: bool,
    precision: float,
    entropy_weight: float,
    is_entropy_varied: bool,
    right_sides: Floats,
    blocks: Floats,
    coupling: Floats,
) -> None:
    """Overwrite `right_sides`, the diagonal `blocks` and the `[link, action]` `coupling`."""
    action_counts, action_start, cell_start, link_indices = layout
    start, successors, weights = transitions
    player_count, action_count = len(rewards), action_start[-1]
    probabilities, slopes = np.empty(action_count), np.empty(action_count)
    actions, prefixes = np.empty(player_count, np.int64), np.empty(player_count)
    right_sides.fill(0.0)
    blocks.fill(0.0)
    coupling.fill(0.0)
    for state in range(len(point)):
        variables, sides, block = point[state], right_sides[state], blocks[state]
        counts = action_counts[state]
        _add_policy_terms(
            variables, counts, action_start, is_logit, probabilities, slopes, sides, block
        )
        if is_logit and len(successors):
            _add_entropy_terms(
                variables,
                counts,
                action_start,
                entropy_weight,
                is_entropy_varied,
                probabilities,
                sides,
                block,
            )
        for player in range(player_count):
            actions[player] = action_start[player]
        for cell in range(cell_start[state], cell_start[state + 1]):
            for player in range(player_count):
                row, probability = actions[player], 1.0
                for other in range(player_count):
                    prefixes[other] = probability
                    if other != player:
                        probability *= probabilities[actions[other]]
                payoff = precision * rewards[player, cell] - variables[action_count + player]
                for k in range(start[cell], start[cell + 1]):
                    payoff += weights[k] * values[successors[k], player]
                    coupling[link_indices[k], row] -= probability * weights[k]
                sides[row, 0] += probability * payoff
                if not is_entropy_varied:
                    sides[row, 1] += probability * rewards[player, cell]
                block[row, action_count + player] += probability
                for other in range(player_count - 1, -1, -1):
                    if other != player:
                        column = actions[other]
                        block[row, column] -= prefixes[other] * payoff * slopes[column]
                        payoff *= probabilities[column]
            for player in range(player_count - 1, -1, -1):
                actions[player] += 1
                if actions[player] < action_start[player] + counts[player]:
                    break
                actions[player] = action_start[player]


@inline_function(allocates=False)
def _add_policy_terms(
    variables: Floats,
    counts: Ints,
    action_start: Ints,
    is_logit: bool,
    probabilities: Floats,
    slopes: Floats,
    sides: Floats,
    block: Floats,
) -> None:
    """Set `probabilities` to f and `slopes` to its derivative, and add g and the sums of f."""
    for player in range(len(counts)):
        sum_row = action_start[-1] + player
        sides[sum_row, 0] = 1.0
        for action in range(action_start[player], action_start[player + 1]):
            variable = variables[action]
            block[action, action], sides[action, 0] = 1.0, -variable
            probabilities[action] = slopes[action] = 0.0
            if action >= action_start[player] + counts[player]:
                sides[action, 0] = 0.0
            elif is_logit:
                probabilities[action] = slopes[action] = math.exp(variable)
            elif variable > 0:
                probabilities[action], slopes[action] = variable, 1.0
                block[action, action], sides[action, 0] = PROXIMAL_WEIGHT, 0.0
            sides[sum_row, 0] -= probabilities[action]
            block[sum_row, action] = slopes[action]


@inline_function(allocates=False)
def _add_entropy_terms(
    variables: Floats,
    counts: Ints,
    action_start: Ints,
    entropy_weight: float,
    is_entropy_varied: bool,
    probabilities: Floats,
    sides: Floats,
    block: Floats,
) -> None:
    """Add the weighted entropies, less the player's own, which g already puts in its value."""
    for player in range(len(counts)):
        for other in range(len(counts)):
            slope = 1.0 if other == player else -1 / (len(counts) - 1)
            weight = entropy_weight * slope - (other == player)
            for column in range(action_start[other], action_start[other] + counts[other]):
                entropy = -probabilities[column] * variables[column]
                for row in range(action_start[player], action_start[player] + counts[player]):
                    sides[row, 0] += weight * entropy
                    sides[row, 1] += is_entropy_varied * slope * entropy
                    block[row, column] -= weight * (entropy - probabilities[column])
