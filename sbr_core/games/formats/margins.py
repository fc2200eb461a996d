"""Detection of a wide table's margins: rows and columns that summarize the others."""

import re
from collections.abc import Callable
from itertools import takewhile

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.schema.arrays import Floats
from sbr_core.schema.messages import quote_text

_TOTALS = "totals?|totale|sums?|summe|gesamt|somme|suma|soma|итого|сумма|合計|合计|总计|σ|∑"  # noqa: RUF001
_MEANS = "mean|average|avg|overall|median|mittelwert|durchschnitt|moyenne|promedio|平均|std|stdev"
_EXTREMES = "min|max|minimum|maximum|minima|maxima|worst|best"
MARGIN_NAME = re.compile(
    rf"(?i)((grand|row|col|column)[ _.]*)?({_TOTALS}|{_MEANS})s?"
    r"([ _.]*(payoffs?|scores?|win[ _]?rate|wins|points|\(.*\)))?[:.]?"
    rf"|(row|col|column)[ _.]*({_EXTREMES})s?[:.]?"
    rf"|({_EXTREMES}) (of|in|per|by) (each |the )?(row|col|column)s?"
)
"""A label that is never an action."""
_POSSIBLE_MARGIN_NAME = re.compile(
    rf"(?i).*\b({_TOTALS}|{_MEANS}|{_EXTREMES}|all|maximin|minimax|security|value|score)\b.*"
)
_RATING_NAME = re.compile(
    r"(?i)elo|rating|rank|score|points|wins|losses|games|matches|win[ _]?rate"
)
_HINT = "set the option margins to true to skip it, or to false to keep it"
MAX_ROUNDED_DECIMALS = 9
SAMPLE_LINE_COUNT = 64

type ErrorBuilder = Callable[[int, int, str], InvalidInput]
"""Takes an axis, an index along it and the detail."""


def find_margins(
    payoffs: Floats, labels: list[list[str]], skip: bool | None, build_error: ErrorBuilder
) -> list[list[int]]:
    """Return the indices of the margins among the rows, and among the columns, of `payoffs`.

    `labels` is `[axis][index]`, and `skip` is the option `margins`. Unless it is set, a margin's
    name and numbers must agree, and one without the other is an error.
    """
    margins: list[list[int]] = [[], []]
    if skip is False:
        return margins
    named = list(map(_find_named_margins, labels))
    tables = [payoffs, payoffs.swapaxes(0, 1)]
    for axis, table in enumerate(tables):
        # The corner, where two margins cross, is often blank or summarizes only one of them.
        across = np.delete(np.arange(table.shape[1]), named[1 - axis])
        table = table[:, across[:SAMPLE_LINE_COUNT]] if across.size else table
        others = np.delete(table, named[axis], axis=0)
        # Beside a tournament's crosstable, ratings and counts are not opponents.
        opponents = set(labels[1 - axis])
        is_crosstable = opponents < set(labels[axis])
        ratings = [
            index
            for index in named[axis]
            if is_crosstable
            and labels[axis][index] not in opponents
            and _RATING_NAME.fullmatch(labels[axis][index])
        ]
        for index in named[axis]:
            label = labels[axis][index]
            is_certain = bool(MARGIN_NAME.fullmatch(label)) or (
                label == "All" and _is_within_range(table[index], others)  # pandas's weighted mean
            )
            if len(others) < (1 if re.search(f"(?i){_TOTALS}", label) else 2):
                continue
            allow_rounding = is_certain or _get_rounding_unit(table[index]) < 1
            if (
                (is_certain and skip)
                or index in ratings
                or _find_statistic(table[index], others, allow_rounding)
            ):
                margins[axis].append(index)
            elif is_certain:
                detail = "is named like a margin, but does not summarize the other payoffs"
                raise build_error(axis, index, f"{quote_text(label)} {detail}; {_HINT}")
        if margins[axis] or not (statistic := _find_unnamed_margin(table, tables, skip)):
            continue
        if not skip:
            axis_name = ("row", "column")[axis]
            detail = f"this {axis_name} is the {statistic} of the other {axis_name}s"
            detail += f", so it could be a margin or an action; {_HINT}"
            raise build_error(axis, len(table) - 1, detail)
        margins[axis].append(len(table) - 1)
    return margins


