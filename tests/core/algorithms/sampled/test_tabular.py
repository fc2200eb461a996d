"""A user's learner: compiled code against the Python interpreter, and the errors that it gets."""

import math
import runpy
from textwrap import indent
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest

import sbr_core
from examples.plugin.sbr_optimistic_q import OptimisticQ
from sbr_core import (
    Distribution,
    InvalidInput,
    MethodFailed,
    PerAction,
    PerPlayer,
    PerState,
    TabularLearner,
    argmax,
    sample_index,
)
from sbr_core.algorithms.sampled import q_learning
from tests.reference.sampled import (
    ReferenceEnvironment,
    assert_matches,
    build_random_matrix,
    build_random_stochastic,
)

MATRIX = build_random_matrix(4, 3)
RAGGED = build_random_stochastic([(2, 3), (3, 1), (1, 2), (4, 4), (2, 2)], terminal=True)
MAX_HALVINGS = 5


def count_halvings(number, limit=MAX_HALVINGS):
    count = 0
    while abs(number) > 0.05:
        if count == limit:
            return -1
        number, count = number / 2, count + 1
    return count


class EveryConstruct(TabularLearner):
    name: Literal["every_construct"] = "every_construct"
    temperature: float = 0.5
    mode: Literal["soft", "hard"] = "soft"
    limit: int | None = None

    variables = {
        "q": PerAction("temperature"),
        "policy": Distribution(),
        "v": PerState(),
        "arithmetic": PerState(),
        "functions": PerState(1.0),
        "best_reward": PerPlayer(-5.0),
    }

    def compute_value(self, state):
        if self.mode == "hard" or self.limit is not None:
            return max(state.q)
        return sum(state.policy[action] * q for action, q in enumerate(state.q))

    def select_action(self, state, random):
        if state.step % 7 == 0:
            return argmax(state.q)
        return sample_index(state.policy, random())

    def update(self, state, action, reward, discount, next_state):
        q = state.q
        q[action] += (reward + discount * next_state.v - q[action]) * (state.step + 2) ** -0.6
        largest = max(q)
        total = sum(math.exp((value - largest) / self.temperature) for value in q)
        for other in range(len(q) - 1, -1, -1):
            state.policy[other] = math.exp((q[other] - largest) / self.temperature) / total
        state.v = self.compute_value(state)
        state.best_reward = max(state.best_reward, reward)
        number = 9 * reward
        state.arithmetic += number // 0.7 + number % -0.7 + int(number) % 3 + number**3 / 99
        state.arithmetic += round(number) + math.ceil(number) + count_halvings(number) + min(q)
        state.functions += math.tanh(number) + math.tanh(reward / 999) + 2**reward
        if (reward > 0 and math.log(reward) < -0.5) or all(value > 0 for value in q):
            state.functions -= math.sqrt(abs(reward)) + math.isfinite(number)
        state.functions += math.log(5e-320) / 700 + math.exp(705 + reward) / 1e306


def run_in_interpreter(experiment, run_index):
    """Run the untranslated methods, and return the game and `[player][state]` namespaces."""
    environment = ReferenceEnvironment(experiment, run_index, ends_episodes=True)
    algorithm, game = environment.algorithm, environment.game

    def create_state(action_count):
        state = SimpleNamespace(action_count=action_count)
        for name, variable in algorithm.variables.items():
            is_uniform = isinstance(variable, Distribution)
            value = 1 / action_count if is_uniform else variable.get_initial(algorithm)
            setattr(
                state, name, [value] * action_count if isinstance(variable, PerAction) else value
            )
        return state

    players = [list(map(create_state, counts)) for counts in game.action_counts.T.tolist()]
    for step in range(algorithm.steps):
        policies = []
        for states, sample in zip(players, environment.get_action_samples(step), strict=True):
            state = states[environment.state]
            state.step = step
            action = algorithm.select_action(state, sample.item)
            policies.append(np.eye(state.action_count)[action])
        index, actions, rewards, next_index = environment.run_step(policies)
        for states, action, reward in zip(players, actions, rewards, strict=True):
            state, discount = states[index], environment.continuation
            algorithm.update(state, action, float(reward), discount, states[next_index])
            for name, variable in algorithm.variables.items():
                for other in states if isinstance(variable, PerPlayer) else ():
                    setattr(other, name, getattr(state, name))
    return game, players


