"""The searches that need two players: Lemke-Howson, and minimax for a constant sum."""

import math

import numpy as np

from sbr_core.algorithms.exact.minimax import Minimax
from sbr_core.algorithms.nash.certificate import count_reported_cells, replace_rewards
from sbr_core.algorithms.nash.search import WORK_PER_STEP, Profile, Search
from sbr_core.algorithms.process import Setup
from sbr_core.errors import MethodFailed
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.lemke_howson import LemkeHowson

MAX_PIVOTING_STEPS = 50_000
CONSTANT_SUM_TOLERANCE = 1e-12


class LemkeHowsonSearch(Search):
    """Gives up after `max_steps` steps."""

    def __init__(self, game: MarkovGame, max_steps: int = MAX_PIVOTING_STEPS) -> None:
        self.row_count, self.max_steps = game.max_action_counts[0], max_steps
        self.solver = LemkeHowson(game.rewards.reshape(2, self.row_count, -1))
        self.step_count = np.zeros((), np.int64)
        self.state = self.solver.state | {"step_count": self.step_count}

    def advance(self) -> Profile | None:
        if self.step_count == self.max_steps:
            raise MethodFailed(f"no path ended at an equilibrium in {self.max_steps:,} steps")
        self.step_count += 1
        profile = self.solver.advance(WORK_PER_STEP)
        if profile is None:
            return None
        return [profile[None, : self.row_count], profile[None, self.row_count :]]

    def estimate_progress(self) -> float:
        return math.log1p(self.step_count) / math.log1p(self.max_steps)


def is_strictly_competitive(game: MarkovGame) -> bool:
    """Return whether the normalized `game` is constant-sum, whatever its original units were."""
    if game.player_count != 2:
        return False
    cell_count = count_reported_cells(game)
    # Most games fail on their first cells, which saves a pass over the table.
    return bool(game.rewards[0].any()) and all(
        np.ptp(game.rewards[0, cells] + game.rewards[1, cells]) <= CONSTANT_SUM_TOLERANCE
        for cells in (slice(min(16, cell_count)), slice(cell_count))
    )


class MinimaxSearch(Search):
    def __init__(self, game: MarkovGame, tolerance: float) -> None:
        zero_sum_game = replace_rewards(game, np.stack([game.rewards[0], -game.rewards[0]]))
        # The tolerance of minimax is relative to the values, not to the rewards.
        relative_tolerance = max(1e-15, tolerance * max(game.stop_probability, 1e-4) / 2)
        solver = Minimax(tolerance=relative_tolerance).resolve(zero_sum_game)
        self.process = solver.start(Setup(zero_sum_game, seed=0, run_indices=range(1)))
        self.next_step = np.zeros((), np.int64)
        self.state = self.process.state | {"next_step": self.next_step}

    def advance(self) -> Profile | None:
        step = int(self.next_step)
        if step < 0:
            raise MethodFailed("its solution is not accurate enough")
        is_finished = self.process.advance(step, step + 1) is not None
        self.next_step[...] = -1 if is_finished else step + 1
        if not is_finished:
            return None
        return [policy[0] for policy in self.process.take_snapshot().policies]

    def estimate_progress(self) -> float:
        return self.process.estimate_progress(0.0)
