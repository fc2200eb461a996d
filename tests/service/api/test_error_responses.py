import json
import socket
import sqlite3
from contextlib import ExitStack, closing

import httpx
import pytest

from tests.service.api.common import (
    API_KEY,
    GAME,
    JSON_HEADERS,
    SMALL_EXPERIMENT,
    assert_problem,
    get_first_cause,
)
from tests.support.deployment import deploy
from tests.support.processes import TIMEOUT_SECONDS, wait_until


def build_matrix_body(payoffs):
    return b'{"game": {"kind": "matrix", "payoffs": %s}}' % payoffs


def build_body_with_field(field):
    return b'{"game": %s, %s}' % (json.dumps(GAME).encode(), field)


BAD_BODIES = {
    "NaN": (build_matrix_body(b"[[1, NaN]]"), "/game/payoffs/0/1"),
    "1e999": (build_matrix_body(b"[[1e999, 1]]"), "/game/payoffs/0/0"),
    "a 400-digit integer": (build_matrix_body(b"[[1, %s]]" % (b"9" * 400)), "/game/payoffs/0"),
    "ragged": (build_matrix_body(b"[[1, 2], [3]]"), "/game/payoffs/1"),
    "wrong cells": (
        build_matrix_body(json.dumps([["x"] * 300] * 300).encode()),
        "/game/payoffs/0/0",
    ),
    "a lone surrogate": (build_body_with_field(rb'"name": "\ud800"'), ""),
    "NUL": (build_body_with_field(rb'"name": "a\u0000"'), "/name"),
    "many unknown fields": (
        build_body_with_field(", ".join(f'"{n}{"😀" * 99}": 1' for n in range(500)).encode()),
        "/0😀",
    ),
    "empty": (b"", ""),
    "not UTF-8": (b"\xff\xfe{", ""),
    "not an object": (b"[]", ""),
    "deep": (b"[" * 100_000, ""),
}


@pytest.mark.parametrize(("body", "pointer"), BAD_BODIES.values(), ids=BAD_BODIES)
def test_invalid_body_gets_a_bounded_problem_and_stores_nothing(
    server_without_workers, body, pointer
):
    latest_page = server_without_workers.client.get("/v1/jobs?limit=1").json()
    assert get_first_cause(
        server_without_workers.client.post("/v1/jobs", content=body, headers=JSON_HEADERS)
    )[0].startswith(pointer)
    as_sweep = b'{"experiment": %s, "grid": {"seed": [0]}}' % body
    for route, content in ("sweeps", as_sweep), ("theory", body), ("games", body):
        assert_problem(
            server_without_workers.client.post(
                f"/v1/{route}", content=content, headers=JSON_HEADERS
            ),
            422,
        )
    assert server_without_workers.client.get("/v1/jobs?limit=1").json() == latest_page


def test_misspelled_field_gets_a_suggestion(server_without_workers):
    pointer, detail = get_first_cause(
        server_without_workers.client.post("/v1/jobs", json={"game": GAME, "rnus": 2})
    )
    assert (pointer, "'runs'" in detail) == ("/rnus", True)


def test_unknown_routes_methods_and_media_types_are_problems(server_without_workers):
    assert_problem(server_without_workers.client.get("/v1/" + "x" * 30_000), 404)
    wrong_method = server_without_workers.client.put("/v1/jobs/1")
    assert_problem(wrong_method, 405)
    assert {"GET", "DELETE"} <= set(wrong_method.headers["allow"].split(", "))
    assert (
        "application/json"
        in assert_problem(server_without_workers.client.post("/v1/jobs", data={"a": 1}), 415)[
            "detail"
        ]
    )


@pytest.mark.parametrize(
    ("limit", "change"),
    [
        ("max_runs", {"runs": 11}),
        ("max_steps", {"algorithm": {"name": "sbr", "steps": 1e8}}),
        ("max_game_size", {"game": {"kind": "catalog", "name": "soccer"}}),
        ("max_output_size", {"algorithm": None, "record_samples": 9000}),
        ("max_nesting", {"name": json.loads("[" * 10 + "]" * 10)}),
        ("max_json_values", {"tags": [0] * 5000}),
    ],
)
def test_configured_limit_is_named(server_with_api_keys, limit, change):
    assert (
        limit
        in get_first_cause(
            server_with_api_keys.client.post("/v1/jobs", json=SMALL_EXPERIMENT | change)
        )[1]
    )


