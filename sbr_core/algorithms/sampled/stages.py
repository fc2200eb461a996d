"""Splits a budget of steps into stages: the outer loops of value iteration."""

from sbr_core.errors import InvalidInput


def split_steps(
    steps: int | None,
    outer_steps: int | None,
    inner_steps: int | None,
    default_steps: int,
    target_outer_steps: int,
) -> dict[str, int]:
    """Return `steps`, `outer_steps` and `inner_steps`, deriving those that are None.

    `default_steps` is the default budget, and `target_outer_steps` the preferred loop count. If the
    budget has no divisor near that count, the last loop is truncated. Raise `InvalidInput` if the
    arguments are inconsistent.
    """
    if steps is None and (outer_steps or inner_steps):
        outer_steps = outer_steps or max(1, round(default_steps / (inner_steps or 1)))
        inner_steps = inner_steps or max(1, round(default_steps / outer_steps))
        steps = outer_steps * inner_steps
    steps = steps or default_steps
    split = split_evenly(steps, target_outer_steps)
    if (outer_steps or inner_steps) and (outer_steps, inner_steps) != split:
        split = (
            outer_steps or steps // (inner_steps or 1),
            inner_steps or steps // (outer_steps or 1),
        )
        if split[0] * split[1] != steps:
            raise InvalidInput("/steps", _format_mismatch(steps, outer_steps, inner_steps))
    return {"steps": steps, "outer_steps": split[0], "inner_steps": split[1]}


def split_evenly(steps: int, target_count: int) -> tuple[int, int]:
    """Split `steps` into about `target_count` stages, and return `(stage count, stage length)`."""
    target_count = max(1, min(target_count, steps))
    candidates = range(target_count * 2 // 3 or 1, target_count * 3 // 2 + 1)
    divisors = [count for count in candidates if steps % count == 0]
    count = min(divisors, key=lambda count: abs(count - target_count), default=target_count)
    length = -(-steps // count)
    return -(-steps // length), length


def _format_mismatch(steps: int, outer_steps: int | None, inner_steps: int | None) -> str:
    if outer_steps and inner_steps:
        return f"is {steps:,}, but outer_steps times inner_steps is {outer_steps * inner_steps:,}"
    name, size = ("outer_steps", outer_steps) if outer_steps else ("inner_steps", inner_steps)
    return f"is {steps:,}, which is not a multiple of {name}, {size:,}"
