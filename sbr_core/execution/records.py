"""Converts plans, built games and segments to and from their stored records."""

from collections.abc import Iterable

from sbr_core.errors import SbrError
from sbr_core.execution.plan import Plan
from sbr_core.execution.recorded_algorithm import restore_algorithm
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.storage_schemas import GAME_SCHEMAS, PLAN_SCHEMA, SEGMENT_SCHEMA, Record
from sbr_core.games.base import Game
from sbr_core.schema.messages import quote_text
from sbr_core.trajectory import Segment


def encode_game(game: Game) -> Record:
    """Return the record of the built `game`. It shares the game's arrays."""
    _, schema = GAME_SCHEMAS[game.kind]
    return {"kind": game.kind} | schema.encode(game)


def decode_game(record: Record) -> Game:
    """Return the built game in `record`."""
    if record["kind"] not in GAME_SCHEMAS:
        raise SbrError(
            f"the stored game has kind {quote_text(record['kind'])}, but this version of sbr reads "
            f"only {', '.join(GAME_SCHEMAS)}; upgrade sbr"
        )
    game_class, schema = GAME_SCHEMAS[record["kind"]]
    game: Game = game_class(**schema.decode(record))
    return game


def encode_plan(plan: Plan) -> Record:
    """Return the record of `plan`, with the algorithm in the public request format."""
    nested_records = {"game": encode_game(plan.game), "algorithm": plan.algorithm.model_dump()}
    return PLAN_SCHEMA.encode(plan) | nested_records


def decode_plan(record: Record) -> Plan:
    """Return the plan in `record`, even if its algorithm has changed or is not installed."""
    game, algorithm = decode_game(record["game"]), restore_algorithm(record["algorithm"])
    return Plan(**PLAN_SCHEMA.decode(record | {"game": game, "algorithm": algorithm}))


def serialize_segments(segments: Iterable[Segment]) -> bytes:
    """Return one blob that holds all of `segments`."""
    return serialize_tree([SEGMENT_SCHEMA.encode(segment) for segment in segments])


def deserialize_segments(blob: bytes) -> list[Segment]:
    """Return the segments in `blob`."""
    records = deserialize_tree(blob, "segments")
    return [Segment(**SEGMENT_SCHEMA.decode(record)) for record in records]
