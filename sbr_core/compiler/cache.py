"""The on-disk cache of compiled kernels: one file per kernel and signature, named by its key.

A file holds a SHA-256 checksum and then the serialized machine code. Files are replaced atomically
and entries with equal keys are interchangeable, so processes need no lock. The cache is only an
optimization: after any failure to read or write it, the kernel is compiled and runs normally.
"""

import hashlib
import logging
import uuid
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numba
from platformdirs import user_cache_path

from sbr_core.compiler import numba_internals
from sbr_core.compiler.cache_key import DependencyHasher, has_unimportable_class

log = logging.getLogger("sbr.compiler")

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_KEY_CHARACTERS = 32


def get_cache_directory() -> Path:
    """Return `NUMBA_CACHE_DIR` if it is set, or else the default in the user's cache directory."""
    return Path(numba.config.CACHE_DIR or user_cache_path("sbr") / "kernels")


def read_entry(path: Path) -> bytes | None:
    """Return the payload stored at `path`, or None if the file is unreadable or corrupt."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _compute_checksum(path, payload) else None


def write_entry(path: Path, payload: bytes) -> None:
    """Store `payload` at `path` atomically, or do nothing if the directory is not writable."""
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(_compute_checksum(path, payload) + payload)
        temporary_path.replace(path)
    except OSError as error:
        log.debug("cannot write the kernel cache entry %s: %s", path, error)
        with suppress(OSError):
            temporary_path.unlink()


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


class _Entry(NamedTuple):
    path: Path
    tuple_classes: list[type]


class KernelCache:
    """The cache of one kernel. numba calls its methods while it holds the compiler lock.

    Args:
        compiled: The decorated function.
        function: The copy of its Python function that numba compiles.
    """

    def __init__(self, compiled: Any, function: FunctionType) -> None:
        self._compiled = compiled
        self._function = function
        self._pending_entries: dict[Any, _Entry] = {}

    @property
    def cache_path(self) -> str:
        """The directory that numba reports in a dispatcher's `stats`."""
        return str(get_cache_directory())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored code for `signature`, loaded into `context`, or None on a miss."""
        hasher = DependencyHasher()
        key = hasher.compute_key(
            self._compiled,
            numba_internals.list_signature_types(signature),
            numba_internals.describe_target(context),
        )
        name = f"{self._function.__name__}_{key[:_KEY_CHARACTERS]}"
        # numba derives symbol names from this and a per-process counter. Without the key, two
        # entries written by different processes could define the same symbol differently.
        self._function.__qualname__ = name
        if hasher.unsupported:
            log.info("kernel %s is not cached: it depends on %s", name, hasher.unsupported[0])
            return None
        entry = _Entry(get_cache_directory() / f"{name}.kernel", hasher.tuple_classes)
        if payload := read_entry(entry.path):
            try:
                return numba_internals.deserialize_result(payload, entry.tuple_classes, context)
            except ImportError as error:
                # The entry names the module of a `numba.njit` function that has since moved.
                log.debug("cannot load the kernel cache entry %s: %s", entry.path, error)
        self._pending_entries[signature] = entry
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store the compile result `result` under the key that missed for `signature`."""
        entry = self._pending_entries.pop(signature, None)
        if entry is None:
            return
        # In another process, the code would return instances of a copy of such a class.
        returns_copied_class = has_unimportable_class(result.signature.return_type)
        if returns_copied_class or not numba_internals.is_relocatable(result):
            log.info("kernel %s is not cached: its code is process-specific", entry.path.stem)
            return
        write_entry(entry.path, numba_internals.serialize_result(result, entry.tuple_classes))
