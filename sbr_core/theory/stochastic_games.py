"""Condition 3.1 and Theorem 3.1: the theory of `vi_sbr`."""

import math
from decimal import Decimal

from sbr_core.theory.models import Bound, Check, format_magnitude
from sbr_core.theory.problem import NormalizedProblem, Stepsizes


def compute_initial_error(problem: NormalizedProblem) -> Decimal:
    """Return L_in for `problem`."""
    horizon = 1 / (1 - problem.discount)
    smoothing = 2 * problem.temperature * problem.log_action_count
    return 4 * horizon + smoothing + 8 * problem.state_count * problem.action_count * horizon**2


def check_conditions(
    problem: NormalizedProblem, stepsizes: Stepsizes, min_stationary_probability: Decimal
) -> list[Check]:
    """Check each part of Condition 3.1 for `problem` and `stepsizes`.

    `min_stationary_probability` is at least mu_min, so it bounds c_tau above, and L_p is at least
    1. Neither is known exactly, so most parts that contain them can be refuted but not confirmed.
    """

    def build_check(statement: str, holds: bool | None, left: Decimal, right: str) -> Check:
        detail = f"{format_magnitude(left)} against {right}"
        return Check(source="Condition 3.1", statement=statement, holds=holds, detail=detail)

    def check_ratio(formula: str, max_ratio: Decimal) -> Check:
        holds = None if stepsizes.ratio <= max_ratio else False
        return build_check(
            f"beta / alpha <= {formula}",
            holds,
            stepsizes.ratio,
            f"at most {format_magnitude(max_ratio)}",
        )

    tau, min_policy_entry = problem.temperature, problem.min_policy_entry
    state_count, action_count = problem.state_count, problem.action_count
    horizon, c_tau = 1 / (1 - problem.discount), min_stationary_probability * min_policy_entry
    alpha, beta = stepsizes.compute_sizes(0)
    inverse = f"at least {format_magnitude(1 / c_tau)}"
    checks = [
        build_check("tau <= 1 / (1 - gamma)", tau <= horizon, tau, format_magnitude(horizon)),
        check_ratio("1 / (60 L_p |S| A_max)", 1 / Decimal(60 * state_count * action_count)),
        check_ratio(
            "c_tau tau (1 - gamma)^2 / (34 |S| A_max^2)",
            c_tau * tau / (34 * state_count * (action_count * horizon) ** 2),
        ),
        check_ratio(
            "c_tau l_tau^2 tau^3 (1 - gamma)^2 / (144 A_max^2)",
            c_tau * min_policy_entry**2 * tau**3 / (144 * (action_count * horizon) ** 2),
        ),
        build_check("alpha_0 < 1 / c_tau", alpha * c_tau < 1 or None, alpha, inverse),
        build_check("beta_0 < 1", beta < 1, beta, "1"),
    ]
    if stepsizes.offset is not None:
        alpha, beta, offset = stepsizes.alpha, stepsizes.beta, stepsizes.offset
        is_four = beta == 4 or (None if beta > 2 else False)
        checks += [
            build_check(
                "beta = 4", is_four, beta, "4; above 2 the proof works, with another bound"
            ),
            build_check("alpha > 1 / c_tau", None if alpha * c_tau > 1 else False, alpha, inverse),
            build_check("offset > 1", offset > 1, offset, "1"),
        ]
    return checks


def check_inner_steps(inner_steps: int, z_range: tuple[Decimal, Decimal] | None) -> Check:
    """Check `inner_steps >= z`, given the bounds `z_range` on z, or None if they are unknown."""
    holds, z = None, "an unknown number"
    if z_range:
        min_z, max_z = z_range
        holds = inner_steps >= max_z or (None if inner_steps >= min_z else False)
        z = f"between {format_magnitude(min_z)} and {format_magnitude(max_z)}"
    return Check(
        source="Theorem 3.1",
        statement="inner_steps >= z, the slowest mixing time to within the last beta,",
        holds=holds,
        detail=f"{inner_steps:,} against {z}",
    )


def compute_bounds(
    problem: NormalizedProblem,
    stepsizes: Stepsizes,
    loop_lengths: tuple[int, int],
    z_range: tuple[Decimal, Decimal] | None,
    metric: str,
) -> list[Bound]:
    """Return the bound on `metric` at each end of `z_range`, taking the unstated constant as 1.

    `loop_lengths` is `(outer_steps, inner_steps)` of the run with `problem` and `stepsizes`.
    """
    outer_steps, inner_steps = loop_lengths
    tau, gamma, action_count = problem.temperature, problem.discount, problem.action_count
    horizon, initial_bound = 1 / (1 - gamma), compute_initial_error(problem)
    contraction = outer_steps * ((1 + gamma) / 2) ** (outer_steps - 1)
    noise = problem.state_count * action_count * horizon**4 / stepsizes.ratio

    def compute_learning_terms(z: Decimal | None, k_0: Decimal) -> dict[str, Decimal | None]:
        if stepsizes.offset is not None:
            stepsize_decay = (
                stepsizes.compute_sizes(inner_steps)[0] / stepsizes.compute_sizes(k_0)[0]
            ).sqrt()
            return {
                "inner_loop": None if z is None else initial_bound * noise * z**2 * stepsize_decay
            }
        optimization = None
        if z is not None and z <= inner_steps:
            rate = Decimal(math.log1p(-float(stepsizes.beta) / 2))
            decay = (inner_steps - z).sqrt() * (rate * (inner_steps - z - 1) / 2).exp()
            optimization = action_count**2 * initial_bound * horizon**4 / tau * decay
        statistical = None if z is None else noise * z**2 * stepsizes.alpha.sqrt()
        return {"optimization": optimization, "statistical": statistical}

    def build_bound(case: str, z: Decimal | None, k_0: Decimal) -> Bound:
        terms = {
            "value_iteration": action_count**2 * horizon**3 / tau * contraction,
            **compute_learning_terms(z, k_0),
            "smoothing_bias": tau * problem.log_action_count * horizon**2,
        }
        scaled = {name: term and problem.scale * term for name, term in terms.items()}
        source = f"Theorem 3.1 ({1 if stepsizes.offset is None else 2}), {case}"
        return Bound.create(source, metric, scaled, problem.reward_range * horizon)

    if z_range is None:
        return [build_bound("with z unknown", None, Decimal(0))]
    # The proof attributes all sampling noise to z, so a mixing time of 0 is counted as 1.
    min_z, max_z = (max(z, Decimal(1)) for z in z_range)
    # k_0, the first k that is at least z_k, lies between 0 and the last z.
    return [
        build_bound("with the least z", min_z, Decimal(0)),
        build_bound("with the greatest z", max_z, min(max_z, Decimal(inner_steps))),
    ]
