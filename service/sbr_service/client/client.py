"""`Client`, which combines the methods of every resource on one connection."""

import os
from collections.abc import Mapping
from typing import Any, Self

import httpx

from sbr_core.execution.experiment import Experiment
from sbr_core.games.specs import StoredGameSpec
from sbr_core.theory import TheoryReport
from sbr_service.client.agents import AgentMethods
from sbr_service.client.connection import Connection
from sbr_service.client.encoding import encode_json, get_fields
from sbr_service.client.jobs import JobMethods
from sbr_service.client.resources import (
    GAMES_PATH,
    JOBS_PATH,
    SWEEPS_PATH,
    build_path,
)
from sbr_service.client.sweeps import SweepMethods
from sbr_service.schemas import Job, SweepState

DEFAULT_URL = "http://127.0.0.1:8000"


class Client(JobMethods, SweepMethods, AgentMethods):
    """A connection to a server, safe to share between threads.

    `url` and `api_key` default to `SBR_URL` and `SBR_API_KEY`. `timeout` is the network timeout
    of each request, in seconds. After a transient failure, a request is retried for up to
    `retry_seconds`; a retry never creates a second job. `transport` replaces httpx's default.

    A `job` argument is a `Job` or its id. An `on_progress` callback receives the completed
    fraction, from 0 to 1.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 60,
        retry_seconds: float = 60,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url = url or os.environ.get("SBR_URL") or DEFAULT_URL
        api_key = (api_key or os.environ.get("SBR_API_KEY", "")).strip()
        self._connection = Connection(url, api_key, timeout, retry_seconds, transport)
        self.url = self._connection.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection pool."""
        self._connection.http.close()

    def theory(self, experiment: Experiment | Mapping[str, Any], **options: float) -> TheoryReport:
        """Return `sbr_core.theory.report(experiment, **options)`. The game may be a stored game."""
        query: dict[str, Any] = options
        return self._post(TheoryReport, "/v1/theory", encode_json(get_fields(experiment)), **query)

    def delete(self, stored: Job | SweepState | StoredGameSpec | str) -> None:
        """Delete `stored`, a job, a sweep, an uploaded game or the id of one, if it exists."""
        routes = (JOBS_PATH, SWEEPS_PATH, GAMES_PATH) if isinstance(stored, str) else (JOBS_PATH,)
        for route in routes:
            if self._delete(build_path(stored, route)):
                return
