"""The cost of an agent's step: processor time in this process, and wall time over HTTP."""

import itertools
import json
from functools import partial

lazy from pettingzoo import make

import sbr_core
from benchmarks.harness import Comparison, measure_interleaved, measure_min_time, measure_wall_time
from benchmarks.requests_and_uploads import HttpClient
from tests.support.deployment import deploy

LOCAL_STEP_COUNT, HTTP_STEP_COUNT, ROUND_COUNT = 5000, 100, 15


def compare_local_step(name):
    agent = sbr_core.Agent(name, action_count=3)
    environment = make("parallel", "classic/rps-v2", max_cycles=10**9)
    environment.reset(seed=0)

    def step_agent():
        for _ in range(LOCAL_STEP_COUNT):
            agent.update(agent.select_action(0) - 1.0, 0)

    def step_environment():
        for _ in range(LOCAL_STEP_COUNT):
            environment.step({"player_0": 0, "player_1": 1})

    agent_seconds, environment_seconds = measure_interleaved(
        partial(measure_min_time, step_agent), partial(measure_min_time, step_environment)
    )
    return Comparison(
        f"{name}: select_action and update",
        agent_seconds / LOCAL_STEP_COUNT,
        "a step of PettingZoo's rps_v2",
        environment_seconds / LOCAL_STEP_COUNT,
        target=10,
    )


def compare_http_step(client, state_count, database):
    body = {"algorithm": {"name": "bandit_mirror"}, "action_count": 3, "state_count": state_count}
    agent = json.loads(client.post("/v1/agents", json.dumps(body | {"discount": 0.9})))
    path, steps = f"/v1/agents/{agent['id']}/steps", itertools.count()

    def step_agent():
        for step in itertools.islice(steps, HTTP_STEP_COUNT):
            reward = step % 3 if step else None
            body = {"step": step, "state": step * 7919 % state_count, "reward": reward}
            client.post(path, json.dumps(body).encode())

    def check_health():
        for _ in range(HTTP_STEP_COUNT):
            client.get("/healthz")

    step_seconds, health_seconds = measure_interleaved(
        partial(measure_wall_time, step_agent, 1, warm_up=False),
        partial(measure_wall_time, check_health, 1, warm_up=False),
        round_count=ROUND_COUNT,
    )
    return Comparison(
        f"a step over HTTP, {state_count:,} states, {database}",
        step_seconds / HTTP_STEP_COUNT,
        "GET /healthz",
        health_seconds / HTTP_STEP_COUNT,
        target=1 / 5,
    )


def run_comparisons():
    yield from map(compare_local_step, ["bandit_mirror", "sbr", "independent_q"])
    for mode, database in [("embedded", "SQLite"), ("celery", "PostgreSQL")]:
        with deploy(mode, workers=0) as server:
            for state_count in (1, 100_000):
                yield compare_http_step(HttpClient(server), state_count, database)
