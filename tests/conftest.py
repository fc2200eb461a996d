import pytest

from tests.support.deployment import deploy
from tests.support.servers import Postgres, Redis

pytest.register_assert_rewrite("tests.worker.jobs", "tests.storage.released_database")


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as redis:
        yield redis


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="session")
def server():
    """An embedded `sbr serve` that tests share. A test must cancel its long jobs."""
    with deploy("embedded", workers=2) as deployment:
        yield deployment