def test_brackets_in_text_are_not_nesting(server_with_api_keys):
    response = server_with_api_keys.client.post(
        "/v1/theory", json=SMALL_EXPERIMENT | {"name": '\\"' + "[{" * 20 + "\\"}
    )
    assert response.status_code == 200


def test_oversized_body_is_rejected_with_or_without_content_length(server_with_api_keys):
    chunks = [b" " * 500_000] * 5
    for content in b"".join(chunks), iter(chunks):
        response = server_with_api_keys.client.post(
            "/v1/jobs", content=content, headers=JSON_HEADERS
        )
        assert "max_body_bytes" in assert_problem(response, 413)["detail"]


@pytest.mark.parametrize(("length", "status"), [(10**12, b"413"), (10, b"408")])
def test_missing_body_is_rejected_or_times_out(server_with_api_keys, length, status):
    headers = JSON_HEADERS | {
        "Host": "a",
        "Authorization": f"Bearer {API_KEY}",
        "Content-Length": length,
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(
        ("127.0.0.1", server_with_api_keys.port), TIMEOUT_SECONDS
    ) as connection:
        connection.sendall(f"POST /v1/jobs HTTP/1.1\r\n{head}\r\n".encode())
        assert connection.recv(100).split()[1] == status


def test_large_upload_is_rejected_above_the_concurrency_limit():
    size = 2_000_000
    head = "POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    incomplete_request = f"{head}Content-Length: {size}\r\n\r\n".encode() + b" " * (size - 1000)
    with deploy("embedded", workers=0, max_body_bytes=size) as server:

        def upload_game():
            return server.client.post("/v1/games", content=b" " * size, headers=JSON_HEADERS)

        with ExitStack() as stack:
            for _ in range(4):
                address = "127.0.0.1", server.port
                stack.enter_context(socket.create_connection(address)).sendall(incomplete_request)
            # Small requests still succeed, and let the event loop read the pending bodies.
            for _ in range(50):
                server.submit(SMALL_EXPERIMENT)
            assert "too many large uploads" in assert_problem(upload_game(), 503)["detail"]
        wait_until(lambda: upload_game().status_code == 422)


def test_full_queue_rejects_submissions_until_jobs_finish(server_with_api_keys):
    def submit_sweep(point_count):
        request = {"experiment": SMALL_EXPERIMENT, "grid": {"seed": list(range(point_count))}}
        return server_with_api_keys.client.post("/v1/sweeps", json=request)

    assert "max_sweep_points" in get_first_cause(submit_sweep(7))[1]
    assert_problem(submit_sweep(4), 429)
    path = submit_sweep(3).headers["location"]
    rejection = server_with_api_keys.client.post("/v1/jobs", json=SMALL_EXPERIMENT)
    assert "max_queue_depth" in assert_problem(rejection, 429)["detail"]
    assert rejection.headers["retry-after"]
    server_with_api_keys.client.post(f"{path}/cancel")
    assert (
        server_with_api_keys.client.delete(
            f"/v1/jobs/{server_with_api_keys.submit(SMALL_EXPERIMENT)}"
        ).status_code
        == 204
    )


def test_unreachable_database_is_a_503_that_shows_no_secret():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        url = f"postgresql://sbr:hunter2@127.0.0.1:{unused_socket.getsockname()[1]}/sbr"
        with deploy("embedded", workers=0, database_url=url) as server:
            responses = [server.client.get(path) for path in ("/readyz", "/metrics", "/v1/jobs")]
            for response in [*responses, server.client.post("/v1/jobs", json=SMALL_EXPERIMENT)]:
                assert_problem(response, 503)
                assert response.headers["retry-after"]
                assert "hunter2" not in response.text + server.log
            assert server.client.get("/healthz").status_code == 200


def test_unexpected_exception_is_a_500_without_details(server_without_workers):
    job_id = server_without_workers.submit(SMALL_EXPERIMENT)
    with (
        closing(sqlite3.connect(server_without_workers.directory / "sbr.db")) as database,
        database,
    ):
        database.execute("UPDATE parts SET data = x'00' WHERE job_id = ?", [job_id])
    response = httpx.get(
        f"{server_without_workers.url}/v1/jobs/{job_id}/experiment", timeout=TIMEOUT_SECONDS
    )
    server_without_workers.client.delete(f"/v1/jobs/{job_id}")
    assert assert_problem(response, 500)["detail"] == "the service failed; its log has the cause"
