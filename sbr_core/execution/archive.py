"""A saved result: a ZIP file of the same versioned blobs that a server stores.

Each member is named `INDEX.KIND`.
"""

import os
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Literal

from safetensors import SafetensorError

from sbr_core.errors import InvalidInput, SbrError
from sbr_core.execution.job_output import JobOutput
from sbr_core.execution.records import (
    decode_plan,
    deserialize_segments,
    encode_plan,
    serialize_segments,
)
from sbr_core.execution.result import Result, get_product_version
from sbr_core.execution.samples import SampleChunk
from sbr_core.execution.saved_state import SavedState
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.shard_result import ShardResult, sort_by_run
from sbr_core.execution.streams import stream_zip

type EntryKind = Literal[
    "header", "fields", "experiment", "plan", "shard_result", "segments", "samples", "state"
]
"""`fields` holds a result that was parsed from JSON, and so has none of the later kinds."""

_DECODING_ERRORS = zipfile.BadZipFile, SafetensorError, EOFError, LookupError, TypeError, ValueError


def stream_archive(
    entries: Iterable[tuple[EntryKind, bytes]], version: str | None = None
) -> Iterator[bytes]:
    """Yield the saved result that holds `entries`, and was computed by sbr `version`."""
    header = serialize_tree({"version": version or get_product_version()})
    members = ((f"{index}.{kind}", [blob]) for index, (kind, blob) in enumerate(entries, 1))
    return stream_zip(chain([("0.header", [header])], members))


def save_result(result: Result, path: str | os.PathLike[str]) -> None:
    """Write `result` to `path`. An existing file is replaced only by a complete one."""
    path = Path(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory, "result")
        with temporary_path.open("wb") as file:
            file.writelines(stream_archive(_iterate_entries(result), result.version))
        temporary_path.replace(path)


def load_result(path: str | os.PathLike[str] | IO[bytes]) -> Result:
    """Return the result that `Result.save` wrote to `path`, a file name or a binary file.

    Raises `InvalidInput` if it is damaged or is another type of file. It never executes code.
    """
    blobs: dict[str, list[bytes]] = defaultdict(list)
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                # Members are never compressed, so memory use is bounded by the file's size.
                if member.compress_type == zipfile.ZIP_STORED:
                    blobs[member.filename.rpartition(".")[2]].append(archive.read(member))
        return _decode_entries(blobs)
    except SbrError:
        raise
    except _DECODING_ERRORS as error:
        detail = "the file is damaged, or was not written by Result.save"
        raise InvalidInput("", detail) from error


def _iterate_entries(result: Result) -> Iterator[tuple[EntryKind, bytes]]:
    if not result.has_output:
        attachments = {
            "trajectory": result.trajectory and result.trajectory.model_dump(),
            "samples": [samples.model_dump() for samples in result.samples],
        }
        yield "fields", serialize_tree(result.model_dump(mode="json") | attachments)
        return
    output = result.get_output()
    if output.experiment_fields is not None:
        yield "experiment", serialize_tree(output.experiment_fields)
    yield "plan", serialize_tree(encode_plan(output.plan))
    yield from (("shard_result", shard.to_bytes()) for shard in output.shard_results)
    yield from (("segments", serialize_segments([segment])) for segment in output.segments)
    yield from (("samples", chunk.to_bytes()) for chunk in output.sample_chunks)
    yield from (("state", state) for state in output.final_states.values())


def _decode_entries(blobs: dict[str, list[bytes]]) -> Result:
    header = deserialize_tree(blobs["header"][0])
    if blobs["fields"]:
        return Result.model_validate(deserialize_tree(blobs["fields"][0]))
    segments = [segment for blob in blobs["segments"] for segment in deserialize_segments(blob)]
    chunks = map(SampleChunk.from_bytes, blobs["samples"])
    output = JobOutput(
        plan=decode_plan(deserialize_tree(blobs["plan"][0], "plan")),
        experiment_fields=next(map(deserialize_tree, blobs["experiment"]), None),
        shard_results=sort_by_run(map(ShardResult.from_bytes, blobs["shard_result"])),
        segments=sorted(segments, key=lambda segment: (segment.first_run, segment.steps[0])),
        sample_chunks=sorted(chunks, key=lambda chunk: (chunk.first_run, chunk.first_step)),
        final_states={SavedState.from_bytes(blob).first_run: blob for blob in blobs["state"]},
    )
    return Result.from_output(output).model_copy(update={"version": header["version"]})
