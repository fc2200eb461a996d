"""A per-thread processor clock that excludes the time spent compiling or loading kernels."""

import threading
import time


class _PauseState(threading.local):
    seconds = 0.0
    depth = 0


_pause_state = _PauseState()


def get_compute_time() -> float:
    """Return this thread's processor time in seconds, excluding the intervals that were paused."""
    return time.thread_time() - _pause_state.seconds


def pause_clock() -> None:
    """Stop counting this thread's time until the matching `resume_clock`. Calls can nest."""
    if _pause_state.depth == 0:
        _pause_state.seconds -= time.thread_time()
    _pause_state.depth += 1


def resume_clock() -> None:
    """End the pause that the matching `pause_clock` began."""
    _pause_state.depth -= 1
    if _pause_state.depth == 0:
        _pause_state.seconds += time.thread_time()


def add_compute_time(seconds: float) -> None:
    """Count `seconds` of processor time that another thread spent on behalf of this one."""
    _pause_state.seconds -= seconds
