import os
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import closing

import pytest

from sbr_core import InvalidInput
from sbr_service.offload import pool as pool_module
from sbr_service.offload.pool import ProcessPool
from sbr_worker.store import Unavailable
from tests.support.processes import TIMEOUT_SECONDS, wait_until


def create_context(mark_write_started):
    return mark_write_started


def get_pid(_):
    return os.getpid()


def wait_past_timeout(mark_write_started, is_writing=False):
    if is_writing:
        mark_write_started()
    threading.Event().wait(TIMEOUT_SECONDS)


def exit_process(mark_write_started, is_writing=False):
    if is_writing:
        mark_write_started()
    os._exit(1)


def exit_while_sending_result(_):
    frame = sys._getframe()
    while "result_queue" not in frame.f_locals:
        frame = frame.f_back
    os.write(frame.f_locals["result_queue"]._writer.fileno(), struct.pack("!i", 1000))
    os._exit(1)


def raise_invalid_input(_):
    raise InvalidInput("/runs", "is invalid")


@pytest.fixture
def pool():
    with closing(ProcessPool(create_context, TIMEOUT_SECONDS)) as pool:
        yield pool


def test_process_is_reused_and_errors_propagate(pool):
    pid = pool.call(get_pid)
    with pytest.raises(InvalidInput, match="/runs: is invalid"):
        pool.call(raise_invalid_input)
    assert pool.call(get_pid) == pid != os.getpid()


def test_timeout_before_a_write_is_invalid_input():
    pool = ProcessPool(create_context, timeout_seconds=0.2)
    with closing(pool), pytest.raises(InvalidInput, match="max_request_seconds"):
        pool.call(wait_past_timeout)


def test_timeout_after_a_write_reports_that_data_may_be_stored(pool, monkeypatch):
    def time_out_after_write(futures, _):
        wait_until(lambda: any(slot._write_started.value for slot in pool._slots))
        return wait(futures, 0)

    monkeypatch.setattr(pool_module, "wait", time_out_after_write)
    with pytest.raises(Unavailable, match=r"max_request_seconds.*may have been stored"):
        pool.call(wait_past_timeout, is_writing=True)


def test_crash_fails_only_its_call_and_reports_whether_data_may_be_stored(pool):
    with pytest.raises(Unavailable, match=r"exited.*may have been stored"):
        pool.call(exit_process, is_writing=True)
    with pytest.raises(Unavailable, match=r"out of memory$"):
        pool.call(exit_while_sending_result)
    assert pool.call(get_pid) != os.getpid()


def test_call_is_rejected_when_no_process_becomes_idle(monkeypatch):
    monkeypatch.setattr(pool_module, "PROCESS_COUNT", 1)
    monkeypatch.setattr(pool_module, "QUEUE_TIMEOUT_SECONDS", 0.1)
    pool = ProcessPool(create_context, TIMEOUT_SECONDS)
    pool.call(get_pid)
    with ThreadPoolExecutor(2) as threads, closing(pool):
        calls = [threads.submit(pool.call, wait_past_timeout) for _ in range(2)]
        with pytest.raises(Unavailable, match="busy"):
            next(as_completed(calls)).result()


def yield_process_id_repeatedly(_, piece_count, is_failing=False):
    for _ in range(piece_count):
        yield b"%d " % os.getpid()
        time.sleep(0.01)
    if is_failing:
        raise InvalidInput("/runs", "is invalid")


def test_a_stream_yields_every_piece_or_raises(pool):
    assert b"".join(pool.stream(yield_process_id_repeatedly, 5)) == b"%d " % pool.call(get_pid) * 5
    with pytest.raises(InvalidInput):
        list(pool.stream(yield_process_id_repeatedly, 5, is_failing=True))


def test_closing_a_stream_frees_its_process(monkeypatch):
    monkeypatch.setattr(pool_module, "PROCESS_COUNT", 1)
    with closing(ProcessPool(create_context, TIMEOUT_SECONDS)) as pool:
        with closing(pool.stream(yield_process_id_repeatedly, 10_000)) as pieces:
            pid = int(next(pieces).split()[0])
        assert pool.call(get_pid) == pid
