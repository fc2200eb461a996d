"""The base class of processes on game trees."""

from abc import ABC

from sbr_core.algorithms.process import Process, Setup
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.metrics.extensive import TreeProfileMetrics
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.sequence_form import build_sequence_form, split_profiles
from sbr_core.numerics.sequence_passes import normalize_weights
from sbr_core.schema.arrays import Floats


class TreeProcess(Process, ABC):
    """Holds the game's sequence form, and measures snapshots with it."""

    game: ExtensiveGame

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.form = build_sequence_form(self.game)

    def build_snapshot(self, weights: Floats) -> Snapshot:
        """Return the policies in proportion to the `[run, sequence]` `weights` in each set."""
        profiles = weights.copy()
        normalize_weights(self.form, profiles)
        return Snapshot(split_profiles(self.form, profiles))

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return TreeProfileMetrics(self.form, snapshot.policies).compute_gaps()

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        return TreeProfileMetrics(self.form, snapshot.policies).get_root_values()
