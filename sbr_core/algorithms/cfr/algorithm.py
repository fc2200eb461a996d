"""Counterfactual regret minimization (Zinkevich et al., 2007) and its faster variants."""

from math import inf
from typing import Literal, Self

import numpy as np

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.cfr.kernel import CfrState, RegretRule, run_iterations
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.tree_process import TreeProcess
from sbr_core.games.base import Game
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.sequence_form import allocate_vectors
from sbr_core.numerics.sequence_passes import normalize_weights
from sbr_core.schema.fields import Count

RULES = {
    "vanilla": RegretRule(inf, 1.0, 0.0, 0.0),
    "plus": RegretRule(inf, 0.0, 0.0, 1.0),
    "discounted": RegretRule(1.5, 0.5, 0.0, 2.0),
    "predictive": RegretRule(inf, 0.0, 1.0, 2.0),
    "predictive_discounted": RegretRule(2.3, 0.0, 1 / 3, 5.0),
}
# Each is over ten times as fast as the other on some game, which shows by the selection step.
ADAPTIVE_VARIANTS = ("predictive_discounted", "discounted")
SELECTION_STEP = 512
MIN_DEFAULT_STEPS, MAX_DEFAULT_STEPS = 1000, 10_000
DEFAULT_WORK = 5 * 10**9
"""The default number of iterations times the game's size."""
ENTRIES_PER_SAMPLED_MOVE = 20


class Cfr(Algorithm):
    """Counterfactual regret minimization on a game tree. It recommends its average policy, which
    converges to a Nash equilibrium in two-player constant-sum games."""

    name: Literal["cfr"] = "cfr"
    steps: Count | None = None
    """Iterations. By default 10,000, and fewer, down to 1,000, on large trees."""
    variant: Literal[
        "adaptive", "vanilla", "plus", "discounted", "predictive", "predictive_discounted"
    ] = "adaptive"
    """`adaptive` runs `discounted` and `predictive_discounted` for 512 iterations, and continues
    with the one whose Nash gap is lower."""

    observes = "the game"
    game_kinds = ("extensive",)

    def resolve(self, game: Game) -> Self:
        self.require_game(game, ExtensiveGame).require_perfect_recall(self.name)
        affordable_steps = DEFAULT_WORK // game.size // MIN_DEFAULT_STEPS * MIN_DEFAULT_STEPS
        default_steps = min(max(affordable_steps, MIN_DEFAULT_STEPS), MAX_DEFAULT_STEPS)
        return self.model_copy(update={"steps": self.steps or default_steps})

    @property
    def budget(self) -> int:
        assert self.steps is not None
        return self.steps

    @property
    def is_anytime(self) -> bool:
        return True

    def estimate_step_cost(self, game: Game) -> int:
        return 1 + game.size // ENTRIES_PER_SAMPLED_MOVE

    def count_estimate_entries(self, game: Game) -> int:
        return 0

    def start(self, setup: Setup) -> Process:
        variants = ADAPTIVE_VARIANTS if self.variant == "adaptive" else (self.variant,)
        return CfrProcess([RULES[variant] for variant in variants], setup)


class CfrProcess(TreeProcess):
    """Runs each of `rules` until `SELECTION_STEP`, and from there only the best."""

    def __init__(self, rules: list[RegretRule], setup: Setup) -> None:
        super().__init__(setup)
        vectors = allocate_vectors(self.form, len(rules) * len(CfrState._fields))
        vectors = vectors.reshape(len(rules), len(CfrState._fields), -1)
        self._states = [CfrState(*rule_vectors) for rule_vectors in vectors]
        self._is_active = np.ones(len(rules), bool)
        self.state = {"vectors": vectors, "is_active": self._is_active}
        scratch = allocate_vectors(self.form, 2)
        self._kernels = []
        for rule, state in zip(rules, self._states, strict=True):
            normalize_weights(self.form, state.profile[None])
            self._kernels.append(run_iterations.bind(self.form, rule, state, scratch))

    def advance(self, start_step: int, stop_step: int) -> None:
        if start_step < SELECTION_STEP <= stop_step:
            self._run_active_rules(start_step, SELECTION_STEP)
            self._is_active[:] = np.arange(len(self._states)) == self._find_best_rule()
            start_step = SELECTION_STEP
        self._run_active_rules(start_step, stop_step)

    def take_snapshot(self) -> Snapshot:
        return self.build_snapshot(self._states[self._find_best_rule()].average[None])

    def _run_active_rules(self, start_step: int, stop_step: int) -> None:
        for index in np.flatnonzero(self._is_active):
            self._kernels[index](start_step, stop_step)

    def _find_best_rule(self) -> int:
        indices = np.flatnonzero(self._is_active)
        if len(indices) == 1:
            return int(indices[0])
        snapshot = self.build_snapshot(np.stack([self._states[index].average for index in indices]))
        return int(indices[self.compute_metrics(snapshot)["nash_gap"].argmin()])
