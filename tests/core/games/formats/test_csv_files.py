"""CSV tables parse in every supported notation, and errors report the row and column."""

import csv
import io
import random

import numpy as np
import pytest

from sbr_core import InvalidInput, Limits
from sbr_core.games.formats import read_game

PAYOFFS = [[-1.5, 2, 0.25], [3, -0.5, -1]]
ROWS, COLUMNS, INDEX = ["up", "down"], ["l", "m", "r"], ["0", "1"]


def read_csv(text, **limits):
    return read_game(text.encode(), "text/csv; charset=utf-8", Limits(**limits))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("-1.5,2,0.25\n3,-0.5,-1", None),
        ("\ufeff-1.5,2,0.25\r\n3,-0.5,-1\r\n\r\n", None),
        ("-1.5,2,0.25\r3,-0.5,-1\r", None),
        ("\n-1.5, 2, .25,\n,,,\n+3, -5e-1, -1.,\n", None),
        ("-1.5\t2\t0.25\n3\t-0.5\t-1\n", None),
        ("-1,5\t2\t0,25\n3\t-0,5\t-1\n", None),
        ("-1,5;2;0,25\n3;-0,5;-1\n", None),
        ("sep=;\n-1.5;2;0.25\n3;-0.5;-1\n", None),
        ('"-1,5",2,"0,25"\n3,"-0,5",-1\n', None),
        ("# from savetxt, 2 rows\n -1.5   2  0.25\n  3   -0.5  -1\n", None),
        ("-1 1/2,2,1/4\n3,-1/2,\u22121\n", None),
        ("-1½,\uff12,25%\n$3.00,(0.5),1-\n", None),
        ("Penalty kicks\nYear,2024\n\n-1.5,2,0.25\n3,-0.5,-1\n\nAll made up\n", None),
        ("l,m,r\n-1.5,2,0.25\n3,-0.5,-1\n", [INDEX, COLUMNS]),
        ("0,1,2\n-1.5,2.0,0.25\n3.0,-0.5,-1.0\n", [INDEX, ["0", "1", "2"]]),
        ("0;1;2\n-1,5;2;0,25\n3,0;-0,5;-1\n", [INDEX, ["0", "1", "2"]]),
        ("up,-1.5,2,0.25\ndown,3,-0.5,-1\n", [ROWS, ["0", "1", "2"]]),
        (",l,m,r\nup,-1.5,2,0.25\ndown,3,-0.5,-1\n", [ROWS, COLUMNS]),
        ("kicker;l;m;r\nup;-1,5;2;0,25\ndown;3;-0,5;-1\nSource: us", [ROWS, COLUMNS]),
        ('"l" "m" "r"\n"up" -1.5 2 0.25\n"down" 3 -0.5 -1\n', [ROWS, COLUMNS]),
        ("Kicks,,,\nYear,2024,,\n,l,m,r\n\nup,-1.5,2,0.25\n\ndown,3,-0.5,-1\n", [ROWS, COLUMNS]),
        (",,Keeper,,\n,,l,m,r\nKicker,up,-1.5,2,0.25\n,down,3,-0.5,-1\n", [ROWS, COLUMNS]),
        (",,,,\n,,l,m,r\n,up,-1.5,2,0.25\n,down,3,-0.5,-1\n", [ROWS, COLUMNS]),
        (",name,l,m,r\n0,up,-1.5,2,0.25\n1,down,3,-0.5,-1\n", [ROWS, COLUMNS]),
        ("| | l | m | r |\n|--|--|--|--|\n| up |-1.5|2|0.25|\n| down |3|-0.5|-1|", [ROWS, COLUMNS]),
        ("| | l | m | r |\n|-|:-|-:|-|\n| up |-1.5|2|0.25|\n| down |3|-0.5|-1|", [ROWS, COLUMNS]),
        ("```csv\n,l,m,r\n0,-1.5,2,0.25\n1,3,-0.5,-1\n```", [INDEX, COLUMNS]),
        (",0,1,2\n0,-1.5,2,0.25\n1,3,-0.5,-1\n", [INDEX, ["0", "1", "2"]]),
        ("kicker,0,1,2\n0,-1.5,2,0.25\n1,3,-0.5,-1\n", [INDEX, ["0", "1", "2"]]),
        ("bid,5,7,9\n5,-1.5,2,0.25\n7,3,-0.5,-1\n", [["5", "7"], ["5", "7", "9"]]),
        (",5,10,15+\nup,-1.5,2,0.25\ndown,3,-0.5,-1\n", [ROWS, ["5", "10", "15+"]]),
        ("a\\b,5,7,9\n4,-1.5,2,0.25\n2,3,-0.5,-1\n", [["4", "2"], ["5", "7", "9"]]),
        (",l,m,r\n4,-1.5,2,0.25\nall,3,-0.5,-1\n", [["4", "all"], COLUMNS]),
        (',l,m,r\n"a,\n""b""",-1.5,2,0.25\nü,3,-0.5,-1\n', [['a,\n"b"', "ü"], COLUMNS]),
        (
            ',"(2,0)","(1,1)","(0,2)"\n"(1,0)",-1.5,2,0.25\n"(0,1)",3,-0.5,-1\n',
            [["(1,0)", "(0,1)"], ["(2,0)", "(1,1)", "(0,2)"]],
        ),
    ],
)
def test_equivalent_notations_parse_to_the_same_table(text, labels):
    game = read_csv(text)
    assert game.payoffs.tolist() == PAYOFFS
    assert game.actions == labels
    assert game.opponent_payoffs is None


