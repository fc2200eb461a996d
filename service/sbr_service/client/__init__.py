"""The Python client for the HTTP service: `Client().run(experiment)`."""

from sbr_service.client.client import Client
from sbr_service.client.errors import JobFailed, ServiceError, Unreachable

__all__ = ["Client", "JobFailed", "ServiceError", "Unreachable"]
