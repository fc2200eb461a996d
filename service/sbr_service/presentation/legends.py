"""Names the jobs of a sweep or a comparison by the settings that differ."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sbr_core.sweeps import format_parameters
from sbr_service.presentation.formatting import flatten_fields


def format_setting(path: str, text: str) -> str:
    """Format the field at the dotted `path`, whose value is `text`, for a legend: "seed 3"."""
    return text if path.endswith(".name") else f"{path.rpartition('.')[2]} {text}"


def format_point_names(points: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return a unique name for each of a sweep's `points`, from the parameters that differ."""
    games = format_parameters([{"game": point.get("game")} for point in points])
    flattened_points = [
        flatten_fields({**point, "game": {"name": cells["game"]}} if "game" in point else point)
        for point, cells in zip(points, games, strict=True)
    ]
    leaf_counts = Counter(leaf for leaves in flattened_points for leaf in leaves.items())
    distinct_value_counts = Counter(path for path, _ in leaf_counts)

    def format_names(is_shown: Callable[[str, str], bool]) -> list[str]:
        return [
            ", ".join(
                format_setting(path, value)
                for path, value in leaves.items()
                if is_shown(path, value)
            )
            for leaves in flattened_points
        ]

    short_names = format_names(lambda path, _: distinct_value_counts[path] > 1 or len(points) == 1)
    if len(set(short_names)) == len(short_names):
        return short_names
    # Some points differ only in which fields they set.
    return deduplicate_names(
        format_names(lambda path, value: leaf_counts[path, value] < len(points))
    )


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return `names`, each prefixed with its position from 1 if any name is repeated."""
    if len(set(names)) == len(names):
        return list(names)
    return [f"#{position} {name}".rstrip() for position, name in enumerate(names, 1)]
