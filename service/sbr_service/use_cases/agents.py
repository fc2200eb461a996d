"""Creates, steps, reads and deletes agents. The database holds all of their state."""

from typing import NamedTuple

from sbr_core.agents.definition import encode_learner
from sbr_core.agents.progress import Progress, StepRequest
from sbr_core.agents.rewards import RewardCurve
from sbr_core.algorithms.sampled.stepping import Estimates, SteppedLearner
from sbr_core.errors import InvalidInput
from sbr_core.execution.serialization import hash_tree, serialize_tree
from sbr_core.schema.parsing import parse
from sbr_service.agent_schemas import AgentInfo, AgentPage, AgentRequest, AgentState, StepResponse
from sbr_service.offload import sizing
from sbr_service.service import Service
from sbr_service.use_cases.agent_learners import cache_learner, load_learner
from sbr_service.use_cases.request_parsing import RequestBody, parse_body
from sbr_worker.store import Conflict, Idempotency
from sbr_worker.store.agents import AgentSnapshot, StoredAgent

MAX_INLINE_AGENT_SIZE = sizing.MAX_INLINE_TEXT_NUMBERS // 4


class AgentReport(NamedTuple):
    info: AgentInfo
    estimates: Estimates
    reward_curve: RewardCurve


def create_agent(service: Service, body: RequestBody, key: str | None) -> AgentInfo:
    """Create the agent that the JSON `body` describes, unless the idempotency `key` has one."""
    if service.pool and sizing.is_large_body(body):
        return service.pool.call(create_agent, body, key)
    request = parse_body(AgentRequest, body, service.settings)
    learner = _build_learner(service, request)
    tree = encode_learner(learner)
    learner_digest = hash_tree(tree)
    # This compiles the kernels and runs a plug-in's checks before the agent is accepted.
    trial = Progress.create(learner, request.seed)
    trial.advance(learner, StepRequest(step=0), {})
    trial.advance(learner, StepRequest(step=1, reward=0.0), {})
    snapshot = AgentSnapshot(
        0, learner_digest, Progress.create(learner, request.seed).to_bytes(), {}
    )
    details = request.model_dump(exclude={"algorithm"}) | {"algorithm": request.algorithm.name}
    idempotency = None
    if key:
        digest = hash_tree(request.model_dump(exclude_defaults=True) | details)
        idempotency = Idempotency.from_request(key, digest)
    service.mark_write_started()
    agent = service.store.agents.add(
        details, serialize_tree(tree), snapshot, idempotency, service.settings.max_agents
    )
    cache_learner(learner_digest, learner)
    return _to_agent_info(agent)


def step_agent(service: Service, agent_id: str, body: RequestBody) -> StepResponse:
    """Apply the JSON `body`, a `StepRequest`, to the agent `agent_id` exactly once."""
    if not sizing.is_large_body(body):
        # The JSON limits bound memory, which a small body cannot exhaust.
        request = parse(StepRequest, body)
    elif service.pool:
        return service.pool.call(step_agent, agent_id, body)
    else:
        request = parse_body(StepRequest, body, service.settings)
    agents = service.store.agents
    # A failed commit means that the step has advanced, so the second pass returns or raises.
    while True:
        snapshot = agents.get_snapshot(agent_id, (request.state, request.successor))
        learner = load_learner(service, agent_id, snapshot.learner_digest)
        progress = Progress.from_bytes(learner, snapshot.progress)
        if request.step != snapshot.step:
            _require_repeat(request, snapshot.step, progress)
            agents.flush_steps()
            break
        state_row = progress.advance(learner, request, snapshot.states)
        service.mark_write_started()
        if agents.commit_step(agent_id, request.step, progress.to_bytes(), state_row):
            break
    return StepResponse(step=request.step, action=progress.action)


def export_agent(service: Service, agent_id: str) -> bytes:
    """Return the `AgentState` of the agent `agent_id` as JSON."""
    if service.pool and is_large_agent(service, agent_id):
        return service.pool.call(export_agent, agent_id)
    info, estimates, reward_curve = load_report(service, agent_id)
    tables = {name: values.tolist() for name, values in estimates.items()}
    policy = tables.pop("policy")
    state = AgentState(**dict(info), policy=policy, estimates=tables, reward_curve=reward_curve)
    return state.model_dump_json().encode()


def is_large_agent(service: Service, agent_id: str) -> bool:
    """Return whether reading all states of the agent `agent_id` is costly."""
    info = _to_agent_info(service.store.agents.get(agent_id))
    return info.state_count * info.action_count > MAX_INLINE_AGENT_SIZE


def load_report(service: Service, agent_id: str) -> AgentReport:
    """Return what the agent `agent_id` has learned and earned, as of one step."""
    info = _to_agent_info(service.store.agents.get(agent_id))
    snapshot = service.store.agents.get_snapshot(agent_id)
    learner = load_learner(service, agent_id, snapshot.learner_digest)
    progress = Progress.from_bytes(learner, snapshot.progress)
    return AgentReport(
        info.model_copy(update={"step": snapshot.step}),
        progress.extract_estimates(learner, snapshot.states),
        progress.rewards.build_curve(),
    )


def list_agents(service: Service, limit: int, cursor: str | None) -> AgentPage:
    """Return up to `limit` agents after `cursor`, newest first."""
    page = service.store.agents.list_page(limit=limit, cursor=cursor)
    return AgentPage(items=list(map(_to_agent_info, page.items)), next_cursor=page.next_cursor)


def delete_agent(service: Service, agent_id: str) -> None:
    service.store.agents.delete(agent_id)


def _build_learner(service: Service, request: AgentRequest) -> SteppedLearner:
    if request.action_count > (limit := service.settings.max_agent_actions):
        detail = f"{request.action_count:,} actions, but the limit max_agent_actions is {limit:,}"
        raise InvalidInput("/action_count", detail)
    learner = request.build_learner(service.settings.max_agent_size)
    if learner.needs_all_rows and request.state_count > 1:
        raise InvalidInput(
            "/algorithm",
            "has outer loops, at whose ends one step would rewrite every state; "
            "omit stepsize, inner_steps and outer_steps, or use sbr_core.Agent",
        )
    return learner


def _require_repeat(request: StepRequest, expected_step: int, progress: Progress) -> None:
    """Raise `Conflict` unless the last action in `progress` answers `request`."""
    if request.step != expected_step - 1:
        raise Conflict(f"step is {request.step}, but the agent expects step {expected_step}")
    mask, action = request.action_mask, progress.action
    if request.state != progress.state or (mask is not None and not any(mask[action : action + 1])):
        raise Conflict(
            f"step {request.step} was answered for another state or action_mask; "
            f"the agent expects step {expected_step}"
        )


def _to_agent_info(agent: StoredAgent) -> AgentInfo:
    return AgentInfo(id=agent.id, created_at=agent.created_at, step=agent.step, **agent.details)
