"""A preview shows how a file was read, within a fixed size."""

import numpy as np
import pytest

from sbr_core import InvalidInput, load_game
from sbr_core.games.formats import preview_game


def test_preview_shows_labels_cells_options_and_notes(tmp_path):
    path = tmp_path / "game.csv"
    path.write_text("<b>Kicks</b>\nKicker \\ Keeper;l;r;Total\nu;1,5;2;3,5\nd;3;5;8\n")
    preview = preview_game(path)
    assert (preview.shape, preview.cells[0]) == ([2, 2], [[1.5, -1.5], [2, -2]])
    assert str(preview).splitlines() == [
        "<b>Kicks</b>: 2x2 matrix",
        "Players: Kicker, Keeper",
        "Read with: header=true, index=true, decimal=',', pairs=false, margins=true, layout='wide'",
        "Skipped the margin 'Total' in column 4.",
        "            l       r",
        "u   1.5, -1.5   2, -2",
        "d       3, -3   5, -5",
    ]
    html = load_game(path)._repr_html_()
    assert "&lt;b&gt;Kicks" in html
    assert "<td>1.5, -1.5</td>" in html


def test_preview_of_many_players_and_actions_is_bounded():
    payoffs = np.arange(3 * 20**3).reshape(3, 20, 20, 20)
    preview = preview_game({"kind": "n_player", "payoffs": payoffs})
    assert (preview.shape, preview.column_labels[-1]) == ([20, 20, 20], "0 / 7")
    assert preview.cells == payoffs[:, :8, 0, :8].transpose(1, 2, 0).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heder": True}, "did you mean 'header'"),
        ({"discount": 0.9}, "holds no stochastic game"),
    ],
)
def test_load_game_rejects_invalid_options(options, message):
    with pytest.raises(InvalidInput, match=message):
        load_game("examples/penalties.csv", **options)
