"""Recovers expired leases and deletes stale rows. Reconcilers can run concurrently."""

import time
from contextlib import AbstractContextManager, suppress

from sbr_worker.store import Store, Unavailable
from sbr_worker.supervisor.threads import run_periodically

RECONCILE_INTERVAL_SECONDS = 0.5


def start_reconciler(store: Store, lease_seconds: float) -> AbstractContextManager[None]:
    """Reconcile `store`, whose leases last `lease_seconds`, in a thread inside the block."""
    return run_periodically(Reconciler(store, lease_seconds).reconcile, RECONCILE_INTERVAL_SECONDS)


class Reconciler:
    def __init__(self, store: Store, lease_seconds: float) -> None:
        self._maintenance = store.maintenance
        self._lease_seconds = lease_seconds
        self._reachable_since: float | None = None

    def reconcile(self) -> None:
        try:
            self._maintenance.delete_finished_schedule_entries()
            self._reachable_since = self._reachable_since or time.monotonic()
            # No worker can renew during an outage, so allow one lease period after it ends.
            if time.monotonic() - self._reachable_since >= self._lease_seconds:
                self._maintenance.release_expired_leases()
        except Unavailable:
            self._reachable_since = None
        with suppress(Unavailable):
            self._maintenance.checkpoint_wal()
