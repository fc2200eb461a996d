"""The methods of `Client` that download a job's result, checkpoints and inputs."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import Any, Literal, overload

from pydantic import BaseModel

from sbr_core.errors import SbrError
from sbr_core.execution.archive import load_result
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.result import Result
from sbr_core.execution.samples import Samples
from sbr_core.trajectory import AllRunCurves, RunTrajectory, Trajectory
from sbr_service.client.errors import JobFailed
from sbr_service.client.experiments import parse_experiment
from sbr_service.client.resources import (
    build_path,
)
from sbr_service.client.submissions import (
    ProgressCallback,
    SubmissionMethods,
    Timeout,
)
from sbr_service.schemas import Job, Labels, SweepState

MAX_BUFFERED_RESULT_BYTES = 16 << 20


class OutputMethods(SubmissionMethods):
    def result(
        self,
        job: Job | str,
        *,
        timeout: Timeout = None,
        on_progress: ProgressCallback = None,
        whole: bool = True,
    ) -> Result:
        """Wait for `job`, and return the same result as `sbr_core.run`.

        Unless `whole`, it lacks the experiment, the samples and each run's checkpoints, which can
        be large. `timeout` and `on_progress` are as for `wait`. Raise `JobFailed` unless `job`
        succeeds.
        """
        job = self.wait(job, timeout=timeout, on_progress=on_progress)
        if job.status != "succeeded":
            raise JobFailed(job)
        path = f"{build_path(job)}/result"
        if whole:
            with SpooledTemporaryFile(MAX_BUFFERED_RESULT_BYTES) as file:
                self._connection.download(path, file, format="sbr")
                # A newer server's storage format or kind of game is readable only as JSON.
                with suppress(SbrError):
                    return load_result(file)
        result = self._get(Result, path)
        fields: dict[str, Any] = {"trajectory": self.trajectory(job)}
        if whole and self.experiment(job).record_samples:
            fields["samples"] = [self.samples(job, run) for run in range(len(result.runs))]
        return result.model_copy(update=fields)

    def save_curves(self, work: Job | SweepState | str, path: str | os.PathLike[str]) -> None:
        """Write every run's checkpoints so far to `path` as CSV, in bounded memory.

        `work` is a job, a job id or a sweep. An existing file is replaced only by a complete one.
        """
        query = {"format": "csv"} | ({} if isinstance(work, SweepState) else {"run": "all"})
        with TemporaryDirectory(dir=Path(path).parent) as directory:
            temporary_path = Path(directory, "curves")
            with temporary_path.open("wb") as file:
                self._connection.download(f"{build_path(work)}/trajectory", file, **query)
            temporary_path.replace(path)

    @overload
    def trajectory(self, job: Job | str) -> Trajectory: ...
    @overload
    def trajectory(self, job: Job | str, run: int) -> RunTrajectory: ...
    @overload
    def trajectory(self, job: Job | str, run: Literal["all"]) -> AllRunCurves: ...
    def trajectory(self, job: Job | str, run: int | Literal["all"] | None = None) -> Any:
        """Fetch the checkpoints that `job` has recorded so far.

        They are aggregated over all runs, or are those of the index `run`, with its policies.
        With `run="all"` they are each run's metrics.
        """
        model: type[BaseModel] = (
            Trajectory if run is None else AllRunCurves if run == "all" else RunTrajectory
        )
        return self._get(model, f"{build_path(job)}/trajectory", run=run)

    def samples(self, job: Job | str, run: int = 0) -> Samples:
        """Fetch the steps that `job` recorded for the index `run`."""
        return self._get(Samples, f"{build_path(job)}/samples", run=run)

    def labels(self, job: Job | str) -> Labels:
        """Fetch the title, player, action and state names, and policy layout of `job`'s game."""
        return self._get(Labels, f"{build_path(job)}/labels")

    def experiment(self, job: Job | str) -> Experiment:
        """Fetch the experiment that was submitted as `job`."""
        return parse_experiment(
            self._connection.request("GET", f"{build_path(job)}/experiment").content
        )
