"""The store's errors. Each message is safe to show to a caller."""

from sbr_core.errors import SbrError


class NotFound(SbrError):
    """There is no such job, sweep or game."""

    def __str__(self) -> str:
        return f"there is no {self.args[0]} with this id"


class Conflict(SbrError):
    """An idempotency key was first used with another request."""


class QueueFull(SbrError):
    """Accepting the jobs would exceed `max_queue_depth`."""


class Unavailable(SbrError):
    """The database is down, full or locked. A later retry may succeed."""


class LeaseLost(SbrError):
    """The shard was cancelled, restarted or leased to another worker, and nothing was written."""
