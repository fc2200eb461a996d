"""Long tables and match logs give the game that grouping their rows by profile gives."""

import random

import numpy as np
import pandas as pd
import pytest

from sbr_core import InvalidInput, Limits
from sbr_core.games.formats import ReadOptions, read_game_file

PATROL = """state,guard,thief,reward,next_state,probability
day,gate,gate,3,night,1
day,gate,wall,-1,day,0.5
day,gate,wall,-1,night,0.5
day,wall,gate,-2,day,1
day,wall,wall,4,night,1
night,rest,rest,0,night,1
"""


def read_file(text, **options):
    return read_game_file(text.encode(), "text/csv", Limits(), ReadOptions(**options))


def build_game(text, **options):
    return read_file(text, **options).game.build(Limits())


@pytest.mark.parametrize(
    "text",
    [
        'agents,scores\n"(0, 0)","(3, -3)"\n"(0, 1)","(-1, 1)"\n"(1, 0)","(-2, 2)"\n'
        '"(1, 1)","(4, -4)"\n',
        "action_1,action_2,payoff_1,payoff_2\n0,0,3,-3\n0,1,-1,1\n1,0,-2,2\n1,1,4,-4\n",
        "payoff_2,payoff_1,action_2,action_1\n-4,4,1,1\n-3,3,0,0\n1,-1,1,0\n2,-2,0,1\n",
        ",a,b,payoff\n0,0,0,3\n1,0,1,-1\n2,1,0,-2\n3,1,1,4\n",
        "u,l,3\nu,r,-1\nd,l,-2\nd,r,4\n",
        "q1,q2,y1,y2\n1,1,3,-3\n1,2,-1,1\n2,1,-2,2\n2,2,4,-4\n",
        "a\tb\tpayoff\nu\tl\t3,-3\nu\tr\t-1,1\nd\tl\t-2,2\nd\tr\t4,-4\n",
        "x,y,payoff,court\nu,l,3,1\nu,r,-1,1\nd,l,-2,2\nd,r,4,2\n",
        "u,0,3\nu,1,-1\nd,0,-2\nd,1,4\n",
        "Kicker;Keeper;Tore\nu;l;2,5\nu;r;-1\nd;l;-2\nd;r;4\nu;l;3,5\n",
        "a\tb\tpayoff\nu\tl\t3,0\nu\tr\t-1,0\nd\tl\t-2,0\nd\tr\t4,0\n",
        "guard,thief,thief_reward\nu,l,-3\nu,r,1\nd,l,2\nd,r,-4\n",
        "guard,thief,thief_score,guard_score\nu,l,-3,3\nu,r,1,-1\nd,l,2,-2\nd,r,-4,4\n",
        "row,col,payoffs\nu,l,(3,-3)\nu,r,(-1,1)\nd,l,(-2,2)\nd,r,(4,-4)\n",
        "match,a,b,payoff,std\n1,u,l,3,9\n2,u,r,-1,9\n3,d,l,-2,9\n4,d,r,4,9\n",
        "a,b,payoff,count\nu,l,2,3\nu,l,6,1\nu,r,-1,5\nd,l,-2,5\nd,r,4,5\n",
        "a,b,payoff\nUp,l,3\nup,r,-1\nd,L.,-2\nd,r,4\n",
        "Log\n\na,b,payoff\n,,-\nu,l,3\nu,r,-1\nd,l,-2\nd,r,4\nTotal,,4\n\nMade up\n",
    ],
)
def test_equivalent_long_tables_give_the_same_game(text):
    file = read_file(text)
    tables = file.game.build(Limits()).get_payoff_tables()
    assert np.array(tables).tolist() == [[[3, -1], [-2, 4]], [[-3, 1], [2, -4]]]
    assert read_file(text, **dict(file.options)).game == file.game


@pytest.mark.parametrize("shape", [(2, 3), (3, 2, 2), (2, 2, 2, 3), (60, 50)])
def test_repeated_matches_are_averaged_like_pandas(shape):
    generator = np.random.default_rng(0)
    profiles = np.array(list(np.ndindex(shape)))
    profiles = generator.permutation(profiles.repeat(generator.integers(1, 4, len(profiles)), 0))
    actions, payoffs = ([f"{name}_{i + 1}" for i in range(len(shape))] for name in ("a", "payoff"))
    frame = pd.DataFrame(profiles, columns=actions)
    frame[payoffs] = generator.normal(size=profiles.shape)
    expected = frame.groupby(actions).mean().to_numpy().T.reshape(-1, *shape)
    np.testing.assert_allclose(build_game(frame.to_csv()).get_payoff_tables(), expected, atol=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "player_1,player_2,winner\nA,B,A\nB,A,draw\nA,C,C\nB,C,B\n",
        "white,black,result\nA,B,1-0\nB,A,1/2-1/2\nA,C,0-1\nB,C,white\n",
        "bot,opponent,win_rate\nA,B,0.75\nC,A,1\nB,C,1\n",
        "home,away,home_points,away_points\nA,B,0.75,0.25\nA,C,0,1\nC,B,0,1\n",
    ],
)
def test_round_robin_gives_a_symmetric_game(text):
    game = read_file(text).game
    order = np.argsort(game.actions[0])
    assert game.actions[0] == game.actions[1]
    assert game.payoffs[order][:, order].tolist() == [[0.5, 0.75, 0], [0.25, 0.5, 1], [1, 0, 0.5]]


