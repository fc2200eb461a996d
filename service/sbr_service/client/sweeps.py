"""The methods of `Client` that submit sweeps and collect their results."""

from collections.abc import Mapping
from typing import Any

from sbr_core.sweeps import PointResult, Sweep, SweepResult
from sbr_service.client.encoding import encode_json, get_fields
from sbr_service.client.outputs import OutputMethods
from sbr_service.client.resources import SWEEPS_PATH
from sbr_service.client.submissions import ProgressCallback, Timeout
from sbr_service.schemas import SweepState


class SweepMethods(OutputMethods):
    def run_sweep(
        self, sweep: Sweep | Mapping[str, Any], *, on_progress: ProgressCallback = None
    ) -> SweepResult:
        """Run `sweep` on the server, and return the same result as `sbr_core.run_sweep`.

        `on_progress` is called after each poll. Ctrl-C cancels the sweep.
        """
        state = self.submit_sweep(sweep)
        with self._cancel_on_interrupt(state):
            return self.sweep_result(state, on_progress=on_progress)

    def submit_sweep(
        self,
        sweep: Sweep | Mapping[str, Any],
        *,
        idempotency_key: str | None = None,
        webhook_url: str | None = None,
    ) -> SweepState:
        """Queue a job for each point of `sweep`, which is `{"experiment": ..., "grid": ...}`.

        `idempotency_key` and `webhook_url` are as for `submit`.
        """
        content = encode_json(get_fields(sweep))
        return self._post(
            SweepState,
            SWEEPS_PATH,
            content,
            idempotency_key=idempotency_key,
            webhook_url=webhook_url,
        )

    def sweep_result(
        self,
        sweep: SweepState | str,
        *,
        timeout: Timeout = None,
        on_progress: ProgressCallback = None,
    ) -> SweepResult:
        """Wait for `sweep`, a `SweepState` or its id, and return each point's whole result.

        `timeout` and `on_progress` are as for `wait`.
        """
        state = self.sweep(sweep) if isinstance(sweep, str) else sweep
        state = self.wait(state, timeout=timeout, on_progress=on_progress)
        points = [
            PointResult(
                **{name: value for name, value in job if name in PointResult.model_fields},
                result=self.result(job) if job.status == "succeeded" else None,
            )
            for job in state.jobs
        ]
        return SweepResult(status=state.status, jobs=points)
