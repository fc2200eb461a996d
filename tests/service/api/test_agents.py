"""`/v1/agents` on real servers, with SQLite and with PostgreSQL."""

import contextlib
import inspect
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from examples.plugin.sbr_optimistic_q import OptimisticQ
from sbr_core import Agent
from sbr_service import Client
from tests.support.deployment import Deployment

PARAMETERS = {"algorithm": {"name": "bandit_mirror"}, "action_count": 3}
STATEFUL = PARAMETERS | {"state_count": 5, "discount": 0.9, "seed": 7}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def servers(request, tmp_path_factory):
    """Two API processes on one database."""
    first, second = (tmp_path_factory.mktemp("agents") for _ in range(2))
    url = f"sqlite:///{first}/sbr.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_server").create_url()
    with (
        Deployment(first, 0, database_url=url) as one,
        Deployment(second, 0, database_url=url) as two,
    ):
        yield one, two


def create_agent(server, parameters):
    response = server.client.post("/v1/agents", json=parameters)
    assert (response.status_code, response.json().get("step")) == (201, 0), response.text
    return response.headers["location"]


def generate_steps(agent):
    """Play `agent` in this process, and yield each step's request body and expected response."""
    generator, body = np.random.default_rng(0), {"step": 0, "state": 2}
    while True:
        body["action_mask"] = [True, body["state"] != 1, body["step"] % 4 != 3]
        action = agent.select_action(body["state"], body["action_mask"])
        yield body, {"step": body["step"], "action": action}
        state, next_state = generator.integers(5, size=2).tolist()
        body = {"step": body["step"] + 1, "state": state, "reward": action + generator.random()}
        body |= [{}, {}, {"terminated": True}, {"next_state": next_state}][generator.integers(4)]
        agent.update(body["reward"], body.get("next_state", state), "terminated" in body)


def assert_same_agent(server, path, agent):
    stored = server.client.get(path).json()
    assert stored["step"] == agent.step + 1
    assert stored["policy"] == agent.get_policy().tolist()
    assert stored["estimates"] == {
        name: row.tolist() for name, row in agent.get_estimates().items()
    }
    assert stored["reward_curve"] == agent.get_reward_curve().model_dump()


def test_racing_retries_on_two_processes_learn_once_as_the_library_does(servers):
    path, agent = create_agent(servers[0], STATEFUL), Agent(**STATEFUL)
    steps = generate_steps(agent)
    with ThreadPoolExecutor(4) as executor:
        for _ in range(150):
            body, expected = next(steps)
            futures = [
                executor.submit(server.client.post, f"{path}/steps", json=body)
                for server in servers * 2
            ]
            assert [future.result().json() for future in futures] == [expected] * 4
    assert_same_agent(servers[1], path, agent)


def test_answered_steps_survive_a_kill(servers):
    server = servers[1]
    path, agent = create_agent(server, STATEFUL), Agent(**STATEFUL)
    steps, killer = generate_steps(agent), threading.Timer(0.2, server.api.kill)
    killer.start()
    with contextlib.suppress(httpx.TransportError):
        for body, expected in steps:
            assert server.client.post(f"{path}/steps", json=body).json() == expected
    killer.join()
    server.start_api()
    assert server.client.get(path).json()["step"] in (body["step"], body["step"] + 1)
    assert server.client.post(f"{path}/steps", json=body).json() == expected
    assert_same_agent(server, path, agent)


def test_a_rejected_step_changes_nothing(servers):
    server = servers[0]
    path = create_agent(server, STATEFUL)

    def post_step(**body):
        return server.client.post(f"{path}/steps", json=body)

    assert post_step(step=0, reward=1).json()["errors"][0]["pointer"] == "/reward"
    assert post_step(step=1, reward=1).status_code == 409
    post_step(step=0).raise_for_status()
    answer = post_step(step=1, reward=1, state=3).json()
    before = server.client.get(path).json()
    assert post_step(step=1, reward=99, state=3).json() == answer
    other_actions = [action != answer["action"] for action in range(3)]
    for body in [
        {"step": 0},
        {"step": 3},
        {"step": 1, "state": 2},
        {"step": 1, "state": 3, "action_mask": other_actions},
    ]:
        response = post_step(reward=1, **body)
        assert response.status_code == 409
        assert "expects step 2" in response.json()["detail"]
    for field, value in [
        ("reward", None),
        ("reward", 1e305),
        ("reward", "1"),
        ("state", 5),
        ("state", 2**62),
        ("next_state", 5),
        ("action_mask", [0, 0, 0]),
        ("action_mask", [1, 1]),
        ("action_mask", []),
    ]:
        response = post_step(**{"step": 2, "reward": 1} | {field: value})
        assert (response.status_code, response.json()["errors"][0]["pointer"]) == (422, f"/{field}")
    assert server.client.get(path).json() == before


