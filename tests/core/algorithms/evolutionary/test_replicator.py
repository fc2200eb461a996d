import numpy as np
import pytest

from sbr_core import InvalidInput
from tests.reference.general_sum import draw_payoffs, run_algorithm, take_replicator_step

CYCLE = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])


@pytest.mark.parametrize("mutation", [0, 0.3])
@pytest.mark.parametrize("shape", [(2, 2), (9, 6), (3, 1, 5), (2, 3, 2, 2)])
def test_steps_match_a_transcription(shape, mutation):
    payoffs, rng = draw_payoffs(shape, 0), np.random.default_rng(0)
    policies = [rng.dirichlet(np.ones(count)) for count in shape]
    parameters = {"stepsize": 0.4, "mutation": mutation}
    run = run_algorithm(
        payoffs, "replicator", steps=50, initial_policies=policies, **parameters
    ).runs[0]
    for _ in range(50):
        policies = take_replicator_step(payoffs, policies, **parameters)
    assert np.hstack(run.policies) == pytest.approx(np.hstack(policies), abs=1e-12)


def test_rock_paper_scissors_keeps_its_orbit_unless_there_is_mutation():
    start = [[0.5, 0.3, 0.2]] * 2
    orbit = run_algorithm([CYCLE, -CYCLE], "replicator", initial_policies=start).runs[0]
    assert np.prod(orbit.policies) == pytest.approx(np.prod(start), rel=1e-6)
    damped = run_algorithm([CYCLE, -CYCLE], "replicator", initial_policies=start, mutation=0.1)
    assert np.hstack(damped.runs[0].policies) == pytest.approx(1 / 3)


def test_an_absent_action_appears_only_by_mutation():
    payoffs, start = np.indices((2, 2)), [[1, 0], [0.5, 0.5]]
    run = run_algorithm(payoffs, "replicator", initial_policies=start).runs[0]
    assert run.policies[0].tolist() == [1, 0]
    run = run_algorithm(payoffs, "replicator", initial_policies=start, mutation=0.01).runs[0]
    assert run.policies[0][1] > 0.99


@pytest.mark.parametrize(
    ("stepsize", "message"),
    [
        (0.6, r"at most 1 / \(payoff range \+ mutation\) = 0.5"),
        ([0.1], "each of 2 players"),
        (0, "above 0"),
    ],
)
def test_an_invalid_stepsize_is_rejected(stepsize, message):
    with pytest.raises(InvalidInput, match=f"/algorithm/stepsize: .*{message}"):
        run_algorithm([CYCLE, -CYCLE], "replicator", stepsize=stepsize)
