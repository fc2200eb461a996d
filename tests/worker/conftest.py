import pytest

from sbr_worker.settings import Settings
from sbr_worker.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/new directory/sbr.db"
    return request.getfixturevalue("postgres_server").create_url()


@pytest.fixture
def settings(database_url):
    return Settings(database_url=database_url)


@pytest.fixture
def store(settings):
    with Store(settings) as store:
        yield store
