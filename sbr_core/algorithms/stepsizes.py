"""Stepsize schedules: `alpha` is the q-value stepsize, and `beta` is the policy stepsize."""

from typing import Annotated, Literal, Self

from pydantic import Field

from sbr_core.compiler.decorators import inline_function
from sbr_core.errors import InvalidInput
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Positive, PositiveFraction


class ConstantBeta(Spec):
    """A constant policy stepsize `beta`."""

    kind: Literal["constant"] = "constant"
    beta: PositiveFraction

    @property
    def decay(self) -> tuple[float, float]:
        """The `slope` and `offset` that `compute_stepsize` takes."""
        return 0.0, 1.0

    def check_first_step(self) -> Self:
        """Return `self`: field validation already bounds a constant stepsize by 1."""
        return self


class DiminishingBeta(Spec):
    """The policy stepsize at step k, counted from 0, is `beta / (k + offset)`."""

    kind: Literal["diminishing"] = "diminishing"
    beta: Positive
    offset: Positive

    @property
    def decay(self) -> tuple[float, float]:
        """The `slope` and `offset` that `compute_stepsize` takes."""
        return 1.0, self.offset

    def check_first_step(self) -> Self:
        """Return `self`, or raise `InvalidInput` if a stepsize at step 0 exceeds 1."""
        for name, coefficient in self.model_dump(include={"alpha", "beta"}).items():
            if coefficient > self.offset:
                raise InvalidInput(
                    f"/stepsize/{name}",
                    f"the first stepsize, {name} / offset = {coefficient:g} / {self.offset:g}, "
                    f"must be at most 1; set offset to at least {coefficient:g}",
                )
        return self


class Constant(ConstantBeta):
    """Constant stepsizes `alpha` and `beta`."""

    alpha: PositiveFraction


class Diminishing(DiminishingBeta):
    """The stepsizes at step k, from 0, are `alpha / (k + offset)` and `beta / (k + offset)`."""

    alpha: Positive


type PolicyStepsize = Annotated[ConstantBeta | DiminishingBeta, Field(discriminator="kind")]


@inline_function(allocates=False)
def compute_stepsize(step: int, coefficient: float, slope: float, offset: float) -> float:
    """Return `coefficient / (slope * step + offset)`. A constant schedule has `slope` 0."""
    return coefficient / (slope * step + offset)