@pytest.mark.parametrize(
    ("learner", "game"), [(EveryConstruct, RAGGED), (OptimisticQ, RAGGED), (OptimisticQ, MATRIX)]
)
def test_compiled_code_matches_the_interpreter_at_every_width(learner, game):
    experiment = {"game": game, "algorithm": learner(steps=600), "runs": 3}
    runs = sbr_core.run(experiment).runs
    assert sbr_core.run(experiment | {"runs": 1}).runs == runs[:1]
    game, players = run_in_interpreter(experiment, 2)

    def collect(name):
        return [[np.array(getattr(state, name)) for state in states] for states in players]

    policies = [
        [(row + (not row.any())) / (row.sum() or len(row)) for row in rows]
        for rows in collect(learner.policy_variable)
    ]
    estimates = {name: collect(name) for name in learner.variables if name != "policy"}
    assert runs[2].estimates.keys() == estimates.keys()
    assert_matches(runs[2], game, policies, **estimates)


def test_optimistic_q_finds_the_best_response():
    algorithm = OptimisticQ(
        steps=200_000, fixed_opponent={"player": 2, "policy": [0.5, 0.25, 0.25]}
    )
    game = {"kind": "catalog", "name": "rock_paper_scissors"}
    assert (
        sbr_core.run({"game": game, "algorithm": algorithm}).summary["best_response_gap"].max < 0.02
    )


TEMPLATE = """\
import math
import numpy as np
from sbr_core import PerAction, PerState, TabularLearner
class Learner(TabularLearner):
    name: str = "learner"
    rate: float = 0.5
    variables = {{"q": PerAction(1.0), "v": PerState(), "w": PerState()}}
    policy_variable = "q"
    def update(self, state, action, reward, discount, next_state):
{update}
    def select_action(self, state, random):
{select_action}
"""


def run_source(directory, update="pass", select_action="return 0", run_count=1):
    """Run a learner with these bodies. An error is expected at a line with `# here`."""
    bodies = {"update": update, "select_action": select_action}
    source = TEMPLATE.format(**{name: indent(body, " " * 8) for name, body in bodies.items()})
    (path := directory / "mine.py").write_text(source)
    learner = runpy.run_path(str(path))["Learner"](steps=2000)
    return sbr_core.run({"game": RAGGED, "algorithm": learner, "runs": run_count})


def assert_names_line(error, directory):
    lines = (directory / "mine.py").read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith("# here"))
    assert f"mine.py:{number}," in str(error)
    assert lines[number - 1].strip() in str(error)


@pytest.mark.parametrize(
    ("method", "body", "detail"),
    [
        ("update", "state.count = 1  # here", "has no attribute count; it has q, v"),
        ("update", "state.v = self.rat  # here", "self has no attribute rat"),
        ("update", "state.v = rewrd  # here", "rewrd is not defined"),
        ("update", "state.v = np.exp(reward)  # here", "np.exp cannot be compiled"),
        ("update", "state.v = np.argmax(state.q)  # here", "np.argmax cannot be compiled"),
        ("update", "print(reward)  # here", "print cannot be compiled"),
        ("update", "state.v = [1, 2][action]  # here", r"\[1, 2\] cannot be compiled"),
        ("update", "state.v = state.q[:2]  # here", "cannot be compiled"),
        ("update", "state.q[reward] = 1  # here", "must be an integer"),
        ("update", "state.q = 0  # here", "assign its entries"),
        ("update", "state.v = state.q * 2  # here", "not the array state.q"),
        ("update", "state.v[0] = 1  # here", "only arrays"),
        ("update", "next_state.q[0] = 1  # here", "read-only"),
        ("update", "self.rate = 1  # here", "cannot be assigned"),
        ("update", "if reward > 0:\n    x = 1\nstate.v = x  # here", "may be unassigned"),
        ("update", "for a in range(2):\n    pass\nstate.v = a  # here", "may be unassigned"),
        ("update", "for action in range(2):  # here\n    pass", "already in use"),
        ("update", "try:  # here\n    pass\nfinally:\n    pass", "this statement"),
        ("update", "self.update(state, 0, 0, 0, state)  # here", "recursion"),
        ("update", "self.select_action()  # here", "missing a required argument"),
        ("update", "x = [q for q in state.q]  # here", "cannot be stored"),
        ("select_action", "return random() * 2  # here", "must be an integer"),
        ("select_action", "if random() < 0.5:\n    return 0  # here", "not on all"),
        ("select_action", "state.v = 1  # here", "not None"),
    ],
)
def test_code_that_cannot_compile_is_rejected_at_its_line(method, body, detail, tmp_path):
    with pytest.raises(InvalidInput, match=detail) as caught:
        run_source(tmp_path, **{method: body})
    assert caught.value.problems[0].pointer == "/algorithm/name"
    assert_names_line(caught.value, tmp_path)


