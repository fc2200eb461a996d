"""Random matrix games."""

import numpy as np

from sbr_core.games.catalog.generator import GameGenerator, build_zero_sum_matrix
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.fields import Count, Natural


class RandomMatrix(GameGenerator):
    """A zero-sum matrix game with payoffs drawn uniformly from -1 to 1."""

    name = "random_matrix"

    rows: Count = 10
    columns: Count | None = None
    """By default, as many as `rows`."""
    seed: Natural = 0

    @property
    def size(self) -> int:
        return 2 * self.rows * (self.columns or self.rows)

    def build(self) -> MarkovGame:
        shape = self.rows, self.columns or self.rows
        return build_zero_sum_matrix(np.random.default_rng(self.seed).uniform(-1, 1, shape))
