"""PostgreSQL as it is found in production: replicas, legacy encodings and shared databases."""

from contextlib import ExitStack, closing
from urllib.parse import quote

import pytest
from sqlalchemy import text

from sbr_worker.settings import Settings
from sbr_worker.store import JobFilter, Store, Unavailable
from sbr_worker.store.database import Database
from sbr_worker.worker import Worker
from tests.support.processes import find_free_port, wait_until
from tests.support.servers import Postgres
from tests.worker.jobs import build_new_job


def is_writable(store):
    try:
        store.maintenance.check()
    except Unavailable:
        return False
    return True


def test_writes_move_to_the_new_primary_after_a_failover():
    with Postgres() as primary, Postgres(primary) as replica:
        hosts = f"127.0.0.1:{primary.port},127.0.0.1:{replica.port}"
        url = f"postgresql://sbr:{primary.password}@{hosts}/postgres"
        with Store(Settings(database_url=url)) as store:
            job_id = store.jobs.submit(build_new_job())
            [(position,)] = primary.execute("SELECT pg_current_wal_lsn()::text")
            wait_until(
                lambda: replica.execute(f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{position}'")
            )
            # The old primary stays up, and keeps its connections.
            primary.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            primary.execute("SELECT pg_reload_conf()")
            wait_until(lambda: not is_writable(store))
            replica.execute("SELECT pg_promote()")
            assert is_writable(store)
            store.jobs.cancel(job_id)
        assert replica.execute("SELECT status FROM jobs") == [("cancelled",)]


def test_a_restart_between_two_calls_is_not_an_outage(postgres_server):
    url = f"{postgres_server.create_url()}&application_name=restarted"
    with Store(Settings(database_url=url)) as store:
        store.maintenance.check()
        assert postgres_server.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'restarted'"
        )
        assert is_writable(store)


def test_a_check_on_a_frozen_server_times_out(postgres_server, caplog):
    with Store(Settings(database_url=postgres_server.create_url())) as store:
        store.maintenance.check()
        with postgres_server.process.suspend():
            assert not is_writable(store)
        assert "database unavailable" in caplog.text
        assert is_writable(store)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1", "WIN1251"])
def test_any_text_is_stored_whatever_the_encoding(postgres_server, encoding):
    database_name = encoding.lower()
    postgres_server.execute(
        f"CREATE DATABASE {database_name} ENCODING '{encoding}' TEMPLATE template0"
    )
    settings = Settings(
        database_url=postgres_server.base_url.removesuffix("postgres") + database_name
    )
    name, tag = "Café µ 囚徒 🎲", "τ=0.1"
    with Store(settings) as store:
        job_id = store.jobs.submit(build_new_job(name=name, tags=[tag]))
        Worker(store, settings).drain_queue()
        job = store.jobs.get(job_id)
        assert (job.status, job.name, list(job.tags)) == ("succeeded", name, [tag])
        for job_filter in [JobFilter(tag=tag), JobFilter(search="囚徒"), JobFilter(search="CAFÉ")]:
            assert [job.id for job in store.jobs.list_page(job_filter).items] == [job_id]
        assert not store.jobs.list_page(JobFilter(search="56da")).items  # 囚 is U+56DA


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://sbr:{password}@127.0.0.1:{closed_port},127.0.0.1:{port}/postgres",
        "postgresql://sbr:{password}@/postgres?host=127.0.0.1:{closed_port}&host=127.0.0.1:{port}",
        "postgresql://sbr:{password}@{directory}:{port}/postgres",
        "postgres:///postgres?host={directory}&port={port}&user=sbr&password={password}",
        "postgresql+psycopg://sbr:{password}@127.0.0.1:{port}/postgres?sslmode=disable",
    ],
)
def test_host_lists_and_sockets_connect(postgres_server, template):
    url = template.format(
        password=postgres_server.password,
        port=postgres_server.port,
        closed_port=find_free_port(),
        directory=quote(str(postgres_server.directory), safe=""),
    )
    options = postgres_server.create_url().partition("?")[2]
    with Store(Settings(database_url=f"{url}{'&' if '?' in url else '?'}{options}")) as store:
        assert is_writable(store)


@pytest.mark.parametrize("revision", ["0001", "ae1027a6acf"])
def test_the_alembic_table_of_another_program_is_left_alone(settings, revision):
    database = Database(settings)
    with database.dialect.lock_for_initialization(), database.dialect.engine.connect() as other:
        other.execute(text("CREATE TABLE alembic_version (version_num TEXT)"))
        other.execute(text("INSERT INTO alembic_version VALUES (:id)"), {"id": revision})
    with Store(settings) as store:
        assert store.jobs.get(store.jobs.submit(build_new_job())).status == "queued"
    with database.read() as connection:
        assert connection.scalars(text("SELECT * FROM alembic_version")).all() == [revision]
    database.close()


def test_dropped_connections_do_not_raise_the_connection_count(postgres_server):
    url = postgres_server.create_url() + "&application_name=limited"
    query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'limited'"
    with closing(Database(Settings(database_url=url))) as database, ExitStack() as stack:
        connections = [stack.enter_context(database.read()) for _ in range(19)]
        with pytest.raises(Unavailable), database.read() as connection:
            connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))
        connections.append(stack.enter_context(database.read()))
        wait_until(lambda: len(postgres_server.execute(query)) == len(connections))
        with pytest.raises(Unavailable), database.read():
            pass
