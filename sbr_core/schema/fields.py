"""Numeric field types that the request models share."""

from typing import Annotated, Any

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
)


def _convert_integral(value: Any) -> Any:
    """Convert an integral float, such as 1e8, or a NumPy integer to `int`."""
    if isinstance(value, np.integer) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


INTEGRAL = BeforeValidator(_convert_integral)
"""Annotates an integer field. Put bounds before it, or the JSON schema omits them."""

Natural = Annotated[int, Field(strict=True, ge=0, lt=2**63), INTEGRAL]
Count = Annotated[int, Field(strict=True, ge=1, lt=2**63), INTEGRAL]
Real = Annotated[float, Field(strict=True)]
Positive = Annotated[float, Field(strict=True, gt=0)]
Probability = Annotated[float, Field(strict=True, ge=0, le=1)]
PositiveFraction = Annotated[float, Field(strict=True, gt=0, le=1)]
