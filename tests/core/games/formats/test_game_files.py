"""JSON, `.nfg` and `.npz` files parse to their games, and errors name the cause."""

import io
import itertools
import zipfile

import numpy as np
import pytest

from sbr_core import InvalidInput, Limits, load_game, run
from sbr_core.games.formats import get_media_type, read_game, write_nfg
from sbr_core.games.specs import CatalogGameSpec, NPlayerGameSpec

NFG, NPZ = "application/x-nfg", "application/x-npz"
HEADER = 'NFG 1 R "t" { "R" "C" } '


def read_nfg(text):
    return read_game(text.encode(), NFG, Limits())


def build_npz(*unnamed, **arrays):
    file = io.BytesIO()
    np.savez_compressed(file, *unnamed, **arrays)
    return file.getvalue()


def build_header_only_npz(shape, name="payoffs", descr="<f8"):
    """Return an archive with an array header of `shape` but no array data."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open(f"{name}.npy", "w") as member:
        header = {"descr": descr, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("game.json", b'\xef\xbb\xbf{"kind": "matrix", "payoffs": [[2, -1], [0, 1]]}'),
        ("GAME.CSV", b"2,-1\n0,1\n"),
        ("game.nfg", f"\ufeff{HEADER}{{ 2 2 }}\r\n2 -2 0 0 -1 1 1 -1\r\n".encode()),
        ("game.npz", build_npz(np.array([[2, -1], [0, 1]], np.int8))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_loaded_file_gives_the_same_runs_as_the_inline_game(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    algorithm = {"name": "dsbr", "steps": 10}
    table = {"kind": "matrix", "payoffs": [[2, -1], [0, 1]]}
    loaded = run({"game": load_game(tmp_path / name), "algorithm": algorithm})
    assert loaded.runs == run({"game": table, "algorithm": algorithm}).runs


def test_unknown_file_type_error_lists_supported_types():
    with pytest.raises(InvalidInput, match=r"'a\.ods' is not a game file.*\.csv"):
        get_media_type("a.ods")
    with pytest.raises(InvalidInput, match="text/csv"):
        read_game(b"", "image/png", Limits())


@pytest.mark.parametrize(
    "body",
    [
        '{ 2 3 } "a comment" 1 -1 -3 3 -2 2 5 -5 4 -4 0 0',
        "{ 2 3 } +1 -1. -6/2 .3e1 -2E+0 2 5 -5 4 -4 0/7 00",
        '{2 3}{{"" 1,-1}{"}" -3 3}{"\\"" -2, 2}{"" 5 -5}{"" 8/2 -4}} 1 2 3 4 5 0',
        '{ { "a" "a" } { "" "" "z" } } 1 -1 -3 3 -2 2 5 -5 4 -4 0 0',
    ],
)
def test_nfg_lists_player_ones_action_fastest(body):
    game = read_nfg(HEADER + body)
    assert game.payoffs.tolist() == [[1, -2, 4], [-3, 5, 0]]
    assert game.opponent_payoffs.tolist() == [[-1, 2, -4], [3, -5, 0]]


def test_nfg_orders_three_players_the_same_way():
    numbers = " ".join(map(str, range(3 * 24)))
    payoffs = read_nfg(f'NFG 1 D "" {{ "" "" "" }} {{ 2 3 4 }} {numbers}').payoffs
    for player, i, j, k in itertools.product(range(3), range(2), range(3), range(4)):
        assert payoffs[player][i, j, k] == 3 * (i + 2 * j + 6 * k) + player


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('EFG 2 R "tree"', "line 1, column 1: expected NFG 1 R, found 'EFG'"),
        (HEADER + "{ 2 2 }\n1 -1 0 0 2 -2", "line 2, column 1: expected 8 payoffs, found 6"),
        (HEADER + "{ 1 1 }\n1 -1 0", "expected 2 payoffs, found 3"),
        ('NFG 1 R "t" { "R" "C } { 1 1 }\n1 -1', "line 1, column 19: unterminated quoted string"),
        (HEADER + "{ 1 1 }\n1 nan", "line 2, column 3: expected a finite number, found 'nan'"),
        (HEADER + "{ 1 1 }\n1/0 1", "found '1/0'"),
        (HEADER + "{ 1 1 }\n1e999 1", "found '1e999'"),
        (HEADER + "{ 0 1 }", "expected a number of strategies"),
        (HEADER + "{ 2 }", "for each of 2 players"),
        (HEADER + '{ 1 1 } { { "" 1 } } 1', "expected 2 payoffs, found 1"),
        (
            HEADER + '{ 1 1 } { { "" 1 2 } }\n 2',
            "line 2, column 2: expected an outcome from 0 to 1",
        ),
        (HEADER + "{ 100000 100000 }", "max_game_size"),
        ('NFG 1 R "" { "alone" } { 1 } 1', "at least 2 players"),
    ],
)
def test_invalid_nfg_reports_line_and_column(text, message):
    with pytest.raises(InvalidInput, match=message):
        read_nfg(text)


@pytest.mark.parametrize("form", ["payoffs", "outcomes"])
def test_random_games_round_trip_through_nfg_exactly(form):
    generator = np.random.default_rng(0)
    letters = list('ab"\\{},é🎲e+1')
    for _ in range(60):
        counts = generator.integers(1, 4, generator.integers(2, 5)).tolist()
        payoff_values = generator.normal(size=5) * 10.0 ** generator.integers(-290, 290, 5)
        labels = [["".join(generator.choice(letters, 4)) + "a b" for _ in range(n)] for n in counts]
        labels = [[label.replace('\\"', '\\x"') for label in names] for names in labels]
        game = NPlayerGameSpec(
            payoffs=generator.choice(payoff_values, [len(counts), *counts]),
            actions=labels if generator.random() < 0.5 else None,
        ).build(Limits())
        assert read_nfg(write_nfg(game, form)).build(Limits()) == game


def test_nfg_longer_than_one_chunk_round_trips():
    game = CatalogGameSpec(name="random_matrix", params={"rows": 90}).build(Limits())
    assert read_nfg(write_nfg(game)).build(Limits()) == game


@pytest.mark.parametrize("name", ["big_match", "flow_grid"])
def test_write_nfg_rejects_games_not_in_normal_form(name):
    with pytest.raises(InvalidInput, match="only a normal-form game"):
        write_nfg(CatalogGameSpec(name=name).build(Limits()))


def test_npz_holds_dense_and_sparse_stochastic_games():
    fields = {
        "discount": 0.5,
        "rewards": np.arange(4).reshape(2, 1, 2),
        "states": ["here", "there"],
        "actions_1": ["wait"],
        "actions_2": ["stay", "go"],
    }
    dense = np.array([[[[1, 0], [0, 1]]], [[[0, 1], [1, 0]]]])
    entries = np.column_stack([np.argwhere(dense), np.ones(4)])
    files = [build_npz(**fields, transitions=dense), build_npz(**fields, entries=entries)]
    first, second = (read_game(file, NPZ, Limits()).build(Limits()) for file in files)
    assert first == second
    assert first.successors.tolist() == [0, 1, 1, 0]
    assert (first.discount, first.action_labels) == (0.5, [["wait"], ["stay", "go"]])


def test_npz_axes_determine_the_player_count():
    game = read_game(build_npz(payoffs=np.ones((3, 2, 4, 5), order="F")), NPZ, Limits())
    assert game.build(Limits()).max_action_counts == [2, 4, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,2\n3,4", "not a valid .npz"),
        (build_npz(payoffs=np.eye(2))[:-30], "not a valid .npz"),
        (build_header_only_npz((9, 9)), "not a valid .npz"),
        (build_npz(payoffs=np.array([[{}]])), "/payoffs: .* pickles are never read"),
        (build_npz(payoffs=np.eye(2) * 1j), "/payoffs: .* not complex128"),
        (build_npz(payoffs=[[1, np.nan]]), "/payoffs/0/1: should be a finite number"),
        (build_npz(kind=np.array(0xFFFFFF, "<u4").view("<U1")), "not a valid .npz"),
        (build_npz(payofs=np.eye(2)), "did you mean 'payoffs'"),
        (build_npz(np.eye(2), payoffs=np.eye(2)), "occurs twice"),
        (build_header_only_npz((10**6, 10**6)), "max_unpacked_bytes"),
        (build_header_only_npz((10**4, 10**4), descr="|i1"), "max_unpacked_bytes"),
        (build_header_only_npz((6000, 6000)), "max_game_size"),
        (build_header_only_npz((10**9, 0), "states", "<U1"), "should not be empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_or_oversized_npz_is_rejected(content, message):
    with pytest.raises(InvalidInput, match=message):
        read_game(content, NPZ, Limits())


def test_json_game_without_kind_says_so():
    with pytest.raises(InvalidInput, match=r"^/kind: is required; choose from matrix"):
        read_game(b'{"payoffs": [[3.5, -1], [-2, 4]]}', "application/json", Limits())


def test_nfg_keeps_the_title_and_players():
    game = read_nfg(HEADER + "{ 1 1 } 1 -1")
    assert (game.title, game.players) == ("t", ["R", "C"])
    assert write_nfg(game.build(Limits())).startswith(HEADER)


def test_written_nfg_labels_follow_gambits_rules():
    labels = [[" a\n b  c\x7f", 'say "x"'], ["K \\ G", "end\\"]]
    text = write_nfg(NPlayerGameSpec(payoffs=[np.eye(2)] * 2, actions=labels).build(Limits()))
    assert r'{ { "a b c" "say \"x\"" } { "K \ G" "end/" } }' in text


def test_npz_keeps_names_and_a_horizon_without_a_discount():
    file = io.BytesIO()
    tables = {"rewards": np.ones((1, 1, 1)), "transitions": np.ones((1, 1, 1, 1))}
    np.savez(file, horizon=3, title="t", players=["R", "C"], **tables)
    game = read_game(file.getvalue(), NPZ, Limits()).build(Limits())
    assert (game.horizon, game.discount, game.title, game.player_labels) == (3, 1, "t", ["R", "C"])
