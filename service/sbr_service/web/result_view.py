"""The part of a job's result that its page shows: the totals, and one run in one state."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from fastapi import Query

from sbr_core.execution.result import Run, build_result_header
from sbr_service.offload import sizing
from sbr_service.presentation import solutions
from sbr_service.presentation.strategies import (
    Strategy,
    get_player_name,
    list_state_names,
    list_strategies,
)
from sbr_service.presentation.summaries import format_summary
from sbr_service.schemas import Labels
from sbr_service.service import Service
from sbr_service.web.paging import Pager
from sbr_service.web.tree_view import TreeView, build_tree_view

MAX_DISPLAYED_ACTIONS = 24
MAX_MENU_STATES = 2000
EQUILIBRIA_PER_PAGE = 50


@dataclass(frozen=True)
class ResultOptions:
    """The query parameters that choose the part of a result. An index is clipped to its range."""

    run: Annotated[int, Query(ge=0)] = 0
    state: Annotated[int, Query(ge=0)] = 0
    page: Annotated[int, Query(ge=1)] = 1
    """Of the equilibria, or of a tree's information sets."""
    search: Annotated[str, Query(max_length=200)] = ""


class ResultView(NamedTuple):
    summary: dict[str, str]
    payoff_scale: float
    run_count: int
    step_count: int
    compute_seconds: float
    can_extend: bool
    run: int
    state: int
    state_count: int
    state_names: list[str]
    """Empty if there are too many for a menu."""
    player_names: list[str]
    strategies: list[Strategy]
    equilibria: list[solutions.Equilibrium]
    equilibrium_pager: Pager | None
    """None if the algorithm lists no equilibria."""
    joint_distribution: solutions.JointDistribution | None
    tree: TreeView | None
    details: dict[str, str]
    has_simplex: bool


def build_result_view(service: Service, job_id: str, options: ResultOptions) -> ResultView:
    """Return the part that `options` selects of the result of `job_id`, which has succeeded."""
    artifacts = service.store.artifacts
    if service.pool and sizing.is_large_result(artifacts.get_sizes(job_id)):
        return service.pool.call(build_result_view, job_id, options)
    plan = artifacts.get_plan(job_id)
    header = build_result_header(plan, artifacts.iterate_scores(job_id))
    run_index = min(options.run, plan.runs - 1)
    shard_result = artifacts.get_shard_result(job_id, run_index)
    assert shard_result
    [fields] = shard_result.select(range(run_index, run_index + 1)).iterate_run_fields(
        plan.game, list
    )
    run, labels = Run(**fields), Labels.from_game(plan.game)
    state_names = list_state_names(run, labels)
    state = min(options.state, max(len(state_names) - 1, 0))
    strategies = list_strategies(run, labels, state, MAX_DISPLAYED_ACTIONS)
    # A tree's only equilibrium is shown as its policies.
    equilibrium_count = solutions.count_equilibria(run) if strategies else None
    pager = Pager.create(equilibrium_count or 0, EQUILIBRIA_PER_PAGE, options.page)
    has_policy_history = (
        plan.keep_policies
        and plan.algorithm.has_curve
        and labels.policy_layout in ("by_action", "by_state")
    )
    return ResultView(
        summary=format_summary(header["summary"], labels.payoff_scale),
        payoff_scale=labels.payoff_scale,
        run_count=plan.runs,
        step_count=header["steps"],
        compute_seconds=header["compute_seconds"],
        can_extend=getattr(plan.algorithm, "steps", None) is not None,
        run=run_index,
        state=state,
        state_count=len(state_names),
        state_names=state_names if len(state_names) <= MAX_MENU_STATES else [],
        player_names=[get_player_name(labels, i) for i in range(len(run.policies))],
        strategies=strategies,
        equilibria=solutions.list_equilibria(
            run, labels, state, MAX_DISPLAYED_ACTIONS, pager.selection
        ),
        equilibrium_pager=None if equilibrium_count is None else pager,
        joint_distribution=solutions.build_joint_distribution(run, labels, MAX_DISPLAYED_ACTIONS),
        tree=build_tree_view(run, labels, options.search, options.page),
        details=solutions.format_run_details(run),
        has_simplex=has_policy_history
        and any(len(strategy.actions) == 3 for strategy in strategies),
    )
