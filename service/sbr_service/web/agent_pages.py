"""The list of agents, and each agent's page."""

from typing import Annotated, NamedTuple

import numpy as np
from fastapi import APIRouter, Query, Request, Response

from sbr_core.agents.rewards import RewardCurve
from sbr_service.agent_schemas import AgentInfo
from sbr_service.api.routes.common import Cursor, ServiceDependency
from sbr_service.service import Service
from sbr_service.use_cases import agents
from sbr_service.web.chart import Chart, ChartOptions, Line, build_axis, format_points
from sbr_service.web.rendering import PageRoute, redirect_to, render_page

AGENTS_PER_PAGE = 30
MAX_DISPLAYED_ACTIONS = 24

router = APIRouter(route_class=PageRoute)


class AgentView(NamedTuple):
    info: AgentInfo
    state: int
    actions: list[tuple[int, float]]
    """The likeliest actions in `state`, in order of index, with their probabilities."""
    chart: Chart | None


@router.get("/agents")
def show_agent_list(
    request: Request, service: ServiceDependency, cursor: Cursor = None
) -> Response:
    """Show the page of agents after `cursor`."""
    page = agents.list_agents(service, AGENTS_PER_PAGE, cursor)
    return render_page(request, "agents.html", page=page, cursor=cursor)


@router.get("/agents/{id}")
def show_agent(
    request: Request,
    service: ServiceDependency,
    id: str,
    state: Annotated[int, Query(ge=0)] = 0,
    log_x: bool = False,
    log_y: bool = False,
) -> Response:
    """Show the reward curve of the agent `id`, and its policy in `state`.

    `log_x` and `log_y` make the chart's axes logarithmic.
    """
    options = ChartOptions(log_x=log_x, log_y=log_y)
    view = _build_view(service, id, state, options)
    return render_page(request, "agent.html", chart_options=options, **view._asdict())


@router.post("/agents/{id}/delete")
def delete_agent(request: Request, service: ServiceDependency, id: str) -> Response:
    agents.delete_agent(service, id)
    return redirect_to(request, "/agents")


def _build_view(service: Service, id: str, state: int, options: ChartOptions) -> AgentView:
    if service.pool and agents.is_large_agent(service, id):
        return service.pool.call(_build_view, id, state, options)
    info, estimates, curve = agents.load_report(service, id)
    state = min(state, info.state_count - 1)
    policy = estimates["policy"][state]
    indices = sorted(np.argsort(-policy, stable=True)[:MAX_DISPLAYED_ACTIONS].tolist())
    actions = [(index, float(policy[index])) for index in indices]
    return AgentView(info, state, actions, _build_chart(info.algorithm, curve, options))


def _build_chart(label: str, curve: RewardCurve, options: ChartOptions) -> Chart | None:
    if len(curve.steps) < 2:
        return None
    steps, rewards = np.array(curve.steps, float), np.array(curve.mean_rewards)
    x, y = build_axis(steps, options.log_x), build_axis(rewards, options.log_y)
    points = " ".join(format_points(x, y, steps, rewards))
    return Chart("mean_reward", ["mean_reward"], x, y, [Line(label, 0, points, "")], 0)
