"""Axis styling with plain-text tick labels, which render faster than matplotlib's mathtext."""

from typing import Literal, override

lazy from matplotlib import ticker
lazy from matplotlib.axes import Axes

from sbr_core.plots.figures import LITERAL_TEXT, MUTED_COLOR, TEXT_COLOR
from sbr_core.plots.ticks import compute_log_ticks

X_LABEL_INCHES, Y_LABEL_INCHES = 0.323, 0.63
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def configure_axis(axes: Axes, axis_name: Literal["x", "y"], label: str, is_log: bool) -> None:
    """Set the ticks and `label` of `axis_name` in `axes`, on a logarithmic scale if `is_log`."""

    class LogTickLocator(ticker.Locator):
        def __call__(self) -> list[float]:
            low, high = axis.get_view_interval()
            return [tick for tick in compute_log_ticks(low, high) if low <= tick <= high]

        @override
        def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
            return (v0, v1) if 0 < v0 < v1 else (v1 / 3, v1 * 3) if v1 > 0 else (1, 10)

    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    if is_log:
        axes.set(**{f"{axis_name}scale": "log"})
        axis.set_major_locator(LogTickLocator())
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_major_formatter(lambda value, _: _format_tick(value))
    elif axis_name == "x":
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(lambda value, _: _format_tick(value))
    else:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="y", scilimits=(-3, 5), useOffset=False)
    axis.set_tick_params(labelsize=9, labelcolor=TEXT_COLOR, color=MUTED_COLOR, length=3)
    axis.set_label_text(label, fontsize=10, **LITERAL_TEXT)
    # With fixed label coordinates, matplotlib does not measure every tick label.
    width, height = axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi
    x_position, y_position = (0.5, -X_LABEL_INCHES / height), (-Y_LABEL_INCHES / width, 0.5)
    axis.set_label_coords(*(x_position if axis_name == "x" else y_position))


def _format_tick(value: float) -> str:
    if value == 0 or 0.000999 < abs(value) < 99_999.5:
        return f"{value:,.6g}"
    mantissa, _, exponent = f"{value:.5e}".partition("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(mantissa) == 1 else f"{float(mantissa):g}\N{MULTIPLICATION SIGN}{power}"
