"""Prints a run's policies, equilibria, joint distribution and game tree."""

import sys
from collections.abc import Sequence

from sbr_core.execution.result import Run
from sbr_core.schema.messages import quote_text
from sbr_service.cli.options import OutputOptions
from sbr_service.cli.terminal import print_heading, print_line, print_table, wrap_text
from sbr_service.presentation import information_sets, solutions
from sbr_service.presentation.formatting import format_count, format_number
from sbr_service.presentation.strategies import get_player_name, list_state_names, list_strategies
from sbr_service.schemas import Labels

MAX_ACTIONS = 20
MAX_STATES = 5
MAX_ACTIONS_PER_STATE = 5
MAX_INFORMATION_SETS = 30
MAX_DRAWN_NODES = 64
BAR_WIDTH = 24


def show_policies(run: Run, labels: Labels, output: OutputOptions) -> None:
    """Print the policies of `run` under `labels`, filtered and truncated as `output` specifies."""
    equilibrium_count = solutions.count_equilibria(run)
    if equilibrium_count is not None:
        print_line()
        print_heading(solutions.format_equilibrium_count(equilibrium_count))
    if equilibrium_count == 0:
        print_line("A mixed equilibrium:")
    if labels.information_sets is not None:
        _show_tree_policies(run, labels, output)
    elif list_state_names(run, labels):
        _show_state_policies(run, labels, output)
    elif equilibrium_count and equilibrium_count > 1:
        _show_equilibria(run, labels)
    else:
        _show_joint_distribution(run, labels, _get_limit(MAX_ACTIONS, output))
        _show_action_policies(run, labels, _get_limit(MAX_ACTIONS, output))


def _get_limit(default_limit: int, output: OutputOptions) -> int:
    return sys.maxsize if output.show_all else default_limit


def _format_probability(probability: float) -> list[str]:
    bar = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    return [f"{probability:.4f}", bar * round(probability * BAR_WIDTH)]


def _format_actions(actions: Sequence[tuple[str, float]]) -> str:
    return ", ".join(f"{action}: {probability:.3f}" for action, probability in actions)


def _show_equilibria(run: Run, labels: Labels) -> None:
    for equilibrium in solutions.list_equilibria(run, labels, 0, sys.maxsize, slice(None)):
        print_line()
        gap = format_number(equilibrium.nash_gap, labels.payoff_scale)
        print_heading(f"Equilibrium {equilibrium.number:,}, Nash gap {gap}")
        for strategy in equilibrium.strategies:
            value = format_number(strategy.value, labels.payoff_scale)
            line = f"{strategy.player_name}, value {value}: {solutions.format_support(strategy)}"
            print(wrap_text(line, indent="  ", hanging_indent="  "))


def _show_joint_distribution(run: Run, labels: Labels, max_count: int) -> None:
    if (distribution := solutions.build_joint_distribution(run, labels, max_count)) is None:
        return
    print_line()
    print_heading("Joint distribution")
    names = [get_player_name(labels, player) for player in range(len(run.policies))]
    rows = ([*profile, *_format_probability(mass)] for profile, mass in distribution.profiles)
    print_table(rows, [*names, "Probability", ""], indent="  ")
    _show_omitted_count(distribution.omitted_count, "less likely profile")
    print_line()
    print_line("Its marginals:")


def _show_action_policies(run: Run, labels: Labels, max_action_count: int) -> None:
    strategies = list_strategies(run, labels, 0, max_action_count)
    if not strategies:
        print_line()
        print_line(
            f"The policy layout {labels.policy_layout!r} is unknown; --json prints the policies."
        )
    for strategy in strategies:
        print_line()
        value = format_number(strategy.value, labels.payoff_scale)
        print_heading(f"{strategy.player_name}, value {value}")
        rows = [[action, *_format_probability(mass)] for action, mass in strategy.actions]
        for row, rating in zip(rows, strategy.ratings, strict=False):
            row.insert(1, format_number(rating, labels.payoff_scale))
        header = ["Action", "Rating", "Probability", ""] if strategy.ratings else []
        print_table(rows, header, indent="  ")
        _show_omitted_count(strategy.omitted_count, "less likely action")


def _show_state_policies(run: Run, labels: Labels, output: OutputOptions) -> None:
    names = list_state_names(run, labels)
    search = output.search.strip().casefold()
    indices = [index for index, name in enumerate(names) if search in name.casefold()]
    shown_indices = indices[: _get_limit(MAX_STATES, output)]
    max_action_count = _get_limit(MAX_ACTIONS_PER_STATE, output)
    rows = [
        [
            names[index],
            strategy.player_name if labels.players else str(strategy.player),
            format_number(strategy.value, labels.payoff_scale),
            _format_actions(strategy.actions) + (", ..." if strategy.omitted_count else ""),
        ]
        for index in shown_indices
        for strategy in list_strategies(run, labels, index, max_action_count)
    ]
    _show_matches(rows, ["State", "Player", "Value", "Policy"], output.search)
    _show_omitted_count(len(indices) - len(shown_indices), "more state")


def _show_tree_policies(run: Run, labels: Labels, output: OutputOptions) -> None:
    print_line()
    for player, value in enumerate(run.values):
        text = format_number(float(value), labels.payoff_scale)
        print_heading(f"{get_player_name(labels, player)}, value {text}")
    indices = information_sets.find_information_sets(labels, output.search)
    policies = [
        information_sets.get_set_policy(run, labels, player, index)
        for player, index in indices[: _get_limit(MAX_INFORMATION_SETS, output)]
    ]
    rows = [[item.player_name, item.name, _format_actions(item.actions)] for item in policies]
    _show_matches(rows, ["Player", "Information set", "Policy"], output.search)
    _show_omitted_count(len(indices) - len(rows), "more information set")
    if (
        labels.tree
        and len(labels.tree) <= _get_limit(MAX_DRAWN_NODES, output)
        and not output.search
    ):
        print_line()
        _draw_tree(information_sets.list_tree_nodes(run, labels), labels)


def _draw_tree(nodes: Sequence[information_sets.LabelledNode], labels: Labels) -> None:
    lines = []
    # In reverse preorder: whether a later sibling exists at each depth of the current path.
    has_sibling: list[bool] = []
    for node in reversed(nodes):
        has_sibling = (has_sibling + [False] * (node.depth + 1))[: node.depth + 1]
        text = f"payoffs {node.label}" if node.is_terminal else node.label
        if node.player is not None:
            text = f"{get_player_name(labels, node.player - 1)} [{text}]"
        if node.depth:
            prefix = "".join("|  " if is_open else "   " for is_open in has_sibling[1:-1])
            branch = "|-" if has_sibling[-1] else "`-"
            text = f"{prefix}{branch} {node.action} ({node.probability:.3f}): {text}"
        has_sibling[-1] = True
        lines.append(text)
    for line in reversed(lines):
        print_line(line)


def _show_matches(rows: Sequence[Sequence[str]], header: Sequence[str], search: str) -> None:
    print_line()
    if rows:
        print_table(rows, header)
    elif search:
        print_line(f"Nothing matches --search {quote_text(search)}")


def _show_omitted_count(count: int, noun: str) -> None:
    if count:
        print_line(f"and {format_count(count, noun)} (--all prints them)")
