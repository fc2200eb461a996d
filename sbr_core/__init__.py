"""Games, learners and solvers. `run` takes an `Experiment` and returns its `Result`."""

lazy from importlib.metadata import version as _get_version

lazy from sbr_core.agents.agent import Agent, load_agent
lazy from sbr_core.agents.environment import create_environment
lazy from sbr_core.agents.training import train_agents
lazy from sbr_core.algorithms.registry import register_algorithm
lazy from sbr_core.algorithms.sampled.tabular import TabularLearner
lazy from sbr_core.algorithms.sampled.variables import Distribution, PerAction, PerPlayer, PerState
lazy from sbr_core.compiler.scalar.library import argmax, sample_index
lazy from sbr_core.errors import InvalidInput, MethodFailed, SbrError
lazy from sbr_core.execution.archive import load_result
lazy from sbr_core.execution.experiment import Experiment
lazy from sbr_core.execution.result import Result
lazy from sbr_core.execution.runner import extend_run, run
lazy from sbr_core.games.catalog import register_game
lazy from sbr_core.games.formats import load_game, preview_game
lazy from sbr_core.limits import Limits
lazy from sbr_core.sweeps import Sweep, SweepResult, run_sweep
lazy from sbr_core.trajectory import Trajectory

__all__ = [
    "Agent",
    "Distribution",
    "Experiment",
    "InvalidInput",
    "Limits",
    "MethodFailed",
    "PerAction",
    "PerPlayer",
    "PerState",
    "Result",
    "SbrError",
    "Sweep",
    "SweepResult",
    "TabularLearner",
    "Trajectory",
    "argmax",
    "create_environment",
    "extend_run",
    "load_agent",
    "load_game",
    "load_result",
    "preview_game",
    "register_algorithm",
    "register_game",
    "run",
    "run_sweep",
    "sample_index",
    "train_agents",
]


def __getattr__(name: str) -> str:
    # Reading the package metadata at import time would slow every command.
    if name == "__version__":
        return _get_version("sbr")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
