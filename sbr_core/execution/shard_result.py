"""The output of a finished shard."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.storage_schemas import SHARD_RESULT_SCHEMA
from sbr_core.games.base import Game
from sbr_core.schema.arrays import Arrays, Floats, to_lists
from sbr_core.trajectory import index_arrays


@dataclass(frozen=True)
class ShardResult:
    """The output of a finished shard. Lists of arrays are by player, and arrays `[run, ...]`."""

    first_run: int
    steps: int
    compute_seconds: float
    policies: list[Floats]
    values: list[Floats]
    estimates: dict[str, list[Floats]]
    metrics: dict[str, Floats]
    extras: list[dict[str, Any]]
    """Each run's algorithm-specific result fields."""
    samples: Arrays
    """The last recorded steps, if they were not handed over as a `SampleChunk`."""

    @property
    def run_indices(self) -> range:
        return range(self.first_run, self.first_run + len(self.extras))

    def to_bytes(self) -> bytes:
        return serialize_tree(SHARD_RESULT_SCHEMA.encode(self))

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        """Deserialize `blob`, which `to_bytes` of this or an earlier version wrote."""
        return cls(**SHARD_RESULT_SCHEMA.decode(deserialize_tree(blob, "shard_result")))

    def select(self, run_indices: range) -> Self:
        """Return a view of the runs `run_indices`, which must belong to this shard."""
        rows = slice(run_indices.start - self.first_run, run_indices.stop - self.first_run)
        names = "policies", "values", "estimates", "metrics", "samples"
        arrays = {name: index_arrays(getattr(self, name), rows) for name in names}
        return replace(self, first_run=run_indices.start, extras=self.extras[rows], **arrays)

    def iterate_run_fields(
        self, game: Game, unstack: Callable[[Any], list[Any]]
    ) -> Iterator[dict[str, Any]]:
        """Yield the fields of each `Run` on `game`.

        `unstack` splits a `[run, ...]` batch into a list, which is much faster than indexing.
        """

        def group_by_run(profile: list[Floats]) -> list[tuple[Any, ...]]:
            batches = (game.format_batch(player, batch) for player, batch in enumerate(profile))
            return list(zip(*map(unstack, batches), strict=True))

        policies, values = group_by_run(self.policies), group_by_run(self.values)
        metrics = {name: array.tolist() for name, array in self.metrics.items()}
        estimates = {name: group_by_run(profile) for name, profile in self.estimates.items()}
        for row, extra_fields in enumerate(self.extras):
            yield {
                "policies": policies[row],
                "values": values[row],
                "metrics": {name: column[row] for name, column in metrics.items()},
                "estimates": {name: profiles[row] for name, profiles in estimates.items()},
                **to_lists(extra_fields),
            }


def sort_by_run(shard_results: Iterable[ShardResult]) -> list[ShardResult]:
    """Return `shard_results` in the order of their runs."""
    return sorted(shard_results, key=lambda shard: shard.first_run)
