"""Runs each topic in a separate process and prints one Markdown table."""

import argparse
import ast
import importlib
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import Comparison, get_peak_memory

SINGLE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}
COLUMNS = [
    "Topic",
    "Workload",
    "sbr",
    "Baseline",
    "Baseline time",
    "Ratio",
    "Target",
    "Peak memory",
]


def find_topics() -> list[str]:
    """Return the modules that define `run_comparisons`, without importing their dependencies."""
    return [
        path.stem
        for path in sorted(Path(__file__).parent.glob("*.py"))
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.FunctionDef) and node.name == "run_comparisons"
    ]


def measure_topic(topic: str) -> tuple[list[Comparison], int]:
    comparisons = list(importlib.import_module(f"benchmarks.{topic}").run_comparisons())
    return comparisons, get_peak_memory()


def measure_topic_in_subprocess(topic: str) -> tuple[list[Comparison], int]:
    # A spawned process imports its task by module name, and cannot import it from `__main__`.
    task = importlib.import_module("benchmarks.__main__").measure_topic
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(task, topic).result()


def format_duration(seconds: float) -> str:
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= size:
            return f"{format_number(seconds / size)} {unit}"
    return f"{format_number(seconds * 1e9)} ns"


def format_number(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def format_cells(comparison: Comparison) -> list[str]:
    status = "**missed**" if comparison.is_below_target else "met"
    return [
        comparison.workload,
        format_duration(comparison.sbr_seconds),
        comparison.baseline,
        format_duration(comparison.baseline_seconds),
        format_number(comparison.ratio),
        "" if comparison.target is None else f"{comparison.target:.3g}, {status}",
    ]


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    """Return the exit status: 1 if a topic failed or missed a target."""
    topics = find_topics()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(topics))
    selected_topics = parser.parse_args().topics or topics
    if unknown := set(selected_topics) - set(topics):
        parser.error(f"unknown topic {', '.join(sorted(unknown))}; choose from {', '.join(topics)}")

    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    all_met = True
    for topic in selected_topics:
        try:
            comparisons, memory = measure_topic_in_subprocess(topic)
        except Exception:
            traceback.print_exc()
            print_row([topic, "**failed**", *[""] * (len(COLUMNS) - 2)])
            all_met = False
            continue
        for index, comparison in enumerate(comparisons):
            print_row(
                [topic, *format_cells(comparison), "" if index else f"{memory / 1e6:,.0f} MB"]
            )
            all_met &= not comparison.is_below_target
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
