"""The contract that every registered algorithm must satisfy."""

import csv
import io

import numpy as np
import pytest

from sbr_core import Experiment, InvalidInput, Limits
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.execution.plan import build_plan
from sbr_core.execution.shard import Shard
from sbr_core.exports import trajectory_csv, trajectory_npz
from sbr_core.schema.parsing import parse
from sbr_core.testing import contract
from sbr_core.trajectory import build_run_trajectory
from tests.reference.experiments import build_catalog_spec
from tests.reference.general_sum import build_spec, draw_payoffs
from tests.reference.sampled import build_random_matrix, build_random_stochastic
from tests.reference.trees import build_random_tree

# Each game has a class, and each algorithm declares the classes that it supports.
ONE_MOVE = {"zero-sum matrix", "general-sum matrix", "three-player"}
ZERO_SUM = {"zero-sum matrix", "zero-sum stochastic"}
MARKOV = ONE_MOVE | ZERO_SUM | {"general-sum stochastic"}
TREES = {"zero-sum tree", "general-sum tree"}
SUPPORTED_CLASSES = {
    "sbr": ONE_MOVE,
    "vi_sbr": MARKOV,
    "bandit_mirror": MARKOV,
    "dsbr": {"zero-sum matrix"},
    "omwu": {"zero-sum matrix"},
    "minimax": ZERO_SUM | {"zero-sum tree"},
    "nash": MARKOV | TREES,
    "qre": MARKOV,
    "evaluate": MARKOV | TREES | {"graph"},
    "vpg": MARKOV,
    "flow_equilibrium": {"graph"},
    "correlated": ONE_MOVE,
    "replicator": ONE_MOVE,
    "alpha_rank": ONE_MOVE,
    "magnetic_mirror_descent": MARKOV,
    "cfr": TREES,
    "mccfr": TREES,
    "fictitious_play": {"zero-sum matrix"},
    "regret_matching": {"zero-sum matrix"},
    "independent_q": MARKOV,
    "wolf_phc": MARKOV,
    "minimax_q": MARKOV - {"three-player"},
}
# Options that select another process, and the classes that they support.
VARIANTS = {
    "minimax:max_entropy": ({"selection": "max_entropy"}, {"zero-sum matrix"}),
    "mccfr:external": ({"sampling": "external"}, TREES),
    "correlated:max_entropy": ({"objective": "max_entropy"}, ONE_MOVE),
}
SHAPES = [(2, 3), (3, 1), (1, 2), (3, 3)]
STOCHASTIC = build_random_stochastic(SHAPES)
GENERAL_SUM = draw_payoffs((3, 4), seed=2)
GENERAL_SUM_STOCHASTIC = {
    "kind": "n_player",
    "rewards": list(draw_payoffs((2, 2, 3), seed=0)[:2]),
    "transitions": np.random.default_rng(0).dirichlet([1, 1], (2, 2, 3)),
    "discount": 0.8,
}
GAMES = {
    "unequal": ("zero-sum matrix", build_random_matrix(4, 3)),
    "one action": ("zero-sum matrix", build_random_matrix(1, 3)),
    "ragged": ("zero-sum stochastic", build_random_stochastic(SHAPES, terminal=True)),
    "graph": ("graph", build_catalog_spec("flow_grid")),
    "poker": ("zero-sum tree", build_catalog_spec("kuhn_poker")),
    "tree": ("general-sum tree", build_random_tree(3, player_count=3, depth=4)),
    "general-sum": ("general-sum matrix", build_spec(GENERAL_SUM)),
    "three players": ("three-player", build_spec(draw_payoffs((2, 3, 2), seed=1))),
    "general-sum stochastic": ("general-sum stochastic", GENERAL_SUM_STOCHASTIC),
    "horizon": ("zero-sum stochastic", build_catalog_spec("garnet", states=3, horizon=3)),
}


def build_constant_games(label, reward):
    """Return games of each class in which every reward is `reward`, or a tenth if stochastic."""
    rewards = [np.full(shape, reward / 10.1) for shape in SHAPES]
    return {
        f"{label} matrix": (
            "zero-sum matrix",
            {"kind": "matrix", "payoffs": np.full((2, 3), reward)},
        ),
        f"{label} stochastic": ("zero-sum stochastic", STOCHASTIC | {"rewards": rewards}),
        f"{label} three players": ("three-player", build_spec(np.full((3, 2, 2, 2), reward))),
    }


def build_scaled_games(label, scale):
    """Return games of each class whose values are at most `scale`."""
    return {
        f"{label} matrix": ("zero-sum matrix", build_random_matrix(4, 3, scale)),
        f"{label} stochastic": (
            "zero-sum stochastic",
            build_random_stochastic(SHAPES, scale / 10.1),
        ),
        f"{label} tree": ("zero-sum tree", build_random_tree(3, is_zero_sum=True, scale=scale / 5)),
        f"{label} general-sum": ("general-sum matrix", build_spec(scale * GENERAL_SUM)),
    }


