"""The headers and the query parameter of the routes that submit work.

FastAPI's parameter handling would take a sixth of a small submission's time.
"""

from typing import Any

from fastapi import Request
from pydantic import Field

from sbr_core.schema.base import Spec
from sbr_core.schema.parsing import parse
from sbr_service.api.openapi import describe_json_body
from sbr_service.api.routes.common import IdempotencyKey, Prefer, WebhookUrl


class SubmissionOptions(Spec):
    prefer: Prefer = ""
    idempotency_key: IdempotencyKey = Field(None, alias="idempotency-key")
    webhook_url: WebhookUrl = None


def read_submission_options(request: Request) -> SubmissionOptions:
    """Return the options of `request`, or raise `InvalidInput`."""
    values = {
        "prefer": request.headers.get("prefer", ""),
        "idempotency-key": request.headers.get("idempotency-key"),
        "webhook_url": request.query_params.get("webhook_url"),
    }
    return parse(SubmissionOptions, values)


def describe_submission(body_name: str) -> dict[str, Any]:
    """Return a route's `openapi_extra`, for the options and JSON of the schema `body_name`."""
    parameters = [
        {
            "name": name,
            "in": "query" if name == "webhook_url" else "header",
            "description": schema["description"],
            "schema": {key: value for key, value in schema.items() if value is not None},
        }
        for name, schema in SubmissionOptions.model_json_schema()["properties"].items()
    ]
    return describe_json_body(body_name) | {"parameters": parameters}
