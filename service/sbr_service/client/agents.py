"""The methods of `Client` for `/v1/agents`."""

from collections.abc import Iterator

from numpy.typing import ArrayLike

from sbr_core.agents.agent import AlgorithmArgument
from sbr_service.agent_schemas import AgentInfo, AgentPage, AgentState, StepResponse
from sbr_service.client.encoding import encode_json
from sbr_service.client.resources import AGENTS_PATH, ResourceMethods, build_path


class AgentMethods(ResourceMethods):
    """An `agent` argument is an `AgentInfo` or its id."""

    def create_agent(
        self,
        algorithm: AlgorithmArgument,
        action_count: int,
        state_count: int = 1,
        discount: float = 0.0,
        seed: int = 0,
        *,
        name: str | None = None,
        idempotency_key: str | None = None,
    ) -> AgentInfo:
        """Create an agent on the server. The first five arguments are those of `sbr_core.Agent`.

        A repeat with the same `idempotency_key` returns the same agent.
        """
        body = {
            "algorithm": {"name": algorithm} if isinstance(algorithm, str) else algorithm,
            "action_count": action_count,
            "state_count": state_count,
            "discount": discount,
            "seed": seed,
            "name": name,
        }
        return self._post(
            AgentInfo, AGENTS_PATH, encode_json(body), idempotency_key=idempotency_key
        )

    def step_agent(
        self,
        agent: AgentInfo | str,
        step: int,
        state: int = 0,
        reward: float | None = None,
        *,
        terminated: bool = False,
        next_state: int | None = None,
        action_mask: ArrayLike | None = None,
    ) -> int:
        """Send the previous action's `reward` to `agent`, and return its action for `step`.

        The arguments are the fields of the route's body. A retry never learns twice.
        """
        body = {
            "step": step,
            "state": state,
            "reward": reward,
            "terminated": terminated,
            "next_state": next_state,
            "action_mask": action_mask,
        }
        path = f"{build_path(agent, AGENTS_PATH)}/steps"
        return self._post(StepResponse, path, encode_json(body)).action

    def get_agent(self, agent: AgentInfo | str) -> AgentState:
        """Return the next step, the policy, the estimates and the reward curve of `agent`."""
        return self._get(AgentState, build_path(agent, AGENTS_PATH))

    def list_agents(self) -> Iterator[AgentInfo]:
        """Yield every agent, newest first."""
        return self._iterate_items(AgentPage, AGENTS_PATH)

    def delete_agent(self, agent: AgentInfo | str) -> None:
        """Delete `agent` and all that it has learned, if it exists."""
        self._delete(build_path(agent, AGENTS_PATH))
