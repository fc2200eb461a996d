"""Time to parse a large game from each file format and build its arrays."""

import io
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Comparison, measure_min_time
from sbr_core import Limits
from sbr_core.exports import format_csv
from sbr_core.games.formats import MEDIA_TYPES, read_game, write_nfg
from sbr_core.games.specs import MatrixGameSpec
from sbr_core.schema.arrays import Floats

SIZE = 1000
NFG_SIZE = 300
MATCH_COUNT = 100_000


def run_comparisons() -> Iterator[Comparison]:
    generator = np.random.default_rng(0)
    tables = {
        "floats": generator.uniform(-1, 1, (SIZE, SIZE)),
        "small integers": generator.integers(-99, 100, (SIZE, SIZE)),
    }
    for name, payoffs in tables.items():
        yield from _compare_json_and_npz(f"{SIZE}x{SIZE} {name}", payoffs)
        yield from _compare_csv(f"{SIZE}x{SIZE} {name}", payoffs)
    yield _compare_match_log(generator)
    yield _compare_nfg(tables["floats"][:NFG_SIZE, :NFG_SIZE])


def _measure_read(data: bytes, suffix: str) -> float:
    return measure_min_time(lambda: read_game(data, MEDIA_TYPES[suffix], Limits()).build(Limits()))


def _compare_json_and_npz(label: str, payoffs: Floats) -> Iterator[Comparison]:
    text = json.dumps({"kind": "matrix", "payoffs": payoffs.tolist()}).encode()
    loads_seconds = measure_min_time(partial(json.loads, text))
    yield Comparison(
        f"JSON, {label}", _measure_read(text, ".json"), "json.loads", loads_seconds, 1 / 2
    )
    file = io.BytesIO()
    np.savez(file, payoffs=payoffs)
    sbr_seconds = _measure_read(file.getvalue(), ".npz")
    yield Comparison(f".npz, {label}", sbr_seconds, "json.loads of its JSON", loads_seconds, 10 / 2)


def _compare_csv(label: str, payoffs: Floats) -> Iterator[Comparison]:
    text = format_csv((f"a{column}" for column in range(SIZE)), payoffs.tolist()).encode()
    sbr_seconds = _measure_read(text, ".csv")
    seconds = measure_min_time(lambda: pd.read_csv(io.BytesIO(text)))
    yield Comparison(f"CSV, {label}", sbr_seconds, "pandas.read_csv", seconds, 1 / 1.5)
    seconds = measure_min_time(lambda: np.loadtxt(io.BytesIO(text), delimiter=",", skiprows=1))
    yield Comparison(f"CSV, {label}", sbr_seconds, "numpy.loadtxt", seconds)


def _compare_match_log(generator: np.random.Generator) -> Comparison:
    actions, payoffs = ["action_1", "action_2"], ["payoff_1", "payoff_2"]
    frame = pd.DataFrame(generator.integers(30, size=(MATCH_COUNT, 2)), columns=actions)
    frame[payoffs] = generator.normal(size=(MATCH_COUNT, 2))
    text = frame.to_csv(index=False).encode()
    seconds = measure_min_time(lambda: pd.read_csv(io.BytesIO(text)).groupby(actions).mean())
    workload = f"CSV, a log of {MATCH_COUNT:,} matches"
    return Comparison(
        workload, _measure_read(text, ".csv"), "pandas read_csv and groupby", seconds, 2
    )


def _compare_nfg(payoffs: Floats) -> Comparison:
    text = write_nfg(MatrixGameSpec(payoffs=payoffs).build(Limits()))
    workload = f".nfg, {NFG_SIZE}x{NFG_SIZE} floats"
    sbr_seconds = _measure_read(text.encode(), ".nfg")
    if not find_spec("pygambit"):
        body = text.partition("\n")[2]
        seconds = measure_min_time(lambda: np.array(body.split(), float))
        return Comparison(workload, sbr_seconds, "NumPy on the split body, with no checks", seconds)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "game.nfg")
        path.write_text(text)
        read = partial(import_module("pygambit").read_nfg, str(path))
        return Comparison(
            workload, sbr_seconds, "pygambit.read_nfg", measure_min_time(read, 1, warm_up=False), 2
        )
