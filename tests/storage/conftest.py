import pytest

from sbr_worker.settings import Settings
from sbr_worker.store import Store
from tests.storage.released_database import copy_to_postgresql, restore_sqlite


@pytest.fixture
def sqlite_url(tmp_path):
    return restore_sqlite(tmp_path)


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, sqlite_url):
    if request.param == "sqlite":
        return Settings(database_url=sqlite_url)
    postgresql_url = request.getfixturevalue("postgres_server").create_url()
    copy_to_postgresql(sqlite_url, postgresql_url)
    return Settings(database_url=postgresql_url)


@pytest.fixture
def store(settings):
    """A store on a fresh copy of the released database."""
    with Store(settings) as store:
        yield store
