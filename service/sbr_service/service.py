"""The dependencies that every use case receives as its first argument."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

from sbr_core.limits import Limits
from sbr_service.offload.pool import ProcessPool
from sbr_service.settings import ServiceSettings
from sbr_worker.notifications.base import Notifier
from sbr_worker.store import Store


@dataclass(frozen=True)
class Service:
    """The settings, the store, and the process pool for large requests."""

    settings: ServiceSettings
    store: Store
    pool: ProcessPool[Service] | None = None
    """None inside a pool process, where every use case runs inline."""
    mark_write_started: Callable[[], None] = lambda: None
    """Call before writing to `store`, so that the pool can report a timeout or crash correctly."""

    @classmethod
    def create_with_pool(cls, settings: ServiceSettings, store: Store) -> Self:
        """Return a service on `store`, with a pool whose processes connect using `settings`."""
        create_context = partial(_create_pool_service, settings, store.notifier)
        return cls(settings, store, ProcessPool(create_context, settings.max_request_seconds))

    @cached_property
    def limits(self) -> Limits:
        return self.settings.limits


def _create_pool_service(
    settings: ServiceSettings, notifier: Notifier, mark_write_started: Callable[[], None]
) -> Service:
    return Service(settings, Store(settings, notifier), mark_write_started=mark_write_started)
