"""Exact values, best responses and NashConv of policy profiles on a game tree."""

import numpy as np

from sbr_core.numerics.sequence_form import (
    SequenceForm,
    allocate_vectors,
    join_policies,
    split_profiles,
)
from sbr_core.numerics.sequence_passes import compute_counterfactual_values
from sbr_core.schema.arrays import Floats


class TreeProfileMetrics:
    """The metrics of each player's `[batch, 1, action]` `policies` on the tree of `form`."""

    def __init__(self, form: SequenceForm, policies: list[Floats]) -> None:
        profiles = join_policies(form, policies)
        self._form = form
        self._values, self._best_values = np.split(allocate_vectors(form, 2 * len(profiles)), 2)
        plan = allocate_vectors(form, 1)[0]
        compute_counterfactual_values(form, profiles, plan, self._values, self._best_values)
        values, best_values = (
            array[:, form.roots[:-1]] for array in (self._values, self._best_values)
        )
        self.values: Floats = values * form.units + form.offsets
        """`[batch, player]`."""
        self.gains: Floats = np.maximum(best_values - values, 0) * form.units
        """`[batch, player]`: what a best response adds."""

    def compute_gaps(self) -> dict[str, Floats]:
        """Return the `[batch]` NashConv as `nash_gap`."""
        return {"nash_gap": self.gains.sum(axis=1)}

    def get_root_values(self) -> list[Floats]:
        """Return each player's `[batch, 1]` value, as a result holds it."""
        return list(self.values.T[:, :, None])

    def get_best_action_scores(self) -> list[Floats]:
        """Return `[batch, 1, action]` scores that a best response maximizes in each set."""
        return split_profiles(self._form, self._best_values)
