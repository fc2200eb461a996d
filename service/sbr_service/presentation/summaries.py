"""Formats the final metrics of jobs."""

from collections.abc import Sequence

from sbr_core.execution.result import Statistics, Summary
from sbr_core.schema.messages import format_metric_title
from sbr_service.presentation.formatting import format_number

# Fetching a game's payoff scale is worthwhile only for a gap this small.
MAX_ROUNDING_ERROR = 1e-4


def format_statistics(value: Statistics | bool | None, scale: float = 0.0) -> str:
    """Format the summary entry `value` as mean ± standard deviation, or a boolean as yes or no.

    `scale` is as for `format_number`.
    """
    if not isinstance(value, Statistics):
        return {True: "yes", False: "no", None: ""}[value]
    mean, deviation = format_number(value.mean, scale), format_number(value.std, scale, 2)
    return mean if deviation == "0" else f"{mean} ± {deviation}"


def is_gap(metric: str) -> bool:
    """Return whether `metric` is a gap: in payoff units, and 0 at its solution."""
    return metric.endswith("_gap")


def select_scale(metric: str, payoff_scale: float) -> float:
    """Return the `scale` with which `format_number` formats `metric`, given `payoff_scale`."""
    return payoff_scale if is_gap(metric) else 0.0


def has_small_gap(summary: Summary | None) -> bool:
    """Return whether a gap in `summary` may be rounding error, and so needs the payoff scale."""
    return any(
        0 < abs(number) < MAX_ROUNDING_ERROR
        for name, value in (summary or {}).items()
        if is_gap(name) and isinstance(value, Statistics)
        for number in (value.mean, value.std)
    )


def format_metric(summary: Summary | None, name: str, scale: float = 0.0) -> str:
    """Format the entry `name` of `summary` as a table cell, for a game with the payoff `scale`.

    The Nash gap and `converged` are marked if the runs target a smoothed equilibrium.
    """
    summary = summary or {}
    text = format_statistics(summary.get(name), select_scale(name, scale))
    is_marked = summary.get("smoothed") and (name == "nash_gap" or text == "yes")
    return f"{text} (smoothed)" if text and is_marked else text


def format_summary(summary: Summary | None, scale: float = 0.0) -> dict[str, str]:
    """Map the title of each entry of `summary` to its text, for a game with the payoff `scale`.

    A smoothed equilibrium is stated directly after the Nash gap.
    """
    summary = summary or {}
    texts = {
        name: format_statistics(summary[name], select_scale(name, scale))
        for name in list_metric_names([summary])
    }
    if summary.get("smoothed"):
        leading = {name: texts.pop(name) for name in ["nash_gap"] if name in texts}
        if summary.get("converged"):
            del texts["converged"]
            leading["converged"] = "yes, to a smoothed equilibrium"
        else:
            leading["target"] = "a smoothed equilibrium"
        texts = leading | texts
    return {format_metric_title(name): text for name, text in texts.items()}


def list_metric_names(summaries: Sequence[Summary | None]) -> list[str]:
    """Return the distinct keys of `summaries` but for `smoothed`, in order of first occurrence."""
    names = dict.fromkeys(name for summary in summaries for name in summary or {})
    return [name for name in names if name != "smoothed"]
