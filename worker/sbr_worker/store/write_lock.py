"""Orders SQLite's writers.

SQLite's own waiters sleep for milliseconds and retry, so under steady load they leave the database
idle, and one can miss every gap and time out.
"""

import fcntl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

MIN_POLL_INTERVAL_SECONDS = 0.0001
MAX_POLL_INTERVAL_SECONDS = 0.005


class WriteLock:
    """Threads queue on a mutex, and processes on two files whose names start with `path`.

    A process locks the first file only while it waits for the second. That makes it the next
    writer, because the current one must lock the first before it can write again.
    """

    def __init__(self, path: Path, timeout_seconds: float) -> None:
        self._paths = Path(f"{path}-next-writer"), Path(f"{path}-writer")
        self._files: list[FileIO] = []
        self._timeout_seconds = timeout_seconds
        self._mutex = threading.Lock()
        self._commit_count = 0

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Acquire the lock for the block. Raise `TimeoutError` if no writer makes progress."""
        earlier_count = self._commit_count
        while not self._mutex.acquire(timeout=self._timeout_seconds):
            if earlier_count == self._commit_count:
                raise TimeoutError("database is locked")
            earlier_count = self._commit_count
        try:
            self._files = self._files or [path.open("ab", buffering=0) for path in self._paths]
            next_writer_file, writer_file = self._files
            self._lock_file(next_writer_file)
            try:
                self._lock_file(writer_file)
            finally:
                fcntl.flock(next_writer_file, fcntl.LOCK_UN)
            try:
                yield
                self._commit_count += 1
            finally:
                fcntl.flock(writer_file, fcntl.LOCK_UN)
        finally:
            self._mutex.release()

    def close(self) -> None:
        """Close the files. The next `hold` opens them again."""
        with self._mutex:
            while self._files:
                self._files.pop().close()

    def _lock_file(self, file: FileIO) -> None:
        # A blocking `flock` has no timeout.
        start_time = time.monotonic()
        while True:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                seconds = time.monotonic() - start_time
                if seconds > self._timeout_seconds:
                    raise TimeoutError("database is locked") from None
                time.sleep(min(MIN_POLL_INTERVAL_SECONDS + seconds / 4, MAX_POLL_INTERVAL_SECONDS))
