import numba
import pytest


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """An empty kernel cache for this process."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
