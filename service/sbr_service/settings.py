"""The settings of `sbr serve`. Each is read from an `SBR_` environment variable."""

import re
from typing import Annotated, Any

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import NoDecode

from sbr_core.schema.fields import Count
from sbr_core.schema.parsing import MAX_NESTING
from sbr_worker.settings import Seconds, Settings

_WEBHOOK_SECRET_PATTERN = r"whsec_([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}={0,2})?"


class ServiceSettings(Settings):
    """The worker's settings, plus access control and the HTTP limits."""

    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    """The `Host` names, besides loopback names, that are accepted when `api_keys` is empty."""
    allow_unauthenticated: bool = False
    """Whether the server may listen on a non-loopback address when `api_keys` is empty."""
    root_path: Annotated[str, Field(pattern=r"^(/[A-Za-z0-9._~-]+)*$")] = ""
    """The path prefix that a reverse proxy removes from each request, such as `/sbr`."""

    webhook_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    """The hosts that a `webhook_url` may name, each as `HOST` for any port or as `HOST:PORT`."""
    webhook_secret: SecretStr | None = None
    """The key that signs webhooks: `whsec_` and then base64."""

    max_body_bytes: Count = 256 << 20
    max_json_values: Count = 30_000_000
    """Commas, brackets and quotes in a JSON body. Parsing allocates up to 100 bytes for each."""
    max_nesting: Annotated[Count, Field(le=MAX_NESTING)] = 64
    max_request_seconds: Seconds = 120
    """The timeout for a stalled request body, and for one request in the process pool."""

    max_agents: Count = 10_000
    max_agent_size: Count = 1_000_000
    """One agent's states times its actions."""
    max_agent_actions: Count = 10_000
    """One agent's actions, to which the cost of its steps is proportional."""

    @field_validator("api_keys", "allowed_hosts", "webhook_hosts", mode="before")
    @classmethod
    def _split_comma_separated(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        items = [item.strip() for item in value.split(",") if item.strip()]
        if value and not items:
            raise ValueError("must contain at least one item, not only commas and spaces")
        return items

    @field_validator("root_path", mode="before")
    @classmethod
    def _remove_trailing_slash(cls, value: str) -> str:
        return value.removesuffix("/")

    @field_validator("webhook_secret")
    @classmethod
    def _check_webhook_secret(cls, secret: SecretStr | None, info: ValidationInfo) -> Any:
        if secret is None and not info.data.get("webhook_hosts"):
            return None
        if not secret or not re.fullmatch(_WEBHOOK_SECRET_PATTERN, secret.get_secret_value()):
            raise ValueError("must be whsec_ followed by base64, as of `openssl rand -base64 32`")
        return secret
