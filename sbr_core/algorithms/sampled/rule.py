"""A learner's compiled functions, and the kernels that are built from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from sbr_core.algorithms.sampled.loop import run_steps
from sbr_core.algorithms.sampled.player_state import Block, PlayerState
from sbr_core.compiler.decorators import Compiled, inline_function, kernel
from sbr_core.compiler.scalar.runtime import CheckError
from sbr_core.errors import MethodFailed
lazy from sbr_core.compiler.packing import unpack_value


@inline_function(allocates=False)
def _get_stage_step(parameters: Any, block: Block, stage_step: int) -> int:
    return stage_step


@inline_function(allocates=False)
def _skip_stage_hook(parameters: Any, block: Block, player_state: PlayerState) -> None:
    """No-op `start_stage` or `finish_stage`."""


@dataclass(frozen=True)
class UpdateRule:
    """Inline functions on lanes. `parameters` is any value that the learner's process supplies.

    Steps are grouped into stages of equal length, and by default there is one unending stage. The
    two stage hooks are called for every state of every learning player.
    """

    select_action: Any
    """`(parameters, step_parameters, player_state, uniform_sample) -> action`."""
    update_estimates: Any
    """`(parameters, step_parameters, player_state, action, transition)`."""
    compute_step_parameters: Any = _get_stage_step
    """`(parameters, block, stage_step) -> step_parameters`. By default `stage_step`."""
    start_stage: Any = _skip_stage_hook
    """`(parameters, block, player_state)`."""
    finish_stage: Any = _skip_stage_hook
    """`(parameters, block, player_state)`."""
    check_messages: tuple[str, ...] = ()
    """The message for each argument of a `CheckError` that the functions raise."""

    def bind_kernel[R](self, compiled: Compiled[..., R], *arguments: Any) -> Callable[..., R]:
        """Return `compiled.bind(*arguments)`, which raises `MethodFailed` if a check fails."""
        call_kernel = compiled.bind(*arguments)

        def call_checked_kernel(*numbers: float) -> R:
            try:
                return call_kernel(*numbers)
            except CheckError as error:
                raise MethodFailed(self.check_messages[error.args[0]]) from None

        return call_checked_kernel if self.check_messages else call_kernel


@cache
def build_batch_kernel(
    rule: UpdateRule, parameters_type: Any, arrays_type: Any
) -> Compiled[..., None]:
    """Return the kernel that runs `rule` on a game's tables.

    The types are those of the `PackedValue` of the parameters, and of `(environment, batch)`.
    """
    compute_step_parameters = rule.compute_step_parameters
    select_action, update_estimates = rule.select_action, rule.update_estimates
    start_stage, finish_stage = rule.start_stage, rule.finish_stage

    @kernel(allocates=False)
    def advance_batch(
        parameters_address: int, arrays_address: int, start_step: int, stop_step: int
    ) -> None:
        """Run steps `start_step` to `stop_step - 1`. Mutates the arrays of the batch."""
        parameters = unpack_value(parameters_type, parameters_address)
        environment, batch = unpack_value(arrays_type, arrays_address)
        run_steps(
            compute_step_parameters,
            select_action,
            update_estimates,
            start_stage,
            finish_stage,
            parameters,
            environment,
            batch,
            start_step,
            stop_step,
        )

    return advance_batch
