"""The service behind nginx, with TLS, a path prefix and the manual's configuration."""

import re
import ssl
from pathlib import Path

import httpx
import pytest

from tests.support.deployment import deploy
from tests.support.processes import TIMEOUT_SECONDS
from tests.support.servers import Nginx
from tests.worker.jobs import SMALL_EXPERIMENT

KEY = "0123456789abcdef0123456789abcdef"
AUTHORIZATION = {"Authorization": f"Bearer {KEY}"}
MANUAL = Path(__file__).parents[2] / "docs/operations.md"


@pytest.fixture(scope="module")
def proxy():
    [location] = re.findall(r"```nginx\n(.+?)```", MANUAL.read_text(), re.DOTALL)
    with (
        deploy("embedded", root_path="/sbr/", api_keys=KEY) as server,
        Nginx(location.replace("http://127.0.0.1:8000", server.url)) as proxy,
    ):
        yield proxy


@pytest.fixture
def client(proxy):
    context = ssl.create_default_context(cafile=proxy.certificate_path)
    with httpx.Client(
        base_url=proxy.url, verify=context, timeout=TIMEOUT_SECONDS, trust_env=False
    ) as client:
        yield client


def test_a_job_is_found_at_its_location(client):
    client.headers.update(AUTHORIZATION | {"Prefer": "wait=60"})
    response = client.post("/sbr/v1/jobs", json=SMALL_EXPERIMENT)
    assert response.headers["Location"] == f"/sbr/v1/jobs/{response.json()['id']}"
    assert client.get(response.headers["Location"]).json()["status"] == "succeeded"


def test_a_trailing_slash_redirect_keeps_the_scheme_and_the_prefix(client, proxy):
    response = client.get("/sbr/v1/jobs/?limit=1", headers=AUTHORIZATION, follow_redirects=True)
    assert (response.status_code, response.url) == (200, f"{proxy.url}/sbr/v1/jobs?limit=1")


def test_only_the_public_paths_need_no_key(client):
    assert client.get("/sbr/readyz").is_success
    assert client.get("/sbr/openapi.json").json()["servers"] == [{"url": "/sbr"}]
    for path in ["/sbr/v1/jobs", "/sbr/metrics", "/sbr/sbr/healthz"]:
        assert client.get(path).status_code == 401
    assert client.post("/sbr/sign-in", data={"key": "k" * 2_000_000}).status_code == 413


def test_the_interactive_documentation_loads_its_files(client):
    urls = re.findall(r"""(?:href=|src=|url: )["'](/[^"']+)""", client.get("/sbr/docs").text)
    assert len(urls) >= 3
    assert all(url.startswith("/sbr/") and client.get(url).is_success for url in urls), urls


def test_signing_in_returns_to_the_requested_page(client, proxy):
    client.headers.update({"Accept": "text/html", "Origin": proxy.url})
    page = client.get("/sbr/?status=failed", follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, "/sbr/sign-in")
    response = client.post(page.url, data={"key": KEY})
    assert response.headers["Location"] == "/sbr/?status=failed"
    assert {"Path=/sbr", "Secure"} <= set(response.headers["Set-Cookie"].split("; "))
    assert client.get(response.headers["Location"]).status_code == 200


def test_probes_accept_any_host_and_nothing_else_does(server):
    headers = {"Host": "10.1.2.3:8000"}
    for path, status in {"/healthz": 200, "/readyz": 200, "/metrics": 403, "/v1/jobs": 403}.items():
        assert server.client.get(path, headers=headers).status_code == status
