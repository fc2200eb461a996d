"""The result that is assembled from a job's shards."""

import os
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from sbr_core.errors import InvalidInput, SbrError
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.job_output import JobOutput
from sbr_core.execution.notebook import format_summary_html
from sbr_core.execution.plan import Plan
from sbr_core.execution.recorded_algorithm import ResultAlgorithm
from sbr_core.execution.samples import Samples, get_recorded_samples
from sbr_core.execution.shard_result import ShardResult, sort_by_run
from sbr_core.metrics.statistics import compute_extended_statistics, compute_statistics
from sbr_core.plots.curves import learning_curves
from sbr_core.schema.arrays import Numbers
from sbr_core.schema.base import OutputModel
from sbr_core.schema.parsing import parse
from sbr_core.trajectory import (
    OMIT_NONE,
    RunTrajectory,
    Trajectory,
    aggregate_segments,
    build_run_trajectory,
    join_shard_curves,
)
lazy from sbr_core.execution.archive import save_result
lazy from sbr_core.execution.streams import stream_curves_csv

OptionalFloat = Annotated[float | None, OMIT_NONE]


class Statistics(OutputModel):
    """Statistics of one metric over the runs. The interval and quantiles need two runs."""

    mean: float
    std: float
    min: float
    max: float
    count: Annotated[int | None, OMIT_NONE] = None
    """The number of runs. A summary that version 0.1.0 stored has only the first four fields."""
    ci_low: OptionalFloat = None
    """With `ci_high`, the 95% Student t confidence interval of the mean."""
    ci_high: OptionalFloat = None
    q05: OptionalFloat = None
    """The 5% quantile."""
    q25: OptionalFloat = None
    median: OptionalFloat = None
    q75: OptionalFloat = None
    q95: OptionalFloat = None


Summary = dict[str, Statistics | bool]
"""Each final metric, and the flags `converged` and `smoothed` if the runs have them."""


class Run(OutputModel):
    """One run's result. Lists have an entry for each player. Some algorithms add fields."""

    model_config = ConfigDict(extra="allow")

    policies: list[Numbers]
    values: list[Numbers]
    """The true values of `policies`."""
    metrics: dict[str, float]
    estimates: dict[str, list[Numbers]]
    """The learners' value estimates, each in the sign of that player's payoffs."""


