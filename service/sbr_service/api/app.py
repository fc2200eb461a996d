"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import anyio.to_thread
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from sbr_core.execution.result import get_product_version
from sbr_service import web
from sbr_service.api import openapi, problems, threads
from sbr_service.api.access import AccessMiddleware
from sbr_service.api.bodies import BodyLimitMiddleware
from sbr_service.api.long_polling import LongPoller
from sbr_service.api.proxies import LocationMiddleware
from sbr_service.api.routes import agents, catalog, games, jobs, operations, outputs, sweeps, theory
from sbr_service.api.shared_reads import SharedReader
from sbr_service.service import Service
from sbr_service.use_cases.sweeps import export_sweep
lazy from sbr_service.api.webhooks import deliver_webhooks


def create_app(service: Service, long_poller: LongPoller) -> FastAPI:
    """Return the API and dashboard for `service`. `long_poller` serves `Prefer: wait`."""
    app = FastAPIOffline(
        title="sbr",
        description=openapi.DESCRIPTION,
        version=get_product_version(),
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        separate_input_output_schemas=False,
        lifespan=_run_lifespan,
    )
    app.state.service = service
    app.state.long_poller = long_poller
    app.state.sweep_reader = SharedReader(partial(export_sweep, service))
    for module in (jobs, outputs, sweeps, games, agents, theory, catalog, operations):
        app.include_router(module.router)
    web.install_dashboard(app)
    problems.install_exception_handlers(app)
    openapi.install_openapi(app, needs_key=bool(service.settings.api_keys))
    app.add_middleware(LocationMiddleware)
    app.add_middleware(BodyLimitMiddleware, service.settings)
    app.add_middleware(AccessMiddleware, service)  # added last, so it runs first
    return app


@asynccontextmanager
async def _run_lifespan(app: FastAPI) -> AsyncIterator[None]:
    limiter = anyio.to_thread.current_default_thread_limiter()
    limiter.total_tokens = threads.THREAD_COUNT
    service: Service = app.state.service
    if not (secret := service.settings.webhook_secret):
        yield
        return
    sender = asyncio.create_task(deliver_webhooks(service, secret.get_secret_value()))
    try:
        yield
    finally:
        sender.cancel()
        await asyncio.wait([sender])
