"""Which requests the use cases pass to the process pool, and that they store nothing first."""

import io
import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from sbr_core import InvalidInput
from sbr_core.theory import TheoryOptions
from sbr_service.service import Service
from sbr_service.settings import ServiceSettings
from sbr_service.use_cases import games, outputs, submissions, theory
from sbr_worker.store import Store
from tests.service.api.common import GAME, SMALL_EXPERIMENT

SMALL_CATALOG_GAME = {
    "kind": "catalog",
    "name": "random_matrix",
    "params": {"rows": 1500, "columns": 2},
}
LARGE_CATALOG_GAME = SMALL_CATALOG_GAME | {"params": {"rows": 1500, "columns": 1500}}
PADDING = b" " * (1 << 20)


def encode(data):
    return json.dumps(data).encode()


def build_compressed_npz(action_count):
    file = io.BytesIO()
    np.savez_compressed(file, payoffs=np.zeros((action_count, action_count), np.int8))
    return file.getvalue()


@pytest.fixture
def service(tmp_path):
    """A service with no pool, like the one in a pool process."""
    settings = ServiceSettings(database_url=f"sqlite:///{tmp_path}/sbr.db")
    with Store(settings) as store:
        yield Service(settings, store, mark_write_started=Mock())


def is_offloaded(service, use_case, *args):
    pool = Mock()
    service.mark_write_started.reset_mock()
    result = use_case(replace(service, pool=pool), *args)
    if not pool.mock_calls:
        return False
    [(method_name, arguments, _)] = pool.mock_calls
    assert arguments[: len(args) + 1] == (use_case, *args)
    service.mark_write_started.assert_not_called()
    return result is getattr(pool, method_name).return_value


def test_job_is_offloaded_by_body_size_or_declared_game_size(service):
    for body, expected in [
        (encode(SMALL_EXPERIMENT), False),
        (encode(SMALL_EXPERIMENT) + PADDING, True),
        (encode({"game": SMALL_CATALOG_GAME}), False),
        (encode({"game": LARGE_CATALOG_GAME}), True),
    ]:
        assert is_offloaded(service, submissions.submit_job, body, None) == expected
        assert is_offloaded(service, theory.build_report, body, TheoryOptions()) == expected


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ({"seed": list(range(100))}, False),
        ({"seed": list(range(101))}, True),
        ({"game": [GAME, LARGE_CATALOG_GAME]}, True),
        ({"game.params.columns": [3, 1500]}, True),
        ({"game.params.columns": [60]}, False),
        ({"game.params.columns": [60], "seed": list(range(50))}, True),
    ],
)
def test_sweep_is_offloaded_by_point_count_or_total_game_size(service, grid, expected):
    body = encode({"experiment": {"game": SMALL_CATALOG_GAME}, "grid": grid})
    assert is_offloaded(service, submissions.submit_sweep, body, None) == expected


@pytest.mark.parametrize(("action_count", "expected"), [(3, False), (3000, True)])
def test_npz_is_offloaded_by_unpacked_size(service, action_count, expected):
    body = build_compressed_npz(action_count)
    assert is_offloaded(service, games.store_game, body, "application/x-npz") == expected


@pytest.mark.parametrize(("game", "expected"), [(GAME, False), (LARGE_CATALOG_GAME, True)])
def test_stored_game_and_its_job_are_offloaded_by_stored_size(service, game, expected):
    game_id = games.store_game(service, encode(game), "application/json").id
    body = encode({"game": {"kind": "stored", "id": game_id}})
    assert is_offloaded(service, games.export_game, game_id, "nfg") == expected
    assert is_offloaded(service, submissions.submit_job, body, None) == expected
    job_id = submissions.submit_job(service, body).id
    assert is_offloaded(service, outputs.get_labels, job_id) == expected


def test_only_valid_submissions_mark_the_start_of_a_write(service):
    with pytest.raises(InvalidInput):
        submissions.submit_job(service, encode(SMALL_EXPERIMENT | {"runs": 10**9}))
    service.mark_write_started.assert_not_called()
    submissions.submit_job(service, encode(SMALL_EXPERIMENT))
    submissions.submit_sweep(service, encode({"grid": {"game": [GAME]}}))
    games.store_game(service, encode(GAME), "application/json")
    assert service.mark_write_started.call_count == 3
