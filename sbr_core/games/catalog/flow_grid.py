"""A graph game on a grid."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.graph import GraphGame
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.fields import Count

REWARDS: dict[str, Callable[[Ints, Ints, int], list[Ints]]] = {
    "separable": lambda x, y, n: [(1 + x) * (n + 1 - y)] * 2,
    "diagonal": lambda x, y, n: [1 + 4 * (x == y)] * 2,
    "opposed": lambda x, y, n: [1 + x * y, 1 + (n - x) * y],
}


class FlowGrid(GameGenerator):
    """A graph game. At each of `moves` turns, player 1 adds 0 or 1 to x, and player 2 to y. The
    last x and y set the rewards. Nodes are named `turn,x,y`, or `turn,x` on private graphs.
    """

    name = "flow_grid"

    moves: Count = 3
    rewards: Literal["separable", "diagonal", "opposed"] = "opposed"
    """With n moves: (1 + x)(n + 1 - y) for both; 5 if x = y and else 1; 1 + xy and 1 + (n - x)y."""
    private: Annotated[bool, Field(strict=True)] = False
    """Whether each player observes only the coordinate that it controls."""

    @property
    def size(self) -> int:
        n = self.moves
        inner_size = 2 * n * (n + 1) if self.private else 8 * n * (n + 1) * (2 * n + 1) // 6
        return inner_size + 2 * (n + 1) ** 2

    def build(self) -> GraphGame:
        axis_count, graph_count = (1, 2) if self.private else (2, 1)
        layers = [
            np.indices([turn + 1] * axis_count).reshape(axis_count, -1)
            for turn in range(self.moves + 1)
        ]
        names = [
            f"{turn},{','.join(map(str, coordinates))}"
            for turn, layer in enumerate(layers)
            for coordinates in layer.T.tolist()
        ]
        starts = np.cumsum([layer.shape[1] for layer in layers])
        steps = layers[1][:, None]
        successors = np.concatenate(
            [
                starts[turn]
                + np.ravel_multi_index(tuple(layer[..., None] + steps), [turn + 2] * axis_count)
                for turn, layer in enumerate(layers[:-1])
            ],
            axis=None,
        )
        inner_count, terminal_count = int(starts[-2]), layers[-1].shape[1]
        if self.private:
            is_terminal = successors >= inner_count
            successors = np.r_[
                successors + is_terminal * inner_count,
                successors + inner_count + is_terminal * terminal_count,
            ]
        return GraphGame(
            names=names[:inner_count] * graph_count + names[inner_count:] * graph_count,
            action_counts=np.full((inner_count * graph_count, axis_count), 2),
            successors=successors,
            roots=np.arange(graph_count) * inner_count,
            terminal_counts=np.full(graph_count, terminal_count),
            utilities=self._compute_utilities(),
        )

    def _compute_utilities(self) -> Floats:
        x, y = np.divmod(np.arange((self.moves + 1) ** 2), self.moves + 1)
        return np.log(REWARDS[self.rewards](x, y, self.moves))
