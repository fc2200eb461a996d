"""Helpers that plan and run experiments with `vpg` and `flow_equilibrium`."""

import sbr_core
from sbr_core import Experiment, Limits
from sbr_core.execution.plan import build_plan
from sbr_core.execution.records import decode_plan, encode_plan
from sbr_core.execution.runner import run_plan
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.shard import Shard
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.parsing import parse


def build_catalog_spec(name, **params):
    return {"kind": "catalog", "name": name, "params": params}


def plan_experiment(game, algorithm=None, **experiment):
    """Return the plan of `algorithm` on `game`, which is a spec or a built `MarkovGame`."""
    built = game if isinstance(game, MarkovGame) else None
    fields = {
        "game": build_catalog_spec("team") if built else game,
        "algorithm": algorithm,
        **experiment,
    }
    return build_plan(parse(Experiment, fields), Limits(), built)


def run_vpg(game, experiment=None, **algorithm):
    return run_plan(plan_experiment(game, {"name": "vpg", **algorithm}, **experiment or {}))


def run_flow_equilibrium(game, experiment=None, **algorithm):
    algorithm["name"] = "flow_equilibrium"
    return sbr_core.run({"game": game, "algorithm": algorithm, **(experiment or {})})


def run_with_restarts(plan, run_indices):
    """Return the shard result of `run_indices`, saving and restoring after every `advance`."""
    shard = Shard(plan, run_indices)
    while not shard.finished:
        shard.advance(0)
        shard = Shard(plan, run_indices, shard.save())
    return shard.get_result()


def round_trip_plan(plan):
    """Return `plan` after serialization and deserialization, as a worker reads it."""
    return decode_plan(deserialize_tree(serialize_tree(encode_plan(plan)), "plan"))
