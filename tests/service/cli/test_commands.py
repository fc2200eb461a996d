"""The `sbr` command: in-process to test its output, and as a subprocess to test signals."""

import io
import json
import os
import pty
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

import sbr_core
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.games.catalog import CATALOG
from tests.service.cli.common import GAME, TABLE, read_csv_rows
from tests.service.proxy import (
    UNKNOWN_ALGORITHM,
    UNKNOWN_FIELD,
    simulate_newer_server,
    start_rewriting_proxy,
)
from tests.support.deployment import build_environment
from tests.support.processes import TIMEOUT_SECONDS, find_free_port


@pytest.fixture
def newer_server_url(server):
    with start_rewriting_proxy(server.url, simulate_newer_server) as url:
        yield url


def test_minimax_prints_the_equilibrium_with_action_labels(run_cli):
    code, out, _ = run_cli("run game.csv --algorithm minimax")
    normalized_output = " ".join(out.replace("█", "").split())
    assert code == 0
    assert "Player 1, value 0.1429 Top 0.4286 Bottom 0.5714" in normalized_output
    assert "Player 2, value -0.1429 Left 0.2857 Right 0.7143" in normalized_output


@pytest.mark.parametrize("source", ["game.csv", "game.json", "experiment.json", "game.npz", "-"])
def test_every_source_matches_the_library_result(run_cli, source, monkeypatch):
    Path("game.json").write_text(json.dumps(GAME))
    Path("experiment.json").write_text(json.dumps({"game": GAME, "seed": 9, "runs": 2}))
    np.savez("game.npz", payoffs=GAME["payoffs"])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TABLE.encode())))
    result = run_cli(f"run {source} --steps 1e3 --runs 2 --seed 4 --json").json
    expected = {"game": GAME, "algorithm": {"name": "sbr", "steps": 1000}, "runs": 2, "seed": 4}
    assert result["runs"] == sbr_core.run(expected).model_dump(mode="json")["runs"]


def test_a_run_saves_its_plot_and_trajectory(run_cli):
    line = "run biased_rock_paper_scissors --set game.params.n=5 --steps 100 --checkpoints 4e0"
    result = run_cli(f"{line} --plot a.png --trajectory a.csv --json").json
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    rows = read_csv_rows("a.csv")
    assert [row["step"] for row in rows] == ["0", "25", "50", "75", "100"]
    assert float(rows[0]["mean"]) == pytest.approx(5 / 3)  # uniform play's gap is n / 3
    assert float(rows[-1]["mean"]) == result["summary"]["nash_gap"]["mean"]


def test_each_compared_algorithm_receives_only_its_supported_flags(run_cli):
    line = "run game.csv -a sbr -a omwu -a minimax --steps 200 --temperature 0.5"
    code, out, _ = run_cli(f"{line} --table t.csv --plot t.svg")
    assert code == 0
    assert [row.split("  ")[0] for row in out.splitlines()[1:]] == ["sbr", "omwu", "minimax"]
    assert [row["algorithm"] for row in read_csv_rows("t.csv")] == [
        "sbr (steps=200, temperature=0.5)",
        "omwu (steps=200)",
        "minimax",
    ]
    assert "omwu" in Path("t.svg").read_text()


def test_flags_override_a_sweep_files_axes(run_cli):
    grid = {"algorithm": [{"name": "sbr", "steps": 9}, {"name": "omwu"}], "seed": [1, 2]}
    Path("sweep.json").write_text(json.dumps({"experiment": {"game": GAME}, "grid": grid}))
    jobs = run_cli("run sweep.json --steps 50 --seed 3 --grid runs=1,2 --json").json["jobs"]
    assert [job["parameters"] for job in jobs] == [
        {"algorithm": {"name": name, "steps": 50}, "runs": run_count}
        for name in ("sbr", "omwu")
        for run_count in (1, 2)
    ]


