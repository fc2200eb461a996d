"""The HTTP service, its dashboard, its Python `Client` and the `sbr` command."""

lazy from sbr_service.client import Client, JobFailed, ServiceError, Unreachable

__all__ = ["Client", "JobFailed", "ServiceError", "Unreachable"]