@pytest.mark.parametrize(
    ("text", "payoffs"),
    [
        ("7", [[7]]),
        ("4,-2,7\n", [[4, -2, 7]]),
        ("only\n4\n-2\n", [[4], [-2]]),
        ("1,2\n3,4\n5,6\n", [[1, 2], [3, 4], [5, 6]]),
        ("a,0,1\nb,1,0\n", [[0, 1], [1, 0]]),
        ("0,58;0,79\n0,73;0,49\n", [[0.58, 0.79], [0.73, 0.49]]),
        ("l;m;r\n1,5;2,5;0,25\n3,5;4,5;1,25\n", [[1.5, 2.5, 0.25], [3.5, 4.5, 1.25]]),
        ("0,1\n1.0,-1.0\n-1.0,1.0\n", [[1, -1], [-1, 1]]),
        ("0,1,2\n0.5,0.1,0.3\n0.2,0.9,0.4\n", [[0.5, 0.1, 0.3], [0.2, 0.9, 0.4]]),
        ("0,1\n0.5,0.25\n", [[0, 1], [0.5, 0.25]]),
        ("1,234;2\n3;4\n", [[1.234, 2], [3, 4]]),
        ("1.234;2\n3;4,5\n", [[1234, 2], [3, 4.5]]),
        ("1.234;2\n3;4.5\n", [[1.234, 2], [3, 4.5]]),
        ("1 234,5;2\n3;4\n", [[1234.5, 2], [3, 4]]),
        ('"1,234.5",2\n3,"1,000"\n', [[1234.5, 2], [3, 1000]]),
        ("1.234\t2\n3\t4\n", [[1.234, 2], [3, 4]]),
    ],
)
def test_small_tables_and_digit_separators_parse(text, payoffs):
    assert read_csv(text).payoffs.tolist() == payoffs


