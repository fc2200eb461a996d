"""Colours, figure creation, label formatting and rendering, for all plots."""

import io
import threading
import warnings
from functools import partial
from typing import Any, Literal

lazy import matplotlib
lazy from matplotlib.figure import Figure

# Distinguishable under the common forms of colour blindness.
COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4e9c", "#555555"]
TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#24292f", "#6e7781", "#e4e7eb"
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False, "color": TEXT_COLOR}
"""Text properties that disable mathtext and TeX, for user-supplied strings."""

# matplotlib's settings and Python's warning filters are global.
_RENDER_LOCK = threading.Lock()
_SVG_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "sbr"}


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure of `width` by `height` inches.

    Callers position their axes explicitly, because a layout engine would draw the figure twice.
    """
    figure = Figure((width, height), dpi=144, facecolor="white")
    # Without this hook, a notebook displays a figure only after pyplot has loaded its backend.
    vars(figure)["_repr_png_"] = partial(render, figure, "png")
    return figure


def format_label(text: str, max_length: int) -> str:
    """Replace unprintable characters in `text` with spaces, and truncate it to `max_length`."""
    line = "".join(
        character if character.isprintable() else " " for character in text[: max_length + 1]
    )
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def render(figure: Figure, format: Literal["png", "svg"]) -> bytes:
    """Return `figure` as the bytes of a file in `format`. The output is deterministic."""
    buffer = io.BytesIO()
    options: Any = {"metadata": {"Date": None}} if format == "svg" else {}
    with _RENDER_LOCK, matplotlib.rc_context(_SVG_SETTINGS), warnings.catch_warnings():
        # Missing glyphs are harmless: an SVG viewer uses its own fonts, and a PNG shows a box.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(buffer, format=format, **options)
    return buffer.getvalue()
