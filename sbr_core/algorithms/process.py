"""The base class of an algorithm's running state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from sbr_core.games.base import Game
from sbr_core.metrics import gaps
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Arrays, Floats

# Up to this many runs are faster sequentially than in vector lanes.
MAX_SCALAR_RUNS = 2
MAX_BUFFERED_SAMPLES = 65_536


def get_block_width(game: Game, run_count: int) -> int:
    """Return the number of vector lanes for `run_count` runs on `game`.

    With several states, fewer runs fit in the processor's cache.
    """
    if run_count <= MAX_SCALAR_RUNS:
        return 1
    return 16 if game.state_count == 1 else 8


@dataclass(frozen=True)
class Setup:
    """The inputs of a process, besides its algorithm's parameters."""

    game: Any
    """A built game of one of the algorithm's `game_kinds`."""
    seed: int
    run_indices: range
    record_samples: int = 0
    """The number of initial steps to record."""

    @property
    def sample_buffer_steps(self) -> int:
        """The most steps that one call to `Process.advance` records."""
        return min(self.record_samples, max(1, MAX_BUFFERED_SAMPLES // len(self.run_indices)))


class Process(ABC):
    """A block of runs of one algorithm, all at the same step.

    Run i must depend only on the experiment and i, bit for bit: not on the other runs, on where
    calls to `advance` end, on snapshots, or on having been saved and restored.
    """

    state: Arrays
    """Every mutable array. Restoring a saved state copies into these in place."""
    max_steps_per_call: int = 2**62
    """Calls to `advance` are sized from measured speed. Lower this if step costs vary widely."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.game = setup.game

    @abstractmethod
    def advance(self, start_step: int, stop_step: int) -> int | None:
        """Run the steps in `range(start_step, stop_step)`, each in well under a second.

        A deterministic algorithm that ends early returns its total step count; otherwise None.
        """

    @abstractmethod
    def take_snapshot(self) -> Snapshot:
        """Return a copy of each run's recommended policies and estimates."""

    def copy_raw_state(self) -> Any:
        """Return the data from which `build_snapshots` builds the current step's snapshot."""
        return self.take_snapshot()

    def build_snapshots(self, raw_states: list[Any]) -> Snapshot:
        """Return one snapshot whose batch concatenates the checkpoints in `raw_states`."""
        return Snapshot.join(raw_states)

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        """Return the `[batch]` metrics of `snapshot`, which may hold several checkpoints."""
        return {"nash_gap": gaps.compute_nash_gap(self.game, snapshot.policies)}

    def compute_final_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        """Return the `[run]` metrics of the final `snapshot` that have no curve."""
        return {}

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        """Return each player's true `[run, state]` values under the policies of `snapshot`."""
        return gaps.compute_values(self.game, snapshot.policies)

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        """Return each run's additional result fields, such as `converged`, at `snapshot`."""
        return [{} for _ in self.setup.run_indices]

    def read_samples(self, start_step: int, stop_step: int) -> Arrays:
        """Return `[run, step, ...]` copies of the steps that the last `advance` recorded."""
        return {}

    def estimate_progress(self, budget_fraction: float) -> float:
        """Return the completed fraction, from 0 to 1, after `budget_fraction` of the steps."""
        return budget_fraction


class BatchedProcess(Process, ABC):
    """Overrides `copy_raw_state` and `build_snapshots`, to convert many checkpoints at once."""

    def take_snapshot(self) -> Snapshot:
        return self.build_snapshots([self.copy_raw_state()])
