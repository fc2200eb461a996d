"""The Python client, against a real server."""

import pickle
import time
import uuid
from itertools import islice

import httpx
import numpy as np
import pytest

import sbr_core
from sbr_core.games.formats import load_game
from sbr_core.theory import report
from sbr_service import Client, JobFailed, ServiceError, Unreachable
from tests.support.processes import find_free_port

GAME = {"kind": "matrix", "payoffs": np.array([[3, -1, 0], [-2, 1, 2]])}
EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": np.int64(500)}, "runs": 3}
LONG_RUNNING_EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": 1e12}}


class RecordingTransport(httpx.HTTPTransport):
    """Records each request, and passes its response through `inject_fault(request, response)`."""

    def __init__(self, inject_fault=lambda request, response: response):
        super().__init__()
        self.inject_fault = inject_fault
        self.requests = []

    def handle_request(self, request):
        self.requests.append(request)
        return self.inject_fault(request, super().handle_request(request))


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def long_running_job(client):
    job = client.submit(LONG_RUNNING_EXPERIMENT)
    yield job
    client.delete(job)


def test_run_matches_the_library_result(client):
    experiment = EXPERIMENT | {"record_samples": 4}
    fractions = []
    remote, local = client.run(experiment, on_progress=fractions.append), sbr_core.run(experiment)
    assert type(remote) is sbr_core.Result
    for field in "algorithm", "summary", "runs", "trajectory", "samples":
        assert getattr(remote, field) == getattr(local, field)
    assert remote.runs[0].policies[1].shape == (3,)
    assert fractions[-1] == 1


def test_run_sweep_matches_the_library_result(client):
    sweep = {"experiment": EXPERIMENT, "grid": {"algorithm.temperature": np.array([0.1, 0.5])}}
    remote = client.run_sweep(sweep)
    local = sbr_core.run_sweep(sweep | {"grid": {"algorithm.temperature": [0.1, 0.5]}})
    assert remote == local
    assert [job.result.runs for job in remote.jobs] == [job.result.runs for job in local.jobs]


def test_a_theory_report_on_a_stored_game_matches_the_library_report(client):
    stored = EXPERIMENT | {"game": client.upload(GAME)}
    assert client.theory(stored, target_gap=0.5) == report(EXPERIMENT, target_gap=0.5)


def generate_large_games():
    rng = np.random.default_rng(0)
    labels = [[f"row {index}" for index in range(150)], [f"é{index}" for index in range(160)]]
    yield {"kind": "matrix", "payoffs": rng.random((150, 160)), "actions": labels}
    cells = np.argwhere(np.ones((1000, 2, 2)))
    entries = np.column_stack([cells, rng.integers(1000, size=4000), np.ones(4000)])
    rewards, transitions = rng.random((1000, 2, 2)), {"entries": entries}
    yield {"kind": "stochastic", "discount": 0.5, "rewards": rewards, "transitions": transitions}


@pytest.mark.parametrize("game", list(generate_large_games()), ids=lambda game: game["kind"])
@pytest.mark.parametrize("as_spec", [False, True])
def test_large_arrays_are_uploaded_as_npz_and_then_deleted(server, game, as_spec):
    fields = {"game": game, "algorithm": {"name": "vi_sbr", "steps": 100}, "checkpoints": 1}
    if game["kind"] == "matrix":
        fields["algorithm"]["name"] = "sbr"
    spec, transport = sbr_core.Experiment(**fields), RecordingTransport()
    with Client(server.url, transport=transport) as client:
        job = client.submit(spec if as_spec else fields)
        assert client.experiment(job).game == spec.game
    upload, submission, deletion = transport.requests[:3]
    assert upload.headers["content-type"] == "application/x-npz"
    assert len(submission.content) < 2000
    assert server.client.get(deletion.url.path).status_code == 404


@pytest.mark.parametrize("size", [2, 200])
def test_a_validation_error_contains_the_problem_document(client, size):
    payoffs = np.zeros((size, size))
    payoffs[1, 0] = np.nan
    with pytest.raises(ServiceError, match="/game/payoffs/1/0: should be a finite") as raised:
        client.submit({"game": {"kind": "matrix", "payoffs": payoffs}})
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, sbr_core.InvalidInput)
    assert (error.status, error.problem.errors[0].pointer) == (422, "/game/payoffs/1/0")


def test_a_non_serializable_value_raises_invalid_input(client):
    with pytest.raises(sbr_core.InvalidInput, match="cannot be sent as JSON"):
        client.submit({"game": GAME, "name": object()})


@pytest.mark.parametrize("method", ["run", "run_sweep", "theory"])
def test_a_spec_that_is_not_an_object_raises_invalid_input(client, method):
    with pytest.raises(sbr_core.InvalidInput, match="should be an object, not str"):
        getattr(client, method)("soccer")


@pytest.mark.parametrize("method", ["job", "cancel", "delete", "get_agent"])
@pytest.mark.parametrize("item_id", ["", ".", ".."])
def test_an_id_that_would_address_another_route_raises_invalid_input(client, method, item_id):
    with pytest.raises(sbr_core.InvalidInput, match="is not an id"):
        getattr(client, method)(item_id)


def test_a_page_from_another_program_raises_an_error_that_names_the_url():
    transport = httpx.MockTransport(lambda request: httpx.Response(200, html="<p>Welcome"))
    with (
        Client("http://127.0.0.1:1", transport=transport) as client,
        pytest.raises(sbr_core.SbrError, match=r"127\.0\.0\.1:1 is not a valid Job"),
    ):
        client.job("any")


