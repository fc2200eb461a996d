"""The state size that the limits count, against the arrays that a process allocates."""

import pytest

from sbr_core import Experiment, Limits
from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.execution.plan import build_plan
from sbr_core.schema.parsing import parse
from tests.reference.sampled import build_random_matrix, build_random_stochastic

MATRIX = build_random_matrix(7, 3)
STOCHASTIC = build_random_stochastic([(2, 3), (5, 1), (1, 2), (4, 4)])
PAPER_STEPSIZE = {"stepsize": {"kind": "constant", "alpha": 0.1, "beta": 0.01}}


@pytest.fixture
def measure_entry_counts(monkeypatch):
    """Return a function that gives the counted and the allocated entries of one run."""
    # No step is run, so no kernel needs compiling.
    monkeypatch.setattr(UpdateRule, "bind_kernel", lambda *arguments: None)

    def measure(game, algorithm):
        plan = build_plan(parse(Experiment, {"game": game, "algorithm": algorithm}), Limits())
        process = plan.algorithm.start(Setup(plan.game, 0, range(1)))
        allocated_count = process.state["memory"].size // plan.count_lanes(1)
        return plan.algorithm.count_state_entries(plan.game), allocated_count

    return measure


@pytest.mark.parametrize("game", [MATRIX, STOCHASTIC], ids=["matrix", "stochastic"])
@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("vi_sbr", {}),
        ("vi_sbr", PAPER_STEPSIZE),
        ("bandit_mirror", {}),
        ("independent_q", {}),
        ("wolf_phc", {}),
        ("minimax_q", {}),
    ],
)
def test_the_counted_state_is_the_allocated_state(measure_entry_counts, game, name, fields):
    counted, allocated = measure_entry_counts(game, {"name": name} | fields)
    assert counted == allocated


@pytest.mark.parametrize("name", ["sbr", "fictitious_play", "regret_matching"])
def test_the_counted_state_bounds_that_of_a_matrix_learner(measure_entry_counts, name):
    counted, allocated = measure_entry_counts(MATRIX, {"name": name})
    assert allocated <= counted < 3 * allocated
