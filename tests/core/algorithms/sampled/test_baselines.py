"""Compare the baselines that know their payoffs with reference code on equal random streams."""

import numpy as np
import pytest

import sbr_core
from tests.reference.sampled import (
    ReferenceEnvironment,
    assert_matches,
    build_random_matrix,
)

MATRIX = build_random_matrix(4, 3, scale=300)


def normalize_counts(counts):
    return [
        [(row + (not row.any())) / (row.sum() or len(row)) for row in player_counts]
        for player_counts in counts
    ]


def get_payoffs_against(game, player, opponent_action):
    return game.get_table(1)[opponent_action] if player else game.get_table(0)[:, opponent_action]


def run_fictitious_play(environment):
    counts, cumulative_payoffs = (
        environment.build_tables(lambda n: 0.0),
        environment.build_tables(lambda n: 0.0),
    )
    policies = [rows[0] for rows in environment.build_tables(lambda n: 1 / n)]
    for _ in range(environment.algorithm.steps):
        _, actions, _, _ = environment.run_step(policies)
        for player in range(2):
            counts[player][0][actions[player]] += 1
            cumulative_payoffs[player][0] += get_payoffs_against(
                environment.game, player, actions[1 - player]
            )
            policies[player] = np.eye(len(policies[player]))[cumulative_payoffs[player][0].argmax()]
    return normalize_counts(counts), {}


def run_regret_matching(environment):
    counts, regrets = (
        environment.build_tables(lambda n: 0.0),
        environment.build_tables(lambda n: 0.0),
    )
    for _ in range(environment.algorithm.steps):
        policies = normalize_counts([[np.maximum(rows[0], 0) for rows in regrets]])[0]
        _, actions, rewards, _ = environment.run_step(policies)
        for player in range(2):
            counts[player][0][actions[player]] += 1
            regrets[player][0] += (
                get_payoffs_against(environment.game, player, actions[1 - player]) - rewards[player]
            )
            if environment.algorithm.plus:
                regrets[player][0] = np.maximum(regrets[player][0], 0)
    return normalize_counts(counts), {}


@pytest.mark.parametrize(
    ("reference", "game", "fields"),
    [
        (run_fictitious_play, MATRIX, {}),
        (run_regret_matching, MATRIX, {}),
        (run_regret_matching, MATRIX, {"plus": True}),
    ],
)
def test_kernel_matches_reference(reference, game, fields):
    algorithm = {"name": reference.__name__.removeprefix("run_"), "steps": 500} | fields
    experiment = {"game": game, "algorithm": algorithm, "runs": 3, "seed": 5}
    environment = ReferenceEnvironment(experiment, 2)
    policies, estimates = reference(environment)
    assert_matches(sbr_core.run(experiment).runs[2], environment.game, policies, 300, **estimates)
