"""Trajectories as files: tidy CSV and NumPy's `.npz`."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from sbr_core.games.base import Game
from sbr_core.schema.arrays import to_lists
from sbr_core.trajectory import Band, RunTrajectory, Trajectory

# A spreadsheet that splits on semicolons or tabs would start a cell after one, too.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])|^(?=[\t\r])")


def format_csv(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """Return `header` and `rows` as CSV."""
    return format_csv_rows(chain([header], rows))


def format_csv_rows(rows: Iterable[Iterable[Any]]) -> str:
    """Return `rows` as CSV, with exact numbers and an empty cell for `None`.

    Text that a spreadsheet would read as a formula is prefixed with an apostrophe.
    """

    def escape_formulas(row: Iterable[Any]) -> list[Any]:
        return [_FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell for cell in row]

    file = io.StringIO()
    csv.writer(file).writerows(map(escape_formulas, rows))
    return file.getvalue()


def trajectory_csv(trajectory: Trajectory, game: Game | None = None) -> str:
    """Return `trajectory` as CSV, with a row for each checkpoint and metric.

    One run's trajectory also has a row for each policy entry and estimate. States and actions
    are named by the labels of `game` if it has them, and otherwise by index.
    """
    if isinstance(trajectory, RunTrajectory):
        header = ["run", "step", "metric", "player", "state", "action", "value"]
        return format_csv(header, _iterate_run_rows(trajectory, game))
    bands = {
        name: np.column_stack(list(band.model_dump().values())).tolist()
        for name, band in trajectory.metrics.items()
    }
    rows = (
        [step, count, name, *band[index]]
        for index, (step, count) in enumerate(zip(trajectory.steps, trajectory.count, strict=True))
        for name, band in bands.items()
    )
    required_names = [name for name, field in Band.model_fields.items() if field.is_required()]
    columns = next(
        (list(band.model_dump()) for band in trajectory.metrics.values()), required_names
    )
    return format_csv(["step", "count", "metric", *columns], rows)


def trajectory_npz(trajectory: Trajectory) -> bytes:
    """Return `trajectory` as `.npz`: `steps`, `count`, `nash_gap_mean` and so on, by checkpoint.

    One run's policies and estimates are `policy_1`, `q_1`, ..., numbered by player, and padded
    with NaN where a state has fewer actions.
    """
    arrays: dict[str, Any] = {"steps": trajectory.steps, "count": trajectory.count}
    for name, band in trajectory.metrics.items():
        arrays |= {f"{name}_{statistic}": values for statistic, values in band.model_dump().items()}
    if isinstance(trajectory, RunTrajectory):
        for name, history in _get_histories(trajectory).items():
            for player, player_history in enumerate(zip(*history, strict=True), 1):
                arrays[f"{name}_{player}"] = np.stack(
                    [pad_with_nan(data) for data in player_history]
                )
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _get_histories(trajectory: RunTrajectory) -> dict[str, list[list[Any]]]:
    if not trajectory.policies:
        return {}
    return {"policy": trajectory.policies, **(trajectory.estimates or {})}


def _iterate_run_rows(trajectory: RunTrajectory, game: Game | None) -> Iterator[list[Any]]:
    histories = _get_histories(trajectory)
    states, actions = (game.state_labels, game.action_labels) if game else (None, None)
    is_matrix = trajectory.policy_layout == "by_action"
    for index, step in enumerate(trajectory.steps):
        for name, band in trajectory.metrics.items():
            yield [trajectory.run, step, name, None, None, None, float(band.mean[index])]
        for name, history in histories.items():
            for player, data in enumerate(history[index]):
                rows = [(None, to_lists(data))] if is_matrix else _label_items(data, states)
                for state, row in rows:
                    for action, value in _label_actions(row, actions, player):
                        yield [trajectory.run, step, name, player + 1, state, action, value]


def _label_actions(row: Any, labels: Any, player: int) -> Iterable[tuple[Any, Any]]:
    """Pair each entry of `row` with its action, or with both players' actions: `up / left`."""
    if np.ndim(row) < 2:
        return _label_items(row, labels and labels[player])
    return (
        (f"{first} / {second}", value)
        for first, line in _label_items(row, labels and labels[0])
        for second, value in _label_items(line, labels and labels[1])
    )


def _label_items(data: Any, labels: Sequence[str] | None) -> Iterable[tuple[Any, Any]]:
    """Pair each item of `data` with its key, label or index; a scalar with None."""
    items = data.tolist() if isinstance(data, np.ndarray) else data
    if isinstance(items, dict):
        return items.items()
    if isinstance(items, list):
        return zip(labels or range(len(items)), items, strict=False)
    return [(None, items)]


def pad_with_nan(data: Any) -> Any:
    """Return the formatted `data` of one run and player as an array, padding short rows."""
    if isinstance(data, dict):
        data = list(data.values())
    if not isinstance(data, list) or not np.ndim(data[0]):
        return np.asarray(data)
    shapes = np.array(list(map(np.shape, data)))
    padded = np.full((len(data), *shapes.max(axis=0)), np.nan)
    is_real = np.ones(padded.shape, bool)
    for index, lengths in zip(np.indices(padded.shape[1:]), shapes.T, strict=True):
        is_real &= np.greater.outer(lengths, index)
    padded[is_real] = np.concatenate(data, axis=None)
    return padded
