"""Kuhn poker, for two or more players."""

from math import factorial, perm
from typing import Annotated

from pydantic import Field

from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.games.tree_builder import TreeBuilder
from sbr_core.schema.fields import INTEGRAL

ACTIONS = ("pass", "bet")


class KuhnPoker(GameGenerator):
    """Each player antes 1 and is dealt one of `players + 1` cards. In turn they pass or bet 1;
    after a bet, each other player bets too or folds. The highest remaining card wins the pot.
    """

    name = "kuhn_poker"
    players: Annotated[int, Field(strict=True, ge=2, le=MAX_PLAYERS), INTEGRAL] = 2

    @property
    def size(self) -> int:
        count = self.players
        decisions_per_deal = count << (count - 1)
        chance_count = sum(perm(count + 1, dealt) for dealt in range(count))
        deal_size = decisions_per_deal + (decisions_per_deal + 1) * (1 + count)
        return chance_count + factorial(count + 1) * deal_size

    def build(self) -> ExtensiveGame:
        builder = TreeBuilder(self.players)
        self._add_deals(builder, ())
        return builder.build()

    def _add_deals(self, builder: TreeBuilder, cards: tuple[int, ...]) -> None:
        if len(cards) == self.players:
            self._add_betting(builder, cards, ())
            return
        deck = [card for card in range(1, self.players + 2) if card not in cards]
        builder.add_chance([1 / len(deck)] * len(deck), [f"card {card}" for card in deck])
        for card in deck:
            self._add_deals(builder, (*cards, card))

    def _add_betting(
        self, builder: TreeBuilder, cards: tuple[int, ...], history: tuple[str, ...]
    ) -> None:
        count = self.players
        first_bet = history.index("bet") if "bet" in history else 0
        if len(history) < first_bet + count:
            player = len(history) % count
            builder.add_decision(player, ", ".join([f"card {cards[player]}", *history]), ACTIONS)
            for action in ACTIONS:
                self._add_betting(builder, cards, (*history, action))
            return
        bettors = [index % count for index, action in enumerate(history) if action == "bet"]
        payoffs = [-1.0 - (player in bettors) for player in range(count)]
        payoffs[max(bettors or range(count), key=cards.__getitem__)] += count + len(bettors)
        builder.add_terminal(payoffs)
