"""Irreducibility and periodicity of a Markov chain, in time and memory linear in its edges."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse.csgraph import connected_components, dijkstra

from sbr_core.games.chain_solver import Chain
from sbr_core.schema.arrays import Ints


@dataclass(frozen=True)
class ChainStructure:
    recurrent: Ints
    """The states of one closed communicating class."""
    irreducibility_violation: str | None
    """Why the chain is reducible, or `None` if it is irreducible."""
    mixing_violation: str | None
    """Why the chain has no unique limiting distribution, or `None` if it has one."""


def analyze_structure(chain: Chain) -> ChainStructure:
    """Classify the sparse `[state, state]` matrix `chain` by its strongly connected components."""
    component_count, component = connected_components(chain, connection="strong")
    sources, targets = chain.nonzero()
    open_components = component[sources[component[sources] != component[targets]]]
    closed_states = np.flatnonzero(~np.isin(component, open_components))
    is_in_class = component == component[closed_states[0]]
    recurrent = np.flatnonzero(is_in_class)

    irreducibility_violation = mixing_violation = None
    if component_count > 1:
        irreducibility_violation = (
            f"state {recurrent[0]} never leads to state {np.argmin(is_in_class)}"
        )
    if len(other_closed_states := closed_states[~is_in_class[closed_states]]):
        mixing_violation = (
            f"states {recurrent[0]} and {other_closed_states[0]} never lead to each other, "
            "so the chain has more than one stationary distribution"
        )
    elif (period := _compute_period(chain, recurrent[0])) > 1:
        mixing_violation = (
            f"the chain is periodic: it returns to state {recurrent[0]} "
            f"only after multiples of {period} steps"
        )
    return ChainStructure(recurrent, irreducibility_violation, mixing_violation)


def _compute_period(chain: Chain, state: int) -> int:
    """Return the greatest common divisor of the cycle lengths through the recurrent `state`."""
    depth = dijkstra(chain, indices=[state], unweighted=True)[0]
    sources, targets = chain.nonzero()
    reached = np.isfinite(depth[sources])
    depth_differences = depth[sources[reached]] + 1 - depth[targets[reached]]
    return int(np.gcd.reduce(depth_differences.astype(np.int64)))