def test_state_and_node_policies_are_printed(run_cli):
    assert "north: 0.200" in run_cli("run soccer --steps 1 --checkpoints 1").out
    graph_output = run_cli("run flow_grid").out
    assert "terminal_distribution." in graph_output
    assert "State Player Value Policy" in " ".join(graph_output.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run socer", "did you mean 'soccer'?"),
        ("run absent.csv", "there is no file 'absent.csv'"),
        ("run missing_cell.csv", "row 2, column"),
        ("run game.csv -a minimx", "did you mean 'minimax'?"),
        ("run game.csv -a minimax --steps 5", "/algorithm/steps: unknown field"),
        ("run game.csv -a sbr -a omwu --set algorithm.stpes=5", "did you mean 'steps'?"),
        ("run game.csv --steps 0", "/algorithm/steps"),
        ("run game.csv --steps nan", "/algorithm/steps"),
        ("run game.csv --set seed", "should name a field"),
        ("run game.csv --set seed.a.b=1", "/seed"),
        ("run game.csv --grid seed=", "/grid/seed"),
        ("run game.csv --steps 1e12 --plot a.bmp", "should end in .png or .svg"),
        ("run game.csv --steps 1e12 --plot absent/a.png", "the directory 'absent' does not exist"),
        ("run game.csv --steps 1e12 --table a.csv", "use --trajectory"),
        ("theory game.csv --grid seed=1,2", "not a sweep"),
        ("catalog minimx", "did you mean 'minimax'?"),
    ],
)
def test_invalid_input_is_reported_before_the_run_starts(run_cli, line, message):
    Path("missing_cell.csv").write_text("1,2,3\n4,,6\n")
    code, out, err = run_cli(line)
    assert (code, out) == (2, "")
    assert message in err


def test_limits_are_read_from_environment_variables(run_cli, monkeypatch):
    monkeypatch.setenv("SBR_MAX_RUNS", "2")
    assert "the limit max_runs is 2" in run_cli("run game.csv --runs 3").err


def test_markup_and_escape_codes_in_labels_are_not_interpreted(run_cli):
    labels = [["[bold]a[/x] :smile:", "\x1b[2Jb\rc"], ["左", "右"]]
    Path("labels.json").write_text(json.dumps(GAME | {"actions": labels}))
    out = run_cli("run labels.json -a minimax").out
    assert "[bold]a[/x] :smile:" in out
    assert r"\x1b[2Jb\rc" in out
    assert "左" in out


def test_the_catalog_describes_every_entry(run_cli):
    listed_names = {line.split()[0] for line in run_cli("catalog").out.splitlines() if line}
    assert listed_names >= {*CATALOG, *ALGORITHMS}
    assert [name for name in [*CATALOG, *ALGORITHMS] if run_cli(f"catalog {name}").code] == []
    assert "game.params.discount=... (default: 0.9)" in run_cli("catalog soccer").out


def test_the_catalog_includes_an_algorithm_registered_after_its_first_use(run_cli, monkeypatch):
    assert "late_algorithm" not in run_cli("catalog").out
    monkeypatch.setitem(ALGORITHMS, "late_algorithm", ALGORITHMS["minimax"])
    assert "late_algorithm" in run_cli("catalog").out


def test_theory_is_reported_alone_or_before_a_run(run_cli):
    conclusion = run_cli("theory game.csv --steps 100 --target-gap 0.5 --json").json["verdict"]
    combined_result = run_cli("run game.csv --steps 100 --theory --json")
    assert combined_result.json["steps"] == 100
    assert conclusion in " ".join(combined_result.err.split())


def test_a_submitted_job_can_be_read_listed_plotted_and_deleted(run_with_server):
    tag = uuid.uuid4().hex
    submission_id = run_with_server(
        f"submit rock_paper_scissors --steps 300 --tag {tag}"
    ).out.strip()
    local = run_with_server("run rock_paper_scissors --steps 300").out
    assert (
        run_with_server(f"result {submission_id} --trajectory a.npz").out.split("\n")[1:]
        == local.split("\n")[1:]
    )
    assert run_with_server(f"status {submission_id} --json").json["status"] == "succeeded"
    assert tag in run_with_server(f"status {submission_id}").out
    assert run_with_server(f"jobs --tag {tag}").out.splitlines()[1].split()[:3] == [
        submission_id,
        "succeeded",
        "sbr",
    ]
    assert run_with_server(f"plot {submission_id} --simplex -o a.svg").code == 0
    assert "scissors" in Path("a.svg").read_text()
    assert run_with_server(f"delete {submission_id}").code == 0
    assert run_with_server(f"status {submission_id}")[::2] == (
        1,
        f"error: {os.environ['SBR_URL']} has no job or sweep '{submission_id}'\n",
    )


def test_a_submitted_comparison_can_be_tabulated_and_plotted(run_with_server):
    submission_id = run_with_server("submit game.csv -a sbr -a omwu --steps 100").out.strip()
    assert run_with_server(f"result {submission_id} --table t.csv").code == 0
    assert [row["algorithm.name"] for row in read_csv_rows("t.csv")] == ["sbr", "omwu"]
    assert run_with_server(f"plot {submission_id} --log-y -o t.svg").code == 0
    assert "omwu" in Path("t.svg").read_text()


