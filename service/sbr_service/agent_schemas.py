"""The request and response models of `/v1/agents`. The client imports them too."""

from datetime import datetime

from sbr_core.agents.definition import AgentSpec
from sbr_core.agents.rewards import RewardCurve
from sbr_core.execution.experiment import SingleLineText
from sbr_service.schemas import Page, ResponseModel


class AgentRequest(AgentSpec):
    """A payoff-based learner, which the caller steps."""

    name: SingleLineText | None = None


class AgentInfo(ResponseModel):
    id: str
    name: str | None
    created_at: datetime
    algorithm: str
    """The algorithm's name."""
    action_count: int
    state_count: int
    discount: float
    seed: int
    step: int
    """The next step that the agent expects."""


class AgentState(AgentInfo):
    policy: list[list[float]]
    """`[state][action]`."""
    estimates: dict[str, list[list[float]] | list[float]]
    """Each is `[state][action]` or `[state]`."""
    reward_curve: RewardCurve


class AgentPage(Page):
    items: list[AgentInfo]


class StepResponse(ResponseModel):
    step: int
    """The request's step."""
    action: int
