"""The methods of `Client` that submit, list and watch jobs."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from sbr_core.execution.experiment import Experiment
from sbr_core.execution.result import Result
from sbr_core.execution.status import Status
from sbr_service.client.encoding import encode_json, encode_npz, get_fields
from sbr_service.client.games import GameMethods
from sbr_service.client.outputs import OutputMethods
from sbr_service.client.resources import JOBS_PATH, build_path
from sbr_service.client.submissions import PROGRESS_POLL_SECONDS, ProgressCallback
from sbr_service.schemas import Job, JobPage


class JobMethods(OutputMethods, GameMethods):
    def run(
        self, experiment: Experiment | Mapping[str, Any], *, on_progress: ProgressCallback = None
    ) -> Result:
        """Run `experiment` on the server, and return the same result as `sbr_core.run`.

        `on_progress` is called after each poll. Ctrl-C cancels the job.
        """
        job = self._submit_job(experiment, None, wait=PROGRESS_POLL_SECONDS)
        with self._cancel_on_interrupt(job):
            return self.result(job, on_progress=on_progress)

    def submit(
        self,
        experiment: Experiment | Mapping[str, Any],
        *,
        idempotency_key: str | None = None,
        webhook_url: str | None = None,
    ) -> Job:
        """Queue `experiment` as a job.

        Repeating the call with the same `idempotency_key`, in any process, returns the same job.
        The server posts the finished job to `webhook_url`.
        """
        return self._submit_job(experiment, idempotency_key, webhook_url=webhook_url)

    def extend_job(
        self,
        job: Job | str,
        steps: float,
        *,
        idempotency_key: str | None = None,
        webhook_url: str | None = None,
    ) -> Job:
        """Queue a new job that continues the succeeded `job` to `steps` in all.

        `idempotency_key` and `webhook_url` are as for `submit`.
        """
        path, content = f"{build_path(job)}/extend", encode_json({"steps": steps})
        return self._post(
            Job, path, content, idempotency_key=idempotency_key, webhook_url=webhook_url
        )

    def jobs(
        self, *, status: Status | None = None, tag: str | None = None, search: str | None = None
    ) -> Iterator[Job]:
        """Yield the jobs that match `status`, `tag` and `search`, newest first and lazily."""
        return self._iterate_items(JobPage, JOBS_PATH, status=status, tag=tag, search=search)

    def watch(self, job: Job | str) -> Iterator[Job]:
        """Yield the current state of `job`, and then each update up to its terminal status."""
        for data in self._connection.stream_events(f"{build_path(job)}/events"):
            yield (update := Job.model_validate_json(data))
            if update.is_finished:
                return

    def _submit_job(
        self,
        experiment: Experiment | Mapping[str, Any],
        idempotency_key: str | None,
        **options: Any,
    ) -> Job:
        body = get_fields(experiment)
        with ExitStack() as stack:
            # Each upload gets a new id, but a retry with the caller's key needs an identical body.
            if idempotency_key is None and (npz_content := encode_npz(body.get("game"))):
                body["game"] = stack.enter_context(self._upload_temporarily(npz_content))
            return self._post(
                Job, JOBS_PATH, encode_json(body), idempotency_key=idempotency_key, **options
            )