def test_a_job_with_an_unknown_algorithm_is_printed(run_cli, newer_server_url, monkeypatch):
    monkeypatch.setenv("SBR_URL", newer_server_url)
    job_id = run_cli("submit game.csv -a minimax").out.strip()
    code, out, err = run_cli(f"result {job_id} --trajectory a.csv")
    assert code == 0, err
    assert out.startswith(f"{UNKNOWN_ALGORITHM}: 1 run")
    assert f"{UNKNOWN_FIELD}=7" in out
    assert "Top 0.4286 Bottom 0.5714" in " ".join(out.replace("█", "").split())
    algorithm = run_cli(f"result {job_id} --json").json["algorithm"]
    assert (algorithm["name"], algorithm[UNKNOWN_FIELD]) == (UNKNOWN_ALGORITHM, 7)
    assert UNKNOWN_ALGORITHM in run_cli(f"status {job_id}").out


def test_an_unknown_policy_layout_omits_only_the_policies(run_cli, server, monkeypatch):
    def replace_layout(document):
        return (
            document | {"policy_layout": "by_future"} if "policy_layout" in document else document
        )

    with start_rewriting_proxy(server.url, replace_layout) as url:
        monkeypatch.setenv("SBR_URL", url)
        code, out, err = run_cli("submit game.csv -a minimax --wait")
    assert code == 0, err
    assert "Nash gap" in out
    assert "The policy layout 'by_future' is unknown" in out


def test_a_cancelled_job_has_no_result(run_with_server):
    submission_id = run_with_server("submit game.csv --steps 1e12").out.strip()
    assert run_with_server(f"cancel {submission_id}").out == f"{submission_id} cancelled\n"
    assert run_with_server(f"result {submission_id}") == (
        1,
        "",
        f"error: job {submission_id} was cancelled\n",
    )


def test_an_unreachable_server_error_suggests_sbr_serve(run_cli, monkeypatch):
    monkeypatch.setenv("SBR_URL", f"http://127.0.0.1:{find_free_port()}")
    code, _, err = run_cli("jobs")
    assert code == 1
    assert "sbr serve" in err


def test_prune_counts_old_jobs(run_with_server, server, monkeypatch):
    monkeypatch.setenv("SBR_DATABASE_URL", server.settings["database_url"])
    submission_id = run_with_server("submit game.csv --steps 10").out.strip()
    run_with_server(f"result {submission_id}")
    assert (
        int(run_with_server("prune --older-than-days 0 --dry-run").out.split()[2].replace(",", ""))
        >= 1
    )
    assert run_with_server("prune --older-than-days 1").out == "Deleted 0 jobs\n"
    assert run_with_server(f"status {submission_id}").code == 0


@pytest.mark.parametrize(
    ("arguments", "slow_imports"),
    [
        (["-m", "sbr_service", "--help"], {"numba", "numpy", "pydantic", "rich"}),
        (["-c", "from sbr_service import Client"], {"numba", "scipy", "fastapi", "sqlalchemy"}),
    ],
)
def test_help_and_the_client_avoid_slow_imports(arguments, slow_imports):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert slow_imports.isdisjoint(line.rpartition("|")[2].strip() for line in log.splitlines())


def test_a_terminal_shows_progress_and_ctrl_c_restores_the_cursor():
    master_fd, terminal_fd = pty.openpty()
    command = [sys.executable, "-m", "sbr_service", "run", "matching_pennies", "--steps", "1e12"]
    environment = build_environment() | {"TERM": "xterm"}
    with (
        subprocess.Popen(command, stderr=terminal_fd, env=environment) as process,
        os.fdopen(master_fd, "rb", buffering=0) as reader,
    ):
        os.close(terminal_fd)
        try:
            output = b""
            while b"0%" not in output:
                output += reader.read(4096)
            process.send_signal(signal.SIGINT)
            while b"Interrupted" not in output:
                output += reader.read(4096)
            assert process.wait(TIMEOUT_SECONDS) == 130
        finally:
            process.kill()
    assert b"Traceback" not in output
    assert output.rindex(b"\x1b[?25h") > output.rindex(b"\x1b[?25l")  # the cursor is visible again


def test_replacing_the_algorithm_drops_file_parameters_but_not_flags(run_cli):
    experiment = {"game": GAME, "algorithm": {"name": "sbr", "exploration": 0.1}}
    Path("experiment").write_text(json.dumps(experiment), "utf-8-sig")
    assert run_cli("run experiment -a minimax --json").json["algorithm"]["name"] == "minimax"
    assert "temperature" in run_cli("run experiment -a minimax --temperature 0.1").err
