"""Any input parses to a spec, or to a few short problems with JSON pointers."""

import json

import pytest

from sbr_core import Experiment, InvalidInput
from sbr_core.schema.parsing import MAX_PROBLEMS, parse

GAME = {"kind": "matrix", "payoffs": [[1]]}


def list_problems(body):
    with pytest.raises(InvalidInput) as caught:
        parse(Experiment, body if isinstance(body, bytes) else json.dumps(body).encode())
    return caught.value.problems


def test_bytes_data_and_instances_give_the_same_spec():
    experiment = parse(Experiment, {"game": GAME, "runs": 1e3})
    assert parse(Experiment, experiment) is experiment
    text = json.dumps({"game": GAME, "runs": 1000})
    assert parse(Experiment, text.encode("utf-8-sig")) == experiment


@pytest.mark.parametrize(
    ("fields", "pointer", "detail"),
    [
        ({"rnus": 1}, "/rnus", "did you mean 'runs'?"),
        ({"game": {"kind": "Matrix"}}, "/game/kind", "did you mean 'matrix'?"),
        ({"game": {"payoffs": [[1]]}}, "/game/kind", "is required; choose from matrix"),
        ({"game": {"kind": "matrix"}}, "/game/payoffs", "is required"),
        ({"game": GAME | {"matrix": 1}}, "/game/matrix", "kind, payoffs, opponent_payoffs"),
        ({"game": GAME | {"a/b~": 1}}, "/game/a~1b~0", "unknown field"),
        ({"game": "soccer"}, "/game", "should be an object"),
        ({"algorithm": {"name": "omuw"}}, "/algorithm/name", "did you mean 'omwu'?"),
        ({"algorithm": {"name": "dsbr", "step": 1}}, "/algorithm/step", "did you mean 'steps'?"),
        ({"algorithm": {"name": "dsbr", "steps": 0}}, "/algorithm/steps", "greater than or equal"),
        ({"tags": ["a", "\0"]}, "/tags/1", "no control characters"),
    ],
)
def test_pointers_follow_the_callers_data(fields, pointer, detail):
    (problem,) = list_problems({"game": GAME} | fields)
    assert problem.pointer == pointer
    assert detail in problem.detail


def test_deep_nesting_names_the_limit():
    (problem,) = list_problems(b'{"game": ' + b"[" * 100_000)
    assert "nested past the limit of 200" in problem.detail


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff\xfe{}",
        b'{"game": {"kind": "matrix", "payoffs": [[NaN, 1e999]]}, "seed": Infinity}',
        b'{"game": {"kind": "catalog", "name": "soccer", "params": {"discount": NaN}}}',
        b'{"seed": 1' + b"0" * 10_000 + b"}",
        {"game": GAME, "name": "\ud800"},
        {"game": {"kind": "\0" * 100_000}, "\0" * 100_000: 1},
        {"game": {"kind": ["x"] * 100_000}},
        {"game": GAME | {"payoffs": [["x" * 20] * 300] * 300}},
        {"game": GAME | {"actions": [[0] * 90_000] * 2}, "tags": [0] * 90_000},
        {"game": GAME} | {f"{key:🎲>100}": 1 for key in range(5000)},
        dict.fromkeys(range(100_001)),
        {"game": {"kind": "catalog", "name": "garnet", "params": dict.fromkeys(range(5000))}},
    ],
    ids=lambda body: "",
)
def test_problems_stay_few_short_and_printable(body):
    reported = list_problems(body)
    assert len(reported) <= MAX_PROBLEMS
    assert len(json.dumps(reported, ensure_ascii=False).encode()) < 15_000
    assert all(text.isprintable() for problem in reported for text in problem)


def test_a_lone_surrogate_from_python_is_rejected():
    for game in [GAME | {"actions": [["\ud800"], [""]]}, {"kind": "\ud800"}, GAME | {"\ud800": 1}]:
        with pytest.raises(InvalidInput) as caught:
            parse(Experiment, {"game": game})
        assert str(caught.value).isprintable()
