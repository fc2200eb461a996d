"""Routes for agents: learners that another service steps."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from sbr_service.agent_schemas import AgentInfo, AgentPage, AgentState, StepResponse
from sbr_service.api.openapi import describe_json_body
from sbr_service.api.problems import describe_errors
from sbr_service.api.routes.common import (
    Cursor,
    IdempotencyKey,
    Limit,
    ServiceDependency,
    get_service,
    receive_body,
)
from sbr_service.api.routes.responses import build_file_response, build_json_response
from sbr_service.api.threads import run_in_thread
from sbr_service.use_cases import agents

router = APIRouter(prefix="/v1/agents", tags=["agents"])


@router.post(
    "/{id}/steps",
    operation_id="step_agent",
    response_model=StepResponse,
    responses=describe_errors(409),
    openapi_extra=describe_json_body("StepRequest"),
)
async def step_agent(request: Request, id: str) -> Response:
    """Report the previous action's reward to the agent `id`, and get its next action.

    A repeat of the last step gets the same action and learns nothing. Any other wrong `step` gets
    a 409.
    """
    async with receive_body(request) as body:
        response = await run_in_thread(agents.step_agent, get_service(request), id, body)
    return build_json_response(response)


@router.post(
    "",
    operation_id="create_agent",
    status_code=201,
    response_model=AgentInfo,
    responses=describe_errors(409, 429),
    openapi_extra=describe_json_body("AgentRequest"),
)
async def create_agent(
    request: Request, service: ServiceDependency, idempotency_key: IdempotencyKey = None
) -> Response:
    """Create an agent at step 0."""
    async with receive_body(request) as body:
        agent = await run_in_threadpool(agents.create_agent, service, body, idempotency_key)
    return build_json_response(agent, 201, f"{router.prefix}/{agent.id}")


@router.get("", operation_id="list_agents", response_model=AgentPage)
def list_agents(service: ServiceDependency, limit: Limit = 50, cursor: Cursor = None) -> Response:
    """List up to `limit` agents after `cursor`, newest first, without their policies."""
    return build_json_response(agents.list_agents(service, limit, cursor))


@router.get(
    "/{id}", operation_id="get_agent", response_model=AgentState, responses=describe_errors(409)
)
def get_agent(service: ServiceDependency, id: str) -> Response:
    """Get the agent `id`, with its policy, estimates and reward curve."""
    return build_file_response(agents.export_agent(service, id))


@router.delete("/{id}", operation_id="delete_agent", status_code=204)
def delete_agent(service: ServiceDependency, id: str) -> None:
    """Delete the agent `id` and all that it has learned."""
    agents.delete_agent(service, id)
