"""The parameters that determine an agent's learner, and their stored form."""

from typing import Any

from sbr_core.algorithms.registry import AnyAlgorithm
from sbr_core.algorithms.sampled.stepping import SteppedLearner
from sbr_core.errors import InvalidInput, SbrError, prefix_error_pointers
from sbr_core.games.builder import MAX_VALUE
from sbr_core.games.episodes import get_min_stop_probability
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count, Natural, Probability
from sbr_core.schema.parsing import parse


class AgentSpec(Spec):
    algorithm: AnyAlgorithm
    """A learner that observes only its own payoffs."""
    action_count: Count
    state_count: Count = 1
    discount: Probability = 0.0
    """0 maximizes each step's reward. 1 requires that every episode terminates."""
    seed: Natural = 0

    def build_learner(self, max_size: int) -> SteppedLearner:
        """Return the learner, or raise `InvalidInput`. `max_size` limits states times actions."""
        if (size := self.state_count * self.action_count) > max_size:
            raise InvalidInput(
                "/state_count" if self.state_count > 1 else "/action_count",
                f"state_count times action_count is {size:,}, "
                f"but the limit max_agent_size is {max_size:,}",
            )
        with prefix_error_pointers("/algorithm"):
            return SteppedLearner(
                self.algorithm, self.action_count, self.state_count, self.discount
            )


def encode_learner(learner: SteppedLearner) -> dict[str, Any]:
    """Return the tree from which `decode_learner` builds a learner equal to `learner`."""
    spec = {
        "algorithm": learner.algorithm.model_dump(),
        "action_count": learner.action_count,
        "state_count": learner.state_count,
        "discount": learner.discount,
    }
    return {"spec": spec, "layout": _get_layout(learner)}


def decode_learner(tree: dict[str, Any]) -> SteppedLearner:
    """Return the learner that `tree` describes.

    Raises `SbrError` if the installed algorithm would misread the arrays stored with `tree`.
    """
    spec = parse(AgentSpec, tree["spec"])
    learner = spec.build_learner(spec.state_count * spec.action_count)
    if (layout := _get_layout(learner)) != tree["layout"]:
        raise SbrError(
            f"the agent was created by another version of {spec.algorithm.name}: "
            f"its layout is {tree['layout']}, but the installed version has {layout}"
        )
    return learner


def compute_max_reward(discount: float) -> float:
    """Return the largest reward magnitude at `discount`. It is the limit on a game's payoffs."""
    return MAX_VALUE * get_min_stop_probability(discount)


def build_reward_error(reward: object, max_reward: float) -> InvalidInput:
    """Return the error for a `reward` that is not a number of magnitude at most `max_reward`."""
    detail = f"must be a number from {-max_reward:g} to {max_reward:g}, not {reward!r:.60}"
    return InvalidInput("/reward", detail)


def build_state_error(pointer: str, state: object, state_count: int) -> InvalidInput:
    """Return the error at `pointer` for a `state` that is not an index below `state_count`."""
    detail = f"must be an integer from 0 to {state_count - 1} (state_count - 1), not {state!r:.60}"
    return InvalidInput(pointer, detail)


def _get_layout(learner: SteppedLearner) -> dict[str, int]:
    return {
        "state_version": learner.algorithm.state_version,
        "shared_size": len(learner.create_shared(0)),
        "row_size": learner.initial_rows.shape[1],
    }
