"""Saving, extending and tabulating results, locally and through a server."""

import uuid

import numpy as np
import pytest
from scipy import stats

import sbr_core
from tests.service.cli.common import read_csv_rows

EXPERIMENT = "game.csv --runs 3 --checkpoints 2"


def test_a_saved_result_is_printed_and_extended(run_cli):
    original = run_cli(f"run {EXPERIMENT} --steps 1,000 --workers 1 --save a.sbr")
    assert run_cli("result a.sbr").text == original.text
    assert sbr_core.load_result("a.sbr").experiment.runs == 3
    extended = run_cli("extend a.sbr --steps 2e3 --json").json
    assert extended["runs"] == run_cli(f"run {EXPERIMENT} --steps 2000 --json").json["runs"]


def test_the_target_gap_stops_a_run(run_cli):
    line = "run game.csv --steps 1e6 --checkpoints 100 --target-gap 0.2"
    [run] = run_cli(f"{line} --json").json["runs"]
    assert run["steps"] < 1e6
    assert run["metrics"]["nash_gap"] <= 0.2
    assert f"1 run of {run['steps']:,} steps" in run_cli(line).text


def test_a_sweeps_table_has_run_counts_and_confidence_intervals(run_cli):
    out = run_cli(f"run {EXPERIMENT} --grid algorithm.steps=100,200 --curves c.csv").out
    gaps = [
        float(row["value"])
        for row in read_csv_rows("c.csv")
        if (row["step"], row["metric"]) == ("200", "nash_gap")
    ]
    _, _, run_count, _, _, _, low, _, high, *_ = out.splitlines()[2].split()
    assert run_count == "3"
    expected = stats.t.interval(0.95, 2, np.mean(gaps), stats.sem(gaps))
    assert (float(low), float(high)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("flags", ["--steps 100", "--grid algorithm.steps=100,200"])
def test_a_server_gives_the_same_curves(run_with_server, flags):
    assert run_with_server(f"run {EXPERIMENT} {flags} --curves local.csv").text
    assert run_with_server(f"submit {EXPERIMENT} {flags} --curves remote.csv").text
    assert read_csv_rows("remote.csv") == read_csv_rows("local.csv")
    assert {row["run"] for row in read_csv_rows("remote.csv")} == {"0", "1", "2"}


def test_a_job_is_found_extended_and_saved(run_with_server):
    name = uuid.uuid4().hex
    job_id = run_with_server(f"submit {EXPERIMENT} --steps 100 --name {name}").text
    assert run_with_server(f"result {job_id}").code == 0
    jobs = run_with_server(f"jobs --search {name[4:].upper()} --json").json["items"]
    assert [job["id"] for job in jobs] == [job_id]
    assert run_with_server(f"extend {job_id} --steps 50").code == 2
    assert run_with_server(f"extend {job_id} --steps 200 --save remote.sbr").text
    assert run_with_server(f"run {EXPERIMENT} --steps 200 --save local.sbr").text
    assert sbr_core.load_result("remote.sbr").runs == sbr_core.load_result("local.sbr").runs
