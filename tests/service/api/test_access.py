import re

import httpx
import pytest

from sbr_core import SbrError
from sbr_service.api.access import SESSION_COOKIE, _sign_session
from sbr_service.server import serve
from tests.service.api.common import API_KEY, SMALL_EXPERIMENT, assert_problem
from tests.support.deployment import Deployment
from tests.support.processes import TIMEOUT_SECONDS

NONCE = "0" * 32


@pytest.fixture
def anonymous_client(server_with_api_keys):
    with httpx.Client(
        base_url=server_with_api_keys.url, timeout=TIMEOUT_SECONDS, trust_env=False
    ) as client:
        yield client


def test_all_routes_except_health_and_openapi_require_a_key(server_with_api_keys, anonymous_client):
    public_paths = set()
    for path, operations in anonymous_client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            response = anonymous_client.request(method, re.sub("{.*}", "1", path))
            assert ("security" in operation) == (response.status_code == 401)
            if response.status_code != 401:
                public_paths.add(path)
    assert public_paths == {"/healthz", "/readyz"}
    assert anonymous_client.get("/docs").status_code == 200


@pytest.mark.parametrize(
    "header", ["", "Bearer", f"Bearer {API_KEY}x", f"Basic {API_KEY}", b"Bearer \xe9"]
)
def test_invalid_key_is_rejected_and_not_logged(server_with_api_keys, anonymous_client, header):
    response = anonymous_client.get(
        f"/v1/jobs?api_key={API_KEY}", headers={"Authorization": header}
    )
    assert_problem(response, 401)
    assert response.headers["www-authenticate"] == "Bearer"
    assert API_KEY not in response.text + server_with_api_keys.log


def test_any_key_works_under_any_host_name(anonymous_client):
    headers = {"Authorization": "bearer second", "Host": "sbr.example"}
    assert anonymous_client.get("/v1/jobs", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("cookie", "status"),
    [
        (_sign_session(API_KEY, f"{10**11}.{NONCE}"), 200),
        (_sign_session(API_KEY, f"1.{NONCE}"), 401),
        (_sign_session("revoked", f"{10**11}.{NONCE}"), 401),
        ("9" + _sign_session(API_KEY, f"{10**9}.{NONCE}"), 401),
        (API_KEY, 401),
    ],
    ids=["valid", "expired", "revoked", "extended", "the key itself"],
)
def test_session_cookie_authenticates_until_expired_or_revoked(anonymous_client, cookie, status):
    assert (
        anonymous_client.get(
            "/v1/jobs", headers={"Cookie": f"{SESSION_COOKIE}={cookie}"}
        ).status_code
        == status
    )


def test_browser_is_redirected_to_sign_in(anonymous_client):
    response = anonymous_client.get("/compare?job=1", headers={"Accept": "text/html"})
    assert response.status_code == 303
    assert response.headers["location"] == "/sign-in?next=%2Fcompare%3Fjob%3D1"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost:1", "127.0.0.1", "[::1]:80", "SBR.example:443")],
        *[(host, 403) for host in ("other.example", "127.0.0.1.example", "localhost.example", "")],
    ],
)
def test_with_no_keys_only_known_host_names_are_served(server_without_workers, host, status):
    assert (
        server_without_workers.client.get("/v1/jobs", headers={"Host": host}).status_code == status
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_cross_site_write_is_always_rejected(server_without_workers, server_with_api_keys, headers):
    for server in server_without_workers, server_with_api_keys:
        assert_problem(server.client.post("/v1/jobs", json=SMALL_EXPERIMENT, headers=headers), 403)
        assert_problem(server.client.delete("/v1/jobs/1", headers=headers), 403)
        assert server.client.get("/v1/jobs", headers=headers).status_code == 200


def test_same_origin_write_is_accepted(server_without_workers):
    assert (
        server_without_workers.client.post(
            "/v1/jobs", json=SMALL_EXPERIMENT, headers={"Origin": server_without_workers.url}
        ).status_code
        == 202
    )


def test_serve_rejects_public_address_without_keys_and_port_in_use(
    server_without_workers, monkeypatch
):
    for name in "SBR_API_KEYS", "SBR_ALLOW_UNAUTHENTICATED":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SbrError, match="SBR_API_KEYS"):
        serve("0.0.0.0", server_without_workers.port)
    with pytest.raises(SbrError, match="in use"):
        serve("127.0.0.1", server_without_workers.port)


def test_signing_out_revokes_only_that_session_in_every_process(server_with_api_keys, tmp_path):
    def sign_in():
        response = httpx.post(f"{server_with_api_keys.url}/sign-in", data={"key": API_KEY})
        return {"Cookie": f"sbr_session={response.cookies['sbr_session']}"}

    def get_statuses(headers):
        servers = server_with_api_keys, other_server
        return [httpx.get(f"{item.url}/v1/jobs", headers=headers).status_code for item in servers]

    with Deployment(tmp_path, workers=0, **server_with_api_keys.settings) as other_server:
        ended, kept = sign_in(), sign_in()
        assert get_statuses(ended) == [200, 200]
        assert httpx.post(f"{other_server.url}/sign-out", headers=ended).status_code == 303
        assert (get_statuses(ended), get_statuses(kept)) == ([401, 401], [200, 200])
