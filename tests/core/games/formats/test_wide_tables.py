"""Wide tables: pairs, margins, indexes, win rates, names, and the options that override them."""

import numpy as np
import pandas as pd
import pytest

from sbr_core import InvalidInput, Limits
from sbr_core.games.formats import ReadOptions, read_game_file

PAYOFFS = [[4, -2, 1], [-3, 5, 0], [1, 0, -4]]
LABELS = [["North", "East", "South"], ["Low", "Mid", "High"]]
FRAME = pd.DataFrame(PAYOFFS, *LABELS)
WIN_RATES = [[0.5, 0.38, 0.7], [0.62, 0.5, 0.42], [0.3, 0.58, 0.5]]


def read_file(text, **options):
    return read_game_file(text.encode(), "text/csv", Limits(), ReadOptions(**options))


def read_game(text, **options):
    return read_file(text, **options).game


@pytest.mark.parametrize(
    "text",
    [
        "6,6 1,12\n12,1 2,2\n",
        "6,6\t1,12\n12,1\t2,2\n",
        "6,6;1,12\n12,1;2,2\n",
        ",Hold,Cut\nHold,(6,6),(1,12)\nCut,(12,1),(2,2)\n",
        ',Hold,Cut\n"Hold, firm",(6, 6),(1, 12)\nCut,(12, 1),(2, 2)\n',
        "[6,6],[1,12]\n[12,1],[2,2]\n",
        "(6, 6) (1, 12)\n(12, 1) (2, 2)\n",
        "(6,0; 6);(1; 12,0)\n(12; 1);(2; 2)\n",
        "| | Hold | Cut |\n|--|--|--|\n| Hold | 6, 6 | 1, 12 |\n| Cut | 12, 1 | 2, 2 |",
    ],
)
def test_pairs_give_both_players_payoffs(text):
    game = read_game(text)
    assert game.payoffs.tolist() == [[6, 1], [12, 2]]
    assert game.opponent_payoffs.tolist() == [[6, 12], [1, 2]]


def test_spaced_pairs_are_not_read_as_grouped_thousands():
    game = read_game("100,100 200,300\n300,200 150,150\n")
    assert game.payoffs.tolist() == [[100, 200], [300, 150]]


@pytest.mark.parametrize(
    ("text", "option", "readings"),
    [
        (
            "6,6 1,12\n9,1 2,2\n",
            "pairs",
            {True: [[6, 1], [9, 2]], False: [[6.6, 1.12], [9.1, 2.2]]},
        ),
        ("2,1;0,0\n0,0;1,2\n", "pairs", {True: [[2, 0], [0, 1]], False: [[2.1, 0], [0, 1.2]]}),
        ("9,10;0,5\n1,2;3,4\n", "pairs", {True: [[9, 0], [1, 3]]}),
        ("1.234;2\n3;4\n", "decimal", {".": [[1.234, 2], [3, 4]], ",": [[1234, 2], [3, 4]]}),
        ("0,1\n5,7\n4,2\n", "header", {True: [[5, 7], [4, 2]], False: [[0, 1], [5, 7], [4, 2]]}),
        (
            "0,5,7,9\n1,4,2,3\n",
            "index",
            {True: [[5, 7, 9], [4, 2, 3]], False: [[0, 5, 7, 9], [1, 4, 2, 3]]},
        ),
        (
            "1,2,3\n4,5,9\n",
            "margins",
            {True: [[1, 2], [4, 5]], False: [[1, 2, 3], [4, 5, 9]]},
        ),
        (",l,r,All\nu,1,2,1.9\nd,3,5,3.2\n", "margins", {True: [[1, 2], [3, 5]]}),
        (",l,Total\nu,1,7\nd,4,5\n", "margins", {True: [[1], [4]], False: [[1, 7], [4, 5]]}),
        (
            "0,0,3\n0,1,-1\n1,0,-2\n1,1,4\n",
            "layout",
            {"long": [[3, -1], [-2, 4]], "wide": [[0, 0, 3], [0, 1, -1], [1, 0, -2], [1, 1, 4]]},
        ),
        ("u,1,2\nu,3,5\n", "layout", {"wide": [[1, 2], [3, 5]]}),
    ],
)
def test_ambiguity_error_names_the_option_that_resolves_it(text, option, readings):
    with pytest.raises(InvalidInput, match=rf"^row \d, column \d: .*set the option {option} to"):
        read_game(text)
    for value, payoffs in readings.items():
        assert read_game(text, **{option: value}).payoffs.tolist() == payoffs


