"""Reading a large long table by columns gives the result or the error of splitting every row."""

import random

import pytest

from sbr_core import InvalidInput, Limits
from sbr_core.games.formats import ReadOptions, long_layout, read_game_file, spreadsheet

LABELS = ["a", "B", "b ", "agent number 1", "agent number 2", "é", "x" * 60]
HEADER = "action_1,action_2,payoff_1,payoff_2"


def build_lines(format_row):
    generator = random.Random(0)
    return [
        format_row(
            generator.choice(LABELS),
            generator.choice(LABELS[:-1]),
            generator.gauss(),
            generator.randrange(9),
        )
        for _ in range(long_layout.HEAD_ROW_COUNT + 100)
    ]


def read_text(text, **options):
    try:
        parsed = read_game_file(text.encode(), "text/csv", Limits(), ReadOptions(**options))
    except InvalidInput as error:
        return str(error)
    return parsed.game, parsed.options, parsed.notes


def assert_paths_agree(monkeypatch, lines, **options):
    text = "\n".join(lines)
    actual = read_text(text, **options)
    monkeypatch.setattr(spreadsheet, "find_regular_table", lambda *_: None)
    assert actual == read_text(text, **options)
    return actual


@pytest.mark.parametrize(
    ("head", "format_row", "tail"),
    [
        ([HEADER], "{},{},{},{}".format, [""]),
        ([], "{},{},{}".format, []),
        (["Cup", "", HEADER], "{},{},{},{},,".format, ["Total,,1,2", "", "Source: us"]),
        (["count,payoff_2,action_2,payoff_1,action_1"], "2,{2},{1},{3},{0}".format, []),
        (['"x","y","payoff"'], '"{}","{}",{}'.format, []),
        (["x;y;payoff"], lambda *cells: "{};{};{}".format(*cells).replace(".", ","), []),
        (["x\ty\tpayoff"], "{0}\t{1}\t{3}%".format, []),
        (["x,y,winner"], "{0},{1},{0}".format, []),
        (["state,x,y,reward,next_state,discount"], "{0},u,{3},{2},{1},0.5".format, []),
    ],
)
def test_regular_tables_are_read_by_columns(monkeypatch, head, format_row, tail):
    lines = head + build_lines(format_row) + tail
    text = "\n".join(lines)
    assert long_layout.find_regular_table(text, spreadsheet.find_delimiter(text), ReadOptions())
    assert not isinstance(assert_paths_agree(monkeypatch, lines), str)


@pytest.mark.parametrize("index", [long_layout.HEAD_ROW_COUNT + 20, -1])
@pytest.mark.parametrize(
    "line",
    [
        "",
        ",,,",
        "a,a,1",
        "a,a,1,2,3",
        "a,,1,2",
        "a,a,,2",
        "a,a,nan,2",
        "a,a,1e301,2",
        "a,a,(1,2)",
        "a,a,true,2",
        'a,a,"1,5"',
        '"a","a","1/2",+.5',
        '"a\n",a,1,2',
        '"a,a,1,2',
        "a\0,a,1,2",
        "```,a,1,2",
        "# a,b,c,d",
        "Note: a,b,c,d",
        "Total,,1,2",
        HEADER,
    ],
)
def test_irregular_line_has_the_same_effect(monkeypatch, line, index):
    lines = [HEADER, *build_lines("{},{},{},{}".format), "a,a,0,0"]
    lines[index] = line
    assert_paths_agree(monkeypatch, lines)


def test_title_with_a_line_break_shifts_no_row(monkeypatch):
    assert_paths_agree(monkeypatch, ['"Cup\nfinal"', HEADER, *build_lines("{},{},{},{}".format)])


def test_decimal_mark_may_equal_the_delimiter(monkeypatch):
    assert_paths_agree(monkeypatch, [HEADER, *build_lines("{0},{1},{3},5".format)], decimal=",")
