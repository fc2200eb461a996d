"""Write `sbr.db.xz` and `responses.json.xz` beside this file, with sbr 0.1.0.

This script imports the modules of commit 2f0e4b1. Run it from the root of a checkout of that
commit, with its environment: `PYTHONPATH=. .venv/bin/python PATH/write_database.py`.
"""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sbr_core.shard import Shard

from sbr_worker.settings import Settings
from sbr_worker.store import Store
from tests.support.deployment import Deployment

OUTPUT_DIRECTORY = Path(__file__).parent

MATRIX = {
    "kind": "matrix",
    "payoffs": [[3, -1, 0], [-2, 1, 0.5]],
    "actions": [["top", "bottom"], ["left", "centre", "right"]],
}
RAGGED = {
    "kind": "stochastic",
    "discount": 0.8,
    "rewards": [[[1, 3], [2, 0]], [[0, -1, 2]]],
    "transitions": [[[[0.5, 0.5], [0, 1]], [[1, 0], [1, 0]]], [[[0, 1], [1, 0], [0.3, 0.7]]]],
    "initial": [1, 0],
    "states": ["first", "second"],
}
POTENTIAL = [[[2, 0], [0, 0.5]], [[0, 0.25], [0, 1]]]
N_PLAYER = {"kind": "n_player", "payoffs": [POTENTIAL] * 3, "potential": POTENTIAL}
GRAPH = {
    "kind": "graph",
    "root": "start",
    "nodes": {
        "start": {"next": [["deal", "haggle"], ["haggle", "quit"]]},
        "haggle": {"next": [[["deal", "quit"]], [["split", "split"]]], "chance": [0.7, 0.3]},
        "deal": {"rewards": [4, 2]},
        "split": {"rewards": [2, 3]},
        "quit": {"rewards": [1, 1]},
    },
}
PRIVATE_GRAPHS = {"kind": "catalog", "name": "flow_grid", "params": {"moves": 2, "private": True}}
CATALOG = {"kind": "catalog", "name": "biased_rock_paper_scissors"}


def build_experiment(game, algorithm, fields=None, **parameters):
    experiment = {"game": game, "algorithm": {"name": algorithm, **parameters}, "checkpoints": 4}
    return experiment | (fields or {})