def test_options_read_numeric_labels():
    game = read_game("9,10,20\n5,1,2\n7,3,8\n", header=True, index=True)
    assert game.payoffs.tolist() == [[1, 2], [3, 8]]
    assert game.actions == [["5", "7"], ["10", "20"]]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
def test_pandas_float_tables_round_trip(header, index):
    payoffs = [[1.5, -2, 0], [-0.25, 3, 1]]
    text = pd.DataFrame(payoffs, dtype=float).to_csv(header=header, index=index)
    assert read_game(text).payoffs.tolist() == payoffs


@pytest.mark.parametrize(
    ("name", "statistic"),
    [
        ("Row minimum", "min"),
        ("min", "min"),
        ("Worst case", "min"),
        ("Max", "max"),
        ("Total", "sum"),
        ("All", "sum"),
        ("Summe", "sum"),
        ("Mean", "mean"),
        ("Avg. payoff", "mean"),
    ],
)
@pytest.mark.parametrize("transpose", [False, True])
def test_named_margins_are_skipped_with_a_note(name, statistic, transpose):
    frame = FRAME.assign(**{name: FRAME.agg(statistic, axis=1).round(2)})
    file = read_file((frame.T if transpose else frame).to_csv())
    assert (file.game.payoffs.T if transpose else file.game.payoffs).tolist() == PAYOFFS
    assert file.notes == [f"Skipped the margin '{name}' in {'row' if transpose else 'column'} 5."]


@pytest.mark.parametrize("corner", ["", "-2", "no saddle point"])
def test_margins_on_both_axes_are_skipped(corner):
    text = FRAME.assign(**{"Row min": FRAME.min(axis=1), "Mean": FRAME.mean(axis=1)}).to_csv()
    game = read_game(f"{text}Column max,4,5,1,{corner}\n")
    assert (game.payoffs.tolist(), game.actions) == (PAYOFFS, LABELS)


@pytest.mark.parametrize("statistic", ["sum", "mean", "min", "max"])
def test_margin_with_an_unknown_name_is_recognized_by_its_numbers(statistic):
    text = FRAME.assign(Yhteenveto=FRAME.agg(statistic, axis=1).round(2)).to_csv()
    with pytest.raises(InvalidInput, match=f"row 1, column 5: this column is the {statistic}"):
        read_game(text)
    assert read_game(text, margins=True).payoffs.tolist() == PAYOFFS


@pytest.mark.parametrize("columns", [["Min", "Mid", "Max"], ["Low", "Average", "High"]])
def test_actions_named_like_margins_are_kept(columns):
    assert read_game(FRAME.set_axis(columns, axis=1).to_csv()).payoffs.tolist() == PAYOFFS


@pytest.mark.parametrize(
    "text",
    [
        "| Bot | Rush | Turtle | Boom |\n|---|---|---|---|\n| Rush | - | 38,0 % | 70,0 % |\n"
        "| Turtle | 62,0 % | - | 42,0 % |\n| Boom | 30,0 % | 58,0 % | - |\n",
        ",a,b,c\na,,0.38,0.7\nb,0.62,,0.42\nc,0.3,0.58,\n",
        ",a,b,c\na,x,38%,70%\nb,62%,x,42%\nc,30%,58%,x\n",
        ",0.38,0.7\n0.62,,0.42\n0.3,0.58,\n",
        ",a,b,c,Score,Elo\na,-,0.38,0.7,1.1,1510\nb,0.62,-,0.42,1,1500\nc,0.3,0.58,-,0.9,1490\n",
        "NaN 0.38 0.7\n0.62 NaN 0.42\n0.3 0.58 NaN\n",
        ",a,b,c,Mean\na,,0.38,0.7,0.54\nb,0.62,,0.42,0.52\nc,0.3,0.58,,0.44\n",
    ],
)
def test_blank_diagonal_of_win_rates_is_one_half(text):
    assert read_game(text).payoffs.tolist() == WIN_RATES


