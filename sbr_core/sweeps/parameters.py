"""Formats the grid values of a sweep's points as table cells and labels."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sbr_core.errors import InvalidInput
from sbr_core.execution.experiment import Experiment
from sbr_core.limits import Limits
from sbr_core.schema.parsing import parse


def format_parameters(points: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the parameters of `points` with a scalar for each value, and games in words.

    Different values of an axis that have the same description are numbered: "2x2 matrix #2".
    """
    rows = [dict(parameters) for parameters in points]
    for path in rows[0] if rows else ():
        keys = {
            index: json.dumps(row[path], ensure_ascii=False)
            for index, row in enumerate(rows)
            if isinstance(row[path], dict | list)
        }
        names = {key: _describe_value(path, json.loads(key)) or key for key in {*keys.values()}}
        totals, counts = Counter(names.values()), Counter[str]()
        for key in dict.fromkeys(keys.values()):
            if totals[name := names[key]] > 1:
                counts[name] += 1
                names[key] = f"{name} #{counts[name]}"
        for index, key in keys.items():
            rows[index][path] = names[key]
    return rows


def format_point_label(cells: Mapping[str, Any]) -> str:
    """Return a legend label, such as "sbr, steps=1000", for one row of `format_parameters`."""
    return ", ".join(
        str(value)
        if (field := path.rpartition(".")[2]) in ("game", "algorithm", "name")
        else f"{field}={value}"
        for path, value in cells.items()
    )


def _describe_value(path: str, value: Any) -> str | None:
    if not isinstance(value, dict):
        return None
    if path == "algorithm":
        fields = {key: item for key, item in value.items() if key != "name"}
        return _append_fields(value.get("name", "default"), fields)
    if path != "game":
        return None
    if value.get("kind") == "catalog":
        return _append_fields(value.get("name", "catalog game"), value.get("params") or {})
    if value.get("kind") == "stored":
        return f"stored game {value.get('id')}"
    try:
        # A grid value with an inline table is at most MAX_PARAMETER_LENGTH characters long.
        game = parse(Experiment, {"game": value}).game.build(Limits())
    except InvalidInput:  # Another axis completes it.
        return f"{value.get('kind', 'partial')} game"
    return game.title or game.describe()


def _append_fields(name: str, fields: Mapping[str, Any]) -> str:
    texts = [
        f"{key}={item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)}"
        for key, item in fields.items()
    ]
    return f"{name} ({', '.join(texts)})" if texts else name
