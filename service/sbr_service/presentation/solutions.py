"""The equilibria, joint distributions and other fields that algorithms add to a run."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from sbr_core.execution.result import Run
from sbr_core.schema.parsing import parse
from sbr_service.presentation.formatting import flatten_fields, format_count, format_number
from sbr_service.presentation.strategies import Strategy, get_action_name, list_strategies
from sbr_service.schemas import Labels

# A smaller probability would be displayed as 0.
MIN_DISPLAYED_PROBABILITY = 5e-5
MAX_DETAIL_FIELDS = 16
# These run fields have their own presentation.
PRESENTED_FIELDS = frozenset(
    {"converged", "smoothed", "equilibria", "joint_distribution", "ratings"}
)


class Equilibrium(NamedTuple):
    number: int
    """Its position in the run's `equilibria`, from 1."""
    strategies: list[Strategy]
    """Empty for a tree."""
    nash_gap: float


class JointDistribution(NamedTuple):
    profiles: list[tuple[list[str], float]]
    """`(each player's action label, probability)`, by descending probability."""
    omitted_count: int
    """The number of profiles with positive probability that `profiles` leaves out."""


def count_equilibria(run: Run) -> int | None:
    """Return the length of the `equilibria` of `run`, or None if its algorithm lists none."""
    equilibria = (run.model_extra or {}).get("equilibria")
    return None if equilibria is None else len(equilibria)


def format_equilibrium_count(count: int) -> str:
    """Return the heading for a list of `count` equilibria. Only `find: pure` can list none."""
    if not count:
        return "No pure equilibrium"
    return "1 equilibrium" if count == 1 else f"{count:,} equilibria"


def list_equilibria(
    run: Run, labels: Labels, state_index: int, max_action_count: int, selection: slice
) -> list[Equilibrium]:
    """Return the equilibria of `run` in `selection`. Other parameters are `list_strategies`'s."""
    entries = (run.model_extra or {}).get("equilibria", [])
    equilibria = []
    for index in range(len(entries))[selection]:
        fields = {name: entries[index][name] for name in ("policies", "values")}
        profile = parse(Run, fields | {"metrics": {}, "estimates": {}})
        strategies = list_strategies(profile, labels, state_index, max_action_count)
        equilibria.append(Equilibrium(index + 1, strategies, entries[index]["nash_gap"]))
    return equilibria


def format_support(strategy: Strategy) -> str:
    """Return the actions that `strategy` plays, such as "Opera" or "Opera 0.6, Football 0.4"."""
    support = [item for item in strategy.actions if item[1] >= MIN_DISPLAYED_PROBABILITY]
    if len(support) == 1 and support[0][1] > 1 - MIN_DISPLAYED_PROBABILITY:
        return support[0][0]
    # "action 0 0.6" would read as two numbers.
    separator = ": " if any(action[-1:].isdigit() for action, _ in support) else " "
    parts = [
        action + separator + format_number(round(probability, 4)) for action, probability in support
    ]
    if strategy.omitted_count and len(support) == len(strategy.actions):
        parts.append(f"and {format_count(strategy.omitted_count, 'less likely action')}")
    return ", ".join(parts)


def build_joint_distribution(run: Run, labels: Labels, max_count: int) -> JointDistribution | None:
    """Return the `max_count` most probable profiles of `run`, if it has a joint distribution."""
    if (table := (run.model_extra or {}).get("joint_distribution")) is None:
        return None
    probabilities = np.asarray(table, float)
    support_size = int((probabilities >= MIN_DISPLAYED_PROBABILITY).sum()) or probabilities.size
    indices = np.argsort(-probabilities, axis=None, stable=True)[: min(support_size, max_count)]
    profiles = [
        (
            [get_action_name(labels, player, action) for player, action in enumerate(profile)],
            float(probabilities[profile]),
        )
        for profile in zip(*np.unravel_index(indices, probabilities.shape), strict=True)
    ]
    return JointDistribution(profiles, support_size - len(profiles))


def format_run_details(run: Run) -> dict[str, str]:
    """Flatten the algorithm-specific fields of `run`, up to `MAX_DETAIL_FIELDS` of them."""
    extras = run.model_extra or {}
    leaves = flatten_fields({name: extras[name] for name in extras if name not in PRESENTED_FIELDS})
    details = dict(islice(leaves.items(), MAX_DETAIL_FIELDS))
    omitted_count = len(leaves) - len(details)
    return details | {"...": f"{omitted_count:,} more"} if omitted_count else details
