import io
import json
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xlsxwriter

from sbr_core.games.formats import preview_game
from sbr_service import Client
from tests.service.api.common import (
    GAME,
    SMALL_EXPERIMENT,
    assert_problem,
    get_first_cause,
    list_child_processes,
)
from tests.support.deployment import deploy
from tests.support.processes import has_exited, wait_until

LARGE_GAME = {"kind": "matrix", "payoffs": np.random.default_rng(0).random((400, 400)).tolist()}


def build_npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def upload_game(server, content, media_type):
    return server.client.post("/v1/games", content=content, headers={"Content-Type": media_type})


@pytest.mark.parametrize(
    ("content", "media_type"),
    [
        (b"\xef\xbb\xbf" + json.dumps(GAME).encode(), "application/json; charset=utf-8"),
        ("3,-1,0\r\n-2,1,1/2\r\n0,2,-1\r\n", "text/csv"),
        (
            'NFG 1 R "" {"a" "b"} {3 3} 3 -3 -2 2 0 0 -1 1 1 -1 2 -2 0 0 .5 -.5 -1 1',
            "application/x-nfg",
        ),
        (build_npz(payoffs=GAME["payoffs"]), "application/x-npz"),
    ],
    ids=["json", "csv", "nfg", "npz"],
)
def test_game_is_stored_from_each_kind_of_file(server_without_workers, content, media_type):
    response = upload_game(server_without_workers, content, media_type)
    assert (response.status_code, response.json()["description"]) == (201, "3x3 matrix")
    stored = server_without_workers.client.get(response.headers["location"]).json()
    assert (stored["id"], stored["game"]["payoffs"]) == (response.json()["id"], GAME["payoffs"])
    assert server_without_workers.client.get("/v1/games?limit=1").json()["items"] == [
        response.json()
    ]


def test_game_round_trips_through_a_gambit_file(server_without_workers):
    path = server_without_workers.client.post("/v1/games", json=GAME).headers["location"]
    file = server_without_workers.client.get(path, params={"format": "nfg"})
    second_path = upload_game(
        server_without_workers, file.content, file.headers["content-type"]
    ).headers["location"]
    assert (
        server_without_workers.client.get(second_path).json()["game"]["payoffs"] == GAME["payoffs"]
    )

    soccer = server_without_workers.client.post(
        "/v1/games", json={"kind": "catalog", "name": "soccer"}
    )
    assert_problem(
        server_without_workers.client.get(soccer.headers["location"], params={"format": "nfg"}), 422
    )


def test_deleting_a_game_does_not_affect_its_jobs(server):
    stored = server.client.post("/v1/games", json=GAME)
    experiment = SMALL_EXPERIMENT | {"game": {"kind": "stored", "id": stored.json()["id"]}}
    key = {"Idempotency-Key": stored.json()["id"]}
    job_id = server.client.post("/v1/jobs", json=experiment, headers=key).json()["id"]
    assert server.client.delete(stored.headers["location"]).status_code == 204

    assert_problem(server.client.get(stored.headers["location"]), 404)
    assert get_first_cause(server.client.post("/v1/jobs", json=experiment))[0] == "/game/id"
    assert server.client.post("/v1/jobs", json=experiment, headers=key).json()["id"] == job_id
    assert server.get(job_id, "/experiment") == SMALL_EXPERIMENT
    assert server.wait(job_id)["summary"] == server.run(SMALL_EXPERIMENT)["summary"]


def test_invalid_game_is_not_stored(server_without_workers):
    before = server_without_workers.client.get("/v1/games").json()
    mismatched = GAME | {"opponent_payoffs": [[1]]}
    assert get_first_cause(server_without_workers.client.post("/v1/games", json=mismatched))[
        0
    ].startswith("/opponent_payoffs")
    assert (
        "row 2"
        in get_first_cause(upload_game(server_without_workers, "1,2,3\n4,,6\n7,8,9", "text/csv"))[
            1
        ].lower()
    )
    assert_problem(upload_game(server_without_workers, "not an archive", "application/x-npz"), 422)
    assert (
        "text/csv"
        in assert_problem(upload_game(server_without_workers, "1,2", "image/png"), 415)["detail"]
    )
    assert server_without_workers.client.get("/v1/games").json() == before


