"""The dashboard: server-rendered pages that call the same use cases as the API."""

from pathlib import Path

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from sbr_service.web import agent_pages, comparisons, form, job_list, job_pages, sign_in


def install_dashboard(app: FastAPI) -> None:
    """Add the dashboard's pages and static files to `app`."""
    for module in job_list, job_pages, comparisons, form, agent_pages, sign_in:
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