@pytest.mark.parametrize(
    ("text", "payoffs"),
    [
        (",a,b\na,-,3\nb,-3,-\n", [[0, 3], [-3, 0]]),
        (",a,b\na,,38\nb,62,\n", [[50, 38], [62, 50]]),
        (",b,c,a\na,38,70,\nb,,42,62\nc,58,,30\n", [[38, 70, 50], [50, 42, 62], [58, 50, 30]]),
    ],
)
def test_diagonal_is_half_the_constant_sum(text, payoffs):
    assert read_game(text).payoffs.tolist() == payoffs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,-,3\nb,5,-\n", "row 2, column 2: the diagonal has no payoffs"),
        (",a,b\na,-,0.4\nb,0.6,0.5\n", "row 2, column 2: '-' is not a number"),
        ("Kicks,,\nK \\ G,l,r\nleft\0,1,2\nright,3,5\n", "row 3, column 1: .* control character"),
        (f",l,{'r' * 1001}\nu,1,2\nd,3,5\n", "row 1, column 3: a label has at most 1,000"),
        ("| | l | r |\n|--|--|--|\n| u | 1 | 2 |\n| d | ? | 5 |", "row 4, column 2: "),
        ("1,2\n3,1e305\n", "row 2, column 2: a payoff's magnitude"),
        ("(6,6),(1,12)\n(12,1),(2)\n", "row 2, column 2: .* is not a pair of payoffs"),
    ],
)
def test_errors_name_the_row_and_column(text, message):
    with pytest.raises(InvalidInput, match=f"^{message}"):
        read_game(text)


@pytest.mark.parametrize(
    "text",
    [
        ",l,r,Notes\nu,1,2,risky\nd,3,5,\n",
        "l,r,Player\n1,2,u\n3,5,d\n",
        ",l,r\n,-,-\nu,1,2\nd,3,5\n",
        ",l,r\n,EUR,EUR\nu,1,2\nd,3,5\n",
        "Player,l,r\n(name),(kg),(m)\nu,1,2\nd,3,5\n",
        "Group A,Group B,Group B\nPlayer,l,r\nu,1,2\nd,3,5\n",
    ],
)
def test_notes_units_and_group_names_are_not_labels(text):
    game = read_game(text)
    assert (game.payoffs.tolist(), game.actions) == ([[1, 2], [3, 5]], [["u", "d"], ["l", "r"]])


def test_title_and_players_are_kept():
    game = read_game("Penalties, 2024 season,,\n\nKicker \\ Keeper,l,r\nu,1,2\nd,3,5\n")
    assert (game.title, game.players) == ("Penalties, 2024 season", ["Kicker", "Keeper"])


def test_encoding_option_decodes_other_code_pages():
    data = ",лево,право\nтяни,1,2\nниз,3,5\n".encode("cp1251")
    game = read_game_file(data, "text/csv", Limits(), ReadOptions(encoding="cp1251")).game
    assert game.actions == [["тяни", "низ"], ["лево", "право"]]
    for encoding in ("utf-8", "no-such-codec", "zlib"):
        with pytest.raises(InvalidInput, match="the option encoding"):
            read_game_file(data, "text/csv", Limits(), ReadOptions(encoding=encoding))


def test_random_tables_are_never_misread_and_rarely_rejected():
    generator = np.random.default_rng(0)
    rejected_count = 0
    for _ in range(600):
        payoffs = generator.integers(-9, 10, generator.integers(2, 6, 2)) / generator.choice([1, 4])
        labels = [
            [f"{axis} {i}" for i in range(n)] for axis, n in zip("xy", payoffs.shape, strict=True)
        ]
        has_labels = bool(generator.integers(2))
        text = pd.DataFrame(payoffs, *labels).to_csv(
            header=has_labels, index=has_labels, sep=generator.choice([*",;\t"]), float_format="%g"
        )
        try:
            file = read_file(text)
        except InvalidInput:
            rejected_count += 1
            continue
        assert file.game.payoffs.tolist() == payoffs.tolist(), text
        assert read_game(text, **dict(file.options)) == file.game
    assert rejected_count <= 6
