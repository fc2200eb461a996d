"""`cfr` against OpenSpiel 2.0.2's curves, and against a recursive transcription."""

from collections import defaultdict

import numpy as np
import pytest

import sbr_core
from sbr_core import Limits
from sbr_core.execution.shard import Shard
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse
from tests.reference.experiments import plan_experiment
from tests.reference.trees import REFERENCE_GAMES, build_random_tree

# NashConv of CFR and CFR+ after a number of iterations. Ties make correct implementations diverge
# later, and on Goofspiel with 5 cards from the start.
OPENSPIEL_NASH_CONV = {
    "kuhn": (1000, 0.0018752332939859229, 0.00017473064504169855),
    "kuhn, 3 players": (1000, 0.003922335433862945, 3.202847659847241e-05),
    "leduc": (100, 0.19143270600919524, 0.02683198994179567),
    "goofspiel 4": (100, 0.06517789668116566, 0.022259704542715652),
    "goofspiel 5": (2, 1.4433819637422256, 1.5106203961007456),
    "liar's dice": (2, 1.138281769445085, 1.0228472478646085),
}
# The discount power, the retention of negative regret, the prediction and the averaging power.
RULES = {
    "vanilla": (None, 1, 0, 0),
    "plus": (None, 0, 0, 1),
    "discounted": (1.5, 0.5, 0, 2),
    "predictive": (None, 0, 1, 2),
    "predictive_discounted": (2.3, 0, 1 / 3, 5),
}


def run_cfr(game, **algorithm):
    return sbr_core.run({"game": game, "algorithm": {"name": "cfr", **algorithm}, "checkpoints": 1})


def normalize(weights):
    return weights / weights.sum() if weights.sum() > 0 else np.full(len(weights), 1 / len(weights))


def transcribe_cfr(spec, player_count, variant, step_count):
    """Return the average policy by `(player, information set)`."""
    discount_power, negative_retention, prediction, averaging_power = RULES[variant]
    nodes = spec["nodes"]
    policy = {
        (node["player"] - 1, node["information_set"]): normalize(np.zeros(len(node["next"])))
        for node in nodes.values()
        if "player" in node
    }
    cumulative, average = defaultdict(float), defaultdict(float)

    def traverse(name, player, own_reach, other_reach, regrets, reaches):
        node = nodes[name]
        if "next" not in node:
            return node["payoffs"][player]
        key = node.get("player", 0) - 1, node.get("information_set")
        weights, is_own = np.array(node.get("chance") or policy[key]), key[0] == player
        values = np.array(
            [
                traverse(
                    child,
                    player,
                    own_reach * (weight if is_own else 1),
                    other_reach * (1 if is_own else weight),
                    regrets,
                    reaches,
                )
                for child, weight in zip(node["next"], weights, strict=True)
            ]
        )
        if is_own:
            regrets[key] += other_reach * (values - weights @ values)
            reaches[key] = own_reach
        return node["payoffs"][player] + weights @ values

    for t in range(1, step_count + 1):
        for player in range(player_count):
            regrets, reaches = defaultdict(float), {}
            traverse(spec["root"], player, 1.0, 1.0, regrets, reaches)
            for key, regret in regrets.items():
                average[key] += t**averaging_power * reaches[key] * policy[key]
                total = cumulative[key] + regret
                total = total if negative_retention else np.maximum(total, 0)
                policy[key] = normalize(np.maximum(total + prediction * regret, 0))
                retention = t**discount_power / (t**discount_power + 1) if discount_power else 1
                cumulative[key] = total * np.where(total > 0, retention, negative_retention)
    return {key: normalize(weights) for key, weights in average.items()}


@pytest.mark.parametrize("name", OPENSPIEL_NASH_CONV)
def test_cfr_and_cfr_plus_match_openspiel(name):
    step_count, *expected_gaps = OPENSPIEL_NASH_CONV[name]
    for variant, expected in zip(["vanilla", "plus"], expected_gaps, strict=True):
        result = run_cfr(REFERENCE_GAMES[name], steps=step_count, variant=variant)
        assert result.summary["nash_gap"].mean == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("variant", RULES)
@pytest.mark.parametrize("player_count", [1, 2, 3])
def test_each_variant_matches_its_transcription(variant, player_count):
    spec = build_random_tree(3, player_count, depth=7)
    expected = transcribe_cfr(spec, player_count, variant, 12)
    labels = parse(GameSpec, spec).build(Limits()).information_set_labels
    policies = run_cfr(spec, steps=12, variant=variant).runs[0].policies
    assert len(expected) == sum(map(len, policies)) > 5
    for player, policy in enumerate(policies):
        for label, row in zip(labels[player], policy, strict=True):
            np.testing.assert_allclose(row, expected[player, label.name], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "step_count", "value"),
    [
        ("kuhn", 100, -1 / 18),
        ("leduc", 10_000, -0.085606424078),
        ("goofspiel 4", 300, 0),
        ("goofspiel 5", 4000, 0),
        ("liar's dice", 4000, -0.027131782946),
    ],
)
def test_the_default_variant_reaches_a_gap_of_1e_5_within_the_steps(name, step_count, value):
    algorithm = {"name": "cfr", "steps": step_count}
    experiment = {"algorithm": algorithm, "target_gap": 1e-5, "checkpoints": 100}
    run = sbr_core.run(experiment | {"game": REFERENCE_GAMES[name]}).runs[0]
    assert run.metrics["nash_gap"] < 1e-5
    assert run.values[0] == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("scale", [2.0**-990, 2.0**990])
def test_the_payoff_unit_changes_no_policy(scale):
    expected, scaled = (
        run_cfr(build_random_tree(3, depth=5, scale=unit), steps=600).runs[0] for unit in (1, scale)
    )
    assert (
        scaled.model_dump(mode="json")["policies"] == expected.model_dump(mode="json")["policies"]
    )


def test_a_tree_with_no_decision_has_no_gap():
    run = run_cfr({"kind": "extensive", "root": "a", "nodes": {"a": {"payoffs": [3, 4]}}}).runs[0]
    assert (run.values, run.metrics["nash_gap"]) == ([3, 4], 0)


def test_resuming_across_the_selection_step_changes_nothing():
    game, algorithm = REFERENCE_GAMES["leduc"], {"name": "cfr", "steps": 700}
    plan = plan_experiment(game, algorithm, checkpoints=7)
    shard = Shard(plan, range(1))
    while not shard.finished:
        shard.advance(0.001)
        shard = Shard(plan, range(1), shard.save())
    gap = shard.get_result().metrics["nash_gap"][0]
    assert gap == run_cfr(game, steps=700).summary["nash_gap"].mean
