"""The database that sbr 0.1.0 wrote in storage format 1, and the responses that it gave."""

import json
import lzma
from pathlib import Path

from alembic import command, config
from sqlalchemy import MetaData, create_engine, make_url

from sbr_worker import store

DATA_DIRECTORY = Path(__file__).with_name("format_1")
RECORDING = json.loads(lzma.decompress((DATA_DIRECTORY / "responses.json.xz").read_bytes()))
RESPONSES = RECORDING["responses"]
JOB_IDS = RECORDING["jobs"]


def get_released_body(job_name, suffix=""):
    return RESPONSES[f"/v1/jobs/{JOB_IDS[job_name]}{suffix}"]["body"]


UNFINISHED_JOB_NAMES = [name for name in JOB_IDS if not get_released_body(name)["finished_at"]]


def restore_sqlite(directory):
    """Decompress the database into `directory`, and return its URL."""
    path = directory / "released.db"
    path.write_bytes(lzma.decompress((DATA_DIRECTORY / "sbr.db.xz").read_bytes()))
    return f"sqlite:///{path}"


def copy_to_postgresql(sqlite_url, postgresql_url):
    """Create the released schema at `postgresql_url`, and copy every row into it."""
    source_engine = create_engine(sqlite_url)
    target_engine = create_engine(make_url(postgresql_url).set(drivername="postgresql+psycopg"))
    with source_engine.connect() as source, target_engine.begin() as target:
        alembic = config.Config(attributes={"connection": target})
        alembic.set_main_option("script_location", str(Path(store.__file__).parent / "migrations"))
        command.upgrade(alembic, "0001")
        metadata = MetaData()
        metadata.reflect(source)
        for table in metadata.sorted_tables:
            target.execute(table.delete())  # the migration inserts its version and the counters
            target.execute(table.insert(), source.execute(table.select()).mappings().all())
    source_engine.dispose()
    target_engine.dispose()


def assert_contains(actual, expected, path=""):
    """Assert that `actual` equals the JSON data `expected`, except for additional object keys."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), path
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}/{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list), path
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}/{index}")
    else:
        assert actual == expected, path
