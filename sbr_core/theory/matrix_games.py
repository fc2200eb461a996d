"""Condition 2.1, Theorem 2.1 and its two corollaries: the theory of `sbr`."""

import math
from dataclasses import replace
from decimal import Decimal

from sbr_core.metrics.mixing import NotComputableError
from sbr_core.theory.models import Bound, Check, Prescription, Quantity, format_magnitude
from sbr_core.theory.problem import NormalizedProblem, Stepsizes

REGULARIZED_GAP = "regularized_nash_gap"


def compute_constants(problem: NormalizedProblem) -> dict[str, Decimal]:
    """Return the constants of Theorem 2.1 for `problem`, by name."""
    return {
        "L_tau": _compute_smoothness(problem),
        "B_in": _compute_initial_error(problem),
        "largest_c_alpha_beta": min(_compute_ratio_limits(problem).values()),
    }


def check_conditions(problem: NormalizedProblem, stepsizes: Stepsizes) -> list[Check]:
    """Check each part of Condition 2.1 for `problem` and `stepsizes`."""

    def build_check(statement: str, holds: bool, left: Decimal, right: Decimal | int) -> Check:
        detail = f"{format_magnitude(left)} against {format_magnitude(right)}"
        return Check(source="Condition 2.1", statement=statement, holds=holds, detail=detail)

    tau, ratio, (alpha, beta) = problem.temperature, stepsizes.ratio, stepsizes.compute_sizes(0)
    max_alpha, max_beta = 2 / problem.min_policy_entry, _compute_beta_limit(problem)
    checks = [
        build_check("tau <= 1", tau <= 1, tau, 1),
        build_check("alpha_0 < 2 / l_tau", alpha < max_alpha, alpha, max_alpha),
        build_check("beta_0 < min(2, tau / (128 A_max^2))", beta < max_beta, beta, max_beta),
        *(
            build_check(f"beta / alpha <= {formula}", ratio <= limit, ratio, limit)
            for formula, limit in _compute_ratio_limits(problem).items()
        ),
    ]
    if stepsizes.offset is not None:
        beta_check = build_check("beta > 4", stepsizes.beta > 4, stepsizes.beta, 4)
        checks.append(beta_check.model_copy(update={"source": "Theorem 2.1 (2)"}))
    return checks


def compute_bounds(
    problem: NormalizedProblem, stepsizes: Stepsizes, step_count: int
) -> list[Bound]:
    """Return the regularized and plain gap bounds for `problem` and `stepsizes` at `step_count`."""
    beta, offset = stepsizes.beta, stepsizes.offset
    policy_noise, q_noise = _compute_noise_terms(problem, stepsizes)
    if offset is None:
        sources = "Theorem 2.1 (1)", "Corollary 2.1.2"
        decay = (step_count * Decimal(math.log1p(-float(beta) / 4))).exp()
    else:
        sources = "Theorem 2.1 (2)", "Theorem 2.1 (2) with inequality (3)"
        decay = (offset / (step_count + offset)) ** (beta / 4)
        policy_noise, q_noise = (
            policy_noise / (step_count + offset),
            q_noise / (step_count + offset),
        )
    terms: dict[str, Decimal | None] = {
        "initial_error": problem.scale * _compute_initial_error(problem) * decay,
        "policy_noise": problem.scale * policy_noise,
        "q_noise": problem.scale * q_noise,
    }
    bias = problem.scale * 2 * problem.temperature * problem.log_action_count
    return [
        Bound.create(sources[0], REGULARIZED_GAP, terms, problem.reward_range + bias),
        Bound.create(
            sources[1], "nash_gap", terms | {"smoothing_bias": bias}, problem.reward_range
        ),
    ]


def compute_required_steps(
    problem: NormalizedProblem, stepsizes: Stepsizes, target_gap: float
) -> Prescription:
    """Return a step count at which Theorem 2.1 guarantees `target_gap` for `stepsizes`."""
    gap, initial_bound = Decimal(target_gap) / problem.scale, _compute_initial_error(problem)
    beta, offset, noise = (
        stepsizes.beta,
        stepsizes.offset,
        sum(_compute_noise_terms(problem, stepsizes)),
    )
    steps = reason = None
    if offset is None and noise >= gap:
        reason = (
            f"no number of steps: the bound stays above {format_magnitude(problem.scale * noise)}"
        )
    elif offset is None:
        steps = _round_up_steps(4 / beta * (initial_bound / (gap - noise)).ln())
    elif beta <= 4:
        reason = "no number of steps: the theorem needs beta > 4"
    else:
        steps = _round_up_steps(
            max(offset * (2 * initial_bound / gap) ** (4 / beta), 2 * noise / gap) - offset
        )
    return Prescription(
        source="Theorem 2.1 at these stepsizes",
        metric=REGULARIZED_GAP,
        target_gap=target_gap,
        steps=steps,
        reason=reason,
    )


