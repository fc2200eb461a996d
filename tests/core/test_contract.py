"""The exported contract suite passes a sound plug-in, and names the fault of an unsound one."""

from typing import Literal

import numpy as np
import pytest

import sbr_core
from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.process import Process
from sbr_core.algorithms.registry import ALGORITHMS, register_algorithm
from sbr_core.games.catalog import CATALOG, register_game
from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.specs import GameSpec
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.parsing import parse
from sbr_core.testing import check_algorithm


class Drift(Algorithm):
    """Moves probability to each state's first action."""

    name: Literal["drift"] = "drift"
    steps: int = 10
    fault: str = ""

    observes = "the game"

    def resolve(self, game):
        self.require_markov(game)
        return self

    @property
    def budget(self):
        return self.steps

    def start(self, setup):
        return DriftProcess(self.fault, setup)


class DriftProcess(Process):
    def __init__(self, fault, setup):
        super().__init__(setup)
        self.fault = fault
        self.weight = np.full(1, 0.5 + 0.1 * (fault == "seed") * setup.seed)
        self.state = {} if fault == "state" else {"weight": self.weight}

    def advance(self, start_step, stop_step):
        for _ in range(start_step, stop_step):
            self.weight *= 0.99

    def take_snapshot(self):
        players = range(self.game.player_count)
        policies = [self.weight * self.game.get_uniform_policy(player)[None] for player in players]
        for policy in policies:
            policy[..., 0] += (self.fault != "sum") * (1 - self.weight)
        return Snapshot(policies)


@pytest.fixture(autouse=True)
def isolated_registries(monkeypatch):
    for registry in ALGORITHMS, CATALOG:
        monkeypatch.setattr(registry, "data", dict(registry))
    register_algorithm(Drift)


def test_a_sound_algorithm_passes_on_every_table_game():
    assert check_algorithm({"name": "drift"}) == 9


@pytest.mark.parametrize(
    ("fault", "message"),
    [("sum", "sum to 1"), ("seed", "is_random is false"), ("state", "resumed run differs")],
)
def test_a_fault_is_named(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_algorithm(Drift(fault=fault))


def test_an_algorithm_that_accepts_no_game_fails():
    with pytest.raises(AssertionError, match="accepts none"):
        check_algorithm(Drift(), [{"kind": "catalog", "name": "kuhn_poker"}])


def test_a_registered_game_is_validated_swept_and_in_the_schema():
    @register_game
    class Diagonal(GameGenerator):
        name = "diagonal"
        actions: int = 2

        @property
        def size(self):
            return 2 * self.actions**2

        def build(self):
            spec = parse(GameSpec, {"kind": "matrix", "payoffs": np.eye(self.actions)})
            return spec.build(sbr_core.Limits())

    experiment = {"game": {"kind": "catalog", "name": "diagonal"}, "algorithm": {"name": "minimax"}}
    sweep = sbr_core.run_sweep({"experiment": experiment, "grid": {"game.params.actions": [2, 4]}})
    assert [job.result.runs[0].values[0] for job in sweep.jobs] == pytest.approx([1 / 2, 1 / 4])
    assert "'diagonal'" in str(sbr_core.Experiment.model_json_schema())
    with pytest.raises(sbr_core.InvalidInput, match="did you mean 'actions'"):
        sbr_core.run({"game": experiment["game"] | {"params": {"action": 2}}})
