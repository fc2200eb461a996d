"""The status of a job, a sweep or a sweep's point."""

from typing import Literal

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED_STATUSES: tuple[Status, ...] = ("queued", "running")