def compute_sample_complexities(
    problem: NormalizedProblem, target_gap: float
) -> list[Prescription]:
    """Return the parameters that Appendix C.5 prescribes to reach `target_gap` in `problem`.

    The first entry is for the regularized gap. The second is for the Nash gap, and allocates half
    of `target_gap` to the smoothing bias.
    """
    gap, one = Decimal(target_gap) / problem.scale, Decimal(1)
    reduced_temperature = gap / (4 * problem.log_action_count) if problem.action_count > 1 else one
    cases = [
        ("Corollary 2.1.1", REGULARIZED_GAP, problem.temperature, gap),
        ("Corollary 2.1.2", "nash_gap", reduced_temperature, gap / 2),
    ]
    prescriptions = []
    for source, metric, temperature, allowed_gap in cases:
        steps = reason = None
        settings: dict[str, Quantity] = {}
        try:
            steps, settings = _choose_parameters(
                replace(problem, temperature=min(temperature, one)), allowed_gap
            )
        except NotComputableError as error:
            reason = str(error)
        prescriptions.append(
            Prescription(
                source=source,
                metric=metric,
                target_gap=target_gap,
                steps=steps,
                settings=settings,
                reason=reason,
            )
        )
    return prescriptions


def _choose_parameters(
    problem: NormalizedProblem, gap: Decimal
) -> tuple[Quantity, dict[str, Quantity]]:
    """Return steps and constant stepsizes that meet Condition 2.1, with each term <= `gap / 3`."""
    # Slightly below the limit, so that the stepsizes still satisfy it after rounding to float64.
    ratio = min(_compute_ratio_limits(problem).values()) * Decimal("0.999999")
    beta = min(
        gap / (24 * _compute_smoothness(problem)),
        gap * ratio**2 / 192,
        _compute_beta_limit(problem) / 2,
        ratio,
    )
    steps = 4 / beta * (3 * _compute_initial_error(problem) / gap).ln()
    temperature = problem.scale * problem.temperature
    settings = {"temperature": temperature, "alpha": beta / ratio, "beta": beta}
    return _round_up_steps(steps), {
        name: Quantity.create(value) for name, value in settings.items()
    }


def _round_up_steps(steps: Decimal) -> Quantity:
    return Quantity.create(max(steps, Decimal(0)).to_integral_value("ROUND_CEILING"))


def _compute_noise_terms(
    problem: NormalizedProblem, stepsizes: Stepsizes
) -> tuple[Decimal, Decimal]:
    """Return the policy and q noise terms, before any division by `K + offset`."""
    factor = 8 if stepsizes.offset is None else 64 * Decimal(1).exp()
    return (
        factor * _compute_smoothness(problem) * stepsizes.beta,
        factor * 8 * stepsizes.alpha / stepsizes.ratio,
    )


def _compute_smoothness(problem: NormalizedProblem) -> Decimal:
    """Return L_tau."""
    return (
        problem.temperature / problem.min_policy_entry
        + problem.action_count**2 / problem.temperature
    )


def _compute_initial_error(problem: NormalizedProblem) -> Decimal:
    """Return B_in."""
    return 4 + 2 * problem.temperature * problem.log_action_count + 2 * problem.action_count


def _compute_beta_limit(problem: NormalizedProblem) -> Decimal:
    return min(Decimal(2), problem.temperature / (128 * problem.action_count**2))


def _compute_ratio_limits(problem: NormalizedProblem) -> dict[str, Decimal]:
    tau, min_policy_entry = problem.temperature, problem.min_policy_entry
    return {
        "tau l_tau^3 / 32": tau * min_policy_entry**3 / 32,
        "l_tau tau^3 / (128 A_max^2)": min_policy_entry * tau**3 / (128 * problem.action_count**2),
        "2 sqrt(2) / L_tau": Decimal(8).sqrt() / _compute_smoothness(problem),
    }
