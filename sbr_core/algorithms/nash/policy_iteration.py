"""Alternates between solving every stage game and evaluating the resulting policies.

A state keeps its equilibrium for as long as Newton's method can follow it, and is solved anew
otherwise. This need not converge, but with many states it is far faster than one logit path, which
must retrace every state's turning points whenever another state turns.

One state's change of equilibrium can set off others'. After a few full policy evaluations, values
therefore move by damped steps, and a state takes the equilibrium that changes its values least.
"""

import numpy as np

from sbr_core.algorithms.nash import certificate
from sbr_core.algorithms.nash.enumeration import build_pure_policies, find_pure_equilibria
from sbr_core.algorithms.nash.newton_finish import MAX_PROBABILITY, NASH, NewtonFinish
from sbr_core.algorithms.nash.search import WORK_PER_STEP, Profile, Search, prefix_keys
from sbr_core.algorithms.nash.tracing import LogitSearch
from sbr_core.errors import MethodFailed
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.cancellation import check_cancellation
from sbr_core.numerics.equilibrium_equations import EquilibriumEquations
from sbr_core.numerics.lemke_howson import LemkeHowson
from sbr_core.schema.arrays import Floats

MAX_STAGE_ITERATIONS = 6
STAGE_RESIDUAL = 1e-9
UNDAMPED_ITERATIONS = 6
MAX_STEPS_PER_STAGE_GAME = 20
# The fixed cost of solving one stage game, in multiplications.
PIVOTING_WORK, TRACING_WORK = 100_000, 2_000_000
DAMPED_STEPSIZE = 0.3
STABLE_ITERATIONS_PER_FINISH = 4
# To leave a cycle, a few random states are solved anew at this interval.
ITERATIONS_PER_PERTURBATION, PERTURBED_STATE_COUNT = 60, 4
MAX_STAGE_CANDIDATES = 6
ITERATION, STAGE_ITERATION, STABLE_COUNT = range(3)


