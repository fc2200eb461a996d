"""Liar's dice."""

from itertools import product
from typing import Annotated

from pydantic import Field

from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.tree_builder import TreeBuilder
from sbr_core.schema.fields import INTEGRAL


class LiarsDice(GameGenerator):
    """Two players roll hidden dice, and alternately raise a bid on how many of all the dice show
    a face; the highest face is wild. Calling "liar" wins 1 if the last bid is false, else loses 1.
    """

    name = "liars_dice"
    dice: Annotated[int, Field(strict=True, ge=1, le=10), INTEGRAL] = 1
    """For each player."""
    sides: Annotated[int, Field(strict=True, ge=2, le=20), INTEGRAL] = 6

    @property
    def size(self) -> int:
        die_count = 2 * self.dice
        decisions_per_roll = 1 << (die_count * self.sides)
        chance_count: int = sum(self.sides**rolled for rolled in range(die_count))
        roll_count: int = self.sides**die_count
        return chance_count + roll_count * (decisions_per_roll + 3 * (decisions_per_roll - 1))

    def build(self) -> ExtensiveGame:
        builder = TreeBuilder(2)
        self._add_rolls(builder, ())
        return builder.build()

    def _add_rolls(self, builder: TreeBuilder, faces: tuple[int, ...]) -> None:
        if len(faces) == 2 * self.dice:
            self._add_bidding(builder, faces)
            return
        all_faces = range(1, self.sides + 1)
        builder.add_chance([1 / self.sides] * self.sides, [f"roll {face}" for face in all_faces])
        for face in all_faces:
            self._add_rolls(builder, (*faces, face))

    def _add_bidding(self, builder: TreeBuilder, faces: tuple[int, ...]) -> None:
        bids = list(product(range(1, len(faces) + 1), range(1, self.sides + 1)))
        labels = [*(f"{quantity}x{face}" for quantity, face in bids), "liar"]
        is_true = [
            sum(rolled in (face, self.sides) for rolled in faces) >= quantity
            for quantity, face in bids
        ]
        hands = [
            f"roll {' '.join(map(str, sorted(hand)))}"
            for hand in (faces[: self.dice], faces[self.dice :])
        ]

        def add_decision(player: int, history: str, next_bid: int) -> None:
            actions = labels[next_bid:] if history else labels[:-1]
            builder.add_decision(player, hands[player] + history, actions)
            for bid in range(next_bid, len(bids)):
                add_decision(1 - player, f"{history}, {labels[bid]}", bid + 1)
            if history:
                has_first_won = is_true[next_bid - 1] == (player == 1)
                builder.add_terminal((1, -1) if has_first_won else (-1, 1))

        add_decision(0, "", 0)