def test_the_client_manages_agents_and_metrics_count_them(servers):
    server = servers[0]
    agent_count, step_count = map(server.get_metric, ["sbr_agents", "sbr_agent_steps_total"])
    with Client(server.url) as client:
        agent = client.create_agent("bandit_mirror", 3, name="pricing", idempotency_key="k")
        assert client.create_agent("bandit_mirror", 3, name="pricing", idempotency_key="k") == agent
        conflict = server.client.post("/v1/agents", json=STATEFUL, headers={"Idempotency-Key": "k"})
        assert conflict.status_code == 409
        assert client.step_agent(agent, 0, action_mask=np.array([0, 1, 0], np.int8)) == 1
        client.step_agent(agent.id, 1, np.int64(0), np.float32(2.5))
        assert client.get_agent(agent).reward_curve.mean_rewards == [2.5]
        newest = next(client.list_agents())
        assert (newest.id, newest.name, newest.step) == (agent.id, "pricing", 2)
        assert server.get_metric("sbr_agents") == agent_count + 1
        client.delete_agent(agent)
    assert server.get_metric("sbr_agents") == agent_count
    assert servers[1].get_metric("sbr_agent_steps_total") == step_count + 2
    path = f"/v1/agents/{agent.id}"
    assert server.client.get(path).status_code == server.client.delete(path).status_code == 404
    assert server.client.post(f"{path}/steps", json={"step": 2, "reward": 1}).status_code == 404


def test_a_large_agent_is_read_in_the_process_pool(servers):
    server = servers[0]
    path = create_agent(server, STATEFUL | {"state_count": 10_000})
    body = {"step": 0, "state": 9999, "action_mask": [1, 0, 1]}
    server.client.post(f"{path}/steps", json=body).raise_for_status()
    assert server.client.get(path).json()["policy"][-1] == [0.5, 0, 0.5]
    assert "0.5000" in server.client.get(path.removeprefix("/v1"), params={"state": 9999}).text


def test_keys_and_limits_apply(tmp_path):
    limits = {"max_agents": 1, "max_agent_size": 100, "max_agent_actions": 10}
    with Deployment(tmp_path, 0, api_keys="key", **limits) as server:
        client = server.client
        client.headers["Authorization"] = "Bearer key"
        for change, text in [
            ({"state_count": 34}, "max_agent_size is 100"),
            ({"action_count": 11}, "max_agent_actions is 10"),
            ({"algorithm": {"name": "nash"}}, "payoffs alone"),
            ({"algorithm": {"name": "bandit_mirror", "inner_steps": 10}}, "outer loops"),
        ]:
            response = client.post("/v1/agents", json=STATEFUL | change)
            assert response.status_code == 422
            assert text in response.json()["detail"]
        path = create_agent(server, PARAMETERS)
        assert client.post("/v1/agents", json=PARAMETERS).status_code == 429
        del client.headers["Authorization"]
        for method, url in [
            ("GET", "/v1/agents"),
            ("POST", "/v1/agents"),
            ("POST", f"{path}/steps"),
            ("DELETE", path),
            ("GET", path.removeprefix("/v1")),
        ]:
            assert client.request(method, url, json={"step": 0}).status_code == 401


def test_the_dashboard_shows_the_policy_and_reward_curve(servers):
    client = servers[0].client
    path = create_agent(servers[0], PARAMETERS | {"name": "<b>bidder</b>"})
    page_path = path.removeprefix("/v1")
    assert "<polyline" not in client.get(page_path).raise_for_status().text
    for step in range(5):
        client.post(f"{path}/steps", json={"step": step, "reward": step or None}).raise_for_status()
    page, listing = client.get(page_path).text, client.get("/agents").text
    assert "<polyline" in page
    assert all(f"{probability:.4f}" in page for probability in client.get(path).json()["policy"][0])
    assert all("&lt;b&gt;bidder" in text and "<b>" not in text for text in (page, listing))
    assert client.post(f"{page_path}/delete").status_code == 303
    assert client.get(page_path).status_code == 404


def test_a_plugins_agent_waits_for_a_server_that_has_the_plugin(servers, tmp_path):
    settings = {"database_url": servers[0].settings["database_url"], "plugins": "agent_plugin"}
    source = inspect.getsource(inspect.getmodule(OptimisticQ))
    registration = "import sbr_core\nsbr_core.register_algorithm(OptimisticQ)\n"
    (tmp_path / "agent_plugin.py").write_text(source + registration)
    variables = {"PYTHONPATH": str(tmp_path)}
    steps = generate_steps(agent := Agent(**STATEFUL | {"algorithm": OptimisticQ()}))
    with Deployment(tmp_path, 0, variables, **settings) as server:
        path = create_agent(server, STATEFUL | {"algorithm": {"name": "optimistic_q"}})
        response = servers[0].client.post(f"{path}/steps", json={"step": 0})
        assert response.status_code == 409
        assert "optimistic_q" in response.json()["detail"]
        for body, expected in itertools.islice(steps, 50):
            assert server.client.post(f"{path}/steps", json=body).json() == expected
        assert_same_agent(server, path, agent)
