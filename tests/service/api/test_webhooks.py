"""Webhooks, sent to a receiver on loopback."""

import base64
import hmac
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from sbr_core import InvalidInput
from sbr_service.settings import ServiceSettings
from sbr_service.use_cases.webhook_urls import check_webhook_url
from tests.service.api.common import SMALL_EXPERIMENT, get_first_cause
from tests.support.deployment import MODES, deploy
from tests.support.processes import wait_until

KEY = bytes(range(32))
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"


@contextmanager
def start_receiver():
    """Yield a receiver that answers each path with its next `statuses`, and then with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = SimpleNamespace(headers=self.headers, body=body, time=time.monotonic())
            receiver.requests.setdefault(self.path, []).append(request)
            self.send_response(next(receiver.statuses.get(self.path, iter([])), 204))
            self.send_header("Location", f"{receiver.url}/redirected")
            self.end_headers()

        def log_message(self, *_):
            """Disable the access log."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        host = f"127.0.0.1:{http_server.server_port}"
        receiver = SimpleNamespace(host=host, url=f"http://{host}", requests={}, statuses={})
        threading.Thread(target=http_server.serve_forever, args=[0.05]).start()
        try:
            yield receiver
        finally:
            http_server.shutdown()


@pytest.fixture(scope="module", params=MODES)
def webhook_server(request):
    with (
        start_receiver() as receiver,
        deploy(request.param, webhook_hosts=receiver.host, webhook_secret=SECRET) as server,
    ):
        server.receiver = receiver
        yield server


def submit(server, path, body=SMALL_EXPERIMENT, route="/v1/jobs"):
    query = {"webhook_url": server.receiver.url + path}
    return server.client.post(route, json=body, params=query).raise_for_status().json()["id"]


def wait_for_requests(server, submission_id, path, event="webhook_delivered"):
    wait_until(lambda: f"job={submission_id} event={event}" in server.log)
    return server.receiver.requests[path]


def read_signed_body(request):
    """Verify `request` as the specification describes, and return its JSON."""
    message_id, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
    digest = hmac.digest(KEY, f"{message_id}.{timestamp}.".encode() + request.body, "sha256")
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert abs(time.time() - int(timestamp)) < 300
    return json.loads(request.body)


def test_a_finished_job_or_sweep_is_posted_once(webhook_server):
    server = webhook_server
    sweep = {"experiment": SMALL_EXPERIMENT, "grid": {"seed": [1, 2]}}
    for route, body in {"/v1/jobs": SMALL_EXPERIMENT, "/v1/sweeps": sweep}.items():
        submission_id = submit(server, route, body, route)
        [request] = wait_for_requests(server, submission_id, route)
        document = read_signed_body(request)
        assert document["status"] == "succeeded"
        assert document == server.client.get(f"{route}/{submission_id}").json()


def test_failures_and_redirects_are_retried_with_backoff(webhook_server):
    webhook_server.receiver.statuses["/retry"] = iter([500, 307])
    first, second, third = requests = wait_for_requests(
        webhook_server, submit(webhook_server, "/retry"), "/retry"
    )
    assert second.time - first.time >= 0.99
    assert third.time - second.time >= 1.99
    assert len({request.headers["webhook-id"] for request in requests}) == 1
    assert read_signed_body(first) == read_signed_body(third)
    assert "/redirected" not in webhook_server.receiver.requests


def test_gone_ends_the_retries(webhook_server):
    webhook_server.receiver.statuses["/gone"] = iter([410])
    job_id = submit(webhook_server, "/gone")
    assert len(wait_for_requests(webhook_server, job_id, "/gone", "webhook_abandoned")) == 1


def test_a_cancelled_job_is_posted_after_the_server_is_killed(webhook_server):
    server, path = webhook_server, "/kill?token=hunter2"
    server.receiver.statuses[path] = iter(lambda: 503, None)
    job_id = submit(server, path, SMALL_EXPERIMENT | {"algorithm": {"name": "sbr", "steps": 1e12}})
    server.client.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()
    wait_for_requests(server, job_id, path, "webhook_failed")
    server.api.kill()
    del server.receiver.statuses[path]
    server.start_api()
    assert read_signed_body(wait_for_requests(server, job_id, path)[-1])["status"] == "cancelled"
    assert "hunter2" not in server.log


def test_no_host_is_allowed_by_default(server_without_workers):
    client = server_without_workers.client
    with start_receiver() as receiver:
        response = client.post(
            "/v1/jobs", json=SMALL_EXPERIMENT, params={"webhook_url": receiver.url}
        )
    pointer, detail = get_first_cause(response)
    assert pointer == "/webhook_url"
    assert "SBR_WEBHOOK_HOSTS" in detail


def test_only_http_urls_on_listed_hosts_are_allowed():
    """This only parses the URLs."""
    settings = ServiceSettings(webhook_hosts="A.test, b.test:443", webhook_secret=SECRET)
    for url in "http://a.test:81/x", "https://B.TEST/x":
        check_webhook_url(url, settings)
    for url in [
        "http://b.test/",
        "http://a.test.c.test/",
        "http://a.test@c.test/",
        "http://user:password@a.test/",
        "http://a.test:99999/",
        "http://a.test/\0",
        "ftp://a.test/",
        "a.test",
    ]:
        with pytest.raises(InvalidInput, match="webhook_url"):
            check_webhook_url(url, settings)


@pytest.mark.parametrize("secret", [None, "hunter2", "whsec_"])
def test_allowed_hosts_need_a_secret(secret):
    with pytest.raises(ValidationError, match="whsec_ followed by base64"):
        ServiceSettings(webhook_hosts="a.test", webhook_secret=secret)
