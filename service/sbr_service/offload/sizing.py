"""Decides from sizes alone whether a request is large enough for the process pool.

Invalid input counts as small: validation rejects it before any costly work.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from math import prod
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from sbr_core.errors import InvalidInput
from sbr_core.games.formats import MEDIA_TYPES
from sbr_core.games.specs import GameSpec, StoredGameSpec
from sbr_core.schema.parsing import parse
from sbr_core.sweeps import with_field
from sbr_worker.store import ArtifactSizes, NotFound, Store, Sweep

BYTES_PER_NUMBER = 8
# Up to these, parsing or writing text is too fast to delay other requests noticeably.
MAX_INLINE_TEXT_BYTES = 1 << 20
MAX_INLINE_TEXT_NUMBERS = 100_000
# Arrays hold the GIL only while they are copied.
MAX_INLINE_ARRAY_BYTES = 32 << 20
MAX_INLINE_GAME_SIZE = MAX_INLINE_ARRAY_BYTES // BYTES_PER_NUMBER
MAX_INLINE_SWEEP_POINTS = 100
MAX_INLINE_LISTED_JOBS = 1000
# One run's curves take about this much for a few thousand checkpoints.
MAX_INLINE_CURVE_BYTES_PER_RUN = 64 << 10
# Creating one run's result objects costs about as much as writing this many numbers.
NUMBERS_PER_RUN = 100


def is_large_body(body: bytes | Path, media_type: str | None = None) -> bool:
    """Return whether `body`, of `media_type` or else text, is costly to parse."""
    # A workbook of a few kilobytes can declare a table of any size.
    if isinstance(body, Path) or media_type == MEDIA_TYPES[".xlsx"]:
        return True
    if media_type != MEDIA_TYPES[".npz"]:
        return len(body) > MAX_INLINE_TEXT_BYTES
    # Each byte of an archive member may become one number.
    return max(len(body), _count_unpacked_bytes(body)) > MAX_INLINE_GAME_SIZE


def is_large_game(store: Store, spec: GameSpec) -> bool:
    """Return whether the game of `spec` is costly to build. `store` holds the stored games."""
    return _estimate_game_size(store, spec) > MAX_INLINE_GAME_SIZE


def is_large_grid(
    store: Store, experiment: Mapping[str, Any], grid: Mapping[str, list[Any]]
) -> bool:
    """Return whether planning every point of `grid` over the fields in `experiment` is costly.

    An empty `grid` has one point. `store` holds the stored games.
    """
    point_count = prod(map(len, grid.values()))
    if point_count > MAX_INLINE_SWEEP_POINTS:
        return True
    game_axes = {path: grid[path] for path in grid if path.split(".")[0] == "game"}
    points_per_game = prod(len(grid[path]) for path in grid.keys() - game_axes.keys())
    total_size = 0
    with suppress(InvalidInput):
        for spec in _iter_game_specs(experiment, game_axes):
            total_size += points_per_game * _estimate_game_size(store, spec)
            if total_size > MAX_INLINE_GAME_SIZE:
                return True
    return False


def is_large_sweep(sweep: Sweep) -> bool:
    """Return whether the jobs of `sweep` are costly to list."""
    return sum(sweep.counts.values()) > MAX_INLINE_LISTED_JOBS


def is_large_game_file(store: Store, game_id: str) -> bool:
    """Return whether the game `game_id` in `store` is costly to write as text."""
    return _get_stored_game_size(store, game_id) > MAX_INLINE_TEXT_NUMBERS


def is_large_experiment(sizes: ArtifactSizes) -> bool:
    """Return whether the experiment of a job with `sizes` is costly to write as JSON."""
    return sizes.experiment_bytes > MAX_INLINE_TEXT_BYTES


def is_large_plan(sizes: ArtifactSizes) -> bool:
    """Return whether the plan of a job with `sizes` is costly to read."""
    return sizes.plan_bytes > MAX_INLINE_ARRAY_BYTES


def is_large_result(sizes: ArtifactSizes) -> bool:
    """Return whether the result of a job with `sizes` is costly to assemble and write."""
    number_count = sizes.result_bytes // BYTES_PER_NUMBER + sizes.run_count * NUMBERS_PER_RUN
    return is_large_plan(sizes) or number_count > MAX_INLINE_TEXT_NUMBERS


def is_large_archive(sizes: ArtifactSizes) -> bool:
    """Return whether all artifacts of a job with `sizes` are costly to copy."""
    input_bytes = sizes.experiment_bytes + sizes.plan_bytes
    output_bytes = sizes.result_bytes + sizes.sample_bytes + sizes.state_bytes
    checkpoint_bytes = max(sizes.history_bytes, sizes.curve_bytes)
    return input_bytes + output_bytes + checkpoint_bytes > MAX_INLINE_ARRAY_BYTES


def is_large_curve_file(sizes: ArtifactSizes) -> bool:
    """Return whether every run's curves in a job with `sizes` are costly to write."""
    return sizes.curve_bytes > MAX_INLINE_TEXT_NUMBERS * BYTES_PER_NUMBER


def is_large_trajectory(sizes: ArtifactSizes) -> bool:
    """Return whether the curves of a job with `sizes` are costly to aggregate and write."""
    max_bytes = min(MAX_INLINE_ARRAY_BYTES, sizes.run_count * MAX_INLINE_CURVE_BYTES_PER_RUN)
    return sizes.curve_bytes > max_bytes


def is_large_run_trajectory(sizes: ArtifactSizes) -> bool:
    """Return whether one run's checkpoints in a job with `sizes` are costly to write."""
    return is_large_trajectory(sizes) or _is_large_run_output(sizes, sizes.history_bytes)


def is_large_sample_file(sizes: ArtifactSizes) -> bool:
    """Return whether one run's samples in a job with `sizes` are costly to write."""
    return _is_large_run_output(sizes, sizes.result_bytes + sizes.sample_bytes)


def _is_large_run_output(sizes: ArtifactSizes, total_bytes: int) -> bool:
    max_text_bytes = sizes.run_count * MAX_INLINE_TEXT_NUMBERS * BYTES_PER_NUMBER
    return is_large_plan(sizes) or total_bytes > min(MAX_INLINE_ARRAY_BYTES, max_text_bytes)


def _count_unpacked_bytes(npz: bytes) -> int:
    """Sum the member sizes in the archive's directory, which `zipfile` never reads beyond."""
    if len(npz) <= MAX_INLINE_GAME_SIZE:
        with suppress(BadZipFile, OverflowError, RuntimeError, ValueError):
            return sum(member.file_size for member in ZipFile(io.BytesIO(npz)).infolist())
    return 0


def _estimate_game_size(store: Store, spec: GameSpec) -> int:
    if not isinstance(spec, StoredGameSpec):
        return spec.estimate_size()
    try:
        return _get_stored_game_size(store, spec.id)
    except NotFound:
        return 0


def _get_stored_game_size(store: Store, game_id: str) -> int:
    # Version 0.1.0 recorded no size, so its games count as large.
    return int(store.games.get(game_id).details.get("size", MAX_INLINE_GAME_SIZE + 1))


def _iter_game_specs(
    experiment: Mapping[str, Any], game_axes: Mapping[str, list[Any]]
) -> Iterator[GameSpec]:
    for values in product(*game_axes.values()):
        fields = experiment
        # Set `game` before `game.params.n`, as a sweep does.
        for path, value in sorted(zip(game_axes, values, strict=True), key=lambda x: len(x[0])):
            fields = with_field(fields, path, value)
        yield parse(GameSpec, fields.get("game"))
