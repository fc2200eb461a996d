"""Delivers webhooks, at least once each, as the Standard Webhooks specification defines them."""

import asyncio
import logging
import random
from contextlib import suppress
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from sbr_core.errors import InvalidInput
from sbr_service.service import Service
from sbr_service.use_cases import jobs, sweeps
from sbr_service.use_cases.webhook_urls import check_webhook_url
from sbr_worker.logging_config import log_event
from sbr_worker.store import Delivery, NotFound, Unavailable

log = logging.getLogger("sbr.webhooks")

POLL_INTERVAL_SECONDS = 0.25
MAX_CONCURRENT_DELIVERIES = 32
RESPONSE_TIMEOUT_SECONDS = 10
# Longer than an attempt, so that another process repeats it only if this one has died.
LEASE_SECONDS = 15
MAX_RETRY_DELAY_SECONDS = 3600
MAX_ATTEMPTS = 36


async def deliver_webhooks(service: Service, secret: str) -> None:
    """Deliver the due webhooks of `service`, signed with `secret`, until cancelled."""
    signer = Webhook(secret)
    tasks: set[asyncio.Task[None]] = set()
    # A redirect or a proxy variable would send the request to a host that was not allowed.
    client = httpx.AsyncClient(follow_redirects=False, trust_env=False, timeout=None)
    async with client, asyncio.TaskGroup() as group:
        while True:
            for delivery in await _claim_due(service, MAX_CONCURRENT_DELIVERIES - len(tasks)):
                task = group.create_task(_run_attempt(service, client, signer, delivery))
                tasks.add(task)
                task.add_done_callback(tasks.discard)
            # While there is a backlog, the end of an attempt starts the next at once.
            if tasks:
                await asyncio.wait(
                    tasks, timeout=POLL_INTERVAL_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
            else:
                await asyncio.sleep(POLL_INTERVAL_SECONDS)


async def _claim_due(service: Service, limit: int) -> list[Delivery]:
    try:
        return await asyncio.to_thread(service.store.webhooks.claim_due, limit, LEASE_SECONDS)
    except Unavailable:
        return []
    except Exception:
        log.exception("claiming due webhooks failed")
        return []


async def _run_attempt(
    service: Service, client: httpx.AsyncClient, signer: Webhook, delivery: Delivery
) -> None:
    webhooks, submission_id = service.store.webhooks, delivery.submission_id
    outcome: int | str
    is_final = delivery.attempt_count >= MAX_ATTEMPTS
    try:
        check_webhook_url(delivery.url, service.settings)
        body = await asyncio.to_thread(_load_body, service, delivery)
        outcome = await _post_signed(client, signer, delivery, body)
    except (InvalidInput, NotFound) as error:
        outcome, is_final = str(error), True
    except (httpx.HTTPError, TimeoutError, Unavailable) as error:
        outcome = type(error).__name__  # Its message could quote the URL, which may hold a token.
    except Exception as error:
        log.exception("job=%s raised an internal error in its webhook", submission_id)
        outcome = type(error).__name__
    if outcome in range(200, 300):
        event = "webhook_delivered"
    else:
        event = "webhook_abandoned" if is_final or outcome == 410 else "webhook_failed"
    with suppress(Unavailable):  # The attempt is repeated when its lease expires.
        if event == "webhook_failed":
            delay_seconds = min(2 ** (delivery.attempt_count - 1), MAX_RETRY_DELAY_SECONDS)
            jitter = random.uniform(1, 1.25)
            await asyncio.to_thread(webhooks.schedule_retry, delivery, delay_seconds * jitter)
        else:
            await asyncio.to_thread(webhooks.delete, delivery)
    log_event(submission_id, event, attempt=delivery.attempt_count, outcome=outcome)


def _load_body(service: Service, delivery: Delivery) -> bytes:
    if delivery.is_sweep:
        return sweeps.export_sweep(service, delivery.submission_id).content
    return jobs.get_job(service, delivery.submission_id).model_dump_json().encode()


async def _post_signed(
    client: httpx.AsyncClient, signer: Webhook, delivery: Delivery, body: bytes
) -> int:
    """Return the status code of the response, whose body is never read."""
    message_id, timestamp = f"msg_{delivery.submission_id}", datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(timestamp.timestamp())),
        "webhook-signature": signer.sign(message_id, timestamp, body),
    }
    # Unlike `client.build_request`, this adds no cookie that an earlier response has set.
    request = httpx.Request("POST", delivery.url, content=body, headers=headers)
    async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
        response = await client.send(request, stream=True)
        await response.aclose()
    return response.status_code
