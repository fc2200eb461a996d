"""A plain numba loop of outcome sampling, as its user would write it for one run."""

import numba
import numpy as np


@numba.njit(fastmath=True, error_model="numpy")
def sample_outcomes(
    nodes, regrets, payoffs, action_count, max_depth, episode_count, exploration=0.6
):
    """Return the average policy's weights. `nodes` has integer rows, as `SamplingTree` does.

    `regrets` starts with chance's probabilities after the first `action_count` entries.
    """
    average = np.zeros(action_count)
    path, actions = np.zeros(max_depth, np.int32), np.zeros(max_depth, np.int32)
    policies = np.zeros((max_depth, nodes[:, 1].max()))
    player_count, bits = payoffs.shape[1], 1
    for episode in range(episode_count):
        player, node, depth, own_sampling_reach = episode % player_count, 0, 0, 1.0
        while nodes[node, 1]:
            first_child, count, offset, owner = nodes[node]
            total = 0.0
            for action in range(count):
                total += max(regrets[offset + action], 0.0)
            for action in range(count):
                regret = max(regrets[offset + action], 0.0)
                policies[depth, action] = regret / total if total > 0 else 1 / count
            epsilon = exploration if owner == player else 0.0
            bits = bits * 6364136223846793005 + 1442695040888963407  # Knuth's generator
            sample, chosen, probability = (bits >> 11) * 2.0**-53 + 0.5, -1, 0.0
            while sample >= 0 and chosen < count - 1:
                chosen += 1
                probability = epsilon / count + (1 - epsilon) * policies[depth, chosen]
                sample -= probability
            if owner == player:
                own_sampling_reach *= probability
                path[depth], actions[depth], depth = node, chosen, depth + 1
            elif owner < player_count:
                for action in range(count):
                    average[offset + action] += policies[depth, action] / own_sampling_reach
            node = first_child + chosen
        value = payoffs[nodes[node, 0], player] / own_sampling_reach
        for level in range(depth - 1, -1, -1):
            _, count, offset, _ = nodes[path[level]]
            regrets[offset + actions[level]] += value
            value *= policies[level, actions[level]]
            for action in range(count):
                regrets[offset + action] -= value
    return average
