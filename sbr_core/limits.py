"""Size limits on one experiment or sweep."""

from decimal import Decimal

from sbr_core.errors import InvalidInput
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count


class Limits(Spec):
    max_game_size: Count = 50_000_000
    """Numbers in a game: its payoffs and its transition probabilities."""
    max_unpacked_bytes: Count = 2**29
    """An `.npz` or `.xlsx` file, once unpacked."""
    max_runs: Count = 100_000
    max_steps: Count = 10**12
    """Steps in one run."""
    max_checkpoints: Count = 100_000
    max_output_size: Count = 100_000_000
    """Numbers that one job stores: curves, policies, estimates and samples."""
    max_sweep_points: Count = 10_000
    max_sweep_game_size: Count = 100_000_000
    """Numbers in a sweep's games, counting each point's."""
    max_sweep_output_size: Count = 2_000_000_000
    """Numbers that all of a sweep's jobs store."""

    def check(self, name: str, amount: float, pointer: str, unit: str) -> None:
        """Raise `InvalidInput` at `pointer` if `amount`, in `unit`, exceeds the limit `name`."""
        limit = getattr(self, name)
        if amount > limit:
            exact = Decimal(amount if isinstance(amount, int) else float(amount))
            formatted = f"{exact:,.0f}" if exact < 10**21 else f"{exact:.1e}"
            raise InvalidInput(pointer, f"{formatted} {unit}, but the limit {name} is {limit:,}")
