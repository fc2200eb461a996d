"""Decides which URLs may receive a webhook."""

import httpx

from sbr_core.errors import InvalidInput
from sbr_core.schema.messages import quote_text
from sbr_service.settings import ServiceSettings

DEFAULT_PORTS = {"http": 80, "https": 443}


def check_webhook_url(url: str | None, settings: ServiceSettings) -> None:
    """Raise `InvalidInput` unless `url` is None or is on one of `settings.webhook_hosts`."""
    if url is None:
        return
    try:
        # The sender's own parser, so that the checked host is the one that it connects to.
        parsed = httpx.URL(url)
    except httpx.InvalidURL, ValueError:
        parsed = httpx.URL()
    port = parsed.port or DEFAULT_PORTS.get(parsed.scheme, 0)
    if parsed.scheme not in DEFAULT_PORTS or not parsed.raw_host or not 0 < port < 2**16:
        raise InvalidInput("/webhook_url", "must be an http or https URL")
    if parsed.userinfo:
        raise InvalidInput("/webhook_url", "must not contain a user name or password")
    host = parsed.raw_host.decode()
    host = f"[{host}]" if ":" in host else host
    if {host, f"{host}:{port}"}.isdisjoint(entry.lower() for entry in settings.webhook_hosts):
        detail = f"has the host {quote_text(f'{host}:{port}')}, which is not in SBR_WEBHOOK_HOSTS"
        raise InvalidInput("/webhook_url", detail)
