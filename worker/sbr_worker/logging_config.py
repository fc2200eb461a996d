"""Logging configuration, and one log line for each job event."""

import json
import logging

log = logging.getLogger("sbr.jobs")

LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s[%(process)d] %(message)s"


def log_event(job_id: str, event: str, **details: object) -> None:
    """Log `event` for the job `job_id`, with `details` as `name=value` pairs."""
    # JSON encoding keeps any text on one line.
    fields = "".join(f" {name}={json.dumps(value)}" for name, value in details.items())
    log.info("job=%s event=%s%s", job_id, event, fields)


def configure_logging() -> None:
    """Send sbr's events, and other libraries' warnings, to standard error."""
    logging.basicConfig(format=LOG_FORMAT)
    enable_job_events()


def enable_job_events() -> None:
    """Log sbr's events whatever the root logger's level."""
    logging.getLogger("sbr").setLevel(logging.INFO)
