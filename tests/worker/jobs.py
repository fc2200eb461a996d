"""Experiments for the job system's tests, and assertions on a job after a fault."""

from functools import cache

import sbr_core
from sbr_core import Experiment, Limits
from sbr_core.execution.plan import build_plan
from sbr_core.schema.parsing import parse
from sbr_worker.store import NewJob
from tests.support.processes import wait_until

GAME = {"kind": "matrix", "payoffs": [[0, 2, -1], [-1, 0, 1], [1, -1, 0]]}
CALIBRATED_SECONDS = 1.5


def build_experiment(steps=100, **fields):
    return {"game": GAME, "algorithm": {"name": "sbr", "steps": steps}, **fields}


SMALL_EXPERIMENT = build_experiment()
LONG_RUNNING_EXPERIMENT = build_experiment(10**12, checkpoint_spacing="log")


def build_new_job(experiment=SMALL_EXPERIMENT, name=None, tags=(), **fields):
    spec = parse(Experiment, experiment | {"name": name, "tags": list(tags)})
    return NewJob(experiment=spec, plan=build_plan(spec, Limits()), **fields)


@cache
def build_calibrated_experiment():
    """Return an experiment that runs for about `CALIBRATED_SECONDS` here, and its local result."""
    sbr_core.run(SMALL_EXPERIMENT)
    trial_steps = 2_000_000
    steps_per_second = trial_steps / sbr_core.run(build_experiment(trial_steps)).compute_seconds
    experiment = build_experiment(int(CALIBRATED_SECONDS * steps_per_second))
    return experiment, sbr_core.run(experiment)


def count_checkpoints(server, job_id):
    return len(server.get(job_id, "/trajectory")["steps"])


def start_job(server, experiment=None):
    """Submit `experiment`, by default the calibrated one, and wait until it has saved progress."""
    job_id = server.submit(experiment or build_calibrated_experiment()[0])
    wait_until(lambda: count_checkpoints(server, job_id) > 1)
    return job_id


def count_events(server, job_id, event):
    return server.log.count(f"job={job_id} event={event}")


def assert_matches_local_result(server, job_id):
    """Assert that the calibrated job `job_id` succeeds once, bit-identical to a local run."""
    expected = build_calibrated_experiment()[1]
    assert server.wait(job_id)["status"] == "succeeded"
    assert server.get(job_id, "/result")["runs"] == expected.model_dump(mode="json")["runs"]
    assert server.get(job_id, "/trajectory") == expected.trajectory.model_dump(mode="json")
    assert wait_until(lambda: count_events(server, job_id, "succeeded")) == 1