ONE_STATE = {"kind": "stochastic", "discount": 0.9, "rewards": [[[2]]], "transitions": [[[[1]]]]}
# These are only run once, which keeps the suite quick.
EDGE_CASE_GAMES = {
    "1x1 matrix": ("zero-sum matrix", {"kind": "matrix", "payoffs": [[2]]}),
    "1x1 stochastic": ("zero-sum stochastic", ONE_STATE),
    "1x1x1": ("three-player", build_spec(np.ones((3, 1, 1, 1)))),
    "one node": (
        "zero-sum tree",
        {"kind": "extensive", "root": "a", "nodes": {"a": {"payoffs": [1, 2]}}},
    ),
    "zero tree": ("zero-sum tree", build_random_tree(3, scale=0)),
    "undiscounted": ("zero-sum stochastic", build_catalog_spec("alesia", discount=1)),
    "mixed units": ("general-sum matrix", build_spec(GENERAL_SUM * [[[1e-300]], [[1e300]]])),
    **build_constant_games("zero", 0.0),
    **build_constant_games("constant", 2.0),
    **build_constant_games("tiny constant", 1e-300),
    **build_constant_games("huge constant", 1e300),
    **build_scaled_games("tiny", 1e-300),
    **build_scaled_games("huge", 1e300),
}


def plan_experiment(experiment):
    return build_plan(parse(Experiment, experiment), Limits())


def build_game(spec):
    return parse(Experiment, {"game": spec}).game.build(Limits())


def build_uniform_policies(spec):
    game = build_game(spec)
    return [
        game.format_run(player, game.get_uniform_policy(player))
        for player in range(game.player_count)
    ]


def build_experiment(variant, game):
    """Return an experiment with only the required fields of `variant` and a small budget."""
    name = variant.partition(":")[0]
    fields = ALGORITHMS[name].model_fields
    required = {field for field, info in fields.items() if info.is_required()}
    algorithm = {"name": name} | ({"steps": 300} if "steps" in fields else {})
    if variant in VARIANTS:
        algorithm |= VARIANTS[variant][0]
    if "temperature" in required:
        built = build_game(game)
        algorithm["temperature"] = float(np.abs(getattr(built, "rewards", 1)).max()) / 2 or 0.5
    if "policies" in required:
        algorithm["policies"] = build_uniform_policies(game)
    return {"game": game, "algorithm": algorithm, "runs": 19, "checkpoints": 6}


def parametrize_experiments(games, is_supported=True):
    """Parametrize a test by each algorithm on those `games` that it declares, or on the others."""
    classes = {name: SUPPORTED_CLASSES.get(name, set()) for name in ALGORITHMS}
    if is_supported:
        classes |= {variant: supported for variant, (_, supported) in VARIANTS.items()}
    experiments = [
        pytest.param(build_experiment(variant, game), id=f"{variant}-{label}")
        for variant, supported in classes.items()
        for label, (game_class, game) in games.items()
        if (game_class in supported) == is_supported
    ]
    return pytest.mark.parametrize("experiment", experiments)


def test_every_algorithm_declares_its_games():
    assert set(ALGORITHMS) <= set(SUPPORTED_CLASSES)


@parametrize_experiments(GAMES, is_supported=False)
def test_an_unsupported_game_is_rejected_at_the_algorithm_name(experiment):
    with pytest.raises(InvalidInput) as caught:
        plan_experiment(experiment)
    assert caught.value.problems[0].pointer == "/algorithm/name"


@parametrize_experiments(GAMES | EDGE_CASE_GAMES)
def test_policies_and_values_are_valid(experiment):
    contract.check_policies_and_values(experiment)


@pytest.mark.parametrize("check", contract.REPEATABILITY_CHECKS, ids=lambda check: check.__name__)
@parametrize_experiments(GAMES)
def test_runs_are_repeatable(experiment, check):
    check(experiment)


@parametrize_experiments(GAMES)
def test_a_runs_files_hold_the_same_numbers(experiment):
    plan = plan_experiment(experiment | {"runs": 1})
    shard, segments = Shard(plan, range(1)), []
    while not shard.finished:
        segments += filter(None, [shard.advance(1)])
    trajectory = build_run_trajectory(plan.game, segments, 0)
    rows = list(csv.DictReader(io.StringIO(trajectory_csv(trajectory, plan.game))))
    for name, array in np.load(io.BytesIO(trajectory_npz(trajectory))).items():
        metric, _, player = name.rpartition("_")
        if player.isdigit():
            player_rows = [
                row for row in rows if (row["metric"], row["player"]) == (metric, player)
            ]
            assert [float(row["value"]) for row in player_rows] == array[~np.isnan(array)].tolist()