def _is_within_range(margin: Floats, others: Floats) -> bool:
    return bool(((others <= margin).any(axis=0) & (others >= margin).any(axis=0)).all())


def _find_named_margins(labels: list[str]) -> list[int]:
    """Return the indices of the leading and trailing `labels` that could name a margin."""

    def is_named(index: int) -> bool:
        label = labels[index].replace("_", " ")
        return any(
            name.fullmatch(label) for name in (MARGIN_NAME, _POSSIBLE_MARGIN_NAME, _RATING_NAME)
        )

    indices = range(len(labels))
    return sorted({*takewhile(is_named, indices), *takewhile(is_named, reversed(indices))})


def _has_double_margin(tables: list[Floats]) -> bool:
    """Return whether the last row and the last column, but for their corner, are both margins."""
    return all(_find_unlikely_statistic(table[:, :-1][:, :SAMPLE_LINE_COUNT]) for table in tables)


def _find_unnamed_margin(table: Floats, tables: list[Floats], skip: bool | None) -> str | None:
    if skip and len(table) > 2 and (statistic := _find_statistic(table[-1], table[:-1], True)):
        return statistic
    if _has_double_margin(tables):
        return _find_unlikely_statistic(table[:, :-1])
    return _find_unlikely_statistic(table)


def _find_unlikely_statistic(table: Floats) -> str | None:
    """Return the statistic that the last row of `table` holds, unless coincidence explains it."""
    margin, others = table[-1], table[:-1]
    distinct_count = len(np.unique(margin[np.isfinite(margin) & (margin != 0)]))
    if len(others) < 2 or distinct_count < 2:
        return None
    # With small integers, many rows are within rounding of the mean.
    allow_rounding = 40 * _get_rounding_unit(margin) < np.ptp(table[np.isfinite(table)])
    statistic = _find_statistic(margin, others, bool(allow_rounding))
    if statistic in ("minimum", "maximum"):
        # Ties make these common in games with few distinct payoffs, or with duplicate actions.
        is_duplicate = (others == margin).all(axis=(1, 2)).any()
        has_ties = len(np.unique(others)) < others.size / 2 and distinct_count < 4
        return None if is_duplicate or has_ties else statistic
    return statistic


def _find_statistic(margin: Floats, others: Floats, allow_rounding: bool) -> str | None:
    """Return the name of the statistic of `others`, along axis 0, that equals `margin`."""
    is_comparable = np.isfinite(margin) & np.isfinite(others).any(axis=0)
    if not is_comparable.any():
        return None
    margin, others = margin[is_comparable], others[:, is_comparable]
    exact = 1e-12 * np.nanmax(np.abs(others))
    margin_error = _get_rounding_unit(margin) / 2 * allow_rounding
    # The margin may have been computed before the payoffs were rounded, unless they are integers.
    unit = _get_rounding_unit(others)
    payoff_error = unit / 2 if allow_rounding and unit < 1 else 0
    statistics: dict[str, tuple[Callable[..., Floats], float]] = {
        "sum": (np.nansum, payoff_error * len(others) ** 0.5 + margin_error * (unit < 1)),
        "mean": (np.nanmean, payoff_error + margin_error),
        "minimum": (np.nanmin, 0),
        "maximum": (np.nanmax, 0),
    }
    for name, (compute, tolerance) in statistics.items():
        if (np.abs(compute(others, axis=0) - margin) <= tolerance + exact).all():
            return name
    return None


def _get_rounding_unit(values: Floats) -> float:
    """Return the largest power of ten, at most 1, that `values` are multiples of, or else 0."""
    values = values[np.abs(values) < 2**53][:1024]
    for decimals in range(MAX_ROUNDED_DECIMALS + 1):
        if np.allclose(values, values.round(decimals), rtol=1e-13, atol=0):
            return 10.0**-decimals
    return 0
