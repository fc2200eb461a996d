import sys
from pathlib import Path

import pytest

from sbr_service.cli import main
from tests.service.cli.common import TABLE, CommandResult


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    Path("game.csv").write_text(TABLE)

    def run(line, *arguments):
        monkeypatch.setattr(sys, "argv", ["sbr", *line.split(), *arguments])
        with pytest.raises(SystemExit) as raised:
            main()
        return CommandResult(int(raised.value.code), *capsys.readouterr())

    return run


@pytest.fixture
def run_with_server(run_cli, server, monkeypatch):
    monkeypatch.setenv("SBR_URL", server.url)
    return run_cli
