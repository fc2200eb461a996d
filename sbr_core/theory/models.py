"""The models of a theory report. `str` formats each as a sentence."""

import decimal
import math
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Self

from sbr_core.metrics.mixing import MixingTime
from sbr_core.schema.base import OutputModel, Spec
from sbr_core.schema.fields import Positive, PositiveFraction

DECIMAL_CONTEXT = decimal.Context(prec=30, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
"""The bounds exceed the range of float64, so they use decimals, with exponents up to 10**18."""


class TheoryOptions(Spec):
    target_gap: Positive = 0.1
    """The gap, in payoff units, for which to compute the required number of steps."""
    mixing_accuracy: PositiveFraction = 0.01
    """The total variation distance at which the chain counts as mixed."""


def format_magnitude(number: Decimal | float) -> str:
    """Format `number`, of any magnitude, with at least three significant digits."""
    decimal_number = Decimal(number)
    if not decimal_number:
        return "0"
    if -4 <= decimal_number.adjusted() < 6:
        return (
            f"{float(decimal_number):,.0f}"
            if decimal_number >= 1000
            else f"{float(decimal_number):.4g}"
        )
    return f"{decimal_number:.2e}".replace("+", "")


class Quantity(OutputModel):
    """A number of 0 or more, which may be far outside the range of a float."""

    value: float | None
    """Null if it is outside the range of float64."""
    log10: float | None
    """Null for 0."""
    text: str

    @classmethod
    def create(cls, number: Decimal | float) -> Self:
        """Return the quantity for `number`."""
        decimal_number = Decimal(number)
        is_representable = (
            not decimal_number or sys.float_info.min <= float(decimal_number) < math.inf
        )
        return cls(
            value=float(decimal_number) if is_representable else None,
            log10=float(decimal_number.log10()) if decimal_number else None,
            text=format_magnitude(decimal_number),
        )

    def __str__(self) -> str:
        return self.text


class Check(OutputModel):
    """One hypothesis of a theorem."""

    source: str
    statement: str
    holds: bool | None
    """Null if it can be neither confirmed nor refuted."""
    detail: str

    def __str__(self) -> str:
        outcome = {True: "holds", False: "fails", None: "is undecided"}[self.holds]
        return f"{self.source}: {self.statement} {outcome} ({self.detail})"


class Bound(OutputModel):
    """A theorem's right-hand side after the experiment's last step, in payoff units.

    It is computed whether or not the hypotheses hold; the report's `covered` says if they do.
    """

    source: str
    metric: str
    """The metric whose expected value it bounds."""
    terms: dict[str, Quantity | None]
    """Null where a term is undefined."""
    total: Quantity | None
    largest_possible: Quantity
    """An upper bound on the metric over all policies in this game."""
    vacuous: bool | None
    """Whether the terms sum to at least `largest_possible`. Null if undefined terms decide it."""

    @classmethod
    def create(
        cls, source: str, metric: str, terms: dict[str, Decimal | None], upper_bound: Decimal
    ) -> Self:
        """Return the bound on `metric` from `source`, given `terms` and the metric's maximum."""
        defined_total = sum((term for term in terms.values() if term is not None), Decimal(0))
        is_complete = None not in terms.values()
        return cls(
            source=source,
            metric=metric,
            terms={name: None if x is None else Quantity.create(x) for name, x in terms.items()},
            total=Quantity.create(defined_total) if is_complete else None,
            largest_possible=Quantity.create(upper_bound),
            vacuous=defined_total >= upper_bound or (False if is_complete else None),
        )

    def __str__(self) -> str:
        terms = " + ".join(f"{term or 'undefined'} ({name})" for name, term in self.terms.items())
        total = f" = {self.total}" if self.total else ""
        qualifier = {True: "vacuous, as", False: "while", None: "perhaps vacuous, as"}[self.vacuous]
        return (
            f"{self.source}: mean {self.metric} <= {terms}{total}; "
            f"{qualifier} no policies exceed {self.largest_possible}"
        )


class Prescription(OutputModel):
    """Parameters with which a theorem guarantees `target_gap`."""

    source: str
    metric: str
    target_gap: float
    steps: Quantity | None
    settings: dict[str, Quantity] = {}
    reason: str | None = None
    """Why `steps` is null."""

    def __str__(self) -> str:
        prefix = f"{self.source}: for a mean {self.metric} of {format_magnitude(self.target_gap)}"
        settings = "".join(f", {name} {value}" for name, value in self.settings.items())
        return (
            f"{prefix}, {self.steps} steps{settings}" if self.steps else f"{prefix}, {self.reason}"
        )


class TheoryReport(OutputModel):
    """What the paper proves about an experiment. `str` gives it as text."""

    algorithm: str
    verdict: str
    covered: bool | None
    """Whether a theorem's hypotheses all hold. Null if none fails but some cannot be confirmed."""
    departures: list[str] = []
    """Differences from the paper's setting that exclude the run regardless of its stepsizes."""
    assumption: Check | None = None
    """Assumption 3.1, for a stochastic game."""
    mixing_time: MixingTime | None = None
    """Under uniform play."""
    uniform_mixing_bound: Quantity | None = None
    """A bound on the mixing time of every policy that the learners can reach."""
    constants: dict[str, Quantity] = {}
    """In the paper's notation and units, where rewards lie in [-1, 1]."""
    conditions: list[Check] = []
    bounds: list[Bound] = []
    steps_needed: list[Prescription] = []
    notes: list[str] = []
    """Quantities that could not be computed, and guidance on interpreting the others."""

    def format_sections(self) -> dict[str, list[str]]:
        """Return the report's sentences by heading, omitting empty sections."""
        sections = {
            "Outside the theorems": self.departures,
            "Exploration": list(self._describe_exploration()),
            "Constants": [f"{name} = {value}" for name, value in self.constants.items()],
            "Conditions": list(map(str, self.conditions)),
            "Bounds": list(map(str, self.bounds)),
            "Steps needed": list(map(str, self.steps_needed)),
            "Notes": self.notes,
        }
        return {heading: lines for heading, lines in sections.items() if lines}

    def __str__(self) -> str:
        parts = (
            "\n- ".join([heading, *lines]) for heading, lines in self.format_sections().items()
        )
        return "\n\n".join([self.verdict, *parts])

    def _describe_exploration(self) -> Iterator[str]:
        if self.assumption:
            yield str(self.assumption)
        if mixing := self.mixing_time:
            unit = "step" if mixing.steps == 1 else "steps"
            description = (
                f"none, as {mixing.reason}" if mixing.reason else f"{mixing.steps:,} {unit}"
            )
            accuracy = format_magnitude(mixing.accuracy)
            yield f"Mixing time of uniform play, to within {accuracy}: {description}"
        if upper_bound := self.uniform_mixing_bound:
            yield f"Every policy that learning can reach mixes within {upper_bound} steps"
