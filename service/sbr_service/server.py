"""`sbr serve`: runs the API on uvicorn, together with the job system."""

import logging
import signal
import socket
import sys
from contextlib import closing
from types import FrameType
from typing import override

import uvicorn

from sbr_core.errors import SbrError
from sbr_service.api.access import is_loopback
from sbr_service.api.app import create_app
from sbr_service.api.long_polling import LongPoller
from sbr_service.service import Service
from sbr_service.settings import ServiceSettings
from sbr_worker.logging_config import configure_logging
from sbr_worker.system import start_job_system

log = logging.getLogger("sbr.server")

SHUTDOWN_TIMEOUT_SECONDS = 3
# Longer than clients keep an idle connection, so that they never reuse one as it closes.
KEEP_ALIVE_SECONDS = 75
BACKLOG = 2048


def serve(host: str = "127.0.0.1", port: int = 8000, workers: int | None = None) -> None:
    """Serve on `host` and `port`, with `workers` embedded workers, until SIGINT or SIGTERM.

    Raises `SbrError` for an invalid setting or a port that is in use.
    """
    settings = ServiceSettings.from_environment()
    configure_logging()
    # uvicorn raises the signal again once it has stopped, and the workers must stop after it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        _open_listener(host, port, settings) as listener,
        start_job_system(settings, workers) as system,
    ):
        service, long_poller = Service.create_with_pool(settings, system.store), LongPoller(system)
        config = uvicorn.Config(
            create_app(service, long_poller),
            root_path=settings.root_path,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        url_host = f"[{host}]" if ":" in host else host
        log.info("serving on http://%s:%d", url_host, listener.getsockname()[1])
        assert service.pool
        with closing(service.pool):
            _Server(config, long_poller).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, long_poller: LongPoller) -> None:
        super().__init__(config)
        self._long_poller = long_poller

    @override
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Stopping takes seconds at most, and a second Ctrl-C would abort it with a traceback.
        if not self.should_exit:
            super().handle_exit(sig, frame)

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._long_poller.stop()
        await super().shutdown(sockets)


def _open_listener(host: str, port: int, settings: ServiceSettings) -> socket.socket:
    if not (is_loopback(host) or settings.api_keys or settings.allow_unauthenticated):
        raise SbrError(
            f"listening on {host} would accept requests from other machines with no API key; "
            "set SBR_API_KEYS, or SBR_ALLOW_UNAUTHENTICATED=1 if access is restricted elsewhere"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise SbrError(f"cannot listen on {host} port {port}: {error.strerror}") from None
