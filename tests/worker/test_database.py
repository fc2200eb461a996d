"""Migrations, and databases that cannot be used."""

import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from sbr_core import SbrError
from sbr_worker.settings import Settings
from sbr_worker.store import Store, Unavailable, tables
from sbr_worker.store.database import VERSION_TABLE, Database
from tests.support.deployment import build_environment
from tests.worker.jobs import build_new_job

MIGRATE_ON_INPUT_SCRIPT = """
import alembic.command
from sbr_worker.settings import Settings
from sbr_worker.store import Store
with Store(Settings()) as store:
    input("ready\\n")
    store.maintenance.check()
"""


@pytest.fixture
def database(settings):
    database = Database(settings)
    yield database
    database.close()


def test_the_migrations_reproduce_the_schema(database):
    with database.read() as connection:
        options = {"compare_server_default": True, "version_table": VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_several_processes_can_migrate_at_once(database_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, variables = (
        [sys.executable, "-c", MIGRATE_ON_INPUT_SCRIPT],
        build_environment(database_url=database_url),
    )
    processes = [subprocess.Popen(command, env=variables, **pipes) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.communicate(timeout=60)
    assert [process.returncode for process in processes] == [0] * 3


def test_a_database_from_a_newer_version_is_rejected(database, settings):
    with database.write() as connection:
        connection.execute(text("UPDATE sbr_version SET version_num = '9999'"))
    with Store(settings) as store, pytest.raises(SbrError, match="newer sbr"):
        store.maintenance.check()


def test_a_failed_transaction_is_rolled_back(database, store):
    def write_and_fail():
        with database.write() as connection:
            connection.execute(text("UPDATE counters SET value = 7"))
            raise KeyError

    with pytest.raises(KeyError):
        write_and_fail()
    assert store.maintenance.get_counts().steps_total == 0


def test_a_postgresql_that_turned_read_only_is_unavailable_for_writes(postgres_server):
    """Hosted databases do this when their disk fills up."""
    url = postgres_server.create_url()
    with Store(Settings(database_url=url)) as store:
        job_id = store.jobs.submit(build_new_job())
    with Store(Settings(database_url=f"{url}%20-cdefault_transaction_read_only%3Don")) as store:
        assert store.jobs.get(job_id).status == "queued"
        with pytest.raises(Unavailable):
            store.maintenance.check()


def test_a_wrong_password_reaches_neither_the_error_nor_the_log(postgres_server, caplog):
    url = postgres_server.create_url().replace(postgres_server.password, "hunter2")
    with Store(Settings(database_url=url)) as store, pytest.raises(Unavailable) as raised:
        store.maintenance.check()
    assert "password authentication failed" in caplog.text
    assert "hunter2" not in caplog.text + str(raised.value)


@pytest.mark.parametrize("url", ["hunter2", "sqlite://", "mysql://me:hunter2@127.0.0.1/sbr"])
def test_an_unusable_url_is_named_but_not_shown(url):
    with pytest.raises(SbrError, match="SBR_DATABASE_URL") as raised:
        Store(Settings(database_url=url))
    assert "hunter2" not in str(raised.value)


def test_a_tilde_in_a_sqlite_path_is_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with Store(Settings(database_url="sqlite:///~/data/sbr.db")) as store:
        store.maintenance.check()
    assert (tmp_path / "home/data/sbr.db").stat().st_size
    assert not (tmp_path / "~").exists()
