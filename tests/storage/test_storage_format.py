"""The stored records, and results whose algorithm has changed or is not installed."""

import dataclasses
import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy
from pydantic import create_model

import sbr_core
from sbr_core import InvalidInput, Result, SbrError
from sbr_core.algorithms.registry import ALGORITHMS, _build_tagged_union
from sbr_core.execution import storage_schemas
from sbr_core.execution.plan import Plan
from sbr_core.execution.recorded_algorithm import RecordedAlgorithm
from sbr_core.execution.records import (
    decode_plan,
    deserialize_segments,
    encode_plan,
    serialize_segments,
)
from sbr_core.execution.result import assemble_result
from sbr_core.execution.samples import get_recorded_samples
from sbr_core.execution.saved_state import SavedState
from sbr_core.execution.serialization import deserialize_tree, hash_tree, serialize_tree
from sbr_core.execution.shard_result import ShardResult
from sbr_core.execution.streams import stream_result_json
from sbr_core.schema.arrays import to_lists
from sbr_core.trajectory import Segment, build_run_trajectory
from tests.storage.released_database import JOB_IDS, assert_contains, get_released_body

REWRITERS = {
    "plan": ("plan", lambda blob: serialize_tree(encode_plan(read_plan(blob)))),
    "state": ("state", lambda blob: SavedState.from_bytes(blob).to_bytes()),
    "history": ("segments", lambda blob: serialize_segments(deserialize_segments(blob))),
    "outcome": ("shard_result", lambda blob: ShardResult.from_bytes(blob).to_bytes()),
}


def read_plan(blob):
    return decode_plan(deserialize_tree(blob, "plan"))


@pytest.mark.parametrize("artifact_kind", REWRITERS)
def test_a_released_record_is_written_back_with_the_same_content(sqlite_url, artifact_kind):
    record_kind, rewrite = REWRITERS[artifact_kind]
    query = "SELECT data FROM parts JOIN jobs ON id = job_id WHERE kind = ? AND sweep_id IS NULL"
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as connection:
        blobs = [blob for [blob] in connection.execute(query, [artifact_kind])]
    assert blobs
    for blob in blobs:
        released, rewritten = (
            deserialize_tree(data, record_kind) for data in (blob, rewrite(blob))
        )
        if record_kind == "plan":
            # Parameters are in the request format, where an array and a list are equivalent.
            assert to_lists(rewritten.pop("algorithm")) == to_lists(released.pop("algorithm"))
        assert hash_tree(rewritten) == hash_tree(released)


@pytest.mark.parametrize(
    ("record_class", "schema"),
    [
        (Plan, storage_schemas.PLAN_SCHEMA),
        (SavedState, storage_schemas.STATE_SCHEMA),
        (Segment, storage_schemas.SEGMENT_SCHEMA),
        (ShardResult, storage_schemas.SHARD_RESULT_SCHEMA),
        *storage_schemas.GAME_SCHEMAS.values(),
    ],
)
def test_a_schema_stores_every_field_of_its_class(record_class, schema):
    if dataclasses.is_dataclass(record_class):
        field_names = {field.name for field in dataclasses.fields(record_class)}
    else:
        field_names = set(record_class.model_fields) - {"kind"}
    assert set(schema.attributes_by_key.values()) == field_names


def test_every_kind_of_game_that_an_algorithm_supports_has_a_schema():
    kinds = {kind for algorithm in ALGORITHMS.values() for kind in algorithm.game_kinds}
    assert kinds <= storage_schemas.GAME_SCHEMAS.keys()


@pytest.mark.parametrize("dtype", ["?", "i4", "i8", "u8", "f8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (128,), (129,), (40, 40)])
def test_small_and_large_arrays_are_restored_exactly(dtype, shape):
    array = np.asarray(1000 * np.random.default_rng(0).random(shape)).astype(dtype).T
    [restored] = deserialize_tree(serialize_tree([array]))
    np.testing.assert_array_equal(restored, array, strict=True)
    assert restored.flags.writeable
    assert restored.flags.aligned
    assert restored.flags.c_contiguous


def test_a_newer_format_is_rejected():
    blob = safetensors.numpy.save({"tree": np.frombuffer(b"[99, {}]", np.uint8)})
    with pytest.raises(SbrError, match=r"storage format 99.*upgrade sbr"):
        deserialize_tree(blob)


def test_a_hash_depends_on_values_and_shapes_but_not_on_key_order():
    table = np.arange(6.0).reshape(2, 3)
    digest = hash_tree({"a": table, "b": 1})
    assert hash_tree({"b": 1, "a": np.asfortranarray(table)}) == digest
    for other_table in [table.reshape(3, 2), table + 1e-15]:
        assert hash_tree({"a": other_table, "b": 1}) != digest


@pytest.fixture(params=["uninstalled", "field added", "values rejected"])
def changed_sbr(request, monkeypatch):
    """Replaces `sbr` in the registry, as a later version might."""
    if request.param == "uninstalled":
        others = {name: value for name, value in ALGORITHMS.items() if name != "sbr"}
        monkeypatch.setattr("sbr_core.algorithms.registry.ALGORITHMS", others)
        _build_tagged_union.cache_clear()
    else:
        is_added = request.param == "field added"
        fields = {"momentum": (float, 0.0)} if is_added else {"normalize_q": (str, "never")}
        changed_class = create_model("Changed", __base__=ALGORITHMS["sbr"], **fields)
        monkeypatch.setitem(ALGORITHMS, "sbr", changed_class)
    yield
    _build_tagged_union.cache_clear()


@pytest.mark.usefixtures("changed_sbr")
def test_outputs_open_when_the_algorithm_has_changed(store):
    job_id = JOB_IDS["sbr"]
    plan = store.artifacts.get_plan(job_id)
    shard_results = list(store.artifacts.iterate_results(job_id))
    assert isinstance(plan.algorithm, RecordedAlgorithm)
    expected = get_released_body("sbr", "/result")
    for body in [
        json.loads(b"".join(stream_result_json(plan, shard_results, shard_results))),
        assemble_result(plan, shard_results).model_dump(mode="json"),
    ]:
        assert (body["algorithm"], body["runs"]) == (expected["algorithm"], expected["runs"])
    trajectory = build_run_trajectory(plan.game, store.artifacts.iterate_history(job_id, 2), 2)
    samples = get_recorded_samples(shard_results[0], 2)
    for model, suffix in [(trajectory, "/trajectory?run=2"), (samples, "/samples?run=2")]:
        assert_contains(model.model_dump(mode="json"), get_released_body("sbr", suffix))


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"name": "plug_in"}, "unknown name"), ({"momentum": 0.5}, "momentum: unknown field")],
)
def test_a_result_keeps_unknown_parameters_and_a_request_rejects_them(changes, message):
    body = get_released_body("sbr constant", "/result")
    parameters = body["algorithm"] | changes
    result = Result.model_validate(body | {"algorithm": parameters, "new_field": 1})
    assert result.algorithm.temperature == 0.1
    assert result.model_dump(mode="json")["algorithm"] == parameters
    experiment = get_released_body("sbr constant", "/experiment")
    with pytest.raises(InvalidInput, match=message):
        sbr_core.run(experiment | {"algorithm": result.algorithm})


def test_a_result_of_a_known_algorithm_has_typed_parameters():
    result = Result.model_validate(get_released_body("sbr constant", "/result"))
    assert type(result.algorithm) is ALGORITHMS["sbr"]
    assert result.algorithm.stepsize.beta == 0.01
