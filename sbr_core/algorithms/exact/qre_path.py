"""The process of `qre` that records its solutions at decreasing temperatures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbr_core.algorithms.exact.general_qre import GeneralQreProcess
from sbr_core.algorithms.exact.shapley import MAX_STEPS
from sbr_core.algorithms.process import Process, Setup
from sbr_core.metrics import gaps
from sbr_core.metrics.regularized import compute_regularized_nash_gap
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.cancellation import check_cancellation
from sbr_core.schema.arrays import Floats

PATH_STEPS = 100
# The first temperature, relative to the payoff range or to a final temperature above that.
INITIAL_TEMPERATURE_FACTOR, MAX_INITIAL_TEMPERATURE = 10.0, 1e300


@dataclass(frozen=True)
class PathSnapshot(Snapshot):
    temperatures: tuple[float, ...] = ()
    """One for each entry of the batch."""


class QrePathProcess(Process):
    """Step k solves at the k-th of `PATH_STEPS` geometrically spaced temperatures.

    `start_solver` returns the process for one temperature. A `GeneralQreProcess` continues from
    the previous one, to stay on its branch. A constant-sum game has one solution, found anew.
    """

    max_steps_per_call = 1

    def __init__(
        self, temperature: float, start_solver: Callable[[float], Process], setup: Setup
    ) -> None:
        super().__init__(setup)
        scale = max(float(np.ptp(self.game.rewards, axis=1).max()), temperature)
        initial = max(min(INITIAL_TEMPERATURE_FACTOR * scale, MAX_INITIAL_TEMPERATURE), temperature)
        self.temperatures = np.geomspace(initial, temperature, PATH_STEPS + 1).tolist()
        self.start_solver = start_solver
        self.solver = start_solver(temperature)
        self.step = np.zeros((), np.int64)
        self.state = self.solver.state | {"path_step": self.step}

    def advance(self, start_step: int, stop_step: int) -> None:
        for step in range(start_step + 1, stop_step + 1):
            solver = self._restore_solver(step)
            _run_to_completion(solver)
            for name, array in solver.state.items():
                self.state[name][...] = array
            self.step[...] = step

    def copy_raw_state(self) -> tuple[float, Snapshot]:
        return self.temperatures[self.step], self.take_snapshot()

    def build_snapshots(self, raw_states: list[Any]) -> Snapshot:
        temperatures, snapshots = zip(*raw_states, strict=True)
        batch = Snapshot.join(snapshots)
        return PathSnapshot(batch.policies, batch.estimates, temperatures)

    def take_snapshot(self) -> Snapshot:
        solver = self.start_solver(self.temperatures[self.step])
        if self.step == 0:
            _run_to_completion(solver)
        else:
            self._copy_state(solver)
        return solver.take_snapshot()

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        assert isinstance(snapshot, PathSnapshot)
        game, temperatures = self.game, snapshot.temperatures
        regularized_gaps = [
            compute_regularized_nash_gap(
                game, snapshot.take_last(len(snapshot) - index), temperature
            )[0]
            for index, temperature in enumerate(temperatures)
        ]
        return gaps.compute_gap_metrics(game, gaps.compute_all_gains(game, snapshot.policies)) | {
            "regularized_nash_gap": np.array(regularized_gaps),
            "temperature": np.array(temperatures),
        }

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        return self.solver.get_extra_fields(snapshot)

    def _restore_solver(self, step: int) -> Process:
        solver = self.start_solver(self.temperatures[step])
        if isinstance(solver, GeneralQreProcess):
            self._copy_state(solver)
        return solver

    def _copy_state(self, solver: Process) -> None:
        for name, array in solver.state.items():
            array[...] = self.state[name]


def _run_to_completion(solver: Process) -> None:
    for step in range(MAX_STEPS):
        check_cancellation()
        if solver.advance(step, step + 1) is not None:
            return
