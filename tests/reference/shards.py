"""Runs shards as a worker does, saving and restoring them between calls."""

from sbr_core import Experiment, Limits
from sbr_core.execution.job_output import JobOutput
from sbr_core.execution.plan import build_plan
from sbr_core.execution.samples import SampleChunk
from sbr_core.execution.shard import Shard
from sbr_core.schema.parsing import parse

SAMPLED_EXPERIMENT = {
    "game": {"kind": "matrix", "payoffs": [[3, -1, 0], [-2, 1, 1]]},
    "algorithm": {"name": "regret_matching", "steps": 2000},
    "runs": 5,
}


def plan_experiment(experiment):
    return build_plan(parse(Experiment, experiment), Limits())


def with_steps(experiment, steps):
    return experiment | {"algorithm": experiment["algorithm"] | {"steps": steps}}


def run_with_resumption(plan, shards):
    """Return the output of `plan`, split into the run indices `shards`."""
    output = JobOutput(plan)
    for run_indices in shards:
        shard = Shard(plan, run_indices)
        while not shard.finished:
            output.segments += filter(None, [shard.advance(0) for _ in range(3)])
            chunks = shard.take_samples()
            output.sample_chunks += [SampleChunk.from_bytes(chunk.to_bytes()) for chunk in chunks]
            shard = Shard(plan, run_indices, shard.save())
        output.shard_results.append(shard.get_result())
    return output