class PolicyIterationSearch(Search):
    """Gives up after `max_iterations` iterations."""

    def __init__(self, game: MarkovGame, max_iterations: int) -> None:
        self.game, self.max_iterations = game, max_iterations
        self.equations = EquilibriumEquations(game)
        self.finish = NewtonFinish(self.equations)
        self.point = np.zeros(self.equations.shape)
        self.values = np.zeros((game.state_count, game.player_count))
        self.is_unsolved = np.ones(game.state_count, bool)
        self.counters = np.array([0, MAX_STAGE_ITERATIONS, 0])
        self.support = np.zeros((game.state_count, self.equations.action_count), bool)
        self.state = {
            "point": self.point,
            "values": self.values,
            "is_unsolved": self.is_unsolved,
            "support": self.support,
            "counters": self.counters,
            **prefix_keys("finish", self.finish.state),
        }

    def advance(self) -> Profile | None:
        if self.finish.is_running:
            return self.finish.advance()
        if self.counters[STAGE_ITERATION] < MAX_STAGE_ITERATIONS:
            self._follow_stage_equilibria()
        elif self.is_unsolved.any():
            self._solve_stage_games()
        else:
            self._update_values()
        return None

    def estimate_progress(self) -> float:
        solved_fraction = 1 - self.is_unsolved.mean() if self.counters[ITERATION] == 0 else 1
        iteration_fraction = np.log1p(self.counters[ITERATION]) / np.log1p(self.max_iterations)
        return float(0.3 * solved_fraction + 0.7 * iteration_fraction)

    def _follow_stage_equilibria(self) -> None:
        """Make one Newton iteration in every stage game, and mark those that are not solved."""
        equations, counters = self.equations, self.counters
        equations.linearize(self.point, NASH, self.values)
        max_residual = STAGE_RESIDUAL * max(1.0, np.abs(self.values).max())
        self.is_unsolved[:] = ~(equations.get_residuals() <= max_residual)
        counters[STAGE_ITERATION] += 1
        if counters[STAGE_ITERATION] < MAX_STAGE_ITERATIONS and self.is_unsolved.any():
            states = np.flatnonzero(self.is_unsolved)
            try:
                point = self.point[states] + equations.solve_stage_systems(states)
            except np.linalg.LinAlgError:
                pass
            else:
                is_bounded = point[:, : equations.action_count].max(axis=1) <= MAX_PROBABILITY
                self.point[states[is_bounded]] = point[is_bounded]
                return
        counters[STAGE_ITERATION] = MAX_STAGE_ITERATIONS

    def _solve_stage_games(self) -> None:
        game, remaining_work = self.game, WORK_PER_STEP
        for state in np.flatnonzero(self.is_unsolved)[::-1]:
            payoffs = self.equations.compute_stage_payoffs(state, self.values)
            stage_game = MarkovGame(
                action_counts=game.action_counts[state : state + 1], rewards=payoffs
            )
            candidates = np.array(
                [
                    self.equations.build_nash_point(payoffs, profile)
                    for profile in _solve_stage_game(stage_game, int(self.counters[ITERATION]))
                ]
            )
            changes = candidates[:, self.equations.action_count :] - self.values[state]
            self.point[state] = candidates[np.square(changes).sum(axis=1).round(9).argmin()]
            self.is_unsolved[state] = False
            if game.horizon is not None:  # The first iteration is then backward induction.
                self.values[state] = self.point[state, self.equations.action_count :]
            remaining_work -= 500 * payoffs.size
            remaining_work -= PIVOTING_WORK if game.player_count == 2 else TRACING_WORK
            if remaining_work <= 0:
                return

    def _update_values(self) -> None:
        counters, action_count = self.counters, self.equations.action_count
        iteration = int(counters[ITERATION])
        if iteration == self.max_iterations:
            raise MethodFailed(f"the policies did not converge in {iteration:,} iterations")
        support = self.point[:, :action_count] > 0
        is_stable = np.array_equal(support, self.support)
        self.support[:] = support
        counters[:] = iteration + 1, 0, (counters[STABLE_COUNT] + 1) * is_stable
        if iteration < UNDAMPED_ITERATIONS:
            profile = self.equations.split_profile(np.maximum(self.point, 0))
            values = certificate.compute_values(self.game, [policy[None] for policy in profile])
            self.values[:] = values[:, 0].T
        else:
            self.values += DAMPED_STEPSIZE * (self.point[:, action_count:] - self.values)
        is_finish_due = counters[STABLE_COUNT] % STABLE_ITERATIONS_PER_FINISH == 0
        if is_stable and (is_finish_due or iteration < UNDAMPED_ITERATIONS):
            self.finish.start(self.point)
        if counters[ITERATION] % ITERATIONS_PER_PERTURBATION == 0:
            generator = np.random.default_rng(iteration)
            states = generator.integers(self.game.state_count, size=PERTURBED_STATE_COUNT)
            shape = PERTURBED_STATE_COUNT, self.game.player_count
            self.values[states] += generator.uniform(-0.5, 0.5, shape)
            self.is_unsolved[states], counters[STAGE_ITERATION] = True, MAX_STAGE_ITERATIONS


def _solve_stage_game(stage_game: MarkovGame, iteration: int) -> list[list[Floats]]:
    """Return some equilibria, as each player's `[action]` policy. They vary with `iteration`."""
    game, _ = certificate.normalize_rewards(stage_game)
    if game.player_count == 2:
        row_count = game.action_counts[0, 0]
        solver = LemkeHowson(game.rewards.reshape(2, row_count, -1), first_attempt=iteration)
        profiles = {
            (policies > 0).tobytes(): [policies[:row_count], policies[row_count:]]
            for _ in range(MAX_STAGE_CANDIDATES)
            if (policies := solver.advance(3 * WORK_PER_STEP)) is not None
        }
        if profiles:
            return list(profiles.values())
    else:
        # Pure equilibria are cheap to find, and do not move with the values.
        if len(cells := find_pure_equilibria(game, STAGE_RESIDUAL)[:MAX_STAGE_CANDIDATES]):
            pure_policies = build_pure_policies(game, cells)
            return [[policy[index, 0] for policy in pure_policies] for index in range(len(cells))]
        search = LogitSearch(game)
        for _ in range(MAX_STEPS_PER_STAGE_GAME):
            check_cancellation()
            if profile := search.advance():
                return [[policy[0] for policy in profile]]
    raise MethodFailed("a stage game is too hard to solve in one step")
