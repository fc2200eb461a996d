"""`mccfr` against a recursive transcription that makes the same random draws."""

from collections import defaultdict

import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput, Limits
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse
from tests.reference.sampled import draw_uniforms
from tests.reference.trees import REFERENCE_GAMES, build_random_tree

EXPLORATION = 0.6


def normalize(weights):
    return weights / weights.sum() if weights.sum() > 0 else np.full(len(weights), 1 / len(weights))


class Transcription:
    """Run `run` of seed 0 on the random tree `spec`, whose node names are paths from the root."""

    def __init__(self, spec, game, is_external, has_baseline, run):
        self.nodes, self.game, self.run = spec["nodes"], game, run
        self.is_external, self.has_baseline = is_external, has_baseline
        self.regrets, self.baselines, self.average = (defaultdict(float) for _ in range(3))
        self.offsets = np.clip(
            0, game.terminal_payoffs.min(axis=0), game.terminal_payoffs.max(axis=0)
        )
        self.max_depth = max(map(len, self.nodes)) - 1
        # Nodes are numbered with siblings adjacent, in the preorder of their parents.
        names = ["r", *(child for node in self.nodes.values() for child in node.get("next", []))]
        self.indices = {name: index for index, name in enumerate(names)}

    def get_policy(self, node):
        if "chance" in node:
            return np.array(node["chance"])
        regrets = self.regrets[node["player"] - 1, node["information_set"]]
        return normalize(np.maximum(regrets + np.zeros(len(node["next"])), 0))

    def traverse(self, name, step, player, reach, earned):
        node = self.nodes[name]
        earned += node["payoffs"][player]
        if "next" not in node:
            return earned - self.offsets[player]
        policy, is_own = self.get_policy(node), node.get("player") == player + 1
        if is_own and self.is_external:
            values = np.array([self.traverse(c, step, player, 1, earned) for c in node["next"]])
        else:
            sampling = policy + is_own * EXPLORATION * (1 / len(policy) - policy)
            counter = step * self.max_depth + len(name) - 1
            if self.is_external:
                counter = step * len(self.nodes) + self.indices[name]
            [sample] = draw_uniforms(0, self.run, np.array([counter]))
            action = np.searchsorted(sampling.cumsum(), sample, side="right")
            child, probability = node["next"][action], sampling[action]
            value = self.traverse(child, step, player, reach * probability**is_own, earned)
            values = np.array([self.baselines[player, other] for other in node["next"]])
            self.baselines[player, child] += self.has_baseline * (value - values[action]) / 2
            values[action] += (value - values[action]) / probability
        if is_own:
            key = player, node["information_set"]
            regrets = self.regrets[key] + (values - policy @ values) / reach
            self.regrets[key] = np.maximum(regrets, 0) if self.has_baseline else regrets
        return policy @ values

    def collect_plans(self, name, reaches, plans):
        node = self.nodes[name]
        player = node.get("player", 0) - 1
        policy = self.get_policy(node) if "next" in node else []
        if player >= 0:
            plans[player, node["information_set"]] = reaches[player] * policy
        for child, probability in zip(node.get("next", []), policy, strict=True):
            factors = np.where(np.arange(len(reaches)) == player, probability, 1)
            self.collect_plans(child, reaches * factors, plans)
        return plans

    def compute_average(self, step_count):
        player_count = self.game.player_count
        for step in range(step_count):
            self.traverse("r", step, step % player_count, 1.0, 0.0)
            if (step + 1) % (self.game.policy_size // 2) == 0:
                for key, plan in self.collect_plans("r", np.ones(player_count), {}).items():
                    self.average[key] += (step + 1) * plan
        return {key: normalize(weights) for key, weights in self.average.items()}


@pytest.mark.parametrize("sampling", ["outcome", "external"])
@pytest.mark.parametrize("baseline", [True, False])
@pytest.mark.parametrize(("player_count", "run_count"), [(1, 1), (2, 3), (3, 3)])
def test_it_matches_its_transcription(sampling, baseline, player_count, run_count):
    spec = build_random_tree(3, player_count, depth=5)
    game = parse(GameSpec, spec).build(Limits())
    algorithm = {"name": "mccfr", "steps": 150, "sampling": sampling, "baseline": baseline}
    run = sbr_core.run({"game": spec, "algorithm": algorithm, "runs": run_count}).runs[-1]
    transcription = Transcription(spec, game, sampling == "external", baseline, run_count - 1)
    expected = transcription.compute_average(150)
    for player, labels in enumerate(game.information_set_labels):
        for label, row in zip(labels, run.policies[player], strict=True):
            np.testing.assert_allclose(row, expected[player, label.name], atol=1e-9)


@pytest.mark.parametrize(("sampling", "step_count"), [("outcome", 1e6), ("external", 1e5)])
def test_every_seed_ends_leduc_under_a_quarter(sampling, step_count):
    algorithm = {"name": "mccfr", "steps": step_count, "sampling": sampling}
    result = sbr_core.run({"game": REFERENCE_GAMES["leduc"], "algorithm": algorithm, "runs": 8})
    assert result.summary["nash_gap"].max < 0.25


def test_external_sampling_rejects_exploration():
    algorithm = {"name": "mccfr", "sampling": "external", "exploration": 0.5}
    with pytest.raises(InvalidInput, match="only to outcome sampling"):
        sbr_core.run({"game": REFERENCE_GAMES["kuhn"], "algorithm": algorithm})
