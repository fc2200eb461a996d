"""Everything that a finished job has produced."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sbr_core.execution.plan import Plan
from sbr_core.execution.samples import SampleChunk
from sbr_core.execution.shard_result import ShardResult
from sbr_core.trajectory import Segment, join_shard_segments


@dataclass(eq=False)
class JobOutput:
    """The same records as a server stores. Each list is ordered by run, and then by step."""

    plan: Plan
    experiment_fields: dict[str, Any] | None = None
    shard_results: list[ShardResult] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    sample_chunks: list[SampleChunk] = field(default_factory=list)
    final_states: dict[int, bytes] = field(default_factory=dict)
    """By the first run of each shard that can be continued."""

    def get_sample_chunks(self, first_run: int) -> list[SampleChunk]:
        """Return the chunks of the shard that starts at `first_run`."""
        return [chunk for chunk in self.sample_chunks if chunk.first_run == first_run]

    def iterate_run_checkpoints(self) -> Iterator[list[Any]]:
        """Yield each run's checkpoints in a comparable form that is independent of the shards."""
        for shard in join_shard_segments(self.segments):
            estimates = [array for profile in shard.estimates.values() for array in profile]
            arrays = [*shard.metrics.values(), *shard.policies, *estimates]
            for row, count in enumerate(shard.count_checkpoints()):
                yield [shard.steps[:count], *(array[:count, row].tobytes() for array in arrays)]