@pytest.mark.parametrize("cell", ['"({},{})"', '"{}, {}"', "({}; {})"])
def test_cells_may_hold_both_players_payoffs(cell):
    cells = [cell.format(*payoff_pair) for payoff_pair in [(3, 3), (0, 5), (5, 0), (1, 1)]]
    game = read_csv(",c,d\nc,{},{}\nd,{},{}\n".format(*cells))
    assert game.payoffs.tolist() == [[3, 0], [5, 1]]
    assert game.opponent_payoffs.tolist() == [[3, 5], [0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("l,m,r\n", "holds no table"),
        ("1,2,3\n4,,6\n", "row 2, column 2: a payoff is missing"),
        ("1,2,3\n\n4,5\n", "row 3, column 3: a payoff is missing"),
        ("1,2\n3,4,5\n6,7,8\n", "row 1, column 3: a payoff is missing"),
        (",2,3\n4,5,6\n", "row 1, column 1: a payoff is missing"),
        ("1,2\n3,4\n5,6,7\n", "row 3, column 3: '7' is outside the table"),
        ("l,2,3\n4,5,6\n", "row 1, column 1: 'l' is not a number"),
        ("1,2,3\nx,5,6\n", "row 2, column 1: 'x' is not a number"),
        ("1,x,3\n4,y,6\n", "row 1, column 2: 'x' is not a number"),
        ("NaN,NaN\n1,2\n", "row 1, column 1: 'NaN' is not a number"),
        ("up,n/a,n/a\ndown,1,2\n", "row 1, column 2: 'n/a' is not a number"),
        (",l,r\nup,x,y\ndown,1,2\n", "row 2, column 2: 'x' is not a number"),
        (",l,r\ndown,-,-\nup,1,2\n", "row 2, column 2: '-' is not a number"),
        ("x,2\n2,5\n4,6\n", "row 1, column 1: 'x' is not a number"),
        ("x,2,3\n2,5,6\n", "row 1, column 1: 'x' is not a number"),
        (",l,r\nup,,\ndown,1,2\n", "row 2, column 2: a payoff is missing"),
        (",l,r\nup,1,2\ndown,,\n", "row 3, column 2: a payoff is missing"),
        (",l,r\nup,1,2\n\nmid,,\ndown,3,4\n", "row 4, column 2: a payoff is missing"),
        ("up,1\ndown,3,4\nmid,5,6\n", "row 1, column 3: a payoff is missing"),
        ("l,m,r\n1,2,\n3,4,\n", "row 2, column 3: holds no payoff"),
        ("1,2\n2,[3]\n", "row 2, column 2: '[3]' is not a number"),
        ("1,2\n2,true\n", "row 2, column 2: 'true' is not a number"),
        ("1,1/0\n2,3\n", "row 1, column 2: '1/0' is not a number"),
        ("1,1e999\n2,3\n", "row 1, column 2: '1e999' is not a number"),
        ("1,2\u00b2\n2,3\n", "row 1, column 2: '2\u00b2' is not a number"),
        ("1,5;2\n3;4.5\n", "row 2, column 2: '4.5' is not one payoff with the decimal mark ','"),
        ("1.234;2\n3;4\n", "row 1, column 1: '1.234' could be 1234 or 1.234"),
        ('5,"1,234"\n3,4\n', "row 1, column 2: '1,234' could be 1234 or 1.234"),
        ('"3,3","0,5"\n"4,0","1,1"\n', "row 1, column 1: '3,3' could be one payoff or both"),
        ("0,1,2\n5,7,1\n4,2,8\n", "row 1, column 1: this row is an integer sequence"),
        ("0,1\n5.5,7\n4,2\n", "row 1, column 1: this row is an integer sequence"),
        ("0,1\n5,7\n4,2\n3,9\n", "row 1, column 1: this row is an integer sequence"),
        ("0,5,7\n1,4,2\n2,8,8\n", "row 1, column 1: this column is an integer sequence"),
        (",l,r\nup,1,2\ndown,3,4\nTotal,4,9\n", "row 4, column 1: 'Total'"),
        (",l,r\nup,1,2\n\n,l,r\nup,3,4\n", "row 4, column 2: 'l' is not a number"),
    ],
)
def test_missing_and_ambiguous_cells_report_row_and_column(text, message):
    with pytest.raises(InvalidInput) as error_info:
        read_csv(text)
    assert str(error_info.value).startswith(message)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_excel_encodings_preserve_non_ascii_labels(encoding):
    text = "\tCafé\tŒuf\r\nMüller\t€5\t\u20132\r\nb\t1\t3\r\n"
    game = read_game(text.encode(encoding), "text/csv", Limits())
    assert game.payoffs.tolist() == [[5, -2], [1, 3]]
    assert game.actions == [["Müller", "b"], ["Café", "Œuf"]]


def test_table_above_max_game_size_is_rejected():
    assert read_csv("1,2\n3,4\n", max_game_size=8).payoffs.size == 4
    with pytest.raises(InvalidInput, match="max_game_size"):
        read_csv("1,2\n3,4\n5,7\n", max_game_size=8)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_random_tables_round_trip_exactly(delimiter, quoting):
    generator = np.random.default_rng(0)
    for shape in [(1, 1), (1, 40), (40, 1), (50, 70)]:
        payoffs = generator.normal(size=shape) * 10.0 ** generator.integers(-200, 200, shape)
        labels = [[f"move {index}, b" for index in range(length)] for length in shape]
        file = io.StringIO()
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerow(["", *labels[1]])
        for label, row in zip(labels[0], payoffs.tolist(), strict=True):
            mark = "," if delimiter == ";" else "."
            writer.writerow([label, *(repr(cell).replace(".", mark) for cell in row)])
        game = read_csv(file.getvalue())
        assert (game.payoffs.tolist(), game.actions) == (payoffs.tolist(), labels)


def test_random_text_parses_or_raises_invalid_input():
    fragments = [
        *',,,;\t \n\n\n"|#()/-.01',
        "1",
        "2",
        "a",
        "0,1",
        "1.5",
        "e9",
        "\0",
        "sep=",
        "\xa0",
    ]
    generator = random.Random(0)
    read_count = 0
    for _ in range(3000):
        try:
            read_csv("".join(generator.choices(fragments, k=generator.randrange(25)))).build(
                Limits()
            )
        except InvalidInput:
            continue
        read_count += 1
    assert read_count > 30
