import pytest

from sbr_core import SbrError
from sbr_service.settings import ServiceSettings


def test_lists_and_counts_are_parsed_from_the_environment(monkeypatch):
    monkeypatch.setenv("SBR_API_KEYS", "first, second,")
    monkeypatch.setenv("SBR_MAX_BODY_BYTES", "1e3")
    settings = ServiceSettings.from_environment()
    assert [key.get_secret_value() for key in settings.api_keys] == ["first", "second"]
    assert settings.max_body_bytes == 1000


def test_api_keys_are_redacted():
    settings = ServiceSettings(api_keys="hunter2")
    assert "hunter2" not in f"{settings} {settings!r} {settings.model_dump_json()}"


@pytest.mark.parametrize(
    ("name", "value"), [("SBR_API_KEYS", " , "), ("SBR_MAX_REQUEST_SECONDS", "0")]
)
def test_invalid_value_names_its_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SbrError, match=name):
        ServiceSettings.from_environment()
