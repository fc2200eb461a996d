"""Assumption 3.1 and Lemma B.1, with uniform play as the paper's benchmark policy."""

from decimal import Decimal
from functools import cached_property

from sbr_core.algorithms.sampled.base import FixedOpponent, build_uniform_policy_chain
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics.mixing import MarkovChainAnalysis, NotComputableError
from sbr_core.theory.models import Check


class ExplorationAnalysis:
    """The Markov chain of `game` under uniform play.

    Uniform play has every transition that any policy has, so it satisfies the assumption if any
    policy does. `fixed_opponent` is treated as part of the game, as in Appendix D.8.
    """

    def __init__(self, game: MarkovGame, fixed_opponent: FixedOpponent | None) -> None:
        self.chain_analysis = MarkovChainAnalysis(build_uniform_policy_chain(game, fixed_opponent))
        structure = self.chain_analysis.structure
        violation = structure.irreducibility_violation or structure.mixing_violation
        self.assumption = Check(
            source="Assumption 3.1",
            statement="an irreducible, aperiodic chain under some policy",
            holds=violation is None,
            detail=f"under every policy, {violation}" if violation else "uniform play gives one",
        )

    @cached_property
    def min_stationary_probability(self) -> Decimal:
        """mu_b,min: the smallest stationary probability of a state under uniform play."""
        if not self.assumption.holds:
            raise NotComputableError("Assumption 3.1 fails")
        if not (probability := self.chain_analysis.stationary.min()):
            raise NotComputableError("the minimum stationary probability underflows float64")
        return Decimal(probability)

    @cached_property
    def connecting_step_count(self) -> int:
        """r_b, in the paper's notation."""
        return self.chain_analysis.count_connecting_steps()

    @cached_property
    def overlap(self) -> Decimal:
        """Doeblin's coefficient: the sum of the column minima of P^r_b."""
        if not (
            overlap := self.chain_analysis.compute_doeblin_constant(self.connecting_step_count)
        ):
            raise NotComputableError("the chain's Doeblin coefficient underflows float64")
        return Decimal(overlap)

    def compute_mixing_lower_bound(self, accuracy: float) -> Decimal:
        """Return a lower bound on the slowest reachable policy's mixing time to `accuracy`.

        This is the mixing time of uniform play, or the search limit if that is exceeded.
        """
        steps = self.chain_analysis.compute_mixing_time(accuracy).steps
        return Decimal(self.chain_analysis.search_limit if steps is None else steps)

    def compute_mixing_upper_bound(self, min_policy_entry: Decimal, accuracy: float) -> Decimal:
        """Return Doeblin's bound on the mixing time to `accuracy`.

        It holds for every policy whose entries are at least `min_policy_entry`: each transition is
        then at least `min_policy_entry**2` times as likely as under uniform play.
        """
        steps = self.connecting_step_count
        block_count = -Decimal(accuracy).ln() / (min_policy_entry ** (2 * steps) * self.overlap)
        return steps * block_count.to_integral_value("ROUND_CEILING")

    def compute_equation_12(self, min_policy_entry: Decimal, accuracy: float) -> Decimal:
        """Return the paper's version of `compute_mixing_upper_bound`, for the same arguments.

        Some policies exceed it when `accuracy` is small.
        """
        mixing = self.chain_analysis.compute_mixing_time(accuracy)
        if mixing.steps is None:
            raise NotComputableError(mixing.reason)
        return mixing.steps / (
            min_policy_entry ** (2 * self.connecting_step_count) * self.min_stationary_probability
        )