def test_an_uploaded_file_can_be_used_as_a_game(client, tmp_path):
    path = tmp_path / "game.csv"
    path.write_text(",L,R\nT,1,0\nB,0,2\n")
    stored = client.upload(path)
    job = client.submit(EXPERIMENT | {"game": stored})
    assert client.experiment(job).game == load_game(path)
    policies = client.result(job).runs[1].policies
    assert np.array_equal(client.trajectory(job, run=1).policies[-1], policies)
    assert client.labels(job.id).actions == [["T", "B"], ["L", "R"]]
    client.delete(stored)
    with pytest.raises(ServiceError, match="no stored game"):
        client.submit({"game": stored})


def test_a_retry_after_a_dropped_response_creates_one_job(server):
    def drop_first_two_responses(request, response):
        if len(transport.requests) > 2:
            return response
        response.close()
        raise httpx.ReadError("connection reset")

    tag, transport = uuid.uuid4().hex, RecordingTransport(drop_first_two_responses)
    with Client(server.url, transport=transport) as client:
        job = client.submit(EXPERIMENT | {"tags": [tag]})
        assert len(transport.requests) == 3
        assert [match.id for match in client.jobs(tag=tag)] == [job.id]


def test_a_retry_after_a_dropped_response_deletes_an_agent(server, client):
    def drop_first_response(request, response):
        if len(transport.requests) > 1:
            return response
        response.close()
        raise httpx.ReadError("connection reset")

    agent = client.create_agent("bandit_mirror", action_count=2)
    transport = RecordingTransport(drop_first_response)
    with Client(server.url, transport=transport) as retrying_client:
        retrying_client.delete_agent(agent)
    assert len(transport.requests) == 2
    assert agent.id not in [item.id for item in client.list_agents()]


def test_an_idempotency_key_returns_the_same_job_even_with_a_large_game(client):
    experiment, key = EXPERIMENT | {"game": next(generate_large_games())}, uuid.uuid4().hex
    first = client.submit(experiment, idempotency_key=key)
    assert client.submit(experiment, idempotency_key=key).id == first.id
    with pytest.raises(ServiceError) as raised:
        client.submit(EXPERIMENT, idempotency_key=key)
    assert raised.value.status == 409


def test_retry_after_is_honoured_until_retry_timeout(server):
    def replace_with_503(request, response):
        response.close()
        request_times.append(time.monotonic())
        return httpx.Response(
            503, headers={"Retry-After": "1" if len(request_times) < 2 else "999"}
        )

    request_times = []
    with (
        Client(server.url, transport=RecordingTransport(replace_with_503)) as client,
        pytest.raises(ServiceError) as raised,
    ):
        client.job("any")
    first_time, second_time = request_times
    assert second_time - first_time >= 1
    assert raised.value.status == 503


def test_an_unreachable_url_skips_the_retry_timeout_and_redacts_the_password():
    with Client(f"http://me:secret@127.0.0.1:{find_free_port()}", retry_seconds=1e6) as client:
        with pytest.raises(Unreachable, match="no response from http://127") as raised:
            client.job("any")
        assert "secret" not in str(raised.value)
    with pytest.raises(sbr_core.SbrError, match="not an http or https URL"):
        Client("localhost:8000")


def test_a_job_can_be_awaited_watched_and_cancelled(client, long_running_job):
    with pytest.raises(TimeoutError):
        client.result(long_running_job.id, timeout=0.05)
    for update in client.watch(long_running_job):
        if update.status == "running":
            client.cancel(long_running_job.id)
    assert update.status == "cancelled"
    with pytest.raises(JobFailed, match="was cancelled"):
        client.result(long_running_job)


def test_watch_reconnects_after_a_closed_stream(server, client):
    def truncate_first_stream(request, response):
        if len(transport.requests) > 1:
            return response
        response.close()
        return httpx.Response(200, text=": keep-alive\n\n")

    job, transport = client.submit(EXPERIMENT), RecordingTransport(truncate_first_stream)
    with Client(server.url, transport=transport) as watching_client:
        assert list(watching_client.watch(job))[-1].status == "succeeded"


def test_an_interrupted_run_cancels_its_job(client):
    def raise_keyboard_interrupt(fraction):
        raise KeyboardInterrupt

    tag = uuid.uuid4().hex
    with pytest.raises(KeyboardInterrupt):
        client.run(LONG_RUNNING_EXPERIMENT | {"tags": [tag]}, on_progress=raise_keyboard_interrupt)
    assert client.wait(next(client.jobs(tag=tag))).status == "cancelled"


def test_job_listing_follows_pagination(client):
    tag = uuid.uuid4().hex
    grid = {"seed": range(55)}
    sweep = client.submit_sweep(
        {"experiment": LONG_RUNNING_EXPERIMENT | {"tags": [tag]}, "grid": grid}
    )
    client.cancel(sweep)
    listed_ids = [job.id for job in islice(client.jobs(tag=tag), 100)]
    assert sorted(listed_ids) == sorted(job.id for job in sweep.jobs)
    client.delete(sweep)
    assert list(client.jobs(tag=tag)) == []


def test_delete_accepts_a_sweep_id_or_a_game_id(server, client):
    sweep = client.submit_sweep({"experiment": EXPERIMENT, "grid": {"seed": [0]}})
    for route, item in [("sweeps", sweep), ("games", client.upload(GAME))]:
        client.delete(item.id)
        assert server.client.get(f"/v1/{route}/{item.id}").status_code == 404


def test_a_name_with_a_line_separator_can_be_watched(client):
    job = client.submit(EXPERIMENT | {"name": "one\u2028two"})
    assert list(client.watch(job))[-1].name == "one\u2028two"
