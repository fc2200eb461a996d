"""The flags that override how a game file is read, and the preview."""

from pathlib import Path

import pytest
import xlsxwriter

from sbr_core.games.formats import ReadOptions


def test_every_reading_option_has_a_flag(run_cli):
    for command in "run", "submit", "preview", "theory":
        words = run_cli(f"{command} --help").out.split()
        assert {f"--{name.replace('_', '-')}" for name in ReadOptions.model_fields} <= set(words)


def test_a_run_shows_the_reading_on_standard_error(run_cli):
    result = run_cli("run game.csv -a minimax --json")
    assert result.json["runs"]
    assert "Left Right Top 3, -3 -1, 1 Bottom -2, 2 1, -1" in " ".join(result.err.split())


@pytest.mark.parametrize(
    ("flags", "first_cell"), [("--pairs", [6, 5]), ("--no-pairs --decimal ,", [6.5, -6.5])]
)
def test_flags_resolve_an_ambiguous_table(run_cli, flags, first_cell):
    Path("pairs.csv").write_text("6,5\t1,12\n12,1\t3,3\n")
    assert "pass --pairs or --no-pairs" in run_cli("preview pairs.csv").err
    assert run_cli(f"preview pairs.csv {flags} --json").json["cells"][0][0] == first_cell


def test_a_workbook_is_read_by_sheet(run_cli):
    with xlsxwriter.Workbook("games.xlsx") as workbook:
        for name, corner in {"first": 5, "second": 7}.items():
            sheet = workbook.add_worksheet(name)
            sheet.write_row(0, 0, [corner, -1])
            sheet.write_row(1, 0, [-1, 1])
    assert "--sheet" in run_cli("run games.xlsx").err
    assert "Player 1, value 0.6 " in run_cli("run games.xlsx --sheet second -a minimax").text


def test_the_encoding_flag_decodes_labels(run_cli):
    Path("russian.csv").write_text(",да,щи\nдым,1,2\nшип,4,3\n", "cp1251")
    assert "дым" in run_cli("preview russian.csv --encoding cp1251").text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run game.csv --decimal x", "--decimal: "),
        ("run game.csv --player-count 1", "--player-count: "),
        ("run game.csv --discount 0.5", "the option --discount is set"),
        ("run soccer --discount 0.5", "--set game.params"),
    ],
)
def test_an_error_names_the_flag(run_cli, line, message):
    code, out, err = run_cli(line)
    assert (code, out) == (2, "")
    assert message in err
