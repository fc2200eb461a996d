"""Statistics of a metric over runs."""

import numpy as np
lazy from scipy.special import stdtrit

from sbr_core.schema.arrays import Floats

CONFIDENCE_LEVEL = 0.95
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def compute_statistics(values: Floats) -> dict[str, Floats]:
    """Return the mean, std, min and max of `values` along its last axis, without overflow."""
    if values.shape[-1] == 1:
        value = values[..., 0]
        return {"mean": value, "std": np.zeros(value.shape), "min": value, "max": value}
    low, high = values.min(axis=-1), values.max(axis=-1)
    exponent = np.frexp(np.maximum(high, -low))[1]
    scaled = np.ldexp(values, -exponent[..., None])
    mean = np.clip(np.ldexp(scaled.mean(axis=-1), exponent), low, high)
    std = np.where(low == high, 0.0, np.ldexp(scaled.std(axis=-1), exponent))
    return {"mean": mean, "std": std, "min": low, "max": high}


def compute_extended_statistics(values: Floats) -> dict[str, Floats]:
    """Return `compute_statistics(values)`, the Student t interval of the mean, and `QUANTILES`.

    For one value, the interval is that value.
    """
    statistics = compute_statistics(values)
    mean, std = statistics["mean"], statistics["std"]
    degrees_of_freedom = max(1, values.shape[-1] - 1)
    factor = stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) / degrees_of_freedom**0.5
    with np.errstate(over="ignore"):
        low, high = np.nan_to_num([mean - factor * std, mean + factor * std])
    # Interpolation subtracts adjacent values, which cannot overflow once they are halved.
    quantiles = 2 * np.quantile(values / 2, list(QUANTILES.values()), axis=-1)
    interval = {"ci_low": low, "ci_high": high}
    return statistics | interval | dict(zip(QUANTILES, quantiles, strict=True))
