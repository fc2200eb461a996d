import pytest

from sbr_core import SbrError
from sbr_worker.settings import Settings
from sbr_worker.store import Store


def test_counts_accept_exponents_and_empty_variables_are_unset(monkeypatch):
    monkeypatch.setenv("SBR_MAX_RUNS", "1e3")
    monkeypatch.setenv("SBR_BROKER_URL", "")
    settings = Settings.from_environment()
    assert (settings.limits.max_runs, settings.broker_url) == (1000, None)


def test_secrets_are_never_shown():
    url = "://me:hunter2@127.0.0.1/0"
    settings = Settings(database_url=f"postgresql{url}", broker_url=f"redis{url}")
    assert "hunter2" not in f"{settings} {settings!r} {settings.model_dump_json()}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SBR_BROKER_URL", "amqp://me:hunter2@127.0.0.1"),
        ("SBR_BROKER_URL", "redis://me:hunter2/x@127.0.0.1"),
        ("SBR_LEASE_SECONDS", "0"),
        ("SBR_MAX_RUNS", "1.5"),
    ],
)
def test_a_bad_value_names_its_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SbrError, match=name) as raised:
        Settings.from_environment()
    assert "hunter2" not in str(raised.value)


def test_a_password_with_an_at_sign_is_rejected_and_not_shown():
    with pytest.raises(SbrError, match="%40") as raised:
        Store(Settings(database_url="postgresql://me:hunter@2secret@127.0.0.1/sbr"))
    assert "2secret" not in str(raised.value)


def test_a_file_that_is_not_a_database_is_reported(tmp_path):
    (tmp_path / "notes").write_text("not a database\n" * 100)
    with (
        Store(Settings(database_url=f"sqlite:///{tmp_path}/notes")) as store,
        pytest.raises(SbrError, match="SBR_DATABASE_URL: file is not a database"),
    ):
        store.jobs.list_page()