class Result(OutputModel):
    """The resolved parameters, the summary and the result of each run."""

    algorithm: ResultAlgorithm
    """Every parameter as resolved. Submitting it again gives the same result."""
    seed: int
    steps: int
    """The steps of the longest run."""
    compute_seconds: float
    """Processor time over all shards, including metrics and excluding compilation."""
    version: str
    summary: Summary
    runs: list[Run]
    trajectory: SkipJsonSchema[Trajectory | None] = Field(default=None, exclude=True, repr=False)
    """In Python only, as are `samples`; over HTTP each has its own route."""
    samples: SkipJsonSchema[list[Samples]] = Field(default=[], exclude=True, repr=False)
    _output: JobOutput | None = None

    @classmethod
    def from_output(cls, output: JobOutput) -> Self:
        """Return the result that holds all of `output`."""
        samples = []
        for shard in output.shard_results if output.plan.record_samples else []:
            chunks = output.get_sample_chunks(shard.first_run)
            samples += [get_recorded_samples(shard, run, chunks) for run in shard.run_indices]
        result = cls(
            **_build_result_fields(output.plan, output.shard_results),
            trajectory=aggregate_segments(output.segments),
            samples=samples,
        )
        result._output = output
        return result

    @property
    def has_output(self) -> bool:
        """Whether it holds each run's checkpoints. It does not if it was parsed from JSON."""
        return self._output is not None

    @property
    def experiment(self) -> Experiment:
        """The experiment as it was submitted."""
        return parse(Experiment, self.get_experiment_fields())

    def get_output(self) -> JobOutput:
        """Return the job's records, or raise `SbrError` unless `has_output`."""
        if self._output is None:
            raise SbrError(
                "this result was parsed from JSON, which has no experiment or curves; "
                "use Result.save and load_result, or Client.result"
            )
        return self._output

    def get_experiment_fields(self) -> dict[str, Any]:
        """Return the fields of `experiment`, unvalidated."""
        if (fields := self.get_output().experiment_fields) is None:
            raise SbrError("this result was run from a plan, and has no experiment")
        return fields

    def get_trajectory(self, run: int) -> RunTrajectory:
        """Return the checkpoints of the index `run`, with its policies if they were kept."""
        if run not in range(len(self.runs)):
            raise InvalidInput("/run", f"is {run!r}, but must be from 0 to {len(self.runs) - 1:,}")
        output = self.get_output()
        return build_run_trajectory(output.plan.game, output.segments, run)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to `path`, for `load_result`."""
        save_result(self, path)

    def to_dataframe(self) -> pd.DataFrame:
        """Return every run's curves, in the columns `run`, `step`, `metric` and `value`."""
        shards = join_shard_curves(self.get_output().segments)
        frames = (pd.DataFrame(shard.build_curve_columns()) for shard in shards)
        return pd.concat(frames, ignore_index=True)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the rows of `to_dataframe` to `path`."""
        pieces = stream_curves_csv(self.get_output().segments)
        with Path(path).open("wb") as file:
            file.writelines(pieces)

    def plot(self, metric: str | None = None, **options: Any) -> Figure:
        """Plot `metric`, by default the first. `options` are those of `learning_curves`."""
        trajectory = self.trajectory or aggregate_segments(self.get_output().segments)
        return learning_curves(
            {"": trajectory}, metric or next(iter(trajectory.metrics)), **options
        )

    def __eq__(self, other: object) -> bool:
        """Compare everything but `compute_seconds`, including each run's checkpoints."""
        if not isinstance(other, Result):
            return False
        names = Result.model_fields.keys() - {"compute_seconds"}
        if any(getattr(self, name) != getattr(other, name) for name in names):
            return False
        checkpoints = (
            result._output.iterate_run_checkpoints() if result._output else []
            for result in (self, other)
        )
        return all(first == second for first, second in zip_longest(*checkpoints))

    def __repr__(self) -> str:
        values = (
            f", {name}={value if isinstance(value, bool) else format(value.mean, '.4g')}"
            for name, value in self.summary.items()
        )
        return f"<Result: {self._describe()}{''.join(values)}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        rows = [
            {"metric": name} | ({"mean": value} if isinstance(value, bool) else value.model_dump())
            for name, value in self.summary.items()
        ]
        has_curve = self.trajectory and len(self.trajectory.steps) > 1
        figure = self.plot(band="ci") if has_curve else None
        return format_summary_html(self._describe(), pd.DataFrame(rows), figure)

    def _describe(self) -> str:
        game = f" on {self._output.plan.game.describe()}" if self._output else ""
        return f"{self.algorithm.name}{game}, runs={len(self.runs):,}, steps={self.steps:,}"


@cache
def get_product_version() -> str:
    """Return the version of the installed `sbr` distribution."""
    return version("sbr")


def summarize_shards(shard_results: Iterable[ShardResult]) -> Summary:
    """Return the statistics of each metric over all runs in `shard_results`, in any order."""
    shards = sort_by_run(shard_results)
    summary: Summary = {}
    for name in shards[0].metrics:
        values = np.concatenate([shard.metrics[name] for shard in shards])
        compute = compute_extended_statistics if len(values) > 1 else compute_statistics
        statistics = {key: float(value) for key, value in compute(values).items()}
        summary[name] = Statistics(count=len(values), **statistics)
    if "converged" in shards[0].extras[0]:
        summary["converged"] = all(
            fields["converged"] for shard in shards for fields in shard.extras
        )
    if "smoothed" in shards[0].extras[0]:
        summary["smoothed"] = any(fields["smoothed"] for shard in shards for fields in shard.extras)
    return summary


def assemble_result(plan: Plan, shard_results: Iterable[ShardResult]) -> Result:
    """Return the result of `plan` from all of its `shard_results`, in any order."""
    return Result(**_build_result_fields(plan, shard_results))


def build_result_header(plan: Plan, shard_results: Iterable[ShardResult]) -> dict[str, Any]:
    """Return the fields of a `Result` but for `runs`. It reads no policies or estimates."""
    shards = sort_by_run(shard_results)
    return {
        "algorithm": plan.algorithm,
        "seed": plan.seed,
        "steps": max(shard.steps for shard in shards),
        "compute_seconds": sum(shard.compute_seconds for shard in shards),
        "version": get_product_version(),
        "summary": summarize_shards(shards),
    }


def _build_result_fields(plan: Plan, shard_results: Iterable[ShardResult]) -> dict[str, Any]:
    shards = sort_by_run(shard_results)
    runs = [run for shard in shards for run in shard.iterate_run_fields(plan.game, list)]
    return build_result_header(plan, shards) | {"runs": runs}