def test_pool_process_is_replaced_and_exits_with_the_server():
    with deploy("embedded", workers=0) as server:
        path = server.client.post("/v1/games", json=LARGE_GAME).headers["location"]
        [pool_process] = list_child_processes(server)
        pool_process.kill()
        wait_until(lambda: has_exited(pool_process))

        wait_until(lambda: server.client.get(path).is_success)
        assert server.client.get(path).json()["game"] == LARGE_GAME
        assert server.get(server.submit({"game": LARGE_GAME}), "/experiment") == {
            "game": LARGE_GAME
        }
        ragged = {"game": LARGE_GAME | {"payoffs": [*LARGE_GAME["payoffs"], [1]]}}
        assert (
            get_first_cause(server.client.post("/v1/jobs", json=ragged))[0] == "/game/payoffs/400"
        )

        descendants = server.api.list_descendants()
        server.api.send(signal.SIGKILL)
        assert wait_until(lambda: all(map(has_exited, descendants)))


def test_reading_options_change_the_game_and_its_preview(server_without_workers, tmp_path):
    path = tmp_path / "game.csv"
    path.write_text("1,2\n3,4\n5,6\n")
    with Client(server_without_workers.url) as client:
        preview = client.preview_game(client.upload(path, header=True))
        assert preview == preview_game(path, header=True)
        assert (preview.shape, preview.actions[1]) == ([2, 2], ["1", "2"])
    request = {"content": path.read_bytes(), "headers": {"Content-Type": "text/csv"}}
    post = server_without_workers.client.post
    assert post("/v1/games?header=false", **request).json()["preview"]["shape"] == [3, 2]
    assert get_first_cause(post("/v1/games?header=perhaps", **request))[0] == "/header"


def test_a_workbook_is_uploaded_by_sheet(server_without_workers, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "games.xlsx") as workbook:
        for name, corner in {"first": 5, "second": 7}.items():
            sheet = workbook.add_worksheet(name)
            sheet.write_row(0, 0, [corner, -1])
            sheet.write_row(1, 0, [-1, 1])
    with Client(server_without_workers.url) as client:
        game = client.upload(tmp_path / "games.xlsx", sheet="second")
        assert client.preview_game(game).cells[0][0] == [7, -7]


def test_a_job_keeps_its_games_title_and_players(server_without_workers):
    names = {"title": "Tug of war", "players": ["Left", "Right"]}
    job_id = server_without_workers.submit({"game": GAME | names})
    assert server_without_workers.get(job_id, "/labels").items() >= names.items()


def test_uploads_under_one_key_store_one_game(server_without_workers):
    def upload(game):
        return server_without_workers.client.post("/v1/games", json=game, headers=headers)

    headers = {"Idempotency-Key": str(uuid.uuid4())}
    with ThreadPoolExecutor(4) as threads:
        responses = threads.map(upload, [GAME, dict(reversed(GAME.items()))] * 2)
    assert len({response.raise_for_status().json()["id"] for response in responses}) == 1
    assert_problem(upload(GAME | {"payoffs": [[1]]}), 409)


def test_a_game_tree_survives_an_efg_round_trip_and_has_the_known_value(server):
    kuhn_poker = {"kind": "catalog", "name": "kuhn_poker"}
    algorithm = {"name": "evaluate", "policies": "uniform"}
    path = server.client.post("/v1/games", json=kuhn_poker).headers["Location"]
    file = server.client.get(f"{path}?format=efg").raise_for_status()
    headers = {"Content-Type": file.headers["Content-Type"]}
    upload = server.client.post("/v1/games", content=file.content, headers=headers)
    for game in kuhn_poker, {"kind": "stored", "id": upload.raise_for_status().json()["id"]}:
        job_id = server.wait(server.submit({"game": game, "algorithm": algorithm}))["id"]
        [run], labels = server.get(job_id, "/result")["runs"], server.get(job_id, "/labels")
        assert run["values"] == pytest.approx([1 / 8, -1 / 8])
        assert (
            list(map(len, labels["information_sets"])) == list(map(len, run["policies"])) == [6, 6]
        )
        assert sum(node["payoffs"] is not None for node in labels["tree"]) == 30
