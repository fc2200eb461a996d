"""Leduc poker."""

from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.tree_builder import TreeBuilder

CARDS = ["Jh", "Js", "Qh", "Qs", "Kh", "Ks"]
RAISE_AMOUNTS = (2, 4)
MAX_RAISES_PER_ROUND = 2
NODE_COUNT, TERMINAL_COUNT = 9457, 5520


class LeducPoker(GameGenerator):
    """Two players ante 1 and are dealt one of six cards (two suits of J, Q, K). Betting rounds
    before and after a public card allow two raises, of 2 and then 4. A pair beats a high card.
    """

    name = "leduc_poker"

    @property
    def size(self) -> int:
        return NODE_COUNT + 2 * TERMINAL_COUNT

    def build(self) -> ExtensiveGame:
        builder = TreeBuilder(2)
        _add_deals(builder, (), (), 1)
        return builder.build()


def _add_deals(
    builder: TreeBuilder, cards: tuple[int, ...], history: tuple[str, ...], stake: int
) -> None:
    """Deal the next of both private cards and the public card, each player having bet `stake`."""
    deck = [card for card in range(len(CARDS)) if card not in cards]
    builder.add_chance([1 / len(deck)] * len(deck), [CARDS[card] for card in deck])
    for card in deck:
        if not cards:
            _add_deals(builder, (card,), history, stake)
        else:
            public = (f"board {CARDS[card]}",) if len(cards) == 2 else ()
            _add_betting(builder, (*cards, card), history + public, (), stake)


def _add_betting(
    builder: TreeBuilder,
    cards: tuple[int, ...],
    history: tuple[str, ...],
    round_actions: tuple[str, ...],
    stake: int,
) -> None:
    """Add the next decision of a round, whose player has bet `stake`."""
    player, raise_count = len(round_actions) % 2, round_actions.count("raise")
    actions = ["fold"] * (raise_count > 0) + ["call"]
    actions += ["raise"] * (raise_count < MAX_RAISES_PER_ROUND)
    builder.add_decision(player, ", ".join([CARDS[cards[player]], *history]), actions)
    called_stake = stake + (raise_count > 0) * RAISE_AMOUNTS[len(cards) - 2]
    for action in actions:
        next_history = (*history, action)
        if action == "fold":
            builder.add_terminal([stake, -stake] if player else [-stake, stake])
        elif action == "raise" or not round_actions:
            _add_betting(builder, cards, next_history, (*round_actions, action), called_stake)
        elif len(cards) == 2:
            _add_deals(builder, cards, next_history, called_stake)
        else:
            first, second = ((card // 2 == cards[2] // 2, card // 2) for card in cards[:2])
            payoff = called_stake * ((first > second) - (first < second))
            builder.add_terminal([payoff, -payoff])