SAMPLED = {"runs": 3, "record_samples": 5, "seed": 7}
CONSTANT = {"kind": "constant", "alpha": 0.5, "beta": 0.01}
FIXED_OPPONENT = {"player": 1, "policy": [0.75, 0.25]}
FINISHED = {
    "default algorithm": {"game": CATALOG, "checkpoints": 3, "tags": ["a", "naïve"]},
    "sbr": build_experiment(MATRIX, "sbr", SAMPLED, steps=500),
    "sbr constant": build_experiment(
        MATRIX,
        "sbr",
        {"checkpoint_spacing": "log", "keep_policies": False},
        steps=500,
        temperature=0.1,
        stepsize=CONSTANT,
        initial_policies=[[0.25, 0.75], [0.5, 0.25, 0.25]],
    ),
    "sbr fixed opponent": build_experiment(MATRIX, "sbr", steps=500, fixed_opponent=FIXED_OPPONENT),
    "sbr shards": build_experiment(
        MATRIX, "sbr", {"runs": 17, "record_samples": 2, "checkpoints": 2}, steps=250_000
    ),
    "vi_sbr": build_experiment(RAGGED, "vi_sbr", SAMPLED, steps=2000),
    "bandit_mirror": build_experiment(MATRIX, "bandit_mirror", SAMPLED, steps=500),
    "bandit_mirror stochastic": build_experiment(RAGGED, "bandit_mirror", steps=2000),
    "dsbr": build_experiment(MATRIX, "dsbr", steps=200),
    "omwu": build_experiment(CATALOG, "omwu", steps=200),
    "minimax": build_experiment(MATRIX, "minimax"),
    "minimax stochastic": build_experiment(RAGGED, "minimax"),
    "qre": build_experiment(RAGGED, "qre", temperature=0.5),
    "evaluate": build_experiment(
        RAGGED, "evaluate", policies=[[[0.5, 0.5], [1]], [[1, 0], [0.2, 0.3, 0.5]]]
    ),
    "vpg": build_experiment(N_PLAYER, "vpg", temperature=0.5),
    "vpg empirical": build_experiment(RAGGED, "vpg", steps=20, opponent_model="empirical"),
    "vpg variational": build_experiment(
        RAGGED, "vpg", {"runs": 2}, steps=20, opponent_model="variational"
    ),
    "flow_equilibrium": build_experiment(GRAPH, "flow_equilibrium"),
    "flow_equilibrium private": build_experiment(PRIVATE_GRAPHS, "flow_equilibrium"),
    "trajectory balance": build_experiment(
        GRAPH, "flow_equilibrium", {"runs": 2}, method="trajectory_balance", steps=200
    ),
    "fictitious_play": build_experiment(MATRIX, "fictitious_play", steps=200),
    "regret_matching": build_experiment(MATRIX, "regret_matching", steps=200, plus=True),
    "independent_q": build_experiment(RAGGED, "independent_q", steps=500),
    "wolf_phc": build_experiment(RAGGED, "wolf_phc", steps=500),
    "minimax_q": build_experiment(RAGGED, "minimax_q", steps=500),
}
FAILED = build_experiment(RAGGED, "qre", temperature=1e-30)
CANCELLED = build_experiment(MATRIX, "sbr", {"runs": 2}, steps=4000)
QUEUED = build_experiment(RAGGED, "vi_sbr", steps=2000)
HALF_RUN = {
    "half-run sbr": {"game": MATRIX, "checkpoints": 4},
    "half-run bandit_mirror": build_experiment(MATRIX, "bandit_mirror", steps=4000),
    "half-run minimax": build_experiment(RAGGED, "minimax", method="value_iteration"),
    # Its first shard has finished.
    "half-run shards": build_experiment(MATRIX, "sbr", {"runs": 17}, steps=250_000),
}
SWEEP = {
    "experiment": {"algorithm": {"name": "sbr", "steps": 200}, "checkpoints": 2, "name": "grid"},
    "grid": {"game": [MATRIX, CATALOG], "algorithm.temperature": [0.1, 0.5]},
}
QUEUED_SWEEP = {"experiment": build_experiment(MATRIX, "sbr", steps=200), "grid": {"seed": [1, 2]}}


class Recorder:
    """Submits requests to `server`, and records them with the ids that they receive."""

    def __init__(self):
        self.server = None
        self.jobs, self.sweeps, self.games, self.idempotent_requests = {}, {}, {}, []

    def post(self, path, body, key=None):
        headers = {"Idempotency-Key": key} if key else {}
        response = self.server.client.post(path, json=body, headers=headers)
        assert response.is_success, response.text
        if key:
            request = {"path": path, "key": key, "body": body, "id": response.json()["id"]}
            self.idempotent_requests.append(request)
        return response.json()["id"]

    def submit_job(self, name, experiment, key=None):
        self.jobs[name] = self.post("/v1/jobs", experiment | {"name": name}, key)
        return self.jobs[name]

    def submit_sweep(self, name, sweep, key=None):
        self.sweeps[name] = self.post("/v1/sweeps", sweep, key)
        jobs = self.server.client.get(f"/v1/sweeps/{self.sweeps[name]}").json()["jobs"]
        self.jobs |= {f"{name} {index}": job["id"] for index, job in enumerate(jobs)}


def write_finished_jobs(recorder):
    server = recorder.server
    for name, experiment in FINISHED.items():
        key = name if name in ("default algorithm", "sbr constant", "vi_sbr") else None
        recorder.submit_job(name, experiment, key)
    for name, game in {"matrix": MATRIX, "ragged": RAGGED, "graph": GRAPH}.items():
        recorder.games[name] = recorder.post("/v1/games", game)
    deleted_id = recorder.post("/v1/games", MATRIX)
    for name, game_id in {"stored": recorder.games["ragged"], "deleted": deleted_id}.items():
        experiment = build_experiment({"kind": "stored", "id": game_id}, "minimax")
        recorder.submit_job(f"{name} game", experiment, f"{name} game")
    server.client.delete(f"/v1/games/{deleted_id}").raise_for_status()
    recorder.submit_sweep("sweep", SWEEP, "sweep")
    for name, job_id in recorder.jobs.items():
        assert server.wait(job_id)["status"] == "succeeded", name
    assert server.wait(recorder.submit_job("failed", FAILED))["status"] == "failed"


