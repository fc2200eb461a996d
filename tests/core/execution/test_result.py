"""A result in Python: its statistics, saved files, data frames and summaries."""

import io
import zipfile
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import sbr_core
from sbr_core import InvalidInput, Result, SbrError, trajectory
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.metrics.statistics import compute_extended_statistics
from tests.reference.sampled import build_random_stochastic
from tests.reference.shards import SAMPLED_EXPERIMENT

EXPERIMENTS = {
    "matrix": SAMPLED_EXPERIMENT | {"record_samples": 7, "name": "näme"},
    "ragged": {
        "game": build_random_stochastic([(2, 3), (3, 1), (1, 2)]),
        "algorithm": {"name": "minimax_q", "steps": 300},
        "runs": 2,
    },
    "graph": {"game": {"kind": "catalog", "name": "flow_grid"}},
    "solver": SAMPLED_EXPERIMENT | {"algorithm": {"name": "minimax"}},
}


@pytest.fixture(scope="module")
def result():
    return sbr_core.run(EXPERIMENTS["matrix"])


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_saving_loses_nothing(name, tmp_path):
    result = sbr_core.run(EXPERIMENTS[name])
    result.save(tmp_path / "result")
    loaded = sbr_core.load_result(tmp_path / "result")
    assert loaded == result
    assert loaded.model_dump_json() == result.model_dump_json()
    assert (loaded.experiment, loaded.samples) == (result.experiment, result.samples)
    assert loaded.get_trajectory(0) == result.get_trajectory(0)
    assert loaded.get_trajectory(0).policies
    assert sbr_core.run(loaded.experiment) == result
    assert [path.name for path in tmp_path.iterdir()] == ["result"]
    assert len(repr(loaded)) < 250
    assert "nash_gap" in loaded._repr_html_()


def test_equality_covers_every_runs_checkpoints(result):
    assert Result.model_validate_json(result.model_dump_json()) != result
    for change in [{"checkpoints": 7}, {"keep_policies": False}, {"record_samples": 6}]:
        other = sbr_core.run(EXPERIMENTS["matrix"] | change)
        assert other.runs == result.runs
        assert other != result


def test_a_result_from_json_saves_what_it_has(result, tmp_path):
    attachments = {"trajectory": result.trajectory, "samples": result.samples}
    parsed = Result.model_validate_json(result.model_dump_json()).model_copy(update=attachments)
    parsed.save(tmp_path / "result")
    assert sbr_core.load_result(tmp_path / "result") == parsed
    with pytest.raises(SbrError, match="parsed from JSON"):
        parsed.to_dataframe()


def test_a_damaged_or_foreign_file_is_rejected(result, tmp_path):
    result.save(tmp_path / "result")
    content, foreign = (tmp_path / "result").read_bytes(), io.BytesIO()
    with zipfile.ZipFile(foreign, "w") as archive:
        archive.writestr("0.header", "text")
    flipped = bytearray(content)
    flipped[zipfile.ZipFile(tmp_path / "result").getinfo("2.plan").header_offset + 100] ^= 1
    for data in [b"", b"{}", content[:-100], flipped, foreign.getvalue()]:
        with pytest.raises(InvalidInput, match="damaged"):
            sbr_core.load_result(io.BytesIO(data))


def test_the_data_frame_and_the_csv_hold_every_runs_curve(result, tmp_path):
    frame = result.to_dataframe()
    assert list(frame) == ["run", "step", "metric", "value"]
    for run, rows in frame.query("metric == 'nash_gap'").groupby("run"):
        expected = result.get_trajectory(run)
        assert rows.step.tolist() == expected.steps
        assert rows.value.tolist() == expected.metrics["nash_gap"].mean.tolist()
        assert rows.value.iloc[-1] == result.runs[run].metrics["nash_gap"]
    result.to_csv(tmp_path / "curves.csv")
    written = pd.read_csv(tmp_path / "curves.csv")
    pd.testing.assert_frame_equal(written, frame, check_exact=True)
    with pytest.raises(InvalidInput, match="from 0 to 4"):
        result.get_trajectory(5)


def test_intervals_and_quantiles_match_scipy_and_pandas(result):
    gaps = result.to_dataframe().query("metric == 'nash_gap'").groupby("step").value
    band, statistics = result.trajectory.metrics["nash_gap"], result.summary["nash_gap"]
    for name, level in {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}.items():
        np.testing.assert_allclose(getattr(band, name), gaps.quantile(level))
    expected = scipy.stats.ttest_1samp(gaps.get_group(2000), 0).confidence_interval(0.95)
    assert (statistics.ci_low, statistics.ci_high) == pytest.approx(expected)
    assert (band.ci_low[-1], band.ci_high[-1]) == pytest.approx(expected)
    assert statistics.count == 5


def test_one_run_has_no_interval():
    result = sbr_core.run(SAMPLED_EXPERIMENT | {"runs": 1})
    assert list(result.summary["nash_gap"].model_dump()) == ["mean", "std", "min", "max", "count"]
    assert result.trajectory.metrics["nash_gap"].ci_low is None


def test_statistics_of_extreme_values_are_finite():
    statistics = compute_extended_statistics(np.array([-1.7e308, 1.7e308]))
    assert np.isfinite(list(statistics.values())).all()


def test_aggregation_through_a_file_gives_the_same_bits(result, monkeypatch):
    monkeypatch.setattr(trajectory, "MAX_UNSPILLED_BYTES", 1)
    monkeypatch.setattr(trajectory, "MAX_VALUES_PER_WINDOW", 35)
    segments = reversed(result.get_output().segments)
    assert trajectory.aggregate_segments(segments) == result.trajectory


def test_the_version_is_the_distributions():
    assert sbr_core.__version__ == version("sbr")


def test_an_experiment_of_python_objects_can_be_read_back_and_extended():
    game = type(sbr_core.run(SAMPLED_EXPERIMENT).experiment.game)(payoffs=np.eye(2))
    algorithm = ALGORITHMS["regret_matching"](steps=100)
    result = sbr_core.run({"game": game, "algorithm": algorithm})
    assert result.experiment == sbr_core.Experiment(game=game, algorithm=algorithm)
    assert sbr_core.extend_run(result, 200).steps == 200
