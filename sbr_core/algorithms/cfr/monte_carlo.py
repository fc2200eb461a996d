"""Monte Carlo counterfactual regret minimization (Lanctot et al., 2009)."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.cfr import sampling
from sbr_core.algorithms.cfr.sampling import SamplingRule, SamplingState
from sbr_core.algorithms.cfr.sampling_tree import build_sampling_tree
from sbr_core.algorithms.process import MAX_SCALAR_RUNS, Process, Setup
from sbr_core.algorithms.tree_process import TreeProcess
from sbr_core.compiler.memory import allocate_aligned
from sbr_core.compiler.random import create_stream_keys
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.sequence_form import allocate_vectors
from sbr_core.schema.fields import Count, PositiveFraction

LANE_COUNT = 8
DEFAULT_EXPLORATION = 0.6
BASELINE_STEPSIZE = 0.5
# Averaging visits every action, so this keeps it a small part of each episode's cost.
AVERAGED_ACTIONS_PER_EPISODE = 2
# In sampled moves.
OUTCOME_STEP_COST, EXTERNAL_STEP_COST = 8, 40


class Mccfr(Algorithm):
    """Counterfactual regret minimization from sampled play of a game tree. It observes each
    sampled history in full, and recommends its average policy."""

    name: Literal["mccfr"] = "mccfr"
    steps: Count = 1_000_000
    """Episodes. Each updates one player, in turn."""
    sampling: Literal["outcome", "external"] = "outcome"
    """An episode is one path, or tries all of the updated player's actions."""
    baseline: Annotated[bool, Field(strict=True)] = True
    """Reduce variance with a learned value of each history, and floor the regrets at 0."""
    exploration: PositiveFraction | None = None
    """For `outcome`: the weight of the uniform policy in the updated player's. By default 0.6."""

    observes = "sampled histories"
    game_kinds = ("extensive",)
    is_vectorized = True

    def resolve(self, game: Game) -> Self:
        self.require_game(game, ExtensiveGame).require_perfect_recall(self.name)
        if self.sampling == "outcome":
            return self.model_copy(update={"exploration": self.exploration or DEFAULT_EXPLORATION})
        if self.exploration is not None:
            detail = f"exploration={self.exploration:g} applies only to outcome sampling; omit it"
            raise InvalidInput("/exploration", detail)
        return self

    @property
    def budget(self) -> int:
        return self.steps

    @property
    def is_random(self) -> bool:
        return True

    @property
    def is_anytime(self) -> bool:
        return True

    def estimate_step_cost(self, game: Game) -> int:
        return OUTCOME_STEP_COST if self.sampling == "outcome" else EXTERNAL_STEP_COST

    def count_state_entries(self, game: Game) -> int:
        node_count = len(self.require_game(game, ExtensiveGame).node_sets)
        return 2 * game.policy_size + game.player_count * node_count

    def count_estimate_entries(self, game: Game) -> int:
        return 0

    def start(self, setup: Setup) -> Process:
        return MccfrProcess(self, setup)


class MccfrProcess(TreeProcess):
    def __init__(self, algorithm: Mccfr, setup: Setup) -> None:
        super().__init__(setup)
        game, form, run_count = self.game, self.form, len(setup.run_indices)
        is_outcome = algorithm.sampling == "outcome"
        width = LANE_COUNT if is_outcome and run_count > MAX_SCALAR_RUNS else 1
        padded_count = -(-run_count // width) * width
        tree, stack_size = build_sampling_tree(game, form)
        # Lanes read as many actions as the widest of them has, so the rows are padded.
        entry_count = tree.regret_count + game.player_count * len(tree.nodes)
        memory = np.zeros((padded_count, entry_count + game.action_counts.max(initial=0) + 1))
        memory[:, game.policy_size : tree.regret_count] = game.chance_probabilities
        self._averages = allocate_vectors(form, padded_count)
        self.state = {"memory": memory, "averages": self._averages}
        keys = np.resize(create_stream_keys(setup.seed, setup.run_indices), (padded_count, 2))
        state = SamplingState(
            lane_indices=tuple(range(width)),
            keys=keys.view(np.float64),
            memory=memory,
            averages=self._averages,
            stack=allocate_aligned((stack_size, width)),
            widths=np.zeros(tree.max_depth, np.int64),
            vectors=allocate_vectors(form, 2),
        )
        rule = SamplingRule(
            exploration=algorithm.exploration or 0.0,
            baseline_stepsize=BASELINE_STEPSIZE * algorithm.baseline,
            min_regret=0.0 if algorithm.baseline else -np.inf,
            averaging_interval=max(1, game.policy_size // AVERAGED_ACTIONS_PER_EPISODE),
        )
        sample = sampling.sample_outcomes if is_outcome else sampling.sample_externally
        self._sample = sample.bind(form, tree, rule, state)

    def advance(self, start_step: int, stop_step: int) -> None:
        self._sample(start_step, stop_step)

    def take_snapshot(self) -> Snapshot:
        return self.build_snapshot(self._averages[: len(self.setup.run_indices)])