def run_shard(store, claim, *, to_end):
    """Run the claimed shard as a worker does: to its end, or to a save after step 0."""
    plan = store.parts.plan(claim.job_id)
    shard, segments = Shard(plan, claim.runs), []
    min_segment_count = 3 if plan.algorithm.is_random else 0
    while not shard.finished and (to_end or len(segments) < min_segment_count or shard.step < 2):
        segments += filter(None, [shard.advance(0)])
    assert shard.finished == to_end
    if to_end:
        store.queue.finish(claim, plan.runs, segments, shard.outcome())
    else:
        store.queue.save(claim, shard.progress, shard.save(), segments)


def write_unfinished_jobs(recorder, store):
    recorder.submit_job("cancelled", CANCELLED)
    run_shard(store, store.queue.claim(), to_end=False)
    store.jobs.cancel(recorder.jobs["cancelled"])
    claims = []
    for name, experiment in HALF_RUN.items():
        recorder.submit_job(name, experiment)
        *finished_claims, last_claim = iter(store.queue.claim, None)
        for claim in finished_claims:
            run_shard(store, claim, to_end=True)
        run_shard(store, last_claim, to_end=False)
        claims.append(last_claim)
    # The first keeps its lease, as after a worker crash.
    for claim in claims[1:]:
        store.queue.hand_back(claim)
    recorder.submit_job("queued", QUEUED, "queued")
    recorder.submit_sweep("queued sweep", QUEUED_SWEEP)


def fetch_responses(recorder):
    """Return the status code and JSON body of each GET route, by path."""
    paths = ["/v1/jobs?limit=100", "/v1/jobs?tag=a", "/v1/sweeps", "/v1/games"]
    for job_id in recorder.jobs.values():
        suffixes = ["", "/experiment", "/labels", "/result", "/trajectory"]
        for run in sorted({0, recorder.server.get(job_id)["runs"] - 1}):
            suffixes += [f"/trajectory?run={run}", f"/samples?run={run}"]
        paths += [f"/v1/jobs/{job_id}{suffix}" for suffix in suffixes]
    for sweep_id in recorder.sweeps.values():
        paths += [f"/v1/sweeps/{sweep_id}", f"/v1/sweeps/{sweep_id}/table"]
    paths += [f"/v1/games/{game_id}" for game_id in recorder.games.values()]
    responses = {path: recorder.server.client.get(path) for path in paths}
    return {
        path: {"status": response.status_code, "body": response.json()}
        for path, response in responses.items()
    }


def main():
    recorder = Recorder()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        with Deployment(directory, workers=1) as recorder.server:
            write_finished_jobs(recorder)
        with Deployment(directory, workers=0, lease_seconds=3600) as recorder.server:
            database_url = recorder.server.settings["database_url"]
            with Store(Settings(database_url=database_url)) as store:
                write_unfinished_jobs(recorder, store)
            responses = fetch_responses(recorder)
        with closing(sqlite3.connect(directory / "sbr.db", autocommit=True)) as connection:
            # Expire the lease, so that the file does not depend on the reader's clock.
            connection.execute("UPDATE shards SET lease_until = 0 WHERE token IS NOT NULL")
            connection.execute("VACUUM INTO ?", [str(directory / "compact.db")])
        database = (directory / "compact.db").read_bytes()
    document = {name: value for name, value in vars(recorder).items() if name != "server"}
    text = json.dumps(document | {"responses": responses})
    (OUTPUT_DIRECTORY / "sbr.db.xz").write_bytes(lzma.compress(database))
    (OUTPUT_DIRECTORY / "responses.json.xz").write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    main()
