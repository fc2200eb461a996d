"""A bounded summary of a game and of how its file was read."""

from html import escape
from itertools import islice, product

from sbr_core.games.base import BaseGameSpec, Game
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.base import OutputModel
from sbr_core.schema.messages import truncate_text

MAX_PREVIEW_LABELS = 8


class GamePreview(OutputModel):
    """A game's shape, first labels and first cells. `str` formats it as a text table."""

    description: str
    """Such as "3x3 matrix"."""
    title: str | None = None
    players: list[str]
    """Each player's name."""
    shape: list[int] = []
    """Each player's largest action count. Empty for a game without payoff tables."""
    state_count: int
    actions: list[list[str]] = []
    """Each player's first 8 action labels."""
    states: list[str] = []
    """The first 8 state labels of a stochastic game."""
    row_labels: list[str] = []
    """The rows of `cells`: player 1's actions."""
    column_labels: list[str] = []
    """The columns of `cells`: the other players' action profiles."""
    cells: list[list[list[float]]] = []
    """The first payoffs of the first state: `[row][column][player]`."""
    options: dict[str, bool | int | float | str] = {}
    """The reading options, as set or detected."""
    notes: list[str] = []
    """What the reader skipped, averaged or filled in."""

    def format_summary(self) -> list[str]:
        """Return the lines that precede the table: description, players, options and notes."""
        lines = [f"{self.title}: {self.description}" if self.title else self.description]
        lines.append(f"Players: {', '.join(self.players)}")
        if self.states:
            lines.append(f"States: {', '.join(self.states)} (the table shows the first)")
        if self.options:
            settings = (
                f"{name}={str(value).lower() if isinstance(value, bool) else repr(value)}"
                for name, value in self.options.items()
            )
            lines.append(f"Read with: {', '.join(settings)}")
        return [truncate_text(line, 300) for line in lines + self.notes]

    def format_rows(self) -> list[list[str]]:
        """Return `cells` as text, with a header row and a label column. Empty if it has none."""
        rows = [
            [truncate_text(label), *(", ".join(f"{x:.6g}" for x in cell) for cell in row)]
            for label, row in zip(self.row_labels, self.cells, strict=True)
        ]
        return [["", *map(truncate_text, self.column_labels)], *rows] if rows else []

    def __str__(self) -> str:
        rows = self.format_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["   ".join(map(str.rjust, row, widths, strict=True)) for row in rows]
        return "\n".join(self.format_summary() + lines)

    def _repr_html_(self) -> str:
        rows = (
            "".join(
                ("<td>{}</td>" if row_index and column else "<th>{}</th>").format(escape(cell))
                for column, cell in enumerate(row)
            )
            for row_index, row in enumerate(self.format_rows())
        )
        summary = "<br>".join(map(escape, self.format_summary()))
        return f"<p>{summary}</p><table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def get_player_names(game: Game) -> list[str]:
    """Return the names of the players of `game`, by default "Player 1" and so on."""
    return game.player_labels or list_default_names(game.player_count)


def list_default_names(player_count: int) -> list[str]:
    return [f"Player {player + 1}" for player in range(player_count)]


def build_preview(spec: BaseGameSpec, game: Game) -> GamePreview:
    """Return the preview of `spec`. `game` is the result of its `build`."""
    preview = GamePreview(
        description=spec.describe(game),
        title=game.title,
        players=get_player_names(game),
        state_count=game.state_count,
    )
    if not isinstance(game, MarkovGame):
        return preview
    state_count = game.reported_state_count

    def list_labels(labels: list[str] | None, count: int) -> list[str]:
        return list(map(str, (labels or range(count))[: min(count, MAX_PREVIEW_LABELS)]))

    actions = [
        list_labels(game.action_labels[player] if game.action_labels else None, count)
        for player, count in enumerate(game.max_action_counts)
    ]
    row_count, *other_counts = game.action_counts[0].tolist()
    table = game.rewards[:, : game.cell_start[1]].reshape(game.player_count, row_count, -1)
    profiles = product(
        *(labels[:count] for labels, count in zip(actions[1:], other_counts, strict=True))
    )
    return preview.model_copy(
        update={
            "shape": game.max_action_counts,
            "state_count": state_count,
            "actions": actions,
            "states": [] if game.is_matrix else list_labels(game.state_labels, state_count),
            "row_labels": actions[0][:row_count],
            "column_labels": list(map(" / ".join, islice(profiles, MAX_PREVIEW_LABELS))),
            "cells": table[:, :MAX_PREVIEW_LABELS, :MAX_PREVIEW_LABELS].transpose(1, 2, 0).tolist(),
        }
    )
