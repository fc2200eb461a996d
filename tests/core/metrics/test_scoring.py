import numpy as np
import pytest

import sbr_core
from sbr_core.metrics.scoring import score_policies


def build_game(spec):
    return sbr_core.Experiment(game=spec).game.build(sbr_core.Limits())


def test_matrix_scores_have_their_closed_form():
    table, rng = np.array([[3.0, -1, 0], [-2, 1, 2]]), np.random.default_rng(0)
    rows, columns = rng.dirichlet([1, 1], 40), rng.dirichlet([1, 1, 1], 40)
    game = build_game({"kind": "matrix", "payoffs": table})
    scores = score_policies(game, zip(rows, columns, strict=True))
    np.testing.assert_allclose(scores.values[:, 0], ((rows @ table) * columns).sum(axis=1))
    expected = (columns @ table.T).max(axis=1) - (rows @ table).min(axis=1)
    np.testing.assert_allclose(scores.nash_gap, expected)


@pytest.mark.parametrize("name", ["big_match", "congestion", "flow_grid", "kuhn_poker"])
def test_a_results_policies_score_as_it_reports(name):
    spec = {"kind": "catalog", "name": name}
    algorithm = {"name": "evaluate", "policies": "uniform"}
    [run] = sbr_core.run({"game": spec, "algorithm": algorithm}).runs
    scores = score_policies(build_game(spec), [run.policies] * 2)
    np.testing.assert_allclose(scores.gains, [run.gains] * 2, atol=1e-9)


def test_an_invalid_profile_is_named_by_its_index():
    game = build_game({"kind": "catalog", "name": "matching_pennies"})
    with pytest.raises(sbr_core.InvalidInput, match="/1/0: sums to 2"):
        score_policies(game, [[[1, 0], [1, 0]], [[1, 1], [1, 0]]])
