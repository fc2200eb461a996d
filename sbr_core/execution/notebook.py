"""The HTML that a Jupyter notebook shows: a progress bar, and the summary of a result."""

import base64
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
lazy import html

lazy from IPython import display
lazy from matplotlib.figure import Figure
lazy from pandas import DataFrame

from sbr_core.plots.figures import render

PROGRESS_DELAY_SECONDS = 0.5
REFRESH_INTERVAL_SECONDS = 0.25
MAX_TABLE_ROWS = 20


@contextmanager
def track_progress(
    on_progress: Callable[[float], None] | None,
) -> Iterator[Callable[[float], None] | None]:
    """Yield `on_progress`, or by default in a notebook, a callback that draws a progress bar."""
    if on_progress or "ipykernel" not in sys.modules:
        yield on_progress
        return
    show: Any = display.display
    handle: Any = None
    refresh_time = time.monotonic() + PROGRESS_DELAY_SECONDS

    def draw_bar(fraction: float) -> None:
        nonlocal handle, refresh_time
        if time.monotonic() < refresh_time:
            return
        refresh_time = time.monotonic() + REFRESH_INTERVAL_SECONDS
        text = f"{fraction:.0%}"
        bar = f'<progress value="{fraction}" style="width:24em"></progress> {text}'
        data = {"text/html": bar, "text/plain": text}
        if handle:
            handle.update(data, raw=True)
        else:
            handle = show(data, raw=True, display_id=True)

    try:
        yield draw_bar
    finally:
        if handle:
            handle.update({"text/plain": ""}, raw=True)


def format_summary_html(heading: str, table: DataFrame, figure: Figure | None) -> str:
    """Return `heading`, the first and last rows of `table`, and `figure`, with all text escaped."""
    table_html = table.to_html(
        max_rows=MAX_TABLE_ROWS, index=False, na_rep="", float_format="{:.4g}".format
    )
    parts = [f"<p><b>{html.escape(heading)}</b></p>", table_html]
    if figure:
        image = base64.b64encode(render(figure, "svg")).decode()
        parts.append(f'<img alt="Learning curves" src="data:image/svg+xml;base64,{image}">')
    # These classes stop MathJax from typesetting a `$` in a user's text.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
