"""Notifications through Redis: Celery tasks for workers, and a channel for finished jobs."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import Celery
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from sbr_worker.broker_url import BrokerAddress
from sbr_worker.notifications.base import Notifier
from sbr_worker.settings import Settings

log = logging.getLogger("sbr.broker")

QUEUE_NAME = "sbr"
TASK_NAME = "sbr.drain"
FINISHED_JOBS_CHANNEL = "sbr.ends"
RETRY_INTERVAL_SECONDS = 0.5
# A task sends its successor while shards wait, so a backlog does not need one message per shard.
MAX_QUEUED_TASKS = 64
# Tasks queue up only while every worker is busy, and most then find nothing left to run.
MAX_QUEUED_TASKS_FOR_SMALL_JOBS = 8
# While that many are queued, Redis is asked for their count at most this often.
FULL_QUEUE_CHECK_INTERVAL_SECONDS = 0.05
MAX_UNSENT_JOB_IDS = 1000


def build_celery_settings(settings: Settings) -> dict[str, Any]:
    """Return the Celery settings that publishers and workers share."""
    return _parse_address(settings).build_celery_settings() | {
        "task_default_queue": QUEUE_NAME,
        "task_ignore_result": True,
    }


def _parse_address(settings: Settings) -> BrokerAddress:
    assert settings.broker_url
    return BrokerAddress.parse(settings.broker_url.get_secret_value())


class BrokerNotifier(Notifier):
    """Sends from a dedicated thread, so that an unresponsive Redis blocks no request or job.

    A notification that fails stays pending, and is sent when Redis is available again.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        arguments = _parse_address(settings).build_redis_arguments()
        self._redis = Redis(**arguments, retry=Retry(NoBackoff(), 1))
        self._celery = Celery("sbr", set_as_current=False)
        self._celery.conf.update(build_celery_settings(settings), task_publish_retry=False)
        self._celery.conf.broker_transport_options["max_retries"] = 0
        self._unsent_task_count = 0
        self._next_check_time = 0.0
        self._count_lock = threading.Lock()
        self._unsent_job_ids: deque[str] = deque(maxlen=MAX_UNSENT_JOB_IDS)
        self._has_unsent = threading.Event()
        self._closed = threading.Event()
        self._sender = threading.Thread(target=self._run_sender, daemon=True)
        self._sender.start()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the settings, so that a child process opens its own connections."""
        return type(self), (self._settings,)

    def notify_workers(self, shard_count: int) -> None:
        with self._count_lock:
            self._unsent_task_count += shard_count
        self._has_unsent.set()

    def publish_job_finished(self, job_id: str) -> None:
        self._unsent_job_ids.append(job_id)
        self._has_unsent.set()

    def listen_for_finished_jobs(self, on_job_finished: Callable[[str], None]) -> None:
        while not self._closed.is_set():
            # Closing the client under this thread raises ValueError or OSError.
            with suppress(RedisError, OSError, ValueError), self._redis.pubsub() as channel:
                channel.subscribe(FINISHED_JOBS_CHANNEL)
                while not self._closed.is_set():
                    if message := channel.get_message(ignore_subscribe_messages=True, timeout=1):
                        on_job_finished(message["data"].decode())
            self._closed.wait(RETRY_INTERVAL_SECONDS)

    def close(self) -> None:
        self._closed.set()
        self._has_unsent.set()
        self._sender.join(RETRY_INTERVAL_SECONDS)
        self._redis.close()

    def _run_sender(self) -> None:
        is_unavailable = is_closed = False
        while not is_closed:
            timeout = FULL_QUEUE_CHECK_INTERVAL_SECONDS if self._unsent_task_count else None
            self._has_unsent.wait(timeout)
            self._has_unsent.clear()
            is_closed = self._closed.is_set()
            try:
                self._send_job_ids()
                self._send_tasks()
            except Exception as error:  # the libraries' errors share no narrower base class
                if not is_unavailable:
                    log.warning("broker unavailable: %s", error)
                is_unavailable = True
                self._closed.wait(RETRY_INTERVAL_SECONDS)
                self._has_unsent.set()
            else:
                if is_unavailable:
                    log.info("broker available again")
                is_unavailable = False

    def _send_job_ids(self) -> None:
        while self._unsent_job_ids:
            self._redis.publish(FINISHED_JOBS_CHANNEL, self._unsent_job_ids[0])
            self._unsent_job_ids.popleft()

    def _send_tasks(self) -> None:
        if (task_count := self._unsent_task_count) and time.monotonic() >= self._next_check_time:
            queued_count: Any = self._redis.llen(QUEUE_NAME)
            limit = min(max(task_count, MAX_QUEUED_TASKS_FOR_SMALL_JOBS), MAX_QUEUED_TASKS)
            for _ in range(min(task_count, limit - queued_count)):
                self._celery.send_task(TASK_NAME, ignore_result=True)
            with self._count_lock:
                self._unsent_task_count -= task_count
            if queued_count >= limit:
                self._next_check_time = time.monotonic() + FULL_QUEUE_CHECK_INTERVAL_SECONDS
