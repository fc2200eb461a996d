import pytest

from tests.service.api.common import API_KEY
from tests.support.deployment import MODES, deploy


@pytest.fixture(scope="module", params=MODES)
def deployment(request):
    """A server with workers, in each mode."""
    if request.param == "embedded":
        yield request.getfixturevalue("server")
    else:
        with deploy(request.param) as deployment:
            yield deployment


@pytest.fixture(scope="session")
def server_without_workers():
    """A server with no workers, so that its jobs stay queued."""
    with deploy("embedded", workers=0, allowed_hosts="sbr.example") as deployment:
        yield deployment


@pytest.fixture(scope="session")
def server_with_api_keys():
    """A server with keys, low limits and no workers. Its `client` sends a key."""
    limits = {
        "max_body_bytes": 2_000_000,
        "max_json_values": 5000,
        "max_nesting": 10,
        "max_request_seconds": 1,
        "max_queue_depth": 3,
        "max_game_size": 1000,
        "max_runs": 10,
        "max_steps": "1e7",
        "max_output_size": 10_000,
        "max_sweep_points": 6,
    }
    with deploy("embedded", workers=0, api_keys=f"{API_KEY}, second", **limits) as deployment:
        deployment.client.headers["Authorization"] = f"Bearer {API_KEY}"
        yield deployment
