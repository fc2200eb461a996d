"""The storage format: the keys of each record, and the upgrades from earlier format versions.

A schema maps each stored key to a Python attribute. After a rename in Python, change the attribute
and keep the key. To change what is stored, increment `FORMAT_VERSION` and add to `_UPGRADES`.
Experiments and game specs have no schema here: they are stored in the public request format.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from sbr_core.errors import SbrError
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.graph import GraphGame
from sbr_core.games.markov import MarkovGame

FORMAT_VERSION = 2

type Record = dict[str, Any]
type RecordKind = Literal["request", "plan", "game", "state", "segments", "shard_result", "samples"]


class RecordSchema:
    """Converts between an object's attributes and a stored record.

    Each keyword of the constructor is a stored key, and its value is the attribute's name.
    """

    def __init__(self, **attributes_by_key: str) -> None:
        self.attributes_by_key = attributes_by_key

    def encode(self, source: object) -> Record:
        """Return the record that holds the attributes of `source`."""
        return {key: getattr(source, name) for key, name in self.attributes_by_key.items()}

    def decode(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values in `record` by attribute name, as constructor arguments."""
        return {name: record[key] for key, name in self.attributes_by_key.items()}


PLAN_SCHEMA = RecordSchema(
    game="game",
    algorithm="algorithm",
    state_version="state_version",
    runs="runs",
    seed="seed",
    checkpoints="checkpoints",
    checkpoint_spacing="checkpoint_spacing",
    keep_policies="keep_policies",
    record_samples="record_samples",
    trial_steps="max_trial_steps",
    target_gap="target_gap",
    earlier_budget="earlier_budget",
    checkpoint_steps="fixed_checkpoint_steps",
    shard_starts="fixed_shard_starts",
)
STATE_SCHEMA = RecordSchema(
    step="step",
    checkpoint_index="checkpoint_index",
    finished="is_finished",
    compute_seconds="compute_seconds",
    state="arrays",
    first_run="first_run",
    frozen_result="frozen_result",
    samples="samples",
)
SAMPLE_CHUNK_SCHEMA = RecordSchema(
    first_run="first_run", first_step="first_step", columns="columns"
)
SEGMENT_SCHEMA = RecordSchema(
    first_run="first_run",
    steps="steps",
    metrics="metrics",
    policies="policies",
    estimates="estimates",
)
SHARD_RESULT_SCHEMA = RecordSchema(
    first_run="first_run",
    steps="steps",
    compute_seconds="compute_seconds",
    policies="policies",
    values="values",
    estimates="estimates",
    metrics="metrics",
    extras="extras",
    samples="samples",
)

GAME_SCHEMAS: dict[str, tuple[type[Any], RecordSchema]] = {
    "markov": (
        MarkovGame,
        RecordSchema(
            action_counts="action_counts",
            rewards="rewards",
            discount="discount",
            initial="initial",
            successor_start="successor_start",
            successors="successors",
            probabilities="probabilities",
            potential="potential",
            action_labels="action_labels",
            state_labels="state_labels",
            horizon="horizon",
            title="title",
            player_labels="player_labels",
        ),
    ),
    "graph": (
        GraphGame,
        RecordSchema(
            names="names",
            action_counts="action_counts",
            successors="successors",
            chance="chance",
            roots="roots",
            terminal_counts="terminal_counts",
            utilities="utilities",
            title="title",
            player_labels="player_labels",
        ),
    ),
    "extensive": (
        ExtensiveGame,
        RecordSchema(
            node_sets="node_sets",
            set_starts="set_starts",
            set_names="set_names",
            set_label_indices="set_label_indices",
            label_lists="label_lists",
            parent_sequences="parent_sequences",
            chance_probabilities="chance_probabilities",
            terminal_payoffs="terminal_payoffs",
            terminal_sequences="terminal_sequences",
            terminal_reach="terminal_reach",
            imperfect_recall_set="imperfect_recall_set",
            title="title",
            player_labels="player_labels",
        ),
    ),
}
"""The class and schema of each `Game.kind`. One entry makes a new kind of game storable."""


def _add_horizon_and_labels(game: Record) -> Record:
    horizon = {"horizon": None} if game["kind"] == "markov" else {}
    return game | horizon | {"title": None, "player_labels": None}


def _upgrade_format_1_plan(plan: Record) -> Record:
    # In a sweep, `game` is the number of a separate record.
    game = plan["game"] if isinstance(plan["game"], int) else _add_horizon_and_labels(plan["game"])
    unset_fields = dict.fromkeys(["target_gap", "checkpoint_steps", "shard_starts"])
    return plan | unset_fields | {"game": game, "state_version": 1, "earlier_budget": 0}


def _upgrade_format_1_state(state: Record) -> Record:
    keys = "step", "checkpoint_index", "finished", "compute_seconds"
    # Only a final state's `first_run` is read, and format 1 has no final states.
    new_fields: Record = {"first_run": 0, "frozen_result": None, "samples": {}}
    return dict(zip(keys, state["position"], strict=True), state=state["state"]) | new_fields


_UPGRADES: dict[tuple[int, RecordKind], Callable[[Any], Any]] = {
    (1, "game"): _add_horizon_and_labels,
    (1, "plan"): _upgrade_format_1_plan,
    (1, "state"): _upgrade_format_1_state,
}
"""Each converts one kind of record from a version to the next. Other kinds are unchanged."""


def upgrade_record(record: Any, kind: RecordKind, format_version: int) -> Any:
    """Convert a `record` of this `kind` from `format_version` to `FORMAT_VERSION`."""
    if not 1 <= format_version <= FORMAT_VERSION:
        raise SbrError(
            f"the data is in storage format {format_version}, but this version of sbr reads "
            f"formats 1 to {FORMAT_VERSION}; upgrade sbr"
        )
    for version in range(format_version, FORMAT_VERSION):
        if upgrade := _UPGRADES.get((version, kind)):
            record = upgrade(record)
    return record
