"""Goofspiel with hidden bids."""

from math import factorial, perm
from typing import Annotated

from pydantic import Field

from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.tree_builder import TreeBuilder
from sbr_core.schema.fields import INTEGRAL

OUTCOMES = {1: "won", 0: "tied", -1: "lost"}


class Goofspiel(GameGenerator):
    """Prizes from `cards` down to 1 each go to the higher of two hidden bids, or on a tie to
    nobody. Each player bids each of 1 to `cards` once, and the higher total of prizes wins 1.
    """

    name = "goofspiel"
    cards: Annotated[int, Field(strict=True, ge=2, le=13), INTEGRAL] = 4

    @property
    def size(self) -> int:
        count = self.cards
        rounds = range(count - 1)
        decision_count = sum(perm(count, index) ** 2 * (1 + count - index) for index in rounds)
        return decision_count + 3 * factorial(count) ** 2

    def build(self) -> ExtensiveGame:
        builder, hand = TreeBuilder(2), tuple(range(1, self.cards + 1))
        _add_round(builder, (hand, hand), ("start", "start"), 0)
        return builder.build()


def _add_round(
    builder: TreeBuilder, hands: tuple[tuple[int, ...], ...], views: tuple[str, str], lead: int
) -> None:
    """Add the subtree in which player 1 leads by `lead`. `views` name the information sets."""
    prize = len(hands[0])
    if prize == 1:
        payoff = _get_sign(lead + _get_sign(hands[0][0] - hands[1][0]))
        builder.add_terminal((payoff, -payoff))
        return
    first_labels, second_labels = ([f"bid {card}" for card in hand] for hand in hands)
    first_rests, second_rests = (
        [hand[:index] + hand[index + 1 :] for index in range(prize)] for hand in hands
    )
    builder.add_decision(0, views[0], first_labels)
    for first_bid, first_rest in zip(hands[0], first_rests, strict=True):
        builder.add_decision(1, views[1], second_labels)
        for second_bid, second_rest in zip(hands[1], second_rests, strict=True):
            sign = _get_sign(first_bid - second_bid)
            next_views = (
                f"{views[0]}, {first_bid} {OUTCOMES[sign]}",
                f"{views[1]}, {second_bid} {OUTCOMES[-sign]}",
            )
            _add_round(builder, (first_rest, second_rest), next_views, lead + sign * prize)


def _get_sign(number: int) -> int:
    return (number > 0) - (number < 0)
