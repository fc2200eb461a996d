"""Parses `SBR_BROKER_URL` once, into the arguments of both redis-py and Celery."""

import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

lazy from redis import SSLConnection
lazy from redis.connection import parse_url

# redis-py and Celery's transport both take these, under the same names.
_DEFAULT_SOCKET_OPTIONS = {
    "socket_timeout": 2,
    "socket_connect_timeout": 1,
    "socket_keepalive": True,
    "health_check_interval": 25,
    "client_name": None,
}
_DEFAULT_TLS_OPTIONS = {
    "ssl_cert_reqs": "required",
    "ssl_check_hostname": True,
    "ssl_ca_certs": None,
    "ssl_ca_path": None,
    "ssl_certfile": None,
    "ssl_keyfile": None,
}
_FORMAT_MESSAGE = (
    "must have the form redis://:PASSWORD@HOST:6379/0, with any / ? # in PASSWORD percent-encoded"
)


@dataclass(frozen=True)
class BrokerAddress:
    """A Redis server and how to connect to it. `tls_options` is empty for `redis://`."""

    host: str
    port: int
    db: int
    username: str | None
    password: str | None = field(repr=False)
    socket_options: dict[str, Any]
    tls_options: dict[str, Any]

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raise `ValueError` for an invalid `url`. The message quotes no part of it."""
        try:
            parts = urlsplit(url)
            options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
        except ValueError:
            raise ValueError(f"{_FORMAT_MESSAGE}, and valid option values") from None
        if parts.scheme == "unix" or parts.fragment or not re.fullmatch(r"[/0-9]*", parts.path):
            raise ValueError(_FORMAT_MESSAGE)
        is_tls = options.pop("connection_class", None) is SSLConnection
        options.pop("retry_on_timeout", None)  # sbr retries after every failure

        def pop_options(defaults: dict[str, Any]) -> dict[str, Any]:
            return {name: options.pop(name, default) for name, default in defaults.items()}

        address = cls(
            **pop_options(
                {"host": "localhost", "port": 6379, "db": 0, "username": None, "password": None}
            ),
            socket_options=pop_options(_DEFAULT_SOCKET_OPTIONS),
            tls_options=pop_options(_DEFAULT_TLS_OPTIONS if is_tls else {}),
        )
        if options:
            raise ValueError(
                f"has an unknown option; it takes db, {', '.join(_DEFAULT_SOCKET_OPTIONS)}, "
                f"and with rediss:// also {', '.join(_DEFAULT_TLS_OPTIONS)}"
            )
        if address.tls_options.get("ssl_cert_reqs") not in (None, "required", "optional", "none"):
            raise ValueError("ssl_cert_reqs must be required, optional or none")
        return address

    def build_redis_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `redis.Redis`."""
        return {
            "host": self.host,
            "port": self.port,
            "db": self.db,
            "username": self.username,
            "password": self.password,
            "ssl": bool(self.tls_options),
            **self.socket_options,
            **self.tls_options,
        }

    def build_celery_settings(self) -> dict[str, Any]:
        """Return Celery's broker settings. Their URL, which Celery logs, has no credentials."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        url = f"redis://{host}:{self.port}/{self.db}"
        return {
            # Unlike `broker_url`, these override a CELERY_BROKER_URL set for another program.
            "broker_read_url": url,
            "broker_write_url": url,
            "broker_user": self.username,
            "broker_password": self.password,
            "broker_use_ssl": self.tls_options,
            # The database tracks the work, so Redis need not track unacknowledged messages.
            "broker_transport_options": self.socket_options | {"ack_emulation": False},
        }
