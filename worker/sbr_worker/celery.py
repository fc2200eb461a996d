"""The Celery application that `celery -A sbr_worker` finds. It reads the `SBR_` variables."""

from typing import Any

from celery import Celery, signals

from sbr_core.errors import SbrError
from sbr_core.execution.cores import count_usable_cores
from sbr_worker.logging_config import LOG_FORMAT, enable_job_events
from sbr_worker.notifications.broker import TASK_NAME, build_celery_settings
from sbr_worker.settings import Settings

_settings = Settings.from_environment()
if not _settings.broker_url:
    raise SbrError("sbr worker needs SBR_BROKER_URL; without a broker, sbr serve runs the jobs")

app = Celery("sbr")
app.conf.update(
    build_celery_settings(_settings),
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # The database tracks the work, so Celery's redelivery would only duplicate it.
    task_acks_late=False,
    # This cancels only tasks that are acknowledged late, and unset it logs a warning.
    worker_cancel_long_running_tasks_on_connection_loss=True,
    # A busy worker must leave tasks to idle ones.
    worker_disable_prefetch=True,
    worker_prefetch_multiplier=1,
    worker_enable_prefetch_count_reduction=False,
    # With remote control, a worker can stop consuming when Redis restarts.
    worker_enable_remote_control=False,
    worker_send_task_events=True,
    worker_concurrency=count_usable_cores(),
    worker_consumer="sbr_worker.prefork.parent:ReconnectingConsumer",
    worker_pool_start_method="fork",
    # Celery reads a new process's greeting only while Redis is up, so heartbeats check its start.
    worker_proc_alive_timeout=365 * 86_400,
    worker_log_format=LOG_FORMAT,
    worker_redirect_stdouts=False,
)
app.steps["worker"].add("sbr_worker.prefork.parent:PoolState")


@app.task(name=TASK_NAME)  # type: ignore[untyped-decorator]
def drain_queue() -> list[str]:
    """Run waiting shards, and return the ids of their jobs. The database decides which."""
    job_ids: list[str] = app.pool_state.child.run_task()
    return job_ids


@signals.after_setup_logger.connect  # type: ignore[untyped-decorator]
def _enable_job_events(**_: Any) -> None:
    enable_job_events()
