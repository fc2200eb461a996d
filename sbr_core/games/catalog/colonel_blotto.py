"""Colonel Blotto."""

from itertools import combinations_with_replacement
from math import comb
from typing import Annotated

import numpy as np
from pydantic import Field

from sbr_core.games.catalog.generator import GameGenerator, build_zero_sum_matrix
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Ints
from sbr_core.schema.fields import INTEGRAL

Regiments = Annotated[int, Field(strict=True, ge=1, le=1000), INTEGRAL]


class ColonelBlotto(GameGenerator):
    """Each player allocates its regiments to the posts. The larger force at a post wins 1 for the
    post and 1 for each regiment that it captures.
    """

    name = "colonel_blotto"

    regiments: Regiments = 4
    opponent_regiments: Regiments = 3
    posts: Annotated[int, Field(strict=True, ge=2, le=20), INTEGRAL] = 2

    @property
    def size(self) -> int:
        row_count, column_count = (
            comb(regiment_count + self.posts - 1, regiment_count)
            for regiment_count in self._regiment_counts
        )
        # `build` makes one pass over the table per post.
        return self.posts * row_count * column_count

    def build(self) -> MarkovGame:
        rows, columns = map(self._list_allocations, self._regiment_counts)
        payoffs = np.zeros((len(rows), len(columns)))
        for force, opponent_force in zip(rows.T[:, :, None], columns.T, strict=True):
            payoffs += np.sign(force - opponent_force) * (np.minimum(force, opponent_force) + 1)
        labels = [
            [str(tuple(allocation)) for allocation in allocations.tolist()]
            for allocations in (rows, columns)
        ]
        return build_zero_sum_matrix(payoffs, labels)

    @property
    def _regiment_counts(self) -> tuple[int, int]:
        return self.regiments, self.opponent_regiments

    def _list_allocations(self, regiments: int) -> Ints:
        """Return all `[action, post]` allocations, starting with all `regiments` at post 0."""
        cuts = list(combinations_with_replacement(range(regiments + 1), self.posts - 1))
        return np.diff(cuts[::-1], prepend=0, append=regiments)
