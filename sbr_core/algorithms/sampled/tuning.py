"""The constants of the self-scaling defaults, which `python -m benchmarks.search` fits."""

from typing import NamedTuple

import numpy as np

from sbr_core.games.markov import MarkovGame

REFERENCE_VISIT_COUNT, REFERENCE_ACTION_COUNT, REFERENCE_HORIZON = 1e4, 5.0, 10.0


class PowerLaw(NamedTuple):
    """`reference_value` times powers of three ratios.

    The ratios are a state's visit count plus `offset`, its action count, and the observed horizon,
    each divided by its `REFERENCE_*` constant.
    """

    reference_value: float
    visits_exponent: float = 0.0
    actions_exponent: float = 0.0
    horizon_exponent: float = 0.0


type PowerLaws = dict[str, PowerLaw]


class Tuning(NamedTuple):
    """The power law of each parameter, for a discount of 0 and for a positive one."""

    matrix: PowerLaws
    stochastic: PowerLaws

    def select_laws(self, discount: float) -> PowerLaws:
        return dict(self.stochastic if discount else self.matrix)


SMOOTHED = Tuning(
    matrix={
        "alpha": PowerLaw(0.0764, -0.667, 0.873),
        "baseline_rate": PowerLaw(0.0),
        "noise_rate": PowerLaw(0.002, -0.7),
        "offset": PowerLaw(43.0),
        "policy_offset": PowerLaw(26.5, 0.0, 1.59),
        "median_weight": PowerLaw(0.798),
        "suppression_threshold": PowerLaw(20.0),
        "greediness": PowerLaw(0.0),
        "level_gain": PowerLaw(0.0),
        "beta": PowerLaw(0.0019, -0.986, -0.0013),
        "temperature": PowerLaw(0.863, 0.0806, -0.361),
        "exploration": PowerLaw(0.0141, -0.863, 0.446),
        "anchor_rate": PowerLaw(2.66),
        "anchor_weight": PowerLaw(0.27),
    },
    stochastic={
        "alpha": PowerLaw(0.0563, -0.684, 1.04),
        "baseline_rate": PowerLaw(0.0367, -0.983, 0.0, -0.0811),
        "noise_rate": PowerLaw(0.00224, -0.7),
        "offset": PowerLaw(7.44),
        "policy_offset": PowerLaw(9.4, 0.0, 1.17),
        "median_weight": PowerLaw(0.544),
        "suppression_threshold": PowerLaw(20.0),
        "greediness": PowerLaw(0.27),
        "level_gain": PowerLaw(13.9),
        "beta": PowerLaw(0.00106, -0.967, -0.0649, 0.376),
        "temperature": PowerLaw(0.629, 0.251, -0.0328),
        "exploration": PowerLaw(0.00394, -0.858, 0.338, 0.00143),
        "anchor_rate": PowerLaw(2.68),
        "anchor_weight": PowerLaw(0.568),
    },
)
MIRROR = Tuning(
    matrix={
        "alpha": PowerLaw(0.00746, -0.643, 0.412),
        "baseline_rate": PowerLaw(0.0),
        "noise_rate": PowerLaw(0.002, -0.7),
        "offset": PowerLaw(66.5),
        "policy_offset": PowerLaw(72.9, 0.0, 0.791),
        "median_weight": PowerLaw(0.415),
        "suppression_threshold": PowerLaw(20.0),
        "greediness": PowerLaw(0.0),
        "level_gain": PowerLaw(0.0),
        "eta": PowerLaw(0.00879, -0.559, -0.471),
        "damping": PowerLaw(0.104, -0.051, -0.0905),
        "exploration": PowerLaw(0.00869, -0.71, 0.848),
        "averaging_power": PowerLaw(0.708),
        "error_weight": PowerLaw(0.651),
        "max_disadvantage": PowerLaw(4.03),
        "max_scale_ratio": PowerLaw(10.0),
    },
    stochastic={
        "alpha": PowerLaw(0.0195, -0.564, 0.432),
        "baseline_rate": PowerLaw(0.00969, -0.869, 0.0, 0.178),
        "noise_rate": PowerLaw(0.00417, -0.7),
        "offset": PowerLaw(3.31),
        "policy_offset": PowerLaw(11.6, 0.0, 1.13),
        "median_weight": PowerLaw(0.403),
        "suppression_threshold": PowerLaw(20.0),
        "greediness": PowerLaw(0.257),
        "level_gain": PowerLaw(12.5),
        "eta": PowerLaw(0.0032, -0.538, -0.492, 0.262),
        "damping": PowerLaw(0.17, -0.0399, -0.137),
        "exploration": PowerLaw(0.0151, -0.555, 1.16, -0.0861),
        "averaging_power": PowerLaw(1.54),
        "error_weight": PowerLaw(0.734),
        "max_disadvantage": PowerLaw(1.44),
        "max_scale_ratio": PowerLaw(10.0),
    },
)


def compute_payoff_unit(game: MarkovGame) -> float:
    """Return half the widest payoff range in `game`, or 1 if all payoffs are equal."""
    rewards = game.rewards if game.payoff_sum is None else game.rewards[:1]
    return float(np.ptp(rewards, axis=1).max()) / 2 or 1.0