class Faulty(TabularLearner):
    """Has the fault with the index `fault`, in states with one action."""

    name: Literal["faulty"] = "faulty"
    fault: int

    variables = {"q": PerAction(1.0), "v": PerState()}
    policy_variable = "q"

    def select_action(self, state, random):
        return 1 if self.fault == 0 else int(random() * state.action_count)

    def update(self, state, action, reward, discount, next_state):
        spare_count = state.action_count - 1
        if self.fault == 1:
            state.q[1] = 1
        elif self.fault == 2:
            state.v = state.q[spare_count - 1]
        elif self.fault == 3:
            state.v = next_state.q[action]
        elif self.fault == 4:
            state.v = 1 / spare_count
        elif self.fault == 5:
            state.v = math.log(spare_count)
        elif self.fault == 6:
            assert spare_count, "only one action"
        elif self.fault == 7:
            while not spare_count:
                state.v += 1
        elif self.fault == 8:
            state.q[0] = spare_count - 1
        elif spare_count:
            state.v = state.q[1] / spare_count + math.log(spare_count)


@pytest.mark.parametrize("run_count", [1, 8])
@pytest.mark.parametrize(
    ("fault", "detail"),
    list(
        enumerate(
            [
                "select_action must return from 0 .* return 1 if",
                r"state.q is out of range.*test_tabular.py:\d+, in update: state.q\[1\] = 1",
                r"out of range.*spare_count - 1\]",
                "index of next_state.q is out of range",
                "division by zero.*1 / spare_count",
                "logarithm is not positive.*math.log",
                "only one action",
                "more than 10,000,000 iterations.*while not",
                "weight that is negative",
            ]
        )
    ),
)
def test_a_run_time_fault_fails_the_run_at_its_line(fault, detail, run_count):
    experiment = {"game": RAGGED, "algorithm": Faulty(fault=fault, steps=500), "runs": run_count}
    with pytest.raises(MethodFailed, match=detail):
        sbr_core.run(experiment)


def test_a_fault_in_a_branch_that_a_lane_does_not_take_is_no_fault():
    experiment = {"game": RAGGED, "algorithm": Faulty(fault=-1, steps=500), "runs": 8}
    values = sbr_core.run(experiment).runs[0].estimates["v"][0]
    np.testing.assert_allclose(values[:4], [1, 1 / 2 + math.log(2), 0, 1 / 3 + math.log(3)])


def test_successive_random_numbers_are_independent(tmp_path):
    body = "first, second = random(), random()\nstate.v += 1\nstate.w += (first < 0.5) * second"
    estimates = run_source(tmp_path, select_action=f"{body}\nreturn 0").runs[0].estimates
    assert estimates["w"][0].sum() / estimates["v"][0].sum() == pytest.approx(0.25, abs=0.025)


def test_a_changed_global_is_translated_again(monkeypatch):
    experiment = {"game": RAGGED, "algorithm": {"name": "independent_q", "steps": 300}}
    before = sbr_core.run(experiment).runs
    monkeypatch.setattr(q_learning, "BURN_IN_VISITS_PER_ACTION", 2)
    assert sbr_core.run(experiment).runs != before
