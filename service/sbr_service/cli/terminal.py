"""Terminal output. Markup and escape codes in user-supplied text are never interpreted."""

import os
import signal
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from pydantic_core import to_json
from rich.cells import cell_len
from typer import secho
lazy from rich import progress as rich_progress
lazy from rich.console import Console

from sbr_core.errors import InvalidInput
from sbr_core.schema.messages import truncate_text

WRAP_WIDTH = 96
MAX_LINE_LENGTH = 2000
MAX_CELL_LENGTH = 200
EXIT_INTERRUPTED = 130


def print_line(line: str = "") -> None:
    """Print `line` to standard output, escaped and truncated."""
    print(truncate_text(line, MAX_LINE_LENGTH))


def print_heading(line: str) -> None:
    """Print `line` in bold to standard output, escaped and truncated."""
    secho(truncate_text(line, MAX_LINE_LENGTH), bold=True)


def print_status(line: str) -> None:
    """Print `line` to standard error, so that it does not mix with a command's output."""
    print(truncate_text(line, MAX_LINE_LENGTH), file=sys.stderr)


def wrap_text(text: str, indent: str = "", hanging_indent: str = "") -> str:
    """Wrap each line of `text` after `indent`, adding `hanging_indent` to continuation lines."""
    return "\n".join(
        textwrap.fill(
            truncate_text(line, MAX_LINE_LENGTH),
            WRAP_WIDTH,
            initial_indent=indent,
            subsequent_indent=indent + hanging_indent,
            break_on_hyphens=False,
        )
        for line in text.splitlines()
    )


def print_json(document: Any) -> None:
    """Print `document` as one line of ASCII JSON."""
    print(to_json(document, ensure_ascii=True).decode())


def print_table(
    rows: Iterable[Sequence[str]], header: Sequence[str] = (), indent: str = ""
) -> None:
    """Print `header` and `rows` in aligned columns, each line prefixed with `indent`.

    Rows are never wrapped, so that ids stay intact and `grep` works.
    """
    cells = [
        [
            *(truncate_text(cell, MAX_CELL_LENGTH) for cell in row[:-1]),
            truncate_text(row[-1], MAX_LINE_LENGTH),
        ]
        for row in [header, *rows]
        if row
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        (print_heading if header and not index else print_line)(
            (indent + "  ".join(padded)).rstrip()
        )


def print_error(error: BaseException) -> None:
    """Print `error` to standard error, with one line for each cause."""
    if isinstance(error, InvalidInput):
        lines = [
            f"{pointer}: {detail}" if pointer else detail for pointer, detail in error.problems
        ]
    elif isinstance(error, OSError) and error.filename:
        lines = [f"{error.filename}: {error.strerror}"]
    else:
        lines = [str(error) or "out of memory"]
    for line in lines:
        secho(f"error: {truncate_text(line, MAX_LINE_LENGTH)}", fg="red", err=True)


@contextmanager
def show_progress(label: str, interrupt_message: str) -> Iterator[Callable[[float], None] | None]:
    """Yield a callback that updates a progress bar named `label`, or None without a terminal.

    Within the context, Ctrl-C prints `interrupt_message` and exits the process immediately.
    """
    with ExitStack() as stack:

        def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
            # The compiler calls back into Python, and would swallow a KeyboardInterrupt.
            stack.close()
            print_status(interrupt_message)
            sys.stdout.flush()
            os._exit(EXIT_INTERRUPTED)

        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handle_interrupt))
        yield stack.enter_context(_show_progress_bar(label)) if sys.stderr.isatty() else None


@contextmanager
def _show_progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    with rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        # `total=None` makes the bar indeterminate while the job is queued or compiling.
        task = bar.add_task(f"{truncate_text(label)}: starting (a first run compiles)", total=None)

        def update_progress(fraction: float) -> None:
            if fraction:
                bar.update(task, description=truncate_text(label), completed=fraction, total=1)

        yield update_progress