def test_player_count_matches_reversed_columns_from_left_to_right():
    game = read_file("payoff_2,payoff_1,y,x\n1,2,l,u\n3,4,r,u\n", player_count=2).game
    assert (game.players, game.payoffs.tolist()) == (["x", "y"], [[2, 4]])


def test_stochastic_table_equals_its_json_game():
    game = read_file(PATROL, discount=0.9).game
    assert (game.states, game.players) == (["day", "night"], ["guard", "thief"])
    assert game.actions == [["gate | rest", "wall"]] * 2
    expected = type(game)(
        discount=0.9,
        rewards=[[[3, -1], [-2, 4]], [[0]]],
        transitions=[[[[0, 1], [0.5, 0.5]], [[1, 0], [0, 1]]], [[[0, 1]]]],
        **game.model_dump(include={"states", "players", "actions"}),
    )
    assert game.build(Limits()) == expected.build(Limits())
    assert build_game(PATROL, horizon=3).horizon == 3


def test_transition_log_gives_frequencies_and_a_terminal_state():
    rows = ["s,x,x,x,1,2,3,s", *["s,x,x,x,5,2,3,end"] * 3]
    game = build_game("\n".join(["state,a1,a2,a3,r1,r2,r3,next_state", *rows]), discount=1)
    assert game.rewards.tolist() == [[4, 0], [2, 0], [3, 0]]
    assert (game.successors.tolist(), game.probabilities.tolist()) == ([0, 1, 1], [0.25, 0.75, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,payoff\nu,l,1\nu,r,2\nd,l,3\n", "has no row for the actions 'd', 'r'$"),
        ("a,b,payoff\nu,l,1\nu,r,\nd,l,3\nd,r,4\n", "row 3, column 3: a payoff is missing"),
        ("a,b,payoff\nu,l,1\n,r,2\nd,l,3\nd,r,4\n", "row 3, column 1: a label is missing"),
        ("a,b,payoff\nu,l,1\nu,r,2,5\nd,l,3\nd,r,4\n", "row 3, column 4: '5' is outside"),
        ("a,b,c,payoff\nu,l,x,1\nu,r,y,2\nd,l,y,3\n", "set the option player_count"),
        ("a,b,wins,games\nu,l,1,5\nu,r,2,5\nd,l,3,5\nd,r,4,5\n", "payoff columns must be named"),
        ("x,y,payoff_2,payoff_1\nu,l,1,2\nu,r,2,1\n", "row 1, column 3: .* cannot be matched"),
        ("a,b,winner\nA,B,A\nB,A,C\n", "row 3, column 3: 'C' is neither"),
        ("a,b,score\nA,B,3\nA,C,1\nB,C,7\n", "no constant sum"),
        ('agents,scores\n"(0, 0)","(3, 1)"\n"(0, 1)","(x, 1)"\n', "row 3, column 2: 'x' is not"),
        ("a,b,score,expected_score\nu,l,1,2\nu,r,2,1\n", "set the option player_count to match"),
        ("profile,payoff_1,payoff_2\nCC,3,3\nCD,0,5\n", "an action column for each player"),
        ('a,b,payoff\nu,l,"3,1"\nu,r,"2,5"\n', "set the option pairs"),
        (PATROL, "set the option discount"),
    ],
)
def test_invalid_long_table_error_names_the_cause(text, message):
    with pytest.raises(InvalidInput, match=message):
        read_file(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("day,0.5", "day,0.4", "row 3, column 6: .* sum to 0.9, not 1"),
        ("day,0.5", "day,-0.5", "row 3, column 6: '-0.5' should not be negative"),
        ("4,night", "4,nihgt", "row 6, column 5: 'nihgt' has no rows as a state"),
        ("day,wall,wall,4,night,1\n", "", "no row for the actions 'wall', 'wall' in state 'day'"),
        ("next_state", "after", "no column is named next_state"),
    ],
)
def test_invalid_stochastic_table_error_names_the_cause(old, new, message):
    with pytest.raises(InvalidInput, match=message):
        read_file(PATROL.replace(old, new), discount=0.9)


def test_mutated_tables_parse_or_raise_invalid_input():
    generator = random.Random(0)
    samples = [
        PATROL,
        "agents,scores\n(0,0),(3,1)\n(0,1),(2,1)\n",
        "a,b,winner,count\nA,B,A,1\nB,C,C,2\nA,C,A,1\n",
        ",a,b,Total\na,-,1,1\nb,0,-,0\nTotal,0,1,1\n",
    ]
    fragments = [*',,,\n\n"(0-', "", "", "1e300", "Total", "state", "payoff"]
    settings = [("layout", "long"), ("header", True), ("header", False), ("index", True)]
    settings += [("discount", 0.5), ("player_count", 3), ("margins", True), ("pairs", True)]
    read_count = 0
    for _ in range(3000):
        text = generator.choice(samples)
        for _ in range(generator.randrange(4)):
            start = generator.randrange(len(text) + 1)
            stop = start + generator.choice([0, 1, 4, 30])
            text = text[:start] + generator.choice(fragments) + text[stop:]
        try:
            build_game(text, **dict(generator.sample(settings, generator.randrange(3))))
        except InvalidInput:
            continue
        read_count += 1
    assert read_count > 300


def test_numbered_agents_in_a_log_of_winners_are_not_split_at_spaces():
    game = build_game("x,y,winner\nbot 1,bot 2,bot 1\nbot 2,bot 3,bot 2\nbot 1,bot 3,bot 3\n")
    assert game.action_labels[0] == ["bot 1", "bot 2", "bot 3"]
    assert game.get_table(0)[0].tolist() == [0.5, 1, 0]
